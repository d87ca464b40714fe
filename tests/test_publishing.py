"""Runs, retries, history and the stored format."""

import datetime as dt
import json
import logging
import os
import shutil
import subprocess

import duckdb
import polars as pl
import pytest
from pytest import approx

import modelrank
from processes import cli
from support import FIXTURES, candidates, query, without, write_job

CLEAN = candidates()
FIRST = modelrank.rank(CLEAN)
SECOND = modelrank.rank(CLEAN.filter(pl.col("model_id") < "m2"))
STORED = FIXTURES / "format_1"
VIEWS = "anova complexity_path contenders criteria_winners runs selection violations winner_history winners".split()  # noqa: SIM905


def snapshot(folder):
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns)
        for path in folder.rglob("*")
        if path.is_file() and path.name != "lock"
    }


def test_a_job_publishes_its_table_and_an_audit_trail(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "modelrank"):
        selection = modelrank.run(
            write_job(tmp_path, CLEAN, 'rank_by = "bic"'), run_id="r", as_of="2026-03-01T02:00+01:00"
        )
    stored = pl.read_parquet(tmp_path / "out" / "selection.parquet")
    assert stored.drop("run_id", "as_of").equals(selection.table)
    assert stored["run_id", "as_of"].row(0) == ("r", dt.datetime(2026, 3, 1, 1, tzinfo=dt.UTC))
    with modelrank.connect(tmp_path / "out") as connection:
        assert connection.sql("from selection").pl().equals(stored)
    manifest = json.loads((tmp_path / "out" / "runs" / "r" / "run.json").read_text())
    source = tmp_path / "residuals.parquet"
    assert (manifest["format_version"], manifest["settings"]["rank_by"]) == (2, "bic")
    assert [(each["path"], each["size"]) for each in manifest["inputs"]] == [(str(source), source.stat().st_size)]
    assert caplog.messages[-1].startswith(
        "Run r published: candidates=4 ranked=4 segments=1 violations=0 files=1 seconds="
    )


def test_a_retry_changes_nothing_and_another_result_needs_replace(tmp_path):
    run_id = "scheduled__2026-01-01T00:00:00+00:00"
    FIRST.publish(tmp_path, run_id=run_id, as_of="2026-01-01")
    FIRST.publish(tmp_path, run_id="later", as_of="2026-01-02")
    (tmp_path / "runs" / run_id.replace(":", "%3A") / "notes.txt").write_text("mine")
    before = snapshot(tmp_path)
    FIRST.publish(tmp_path, run_id=run_id)
    with pytest.raises(modelrank.PublishError, match="--replace"):
        SECOND.publish(tmp_path, run_id=run_id)
    assert snapshot(tmp_path) == before
    SECOND.publish(tmp_path, run_id=run_id, replace=True)
    assert query(tmp_path, "select run_id, n_candidates, is_latest from runs") == [
        (run_id, 2, False),
        ("later", 4, True),
    ]
    assert (tmp_path / "runs" / run_id.replace(":", "%3A") / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    "run_id", ["", ".", "..", "../x", "a/b", "a\\b", "/tmp/x", ".modelrank", "a\n", "*", "x" * 300]
)
def test_a_run_id_cannot_leave_its_folder(tmp_path, run_id):
    with pytest.raises(modelrank.ConfigError):
        FIRST.publish(tmp_path / "out", run_id=run_id)
    assert not list(tmp_path.iterdir())


def test_dry_and_refused_runs_write_nothing(tmp_path):
    assert cli("run", write_job(tmp_path, CLEAN), "--dry-run").returncode == 0
    assert cli("run", write_job(tmp_path, without(CLEAN, "m1", 3))).returncode == 3
    assert not (tmp_path / "out").exists()
    SECOND.publish(tmp_path / "out", run_id="r")
    with pytest.raises(modelrank.PublishError):
        modelrank.run(write_job(tmp_path, CLEAN), run_id="r", dry_run=True)


