"""An output folder in which something has gone wrong."""

import datetime as dt
import shutil

import duckdb
import polars as pl
import pytest

import modelrank
from modelrank.core.layout import RUN_FILES
from support import FIXTURES, candidates, query, write_job

OLD, NEW = modelrank.rank(candidates(n_models=2)), modelrank.rank(candidates(n_models=3))
DAMAGES = {
    "emptied": lambda path: path.write_bytes(b""),
    "deleted": lambda path: path.unlink(),
    "overwritten": lambda path: path.write_bytes(b"x" * path.stat().st_size),
}


@pytest.fixture(scope="module")
def two_runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two runs")
    for day in (1, 2):
        OLD.publish(folder, run_id=f"r{day}", as_of=f"2026-01-0{day}")
    return folder


@pytest.fixture
def folder(two_runs, tmp_path):
    return shutil.copytree(two_runs, tmp_path / "out", symlinks=True)


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("name", ["run.json", "winners.parquet", "selection.parquet"])
def test_a_damaged_old_run_stops_nothing_and_is_kept(folder, caplog, name, damage):
    DAMAGES[damage](folder / "runs" / "r1" / name)
    kept = {path: path.read_bytes() for path in (folder / "runs" / "r1").iterdir()}
    NEW.publish(folder, run_id="r3", as_of="2026-01-03")
    for _ in range(2):
        caplog.clear()
        assert query(folder, "select run_id, count(*) from selection_history group by 1 order by 1") == [
            ("r2", 2),
            ("r3", 3),
        ]
        assert f"r1/{name} is damaged" in caplog.text
    assert {path: path.read_bytes() for path in (folder / "runs" / "r1").iterdir()} == kept
    OLD.publish(folder, run_id="r1", replace=True)
    assert query(folder, "select run_id, day(as_of) from runs") == [("r1", 1), ("r2", 2), ("r3", 3)]


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_run_of_format_1(tmp_path, caplog, damage):
    folder = shutil.copytree(FIXTURES / "format_1", tmp_path / "out")
    DAMAGES[damage](folder / "runs" / "first" / "selection.parquet")
    assert query(folder, "select distinct run_id from selection_history") == [("second",)]
    assert "Run first is left out" in caplog.text


@pytest.mark.parametrize("names", [*([name] for name in sorted(RUN_FILES)), sorted(RUN_FILES)], ids=str)
def test_a_damaged_latest_run_lets_no_older_one_pass_for_it(folder, caplog, names):
    for name in names:
        DAMAGES["overwritten"](folder / "runs" / "r2" / name)
    NEW.publish(folder, run_id="backfill", as_of="2025-01-01")
    assert "r2, which is damaged" in caplog.text
    assert pl.read_parquet(folder / "selection.parquet")["run_id"][0] == "r2"
    with pytest.raises(modelrank.InputError, match="The latest run, r2, cannot be shown"):
        modelrank.connect(folder)
    with pytest.raises(modelrank.PublishError, match="--replace"):
        OLD.publish(folder, run_id="r2")
    NEW.publish(folder, run_id="r3", as_of="2026-01-03")
    assert query(folder, "select run_id from winners") == [("r3",)]


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("name", ["selection.duckdb", "selection.parquet"])
def test_a_retry_rebuilds_what_follows_from_the_runs(folder, name, damage):
    DAMAGES[damage]((folder / name).resolve())
    OLD.publish(folder, run_id="r2")
    with duckdb.connect(folder / "selection.duckdb", read_only=True) as database:
        assert database.sql("select run_id from winners").fetchall() == [("r2",)]
    assert pl.read_parquet(folder / "selection.parquet").height == 2


def test_an_as_of_far_ahead_is_refused_and_a_backfill_says_what_it_is(folder, caplog):
    with pytest.raises(modelrank.ConfigError, match="over a year ahead"):
        NEW.publish(folder, as_of="2206-01-01")
    NEW.publish(folder, run_id="soon", as_of=dt.date.today() + dt.timedelta(days=300))
    assert not caplog.text
    NEW.publish(folder, run_id="today")
    assert "Run today is not the latest: run soon is as of" in caplog.text


def test_a_latest_run_that_lost_all_its_files_is_damaged_too(folder):
    for path in (folder / "runs" / "r2").iterdir():
        path.unlink()
    with pytest.raises(modelrank.InputError, match="The latest run, r2"):
        modelrank.connect(folder)
    NEW.publish(folder, run_id="r2", replace=True)
    assert query(folder, "select run_id, day(as_of) from winners") == [("r2", 2)]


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
