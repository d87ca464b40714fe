"""Publishing to moto through a proxy, which does one thing wrong at each request in turn."""

import datetime as dt
import io
import itertools
import json
import logging
import os
import threading
import time
import zipfile
import zlib
from collections import Counter
from dataclasses import dataclass
from functools import partial

import polars as pl
import pytest
from moto.core import DEFAULT_ACCOUNT_ID
from moto.s3 import s3_backends

import modelrank
from modelrank.core.layout import RUN_FILES
from modelrank.store.publisher import publish
from modelrank.store.request import publish_request
from processes import is_one_of_many_tables
from proxy import Proxy, conflict, lost_answer
from support import FIXTURES, candidates, contents, query

OLD = modelrank.rank(candidates(n_models=2))
NEW = modelrank.rank(candidates(n_models=3))
CHANGE = "The choice changed in 1 segment: 'm1 -> m2'. The view changes says why."
WHOLE_OLD = "whole, with 2 candidates"
WHOLE_NEW = "whole, with 3 candidates"
# The runs that are there before NEW is published as "r".
CASES = {"first run": [], "later run": ["earlier"], "replacement": ["earlier", "r"]}


@pytest.fixture(scope="module")
def running_proxy(s3_server):
    with Proxy(os.environ["AWS_ENDPOINT_URL"]) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield proxy
        proxy.shutdown()