@pytest.mark.parametrize("name", ["selection.parquet", "selection.duckdb", "runs/r/notes.txt"])
def test_files_of_others_are_never_overwritten(tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    CLEAN.write_parquet(tmp_path / name)
    before = snapshot(tmp_path)
    with pytest.raises(modelrank.PublishError, match="Move it"):
        FIRST.publish(tmp_path, run_id="r", replace=True)
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(("residuals", "output"), [(".", "out"), (".", "."), ("**/*.parquet", "out")])
def test_the_job_never_reads_its_own_output(tmp_path, residuals, output):
    CLEAN.write_parquet(tmp_path / "r.parquet")
    config = write_job(tmp_path, residuals=residuals, output=output)
    for _ in range(2):
        assert [file.path for file in modelrank.run(config).inputs] == [str(tmp_path / "r.parquet")]
    with pytest.raises(modelrank.ConfigError, match="own output"):
        modelrank.rank(tmp_path / output / "selection.parquet")


def test_history_follows_as_of_across_runs_with_other_segments(tmp_path):
    north = CLEAN.with_columns(area=pl.lit("north"))
    modelrank.rank(north.filter(model_id="m1"), by="area").publish(tmp_path, run_id="c", as_of=dt.date(2026, 1, 3))
    modelrank.rank(north.filter(model_id="m0"), by="area").publish(tmp_path, run_id="a", as_of="2026-01-01")
    modelrank.rank(CLEAN.with_columns(area=7, year=2026), by=["area", "year"]).publish(
        tmp_path, run_id="b", as_of="2026-01-02"
    )
    changes = "select segment, previous_model_id, model_id from winner_history where changed and is_latest"
    assert query(tmp_path, changes) == [("area=north", "m0", "m1")]
    assert pl.read_parquet(tmp_path / "selection.parquet")["run_id"].to_list() == ["c"]
    history = query(tmp_path, "select distinct run_id, area, year from selection_history order by run_id")
    assert history == [("a", "north", None), ("b", "7", 2026), ("c", "north", None)]


def test_views_against_the_rankings_and_r(tmp_path):
    case = FIXTURES / "r" / "cement"
    tables = (case / "residuals.csv", case / "models.csv")
    modelrank.rank(*tables).publish(tmp_path)
    assert dict(query(tmp_path, "select criterion, model_id from criteria_winners")) == {
        name: modelrank.rank(*tables, rank_by=name).winners["model_id"][0]
        for name in ("adj_r2", "pred_r2", "aic", "aicc", "bic", "hqic", "cp", "loo_deviance")
    }
    answers = pl.read_csv(case / "expected.csv").sort("adj_r2", descending=True)
    assert query(tmp_path, "select model_id, runner_up, margin from winners") == [
        (*answers["model_id"][:2], approx(answers["adj_r2"][0] - answers["adj_r2"][1]))
    ]
    best_of_size = answers.unique("df_resid", keep="first").sort("df_resid", descending=True)["model_id"]
    assert query(tmp_path, "select model_id, is_peak from complexity_path") == [
        (m, m == "x1_x2_x4") for m in best_of_size
    ]
    assert query(tmp_path, "select model_id from contenders") == query(
        tmp_path, "select model_id from selection where contender"
    )


@pytest.mark.parametrize(("name", "total_df"), [("mtcars", 31), ("no_intercept", 32)])
def test_anova_adds_up_and_gives_rs_f(tmp_path, name, total_df):
    case = FIXTURES / "r" / name
    modelrank.rank(case / "residuals.csv", case / "models.csv").publish(tmp_path)
    regression, residual, total = query(tmp_path, "select df, sum_sq, mean_sq from anova where model_id = 'wt_qsec'")
    assert (regression[0] + residual[0], total[0], regression[1] + residual[1]) == (
        total_df,
        total_df,
        approx(total[1]),
    )
    assert regression[2] / residual[2] == approx(
        pl.read_csv(case / "expected.csv").filter(model_id="wt_qsec")["f_stat"][0]
    )


def test_violations_are_published_with_an_excluding_run(tmp_path):
    modelrank.rank(without(CLEAN, "m1", 3, 4), on_violation="exclude").publish(tmp_path)
    assert query(tmp_path, "select model_id, rule, n_rows, examples from violations") == [
        ("m1", "missing_rows", 2, ["3", "4"])
    ]


@pytest.mark.parametrize("symlinks", [True, False])
def test_a_copied_folder_with_an_odd_name_takes_more_runs(tmp_path, symlinks):
    FIRST.publish(tmp_path / "it's1")
    copy = shutil.copytree(tmp_path / "it's1", tmp_path / "k=v" / "it's[1]", symlinks=symlinks)
    shutil.copytree(next((copy / "runs").iterdir()), copy / "runs" / "backup")
    SECOND.publish(copy)
    assert query(copy, "select count(*) from selection_history") == [(6,)]
    with duckdb.connect(shutil.copy(copy / "selection.duckdb", tmp_path / "alone.duckdb")) as database:
        assert database.sql("select n_candidates from runs").fetchall() == [(4,), (2,)]


@pytest.mark.parametrize("client", os.environ.get("DUCKDB_CLIENTS", "").split() or [None])
def test_the_database_opens_in_stock_clients_after_a_move(tmp_path, client):
    if client is None:
        pytest.skip("DUCKDB_CLIENTS names no DuckDB command line")
    FIRST.publish(tmp_path / "out")
    moved = shutil.move(tmp_path / "out", tmp_path / "moved")
    sql = "".join(f"from {view};" for view in VIEWS) + "select 'won by ' || model_id from winners"
    answer = subprocess.run(
        [client, f"{moved}/selection.duckdb", sql], cwd="/", capture_output=True, text=True, check=True
    )
    assert f"won by {FIRST.winners['model_id'][0]}" in answer.stdout


def test_a_folder_stored_in_format_1_opens_whole_and_takes_more_runs(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "out")
    assert query(folder, "select run_id, segment, model_id, changed from winner_history") == [
        ("first", "area=north", "m3", False),
        ("first", "area=south", "m2", False),
        ("second", "area=north", "m2", True),
        ("second", "area=south", "m2", False),
    ]
    counts = {view: query(folder, f"select count(*) from {view}")[0][0] for view in (*VIEWS, "selection_history")}
    assert counts == {
        **{"anova": 21, "complexity_path": 7, "contenders": 4, "criteria_winners": 12, "runs": 2},
        **{"selection": 8, "violations": 1, "winner_history": 4, "winners": 2, "selection_history": 16},
    }
    assert cli("report", folder).returncode == 0
    FIRST.publish(folder, as_of="2027-01-01")
    assert query(folder, "select count(*) from selection_history") == [(20,)]


def test_a_format_1_run_keeps_names_that_have_since_been_taken_and_its_retry_changes_nothing(tmp_path):
    run_id = "scheduled__2026-01-01T00:00:00+00:00"
    shutil.copytree(FIXTURES / "format_1_names" / "run", tmp_path / "runs" / run_id)
    selection = modelrank.rank(CLEAN.with_columns(Family=pl.lit("dairy")), by="Family")
    before = snapshot(tmp_path / "runs")
    selection.publish(tmp_path, run_id=run_id)
    assert snapshot(tmp_path / "runs") == before
    assert query(tmp_path, "select by_Family, family from winners") == [("dairy", None)]
    selection.publish(tmp_path, run_id="next")
    assert query(tmp_path, "select distinct run_id, by_Family from selection_history order by 1") == [
        ("next", "dairy"),
        (run_id, "dairy"),
    ]


def test_a_retry_on_the_same_rows_in_another_order_changes_nothing(tmp_path):
    frame = candidates(5000)
    for seed in range(3):
        modelrank.rank(frame.sample(fraction=1, shuffle=True, seed=seed)).publish(tmp_path, run_id="r")
    assert query(tmp_path, "select replaced_at from runs") == [(None,)]


def test_a_newer_format_is_refused(tmp_path):
    folder = shutil.copytree(STORED, tmp_path / "out")
    (folder / "runs" / "first" / "run.json").write_text('{"format_version": 3}')
    before = snapshot(folder)
    for attempt in (modelrank.connect, FIRST.publish):
        with pytest.raises(modelrank.ModelrankError, match=r"format_version 3.*Upgrade"):
            attempt(folder)
    assert snapshot(folder) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (("[selection]", "[selection]\nrankby = 'aic'"), "selection.rankby: unknown key"),
        (("[selection]", "[columns]\nwhy = 'y'"), "unknown role 'why'"),
        (("[selection]", "[selection]\nrank_by = 'r2'"), "choose from adj_r2"),
        (("[output]", ""), "output: Field required"),
        (('"out"', '"gs://bucket/out"'), "not gs://"),
        (('"out"', '"${NO_SUCH_VARIABLE}/out"'), "NO_SUCH_VARIABLE, which is not set"),
        (('"out"', '"out/{ds}"'), "unknown place {ds}"),
        (('"out"', '"out/{as-of}"'), "unknown place {as-of}"),
        (('"out"', '"$LAKE/out"'), "An environment variable is written"),
        (('"out"', '"C:\\Users"'), "single quotes"),
    ],
)
def test_a_wrong_config(tmp_path, change, message):
    config = write_job(tmp_path, CLEAN)
    config.write_text(config.read_text().replace(*change))
    with pytest.raises(modelrank.ConfigError, match=message):
        modelrank.run(config)


