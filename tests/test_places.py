"""The promises of an output folder, on disk and on S3 alike."""

import io
import itertools
import json
import secrets
import signal
from functools import partial
from types import SimpleNamespace

import duckdb
import polars as pl
import pytest

import modelrank
from processes import cli, exit_code, publish_until_killed, started
from support import FIXTURES, KEY, SECRET, candidates, content, contents, on_every_core, put_file, query, write_job

OLD = modelrank.rank(candidates(n_models=2))
NEW = modelrank.rank(candidates(n_models=3))
WRITES_TO_COMMIT = 3  # a trial of each condition, and the journal


def in_database(place, sql, tmp_path):
    (tmp_path / "copy.duckdb").write_bytes(content(f"{place}/selection.duckdb"))
    with duckdb.connect(tmp_path / "copy.duckdb", read_only=True) as database:
        return database.sql(sql).fetchall()


@pytest.fixture(scope="module", params=["disk", "s3"])
def job(request, tmp_path_factory):
    """A job that has run once, as a:b. No test changes its run."""
    folder = tmp_path_factory.mktemp("job")
    place = str(folder / "place")
    if request.param == "s3":
        request.getfixturevalue("s3_server").create_bucket(Bucket="one-job")
        place = "s3://one-job/place"
    config = write_job(folder, candidates(), output=place)
    return SimpleNamespace(place=place, config=config, said=cli("run", config, "--run-id", "a:b").stderr)


def test_a_job_says_that_it_published(job):
    assert "Run a:b published" in job.said


def test_a_retry_says_that_it_was_not_needed(job):
    assert "was already published" in cli("run", job.config, "--run-id", "a:b").stderr


def test_a_retry_changes_nothing(job):
    before = contents(job.place)
    cli("run", job.config, "--run-id", "a:b")
    assert contents(job.place) == before


def test_another_result_under_the_same_id_is_refused_and_changes_nothing(job):
    before = contents(job.place)
    with pytest.raises(modelrank.PublishError, match="--replace"):
        OLD.publish(job.place, run_id="a:b")
    assert contents(job.place) == before


def test_a_colon_is_escaped_in_the_folder_and_kept_in_the_id(job):
    assert json.loads(contents(job.place)["runs/a%3Ab/run.json"])["run_id"] == "a:b"


def test_the_latest_table_is_that_of_the_run(job):
    stored = contents(job.place)
    assert stored["selection.parquet"] == stored["runs/a%3Ab/selection.parquet"]


def test_the_views_can_be_queried(job):
    assert cli("sql", job.place, "select count(*) as n from selection_history", "--format", "csv").stdout == "n\n4\n"


@pytest.fixture(scope="module")
def report_path(job):
    return cli("report", job.place).stdout.strip()


def test_the_report_is_written_beside_the_runs(job, report_path):
    assert report_path == f"{job.place}/report.html"


def test_the_report_names_the_run(report_path):
    assert b"a:b" in content(report_path)


@pytest.mark.parametrize("secret", [KEY, SECRET])
def test_no_file_holds_credentials(job, report_path, secret):
    assert [name for name, stored in contents(job.place).items() if secret.encode() in stored] == []


@pytest.fixture(scope="module", params=["disk", "s3"])
def new_place(request, tmp_path_factory):
    """Makes empty places of one kind, which outlast a test."""

    def make(name):
        if request.param == "disk":
            return str(tmp_path_factory.mktemp(name) / "place")
        bucket = f"{name}-{secrets.token_hex(6)}"
        request.getfixturevalue("s3_server").create_bucket(Bucket=bucket)
        return f"s3://{bucket}/place"

    return make


@pytest.fixture(scope="module")
def replaced(new_place):
    place = new_place("replaced")
    OLD.publish(place, run_id="r")
    put_file(f"{place}/runs/r/notes.txt", b"mine")
    NEW.publish(place, run_id="r", replace=True)
    return place


def test_a_replaced_run_keeps_what_users_put_beside_it(replaced):
    assert contents(replaced)["runs/r/notes.txt"] == b"mine"


def test_the_database_shows_a_replaced_run_as_such(replaced, tmp_path):
    assert in_database(replaced, "select n_candidates, replaced_at is not null from runs", tmp_path) == [(3, True)]


@pytest.mark.parametrize("name", ["selection.parquet", "selection.duckdb", "runs/r/notes.txt"])
def test_files_of_others_are_never_overwritten(anywhere, name):
    theirs = io.BytesIO()
    candidates().write_parquet(theirs)
    put_file(f"{anywhere}/{name}", theirs.getvalue())
    with pytest.raises(modelrank.PublishError, match="Move it"):
        NEW.publish(anywhere, run_id="r", replace=True)
    assert {path: content for path, content in contents(anywhere).items() if "lock" not in path} == {
        name: theirs.getvalue()
    }


def test_a_job_never_reads_its_own_output(anywhere, tmp_path):
    put_file(f"{anywhere}/r.csv", candidates().write_csv().encode())
    config = write_job(tmp_path, residuals=anywhere, output=anywhere)
    first = modelrank.run(config)
    second = modelrank.run(config)
    assert len(first.inputs) == len(second.inputs) == 1


