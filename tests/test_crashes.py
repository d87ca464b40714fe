"""Real processes that are killed, run out of room, or meet each other in one folder."""

import itertools
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress

import duckdb
import polars as pl
import pytest

import modelrank
from modelrank.core.layout import RUN_FILES
from modelrank.store import durable
from processes import cli, exit_code, publish_until_killed
from support import MODELRANK, candidates, installed_cli, query, write_job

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


def assert_tidy(folder):
    assert {path.name for path in folder.iterdir()} == {".modelrank", "runs", "selection.duckdb", "selection.parquet"}
    private = [path.suffix for path in (folder / ".modelrank").iterdir() if path.name != "lock"]
    assert private in ([".duckdb"], [".duckdb"] * 2)


@pytest.mark.parametrize(("run_id", "can_exchange"), [("new", True), ("old", True), ("old", False)])
def test_a_kill_at_each_step_leaves_a_whole_run_and_a_retry_finishes(tmp_path, run_id, can_exchange):
    for name in ("older", "old"):
        OLD.publish(tmp_path / "start", run_id=name)
    outcomes = set()
    for step in itertools.count(1):
        folder = shutil.copytree(tmp_path / "start", tmp_path / f"out{step}", symlinks=True)
        if (code := exit_code(publish_until_killed, NEW, folder, run_id, step, can_exchange)) == 0:
            break
        assert code == -signal.SIGKILL
        outcomes.add(frozenset(sizes_seen(folder)))
        assert (folder / "runs" / "old").exists() or not can_exchange
        OLD.publish(folder, run_id="older")  # any job brings back a displaced run
        assert (folder / "runs" / "old").exists()
        NEW.publish(folder, run_id=run_id, replace=True)
        assert sizes_seen(folder) == {3}
        assert_tidy(folder)
        shutil.rmtree(folder)
    assert outcomes == {frozenset({2}), frozenset({2, 3}), frozenset({3})}


def test_the_exchange_is_atomic_here(tmp_path):
    if sys.platform != "linux":
        pytest.skip("only Linux has renameat2")
    for name in "ab":
        (tmp_path / name / f"from {name}").mkdir(parents=True)
    assert durable.exchange(tmp_path / "a", tmp_path / "b")
    assert (tmp_path / "a" / "from b").is_dir()


@pytest.mark.parametrize("largest_file", [1_000, 100_000])
def test_writes_that_fail_leave_the_old_run(tmp_path, largest_file):
    OLD.publish(tmp_path / "out")
    command = ("run", write_job(tmp_path, candidates(n_models=3)), "--run-id", "new")
    failed = installed_cli(
        *command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))
    )
    assert (failed.returncode, "Traceback" in failed.stderr) == (5, False)
    assert 2 in sizes_seen(tmp_path / "out") <= {2, 3}
    assert cli(*command).returncode == 0
    assert sizes_seen(tmp_path / "out") == {3}
    assert_tidy(tmp_path / "out")


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=6m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("mounting a tmpfs needs root on Linux")
    yield disk
    subprocess.run(["umount", disk], check=True)


@pytest.mark.parametrize("room", [0, 20_000, 300_000, "read-only"])
def test_a_full_or_unwritable_disk(small_disk, room):
    folder, filler = small_disk / "out", small_disk / "filler"
    OLD.publish(folder)
    filler.write_bytes(b"" if room == "read-only" else os.urandom(shutil.disk_usage(small_disk).free - room))
    subprocess.run(["mount", "-o", f"remount,{'ro' if room == 'read-only' else 'rw'}", small_disk], check=True)
    with pytest.raises(modelrank.PublishError, match=r"No space|Read-only"):
        NEW.publish(folder, run_id="new")
    assert 2 in sizes_seen(folder) <= {2, 3}
    subprocess.run(["mount", "-o", "remount,rw", small_disk], check=True)
    filler.unlink()
    NEW.publish(folder, run_id="new")
    assert sizes_seen(folder) == {3}
    assert_tidy(folder)


def test_concurrent_jobs_all_land(tmp_path, every_core):
    config = write_job(tmp_path, candidates())
    days = ["03", "01", "05", "02", "04", "05"]
    jobs = [subprocess.Popen([MODELRANK, "run", config, "--run-id", day, "--as-of", f"2026-01-{day}"]) for day in days]
    assert [job.wait(180) for job in jobs] == [0] * 6
    with duckdb.connect(tmp_path / "out" / "selection.duckdb", read_only=True) as database:
        assert [run_id for (run_id,) in database.sql("select run_id from runs").fetchall()] == sorted(set(days))
    assert pl.read_parquet(tmp_path / "out" / "selection.parquet")["run_id"][0] == "05"
    assert_tidy(tmp_path / "out")


def test_an_analyst_who_writes_neither_blocks_nor_damages_nor_loses_anything(tmp_path):
    folder, config = tmp_path / "out", write_job(tmp_path, candidates(n_models=3))
    OLD.publish(folder)
    opened = (folder / "selection.duckdb").resolve()
    with duckdb.connect(folder / "selection.duckdb") as analyst:
        for note in ("create table notes as select 1 as note", "insert into notes values (2)"):
            for _ in range(2):
                assert cli("run", config).returncode == 0
            analyst.execute(note)
        assert analyst.sql("select count(*) from selection").fetchall() == [(2,)]
        assert sizes_seen(folder) == {3}
    for _ in range(3):
        NEW.publish(folder)
    with duckdb.connect(opened) as kept:
        assert kept.sql("from notes").fetchall() == [(1,), (2,)]


def test_ctrl_c_while_publishing(tmp_path):
    OLD.publish(tmp_path / "out")
    with subprocess.Popen(
        [MODELRANK, "run", write_job(tmp_path, candidates(n_models=3))], stderr=subprocess.PIPE, text=True
    ) as job:
        while job.poll() is None and not (tmp_path / "out" / ".modelrank" / "scratch" / "selection.duckdb").exists():
            time.sleep(0.001)
        job.send_signal(signal.SIGINT)
        said = [line for line in job.stderr if " INFO " not in line]
        assert (said, job.wait()) == (["Interrupted.\n"], 130)
    assert sizes_seen(tmp_path / "out") <= {2, 3}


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
