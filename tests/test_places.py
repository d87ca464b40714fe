"""The promises of an output folder, on disk and on S3 alike."""

import io
import itertools
import json
import signal

import duckdb
import polars as pl
import pytest

import modelrank
from processes import cli, exit_code, publish_until_killed, started
from support import FIXTURES, KEY, SECRET, candidates, content, contents, put_file, query, write_job

OLD, NEW = modelrank.rank(candidates(n_models=2)), modelrank.rank(candidates(n_models=3))


def in_database(place, sql, tmp_path):
    (tmp_path / "copy.duckdb").write_bytes(content(f"{place}/selection.duckdb"))
    with duckdb.connect(tmp_path / "copy.duckdb", read_only=True) as database:
        return database.sql(sql).fetchall()


def test_a_job_its_retry_its_queries_and_its_report(anywhere, tmp_path):
    config = write_job(tmp_path, candidates(), output=anywhere)
    assert "Run a:b published" in cli("run", config, "--run-id", "a:b").stderr
    before = contents(anywhere)
    assert "was already published" in cli("run", config, "--run-id", "a:b").stderr
    with pytest.raises(modelrank.PublishError, match="--replace"):
        OLD.publish(anywhere, run_id="a:b")
    assert contents(anywhere) == before
    assert (json.loads(before["runs/a%3Ab/run.json"])["run_id"], before["selection.parquet"]) == (
        "a:b",
        before["runs/a%3Ab/selection.parquet"],
    )
    assert cli("sql", anywhere, "select count(*) as n from selection_history", "--format", "csv").stdout == "n\n4\n"
    assert cli("report", anywhere).stdout.strip() == f"{anywhere}/report.html"
    assert b"a:b" in contents(anywhere)["report.html"]
    assert not any(secret.encode() in content for content in contents(anywhere).values() for secret in (KEY, SECRET))


def test_a_replaced_run_keeps_what_users_put_beside_it(anywhere, tmp_path):
    OLD.publish(anywhere, run_id="r")
    put_file(f"{anywhere}/runs/r/notes.txt", b"mine")
    NEW.publish(anywhere, run_id="r", replace=True)
    assert contents(anywhere)["runs/r/notes.txt"] == b"mine"
    assert in_database(anywhere, "select n_candidates, replaced_at is not null from runs", tmp_path) == [(3, True)]


@pytest.mark.parametrize("name", ["selection.parquet", "selection.duckdb", "runs/r/notes.txt"])
def test_files_of_others_are_never_overwritten(anywhere, name):
    candidates().write_parquet(theirs := io.BytesIO())
    put_file(f"{anywhere}/{name}", theirs.getvalue())
    with pytest.raises(modelrank.PublishError, match="Move it"):
        NEW.publish(anywhere, run_id="r", replace=True)
    assert {path: content for path, content in contents(anywhere).items() if "lock" not in path} == {
        name: theirs.getvalue()
    }


def test_a_job_never_reads_its_own_output(anywhere, tmp_path):
    put_file(f"{anywhere}/r.csv", candidates().write_csv().encode())
    for _ in range(2):
        assert len(modelrank.run(write_job(tmp_path, residuals=anywhere, output=anywhere)).inputs) == 1


def test_an_uploaded_folder_of_format_1_with_a_damaged_run(anywhere, tmp_path, caplog):
    for name, stored in contents(str(FIXTURES / "format_1")).items():
        put_file(f"{anywhere}/{name}", b"" if name == "runs/first/winners.parquet" else stored)
    NEW.publish(anywhere, run_id="third")
    assert in_database(anywhere, "select run_id from runs", tmp_path) == [("second",), ("third",)]
    assert "Run first is left out" in caplog.text


def publish_as_of(place, day):
    NEW.publish(place, run_id=day, as_of=f"2026-01-{day}")


def test_racing_jobs_all_land(anywhere, tmp_path, every_core):
    days = ["03", "01", "05", "02", "04", "05"]
    jobs = [started(publish_as_of, anywhere, day) for day in days]
    for job in jobs:
        job.join(180)
    assert [job.exitcode for job in jobs] == [0] * 6
    assert in_database(anywhere, "select run_id from runs", tmp_path) == [(day,) for day in sorted(set(days))]
    assert pl.read_parquet(contents(anywhere)["selection.parquet"])["run_id"][0] == "05"


@pytest.mark.parametrize("run_id", ["new", "old"])
def test_a_kill_at_each_write_to_s3_leaves_a_whole_run_and_any_job_finishes(s3_server, bucket, tmp_path, run_id):
    whole = "select count(*) from selection having count(*) = (select n_candidates from runs where is_latest)"
    sizes, name = [], bucket.removeprefix("s3://")
    OLD.publish(f"{bucket}/start", run_id="old")
    start = [each["Key"] for each in s3_server.list_objects_v2(Bucket=name)["Contents"]]
    for step in itertools.count(1):
        place = f"{bucket}/{step}"
        for key in start:
            s3_server.copy_object(Bucket=name, Key=key.replace("start", str(step)), CopySource=f"{name}/{key}")
        if (code := exit_code(publish_until_killed, NEW, place, run_id, step, True)) == 0:
            break
        assert code == -signal.SIGKILL
        sizes += query(place, whole)[0]
        OLD.publish(place, run_id="backfill", as_of="2020-01-01")
        latest = content(f"{place}/selection.parquet")
        assert in_database(place, whole, tmp_path) == [(sizes[-1],)] == [(pl.read_parquet(latest).height,)]
        assert (step, run_id) == (1, "new") or content(f"{place}/runs/{run_id}/selection.parquet") == latest
    assert (sizes[0], set(sizes[1:]), len(sizes) > 9) == (2, {3}, True)


def test_an_absent_bucket_and_credentials_in_the_url(s3_server):
    with pytest.raises(modelrank.PublishError, match="NoSuchBucket"):
        NEW.publish("s3://absent/out")
    with pytest.raises(modelrank.InputError, match="NoSuchBucket"):
        modelrank.connect("s3://absent/out")
    with pytest.raises(modelrank.ConfigError, match=r"^A URL must not hold credentials"):
        NEW.publish(f"s3://{KEY}:{SECRET}@absent/out")
