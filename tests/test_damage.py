"""An output folder in which something has gone wrong."""

import datetime as dt
import shutil

import duckdb
import polars as pl
import pytest

import modelrank
from modelrank.core.layout import RUN_FILES
from support import FIXTURES, candidates, contents, query, write_job

OLD = modelrank.rank(candidates(n_models=2))
NEW = modelrank.rank(candidates(n_models=3))
DAMAGES = {
    "emptied": lambda path: path.write_bytes(b""),
    "deleted": lambda path: path.unlink(),
    "overwritten": lambda path: path.write_bytes(b"x" * path.stat().st_size),
}


def copy_of(folder, tmp_path):
    return shutil.copytree(folder, tmp_path / "out", symlinks=True)


@pytest.fixture(scope="module")
def two_runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two runs")
    for day in (1, 2):
        OLD.publish(folder, run_id=f"r{day}", as_of=f"2026-01-0{day}")
    return folder


@pytest.fixture
def folder(two_runs, tmp_path):
    return copy_of(two_runs, tmp_path)


@pytest.fixture(scope="module", params=["run.json", "winners.parquet", "selection.parquet"])
def old_file(request):
    return request.param


@pytest.fixture(scope="module", params=DAMAGES)
def old_damage(request, old_file, two_runs, tmp_path_factory):
    """A folder that has taken r3 since r1 was damaged, and the files that r1 was left with."""
    folder = copy_of(two_runs, tmp_path_factory.mktemp("old damage"))
    DAMAGES[request.param](folder / "runs" / "r1" / old_file)
    left = contents(str(folder / "runs" / "r1"))
    NEW.publish(folder, run_id="r3", as_of="2026-01-03")
    return folder, left


def test_a_damaged_old_run_is_left_out(old_damage):
    counts = query(old_damage[0], "select run_id, count(*) from selection_history group by run_id order by run_id")
    assert counts == [("r2", 2), ("r3", 3)]


def test_a_damaged_old_run_is_named_each_time(old_damage, old_file, caplog):
    caplog.clear()
    for _ in range(2):
        modelrank.connect(old_damage[0]).close()
    assert caplog.text.count(f"r1/{old_file} is damaged") == 2


def test_a_damaged_old_run_is_kept(old_damage):
    folder, left = old_damage
    assert contents(str(folder / "runs" / "r1")) == left


def test_a_repaired_old_run_has_its_place_again(old_damage, tmp_path):
    folder = copy_of(old_damage[0], tmp_path)
    OLD.publish(folder, run_id="r1", replace=True)
    assert query(folder, "select run_id, day(as_of) from runs") == [("r1", 1), ("r2", 2), ("r3", 3)]


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_run_of_format_1_is_left_out(tmp_path, damage):
    folder = copy_of(FIXTURES / "format_1", tmp_path)
    DAMAGES[damage](folder / "runs" / "first" / "selection.parquet")
    assert query(folder, "select distinct run_id from selection_history") == [("second",)]


@pytest.fixture(scope="module", params=[*([name] for name in sorted(RUN_FILES)), sorted(RUN_FILES)], ids=str)
def latest_damage(request, two_runs, tmp_path_factory):
    """A folder that has taken a backfill since its latest run, r2, was damaged."""
    folder = copy_of(two_runs, tmp_path_factory.mktemp("latest damage"))
    for name in request.param:
        DAMAGES["overwritten"](folder / "runs" / "r2" / name)
    NEW.publish(folder, run_id="backfill", as_of="2025-01-01")
    return folder


def test_no_older_run_takes_the_place_of_a_damaged_latest(latest_damage):
    assert pl.read_parquet(latest_damage / "selection.parquet")["run_id"][0] == "r2"


def test_a_damaged_latest_run_stops_readers(latest_damage):
    with pytest.raises(modelrank.InputError, match="The latest run, r2, cannot be shown"):
        modelrank.connect(latest_damage)


def test_a_damaged_latest_run_is_overwritten_only_with_replace(latest_damage):
    with pytest.raises(modelrank.PublishError, match="--replace"):
        OLD.publish(latest_damage, run_id="r2")


def test_a_newer_run_follows_a_damaged_latest(latest_damage, tmp_path):
    folder = copy_of(latest_damage, tmp_path)
    NEW.publish(folder, run_id="r3", as_of="2026-01-03")
    assert query(folder, "select run_id from winners") == [("r3",)]


def test_a_backfill_says_that_the_latest_run_is_damaged(folder, caplog):
    DAMAGES["overwritten"](folder / "runs" / "r2" / "details.parquet")
    NEW.publish(folder, run_id="backfill", as_of="2025-01-01")
    assert "r2, which is damaged" in caplog.text


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_retry_rebuilds_the_database(folder, damage):
    DAMAGES[damage]((folder / "selection.duckdb").resolve())
    OLD.publish(folder, run_id="r2")
    with duckdb.connect(folder / "selection.duckdb", read_only=True) as database:
        assert database.sql("select run_id from winners").fetchall() == [("r2",)]


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_retry_rebuilds_the_latest_table(folder, damage):
    DAMAGES[damage](folder / "selection.parquet")
    OLD.publish(folder, run_id="r2")
    assert pl.read_parquet(folder / "selection.parquet").height == 2


def test_an_as_of_far_ahead_is_refused(folder):
    with pytest.raises(modelrank.ConfigError, match="over a year ahead"):
        NEW.publish(folder, as_of="2206-01-01")


def test_only_a_run_that_is_not_the_latest_says_so(folder, caplog):
    soon = dt.date.today() + dt.timedelta(days=300)
    NEW.publish(folder, run_id="soon", as_of=soon)
    NEW.publish(folder, run_id="today")
    assert caplog.messages == [f"Run today is not the latest: run soon is as of {soon}T00:00:00+00:00."]


@pytest.fixture
def emptied(folder):
    for path in (folder / "runs" / "r2").iterdir():
        path.unlink()
    return folder


def test_a_latest_run_that_lost_all_its_files_is_damaged_too(emptied):
    with pytest.raises(modelrank.InputError, match="The latest run, r2"):
        modelrank.connect(emptied)


def test_a_latest_run_that_lost_all_its_files_keeps_its_time_in_a_repair(emptied):
    NEW.publish(emptied, run_id="r2", replace=True)
    assert query(emptied, "select run_id, day(as_of) from winners") == [("r2", 2)]


def test_an_old_run_whose_time_is_lost_does_not_become_the_latest_by_a_repair(folder):
    for name in ("run.json", "selection.parquet"):
        DAMAGES["emptied"](folder / "runs" / "r1" / name)
    with pytest.raises(modelrank.PublishError, match="as_of is lost"):
        NEW.publish(folder, run_id="r1", replace=True)


@pytest.mark.parametrize("name", ["run.json", "details.parquet"])
def test_a_repair_reads_the_day_of_its_run(tmp_path, name):
    for day, n_models in (("2026-01-02", 2), (dt.datetime.now(dt.UTC).date(), 3)):
        candidates(n_models=n_models).write_parquet(tmp_path / f"{day}.parquet")
    config = write_job(tmp_path, residuals="{as_of}.parquet")
    modelrank.run(config, run_id="r", as_of="2026-01-02")
    (tmp_path / "out" / "runs" / "r" / name).unlink()
    modelrank.run(config, run_id="r", replace=True)
    assert query(tmp_path / "out", "select as_of::date, n_candidates from runs") == [(dt.date(2026, 1, 2), 2)]
