"""Real processes that are killed, run out of room, or meet each other in one folder."""

import itertools
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from types import SimpleNamespace

import duckdb
import polars as pl
import pytest

import modelrank
from modelrank.core.layout import RUN_FILES
from modelrank.store import durable
from processes import cli, exit_code, publish_until_killed
from support import MODELRANK, candidates, installed_cli, on_every_core, query, write_job

OLD = modelrank.rank(candidates(n_models=2))
NEW = modelrank.rank(candidates(n_models=3))


def sizes_seen(folder):
    """The number of candidates that each kind of reader finds, after checking that what it finds is whole."""
    for run in (folder / "runs").iterdir():
        assert {path.name for path in run.iterdir()} == RUN_FILES
        assert pl.read_parquet(run / "selection.parquet").height == pl.read_parquet(run / "details.parquet").height
    whole = "select count(*) from selection having count(*) = (select n_candidates from runs where is_latest)"
    with duckdb.connect(folder / "selection.duckdb", read_only=True) as database:
        in_database = database.sql(whole).fetchall()[0][0]
    return {pl.read_parquet(folder / "selection.parquet").height, in_database, query(folder, whole)[0][0]}


def leftovers(folder):
    """What a finished job should not have left. It keeps the current database, and the one before."""
    expected = {".modelrank", "runs", "selection.duckdb", "selection.parquet"}
    strays = [path.name for path in folder.iterdir() if path.name not in expected]
    private = [path.name for path in (folder / ".modelrank").iterdir() if path.name != "lock"]
    databases = [name for name in private if name.endswith(".duckdb")]
    others = [name for name in private if name not in databases]
    return strays + others + databases[2:]


def after_a_kill(folder, run_id):
    """What is found at once, after any next job, and after a retry."""
    found = SimpleNamespace(sizes=frozenset(sizes_seen(folder)), has_old_run=(folder / "runs" / "old").exists())
    OLD.publish(folder, run_id="older")
    found.has_old_run_after_any_job = (folder / "runs" / "old").exists()
    NEW.publish(folder, run_id=run_id, replace=True)
    found.sizes_after_retry = frozenset(sizes_seen(folder))
    found.leftovers = leftovers(folder)
    return found


@pytest.fixture(scope="module", params=["new run", "replacement", "replacement without an exchange"])
def case(request):
    return request.param


@pytest.fixture(scope="module")
def kills(case, tmp_path_factory):
    """What follows from a kill at each step of publishing."""
    run_id = "new" if case == "new run" else "old"
    can_exchange = case != "replacement without an exchange"
    start = tmp_path_factory.mktemp("kills") / "start"
    for name in ("older", "old"):
        OLD.publish(start, run_id=name)
    found = []
    for step in itertools.count(1):
        folder = shutil.copytree(start, start.with_name(f"out{step}"), symlinks=True)
        code = exit_code(publish_until_killed, NEW, folder, run_id, step, can_exchange)
        if code == 0:
            break
        assert code == -signal.SIGKILL
        found.append(after_a_kill(folder, run_id))
        shutil.rmtree(folder)
    return found


def test_after_a_kill_each_reader_finds_the_old_run_or_the_new(kills):
    assert {kill.sizes for kill in kills} == {frozenset({2}), frozenset({2, 3}), frozenset({3})}


def test_a_kill_takes_a_run_away_only_where_folders_cannot_be_exchanged(kills, case):
    assert all(kill.has_old_run for kill in kills) == (case != "replacement without an exchange")


def test_after_a_kill_any_job_brings_a_displaced_run_back(kills):
    assert all(kill.has_old_run_after_any_job for kill in kills)


def test_after_a_kill_a_retry_finishes(kills):
    assert {kill.sizes_after_retry for kill in kills} == {frozenset({3})}


def test_after_a_kill_a_retry_tidies_up(kills):
    assert [name for kill in kills for name in kill.leftovers] == []


def test_the_exchange_is_atomic_here(tmp_path):
    if sys.platform != "linux":
        pytest.skip("only Linux has renameat2")
    for name in "ab":
        (tmp_path / name / f"from {name}").mkdir(parents=True)
    durable.exchange(tmp_path / "a", tmp_path / "b")
    assert (tmp_path / "a" / "from b").is_dir()


def fill_disk(disk, room):
    """Returns what undoes it."""
    if room == "read-only":
        subprocess.run(["mount", "-o", "remount,ro", disk], check=True)
        return lambda: subprocess.run(["mount", "-o", "remount,rw", disk], check=True)
    filler = disk / "filler"
    filler.write_bytes(os.urandom(shutil.disk_usage(disk).free - room))
    return filler.unlink


def after_a_failure(folder, make_room=lambda: None):
    """What is found at once, and after a retry."""
    found = SimpleNamespace(sizes=sizes_seen(folder))
    make_room()
    NEW.publish(folder, run_id="new")
    found.sizes_after_retry = sizes_seen(folder)
    found.leftovers = leftovers(folder)
    return found


def fail_on_a_large_file(folder, largest_file):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))

    OLD.publish(folder / "out")
    config = write_job(folder, candidates(n_models=3))
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1"}  # Python would keep bytecode that the limit cut short
    failed = installed_cli("run", config, "--run-id", "new", preexec_fn=limit_files, env=environment)
    found = after_a_failure(folder / "out")
    found.exit_code = failed.returncode
    found.message = failed.stderr
    return found


def fail_on_a_small_disk(disk, room):
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("mounting a tmpfs needs root on Linux")
    try:
        OLD.publish(disk / "out")
        make_room = fill_disk(disk, room)
        with pytest.raises(modelrank.PublishError) as refusal:
            NEW.publish(disk / "out", run_id="new")
        found = after_a_failure(disk / "out", make_room)
    finally:
        subprocess.run(["umount", disk], check=True)
    found.exit_code = refusal.value.exit_code
    found.message = str(refusal.value)
    return found


