"""The history that is carried from one database to the next is the one that the runs alone give."""

import shutil
from hashlib import sha256

import duckdb
import numpy as np
import polars as pl
import pytest

import modelrank
from modelrank.cli.query import answer
from modelrank.store import loading, succession
from modelrank.store.history import StoredRun, published_runs
from modelrank.store.incumbents import latest_choices
from modelrank.store.request import output_place
from support import content, put_file, query

VIEWS = ("winner_history", "changes")


def publish(out, day, segments, pin, by=("x", "z"), **options):
    rows = pl.DataFrame({"x": segments}).with_columns(z=1)
    rows = rows.join(pl.DataFrame({"model_id": ["a", "b"], "r2": [0.5, 0.6]}), how="cross")
    selection = modelrank.rank_summaries(rows.with_columns(n=30, n_predictors=1), by=by, pin=pin)
    selection.publish(out, run_id=f"d{day}", as_of=f"2026-01-{day:02}", **options)


def views_of(out):
    return [query(out, f"select * exclude (as_of) from {view}") for view in VIEWS]


def from_the_runs_alone(out, tmp_path):
    shutil.rmtree(tmp_path / "alone", ignore_errors=True)
    return views_of(shutil.copytree(out / "runs", tmp_path / "alone" / "runs").parent)


@pytest.fixture
def followed(monkeypatch):
    """The runs whose winners were read for the history."""
    found = []
    following = succession._following
    monkeypatch.setattr(succession, "_following", lambda *runs: found.append(runs[1].facts.run_id) or following(*runs))
    return found


@pytest.mark.parametrize("seed", range(3))
def test_segments_come_go_and_are_respelled(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(loading, "_ROWS_AT_ONCE", 4)
    rng, out = np.random.default_rng(seed), tmp_path / "out"
    for day in range(1, 9):
        segments = [f"{number}{rng.choice(['', '.0'])}" for number in 1 + rng.permutation(4)[:2]]
        publish(out, day, segments, str(rng.choice(["a", "b"])), by=rng.permutation(["x", "z"]).tolist())
    expected = from_the_runs_alone(out, tmp_path)
    with duckdb.connect(shutil.copy(out / "selection.duckdb", tmp_path / "copy.duckdb")) as database:
        assert [database.sql(f"select * exclude (as_of) from {view}").fetchall() for view in VIEWS] == expected
    assert views_of(out) == expected
    assert all(expected)


def test_a_job_reads_only_its_own_winners_and_a_reader_none(anywhere, followed):
    for day in (1, 2, 3):
        publish(anywhere, day, [1, day + 1], "ab"[day % 2])
    assert len(views_of(anywhere)[0]) == 6
    assert followed == ["d1", "d2", "d3"]


@pytest.mark.parametrize("change", ["backfill", "replace", "delete", "written to"])
def test_a_history_that_no_longer_holds_is_not_carried(tmp_path, change):
    out = tmp_path / "out"
    for day in (2, 4):
        publish(out, day, [1, 2], "a")
    if change == "delete":
        shutil.rmtree(out / "runs" / "d2")
    elif change == "written to":
        with duckdb.connect(out / "selection.duckdb") as analyst:
            analyst.execute("update modelrank_data.stored_winners set model_id = 'mine'")
    else:
        publish(out, 3 if change == "backfill" else 2, [1, 3], "b", replace=True)
    assert views_of(out) == from_the_runs_alone(out, tmp_path)
    publish(out, 5, [1, 2], "b")
    assert views_of(out) == from_the_runs_alone(out, tmp_path)


def test_a_damaged_database_is_not_carried(anywhere):
    publish(anywhere, 1, [1], "a")
    put_file(f"{anywhere}/selection.duckdb", content(f"{anywhere}/selection.duckdb")[:5000])
    publish(anywhere, 2, [1], "b")
    assert query(anywhere, "select model_id from winner_history") == [("a",), ("b",)]


def test_a_database_that_is_named_by_its_sha256_is_deleted_in_its_turn(tmp_path, caplog):
    publish(tmp_path, 1, [1], "a")
    link = tmp_path / "selection.duckdb"
    built = link.resolve()
    renamed = built.rename(
        built.with_name(f"{built.name.rpartition('-')[0]}-{sha256(built.read_bytes()).hexdigest()[:16]}.duckdb")
    )
    link.unlink()
    link.symlink_to(renamed.relative_to(tmp_path))
    for day in (2, 3):
        publish(tmp_path, day, [1], "a")
    assert (renamed.exists(), caplog.messages) == (False, [])


def test_incumbents_are_read_from_only_those_runs_that_hold_a_last_choice(tmp_path, monkeypatch):
    for day, (segments, pin) in enumerate([([1, 2], "a"), ([1, 2], "b"), ([1], "b"), ([1], "a")], start=1):
        publish(tmp_path, day, segments, pin, by="x")
    read = set()
    chosen = StoredRun.chosen
    monkeypatch.setattr(StoredRun, "chosen", lambda run: read.add(run.facts.run_id) or chosen(run))
    assert (latest_choices(tmp_path), read) == ({"x=1": "a", "x=2": "b"}, {"d2", "d4"})


def test_a_reader_opens_only_the_runs_that_it_shows(anywhere, monkeypatch):
    for day in (1, 2, 3):
        publish(anywhere, day, [1], "ab"[day % 2])
    opened = set()
    read = StoredRun.content
    monkeypatch.setattr(StoredRun, "content", lambda run, table: opened.add(run.facts.run_id) or read(run, table))
    assert answer(anywhere, "select run_id from winners").rows() == [("d3",)]
    assert opened == {"d3"}
    assert answer(anywhere, "select count(*) from runs").item() == 3
    assert opened == {"d1", "d2", "d3"}


def test_a_damaged_run_leaves_its_place_among_the_latest_to_an_older_one(anywhere, caplog):
    for day in (1, 2, 3, 4):
        publish(anywhere, day, [1], "a")
    winners = f"{anywhere}/runs/d3/winners.parquet"
    put_file(winners, content(winners)[::-1])
    assert [run.facts.run_id for run in published_runs(output_place(anywhere), n_latest=2)] == ["d2", "d4"]
    assert "Run d3 is left out" in caplog.text