@pytest.fixture
def damaged_format_1(anywhere):
    for name, stored in contents(str(FIXTURES / "format_1")).items():
        put_file(f"{anywhere}/{name}", b"" if name == "runs/first/winners.parquet" else stored)
    return anywhere


def test_an_uploaded_folder_of_format_1_keeps_its_whole_runs(damaged_format_1, tmp_path):
    NEW.publish(damaged_format_1, run_id="third")
    assert in_database(damaged_format_1, "select run_id from runs", tmp_path) == [("second",), ("third",)]


def test_its_damaged_run_is_reported(damaged_format_1, caplog):
    NEW.publish(damaged_format_1, run_id="third")
    assert "Run first is left out" in caplog.text


@pytest.fixture(scope="module")
def race(new_place):
    """Six jobs that publish at once, two of them under one id."""
    place = new_place("race")
    days = ["03", "01", "05", "02", "04", "05"]
    with on_every_core():
        jobs = [started(partial(NEW.publish, place, run_id=day, as_of=f"2026-01-{day}")) for day in days]
        for job in jobs:
            job.join(180)
    return SimpleNamespace(place=place, exit_codes={job.exitcode for job in jobs})


def test_racing_jobs_all_succeed(race):
    assert race.exit_codes == {0}


def test_racing_jobs_all_land(race, tmp_path):
    runs = in_database(race.place, "select run_id from runs", tmp_path)
    assert runs == [("01",), ("02",), ("03",), ("04",), ("05",)]


def test_the_latest_of_racing_jobs_goes_by_as_of(race):
    assert pl.read_parquet(content(f"{race.place}/selection.parquet"))["run_id"][0] == "05"


def after_a_kill(place, run_id, scratch):
    """The number of candidates that a reader finds at once, and what the next job leaves."""
    whole = "select count(*) from selection having count(*) = (select n_candidates from runs where is_latest)"
    ((size,),) = query(place, whole)
    OLD.publish(place, run_id="backfill", as_of="2020-01-01")
    return SimpleNamespace(
        size=size,
        sizes_in_database=in_database(place, whole, scratch),
        latest_table=content(f"{place}/selection.parquet"),
        own_table=f"{place}/runs/{run_id}/selection.parquet",
    )


@pytest.fixture(scope="module", params=["new", "old"])
def run_id(request):
    return request.param


@pytest.fixture(scope="module")
def kills(s3_server, run_id, tmp_path_factory):
    """What follows from a kill before each write to S3."""
    bucket = f"kills-{secrets.token_hex(6)}"
    s3_server.create_bucket(Bucket=bucket)
    OLD.publish(f"s3://{bucket}/start", run_id="old")
    start = [each["Key"] for each in s3_server.list_objects_v2(Bucket=bucket)["Contents"]]
    found = []
    for step in itertools.count(1):
        place = f"s3://{bucket}/{step}"
        for key in start:
            s3_server.copy_object(Bucket=bucket, Key=key.replace("start", str(step)), CopySource=f"{bucket}/{key}")
        code = exit_code(publish_until_killed, NEW, place, run_id, step, True)
        if code == 0:
            break
        assert code == -signal.SIGKILL
        found.append(after_a_kill(place, run_id, tmp_path_factory.mktemp("kill")))
    assert len(found) > 9
    return found


def test_a_kill_before_the_commit_leaves_the_old_run_whole(kills):
    assert {kill.size for kill in kills[:WRITES_TO_COMMIT]} == {2}


def test_a_kill_before_any_later_write_leaves_the_new_run_whole(kills):
    assert {kill.size for kill in kills[WRITES_TO_COMMIT:]} == {3}


def test_after_a_kill_any_job_finishes_the_database(kills):
    assert [kill.sizes_in_database for kill in kills] == [[(kill.size,)] for kill in kills]


def test_after_a_kill_any_job_finishes_the_latest_table(kills):
    assert [pl.read_parquet(kill.latest_table).height for kill in kills] == [kill.size for kill in kills]


def test_after_a_kill_any_job_finishes_the_folder_of_the_run(kills, run_id):
    with_a_folder = kills[WRITES_TO_COMMIT:] if run_id == "new" else kills
    for kill in with_a_folder:
        assert content(kill.own_table) == kill.latest_table


def test_publishing_to_an_absent_bucket(s3_server):
    with pytest.raises(modelrank.PublishError, match="NoSuchBucket"):
        NEW.publish("s3://absent/out")


def test_connecting_to_an_absent_bucket(s3_server):
    with pytest.raises(modelrank.InputError, match="NoSuchBucket"):
        modelrank.connect("s3://absent/out")


def test_credentials_in_the_url_are_refused(s3_server):
    with pytest.raises(modelrank.ConfigError, match=r"^A URL must not hold credentials"):
        NEW.publish(f"s3://{KEY}:{SECRET}@absent/out")