@pytest.fixture(
    scope="module",
    params=[
        (fail_on_a_large_file, 1_000),
        (fail_on_a_large_file, 100_000),
        (fail_on_a_small_disk, 0),
        (fail_on_a_small_disk, 20_000),
        (fail_on_a_small_disk, 300_000),
        (fail_on_a_small_disk, "read-only"),
    ],
    ids=lambda param: f"{param[0].__name__}-{param[1]}",
)
def failed_write(request, tmp_path_factory):
    fail, limit = request.param
    return fail(tmp_path_factory.mktemp("failed"), limit)


def test_a_failed_write_is_a_publish_error(failed_write):
    assert failed_write.exit_code == 5


def test_a_failed_write_names_its_cause(failed_write):
    assert re.search("File too large|No space|Read-only", failed_write.message)


def test_a_failed_write_leaves_the_old_run(failed_write):
    assert failed_write.sizes in ({2}, {2, 3})


def test_after_a_failed_write_a_retry_finishes(failed_write):
    assert failed_write.sizes_after_retry == {3}


def test_after_a_failed_write_a_retry_tidies_up(failed_write):
    assert failed_write.leftovers == []


@pytest.fixture(scope="module")
def race(tmp_path_factory):
    """Six jobs that start at once, two of them under one id."""
    project = tmp_path_factory.mktemp("race")
    command = [MODELRANK, "run", write_job(project, candidates())]
    days = ["03", "01", "05", "02", "04", "05"]
    with on_every_core():
        jobs = [subprocess.Popen([*command, "--run-id", day, "--as-of", f"2026-01-{day}"]) for day in days]
        exit_codes = {job.wait(180) for job in jobs}
    return SimpleNamespace(folder=project / "out", exit_codes=exit_codes)


def test_concurrent_jobs_all_succeed(race):
    assert race.exit_codes == {0}


def test_concurrent_jobs_all_land(race):
    with duckdb.connect(race.folder / "selection.duckdb", read_only=True) as database:
        assert database.sql("select run_id from runs").fetchall() == [("01",), ("02",), ("03",), ("04",), ("05",)]


def test_the_latest_of_concurrent_jobs_goes_by_as_of(race):
    assert pl.read_parquet(race.folder / "selection.parquet")["run_id"][0] == "05"


def test_concurrent_jobs_tidy_up(race):
    assert leftovers(race.folder) == []


@pytest.fixture(scope="module")
def analyst(tmp_path_factory):
    """What comes of writing to the database while jobs publish."""
    project = tmp_path_factory.mktemp("analyst")
    folder = project / "out"
    config = write_job(project, candidates(n_models=3))
    OLD.publish(folder)
    found = SimpleNamespace(database=(folder / "selection.duckdb").resolve(), exit_codes=set())
    with duckdb.connect(folder / "selection.duckdb") as connection:
        for note in ("create table notes as select 1 as note", "insert into notes values (2)"):
            found.exit_codes |= {cli("run", config).returncode for _ in range(2)}
            connection.execute(note)
        found.own_view = connection.sql("select count(*) from selection").fetchall()
        found.sizes = sizes_seen(folder)
    for _ in range(3):
        NEW.publish(folder)
    return found


def test_an_analyst_who_writes_blocks_no_job(analyst):
    assert analyst.exit_codes == {0}


def test_an_analyst_who_writes_keeps_the_run_that_was_opened(analyst):
    assert analyst.own_view == [(2,)]


def test_an_analyst_who_writes_damages_nothing(analyst):
    assert analyst.sizes == {3}


def test_an_analyst_who_writes_loses_nothing(analyst):
    with duckdb.connect(analyst.database) as kept:
        assert kept.sql("from notes").fetchall() == [(1,), (2,)]


@pytest.fixture(scope="module")
def interrupted(tmp_path_factory):
    """A job that gets Ctrl-C while it builds the database."""
    project = tmp_path_factory.mktemp("interrupted")
    folder = project / "out"
    OLD.publish(folder)
    command = [MODELRANK, "run", write_job(project, candidates(n_models=3))]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as job:
        while job.poll() is None and not (folder / ".modelrank" / "scratch" / "selection.duckdb").exists():
            time.sleep(0.001)
        job.send_signal(signal.SIGINT)
        said = [line for line in job.stderr if " INFO " not in line]
    return SimpleNamespace(said=said, exit_code=job.returncode, folder=folder)


def test_ctrl_c_says_one_word(interrupted):
    assert interrupted.said == ["Interrupted.\n"]


def test_ctrl_c_has_its_exit_code(interrupted):
    assert interrupted.exit_code == 130


def test_ctrl_c_leaves_whole_runs(interrupted):
    assert sizes_seen(interrupted.folder) <= {2, 3}


@pytest.mark.parametrize("is_copy", [False, True])
def test_a_client_in_the_publishing_process_loses_nothing(tmp_path, is_copy):
    OLD.publish(tmp_path / "first")
    folder = shutil.copytree(tmp_path / "first", tmp_path / "out", symlinks=not is_copy)
    with duckdb.connect(folder / "selection.duckdb") as analyst:
        analyst.execute("create table notes as select 1 as note; checkpoint" if is_copy else "select 1")
        for _ in range(3):
            NEW.publish(folder)
        analyst.execute("create table if not exists notes as select 1 as note")
    for _ in range(3):
        NEW.publish(folder)
    found = []
    for path in (folder / ".modelrank").glob("*.duckdb"):
        with duckdb.connect(path, read_only=True) as kept, suppress(duckdb.CatalogException):
            found += kept.sql("from notes").fetchall()
    assert found == [(1,)]