def test_a_config_saved_on_windows(tmp_path):
    config = write_job(tmp_path, CLEAN)
    config.write_text(config.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert modelrank.run(config).table.equals(FIRST.table)


def test_one_config_serves_daily_partitions_backfills_and_late_corrections(tmp_path, monkeypatch):
    monkeypatch.setenv("OUT", str(tmp_path / "{as_of}"))
    for day, frame in (("01", CLEAN), ("02", CLEAN.filter(model_id="m1"))):
        (tmp_path / f"day=2026-01-{day}").mkdir()
        frame.write_parquet(tmp_path / f"day=2026-01-{day}" / f"r{day}.parquet")
    config = write_job(tmp_path, residuals="day={as_of}/{run_id}.parquet", output="${OUT}/{{{as_of:%Y}}}")
    for day in ("02", "01"):
        answer = cli("run", config, "--run-id", f"r{day}", "--as-of", f"2026-01-{day}", "--format", "csv")
    assert (len(answer.stdout.splitlines()), "Run r01 is not the latest" in answer.stderr) == (5, True)
    config = write_job(tmp_path, residuals="day={as_of}/{run_id}.parquet", output="${OUT}/{{2026}}")
    modelrank.run(config, run_id="r01", replace=True)
    assert query(tmp_path / "{as_of}" / "{2026}", "select run_id, n_candidates from runs") == [("r01", 4), ("r02", 1)]


def test_a_correction_keeps_its_place_among_runs_of_one_time(tmp_path):
    for run_id, n_models in (("z", 1), ("a", 2), ("z", 3), ("z", 4)):
        modelrank.rank(candidates(n_models=n_models)).publish(tmp_path, run_id=run_id, as_of="2026-01-01", replace=True)
    assert query(tmp_path, "select run_id, n_candidates, is_latest from runs") == [("z", 4, False), ("a", 2, True)]


def test_history_holds_a_segment_column_whose_type_has_changed(tmp_path):
    for value in (20260101, True, pl.date(2026, 1, 3)):
        modelrank.rank(candidates(n_models=1).with_columns(**{'a "day"': value}), by='a "day"').publish(tmp_path)
    found = query(tmp_path, 'select "a ""day""" from selection_history order by as_of')
    assert found == [("20260101",), ("true",), ("2026-01-03",)]