@pytest.fixture
def proxy(running_proxy, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", running_proxy.url)
    monkeypatch.setattr(time, "sleep", lambda _: None)  # the pauses before another attempt
    running_proxy.arm({})
    return running_proxy


@pytest.fixture(autouse=True)
def quick_database(monkeypatch):
    """Building it would take a third of the time. Its file says which runs it was built from."""

    def write_latest_run(runs, path):
        path.write_bytes(runs[-1].facts.published_at.isoformat().encode())

    monkeypatch.setattr("modelrank.store.publisher.build_database", write_latest_run)


@dataclass(frozen=True)
class Output:
    """An output folder, seen from inside the server."""

    bucket: str
    prefix: str

    def publish(self, selection, run_id):
        """Whether the job would say "published", and not "was already published"."""
        request = publish_request(lambda *_: f"{self.bucket}/{self.prefix}", run_id, "2026-01-31", replace=True)
        return publish(selection, request)

    def objects(self):
        keys = backend().get_bucket(self.bucket.removeprefix("s3://")).keys
        start = f"{self.prefix}/"
        return {name.removeprefix(start): keys[name] for name in keys if name.startswith(start)}

    def put(self, name, content):
        return backend().put_object(self.bucket.removeprefix("s3://"), f"{self.prefix}/{name}", content)

    def copy(self, prefix):
        copy = Output(self.bucket, prefix)
        for name, stored in self.objects().items():
            copy.put(name, stored.value).set_metadata(stored.metadata)
        return copy

    def state(self):
        """What a reader finds who knows nothing of the journal, such as Spark."""
        files = {name: stored.value for name, stored in self.objects().items()}
        run = {name: files.get(f"runs/r/{name}", b"") for name in RUN_FILES}
        if not all(run.values()):
            return "files are missing"
        manifest = json.loads(run["run.json"])
        checksums = manifest["files"]
        if any(zlib.crc32(run[name]) != checksum["crc32"] for name, checksum in checksums.items()):
            return "files of two results"
        if files["selection.parquet"] != run["selection.parquet"]:
            return "selection.parquet is not the latest run's"
        built_from = dt.datetime.fromisoformat(files["selection.duckdb"].decode())
        if built_from != dt.datetime.fromisoformat(manifest["published_at"]):
            return "selection.duckdb is not the latest run's"
        if any("copied" in name for name in files):
            return "a stray copy"
        return f"whole, with {pl.read_parquet(run['selection.parquet']).height} candidates"


def backend():
    return s3_backends[DEFAULT_ACCOUNT_ID]["aws"]


def output_with(bucket, run_ids):
    output = Output(bucket, "start")
    for run_id in run_ids:
        output.publish(OLD, run_id)
    return output


def requests_of_publishing(proxy, start):
    """The index, method and path of each that is worth a fault, where nothing goes wrong."""
    proxy.arm({})
    start.copy("rehearsal").publish(NEW, "r")
    return [(index, *each) for index, each in enumerate(proxy.requests) if not is_one_of_many_tables(each[1])]


def outcome(output, caplog):
    """The folder's state, whether the run is called new, and what is logged."""
    caplog.clear()
    with caplog.at_level(logging.INFO, "modelrank"):
        is_new = output.publish(NEW, "r")
    logged = tuple(record.getMessage() for record in caplog.records if record.name.startswith("modelrank"))
    return output.state(), is_new, logged


def right_outcome(case):
    return WHOLE_NEW, True, (CHANGE,) if CASES[case] else ()


@pytest.mark.parametrize("fault", [conflict, lost_answer])
@pytest.mark.parametrize("case", CASES)
def test_a_fault_at_any_write_leaves_the_run_whole_new_and_logged(proxy, bucket, caplog, case, fault):
    start = output_with(bucket, CASES[case])
    outcomes = set()
    for index, method, _ in requests_of_publishing(proxy, start):
        if method == "PUT":
            proxy.arm({index: fault})
            outcomes.add(outcome(start.copy(str(index)), caplog))
    assert outcomes == {right_outcome(case)}


@pytest.mark.parametrize("case", CASES)
def test_the_first_answer_to_every_read_is_lost(proxy, bucket, caplog, monkeypatch, case):
    output = output_with(bucket, CASES[case])
    times_asked = Counter()

    def lose_every_other_answer(method, path):
        times_asked[method, path] += 1
        is_first_try = times_asked[method, path] % 2 == 1
        return lost_answer if method != "PUT" and is_first_try else None

    monkeypatch.setattr(proxy, "fault_for", lose_every_other_answer)
    assert outcome(output, caplog) == right_outcome(case)


def test_a_conflict_at_any_read_is_an_error(proxy, bucket):
    """A replacement makes every kind of read that the other cases make."""
    start = output_with(bucket, ["r"])
    for index, method, _ in requests_of_publishing(proxy, start):
        if method != "PUT":
            proxy.arm({index: conflict})
            with pytest.raises(modelrank.PublishError, match="S3 answered"):
                start.copy(str(index)).publish(NEW, "r")


def after_a_rival_restored(output, forward):
    output.publish(OLD, "r")
    return forward()


def test_a_stalled_replacement_does_not_damage_the_result_that_another_job_restored(proxy, bucket):
    start = output_with(bucket, ["r"])
    states = []
    for index, method, path in requests_of_publishing(proxy, start):
        if method == "PUT" or "list-type" in path or path.endswith("runs/r/selection.parquet"):
            output = start.copy(str(index))
            proxy.arm({index: partial(after_a_rival_restored, output)})
            output.publish(NEW, "r")
            states.append(output.state())
    # The job that commits last wins: the stalled one until it has committed, and from then on its rival.
    assert [state for state, _ in itertools.groupby(states)] == [WHOLE_NEW, WHOLE_OLD]


def test_a_run_is_new_though_a_rival_finished_it_while_the_answer_was_lost(proxy, bucket):
    output = output_with(bucket, [])
    requests = requests_of_publishing(proxy, output)
    commit = next(index for index, method, path in requests if method == "PUT" and path.endswith("/journal"))

    def lost_and_overtaken(forward):
        forward()
        output.publish(OLD, "later")

    proxy.arm({commit: lost_and_overtaken})
    assert output.publish(NEW, "r")


@pytest.mark.parametrize("spelling", [str.title, str.upper])
def test_metadata_keys_in_another_letter_case_leave_no_copy(proxy, bucket, monkeypatch, spelling):
    monkeypatch.setattr(proxy, "spell_metadata_key", spelling)
    output = output_with(bucket, CASES["replacement"])
    output.publish(NEW, "r")
    assert output.state() == WHOLE_NEW


def test_a_store_that_refuses_every_write_is_an_error(proxy, bucket, monkeypatch):
    monkeypatch.setattr("modelrank.store.publisher._MOST_ATTEMPTS", 3)
    monkeypatch.setattr(proxy, "fault_for", lambda method, _: conflict if method == "PUT" else None)
    with pytest.raises(modelrank.PublishError, match="refused 3 times"):
        NEW.publish(bucket)


@pytest.mark.parametrize("header", ["If-Match", "If-None-Match"])
@pytest.mark.parametrize("case", CASES)
def test_a_store_that_ignores_a_condition_gets_no_run(proxy, bucket, monkeypatch, case, header):
    output = output_with(bucket, CASES[case])
    before = {name: stored.value for name, stored in output.objects().items()}
    monkeypatch.setattr(proxy, "ignored_header", header.lower())
    with pytest.raises(modelrank.PublishError, match=rf"ignores conditional writes \({header}\)"):
        output.publish(NEW, "r")
    assert {name: stored.value for name, stored in output.objects().items()} == before | {".modelrank/trial": b""}


@pytest.fixture
def half_copied(bucket):
    """An older release's folder, whose job died with its run in the journal and one file of it in runs/."""
    output = Output(bucket, "old")
    journal = io.BytesIO()
    with zipfile.ZipFile(journal, "w") as archive:
        for name, content in contents(str(FIXTURES / "format_1")).items():
            if name.startswith("runs/second/"):
                archive.writestr(name, content)
            if name.startswith(("runs/first/", "runs/second/selection")):
                output.put(name, content)
    output.put(".modelrank/journal", journal.getvalue())
    return output


def test_readers_find_a_run_in_an_older_journal(half_copied, bucket):
    assert query(f"{bucket}/old", "select run_id from runs") == [("first",), ("second",)]


def test_the_next_job_finishes_an_older_journal(half_copied, bucket):
    half_copied.publish(NEW, "r")
    assert contents(f"{bucket}/old/runs/second") == contents(str(FIXTURES / "format_1" / "runs" / "second"))
