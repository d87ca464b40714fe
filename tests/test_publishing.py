"""Runs, retries, history and views."""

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
from modelrank.store.views import view_names
from processes import cli
from support import FIXTURES, candidates, clean_selection, query, without, write_job

CLEAN = candidates()
FIRST = clean_selection()
SECOND = modelrank.rank(CLEAN.filter(pl.col("model_id") < "m2"))
SCHEDULED = "scheduled__2026-01-01T00:00:00+00:00"
NOTES = f"runs/{SCHEDULED.replace(':', '%3A')}/notes.txt"
CEMENT = FIXTURES / "r" / "cement"


def snapshot(folder):
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns)
        for path in folder.rglob("*")
        if path.is_file() and path.name != "lock"
    }


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """The folder of a job that has run, and its result."""
    folder = tmp_path_factory.mktemp("job")
    config = write_job(folder, CLEAN, 'rank_by = "bic"')
    return folder, modelrank.run(config, run_id="r", as_of="2026-03-01T02:00+01:00")


@pytest.fixture
def stored(job):
    return pl.read_parquet(job[0] / "out" / "selection.parquet")


@pytest.fixture
def manifest(job):
    return json.loads((job[0] / "out" / "runs" / "r" / "run.json").read_text())


def test_a_job_publishes_its_table(job, stored):
    assert stored.drop("run_id", "as_of").equals(job[1].table)


def test_the_table_is_stamped_in_utc(stored):
    assert stored["run_id", "as_of"].row(0) == ("r", dt.datetime(2026, 3, 1, 1, tzinfo=dt.UTC))


def test_the_view_is_the_stored_table(job, stored):
    with modelrank.connect(job[0] / "out") as connection:
        assert connection.sql("from selection").pl().equals(stored)


def test_a_run_names_its_format(manifest):
    assert manifest["format_version"] == 3


def test_a_run_names_its_settings(manifest):
    assert manifest["settings"]["rank_by"] == "bic"


def test_a_run_names_its_inputs(job, manifest):
    source = job[0] / "residuals.parquet"
    assert [(each["path"], each["size"]) for each in manifest["inputs"]] == [(str(source), source.stat().st_size)]


def test_a_job_closes_with_a_line_of_counts(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "modelrank"):
        modelrank.run(write_job(tmp_path, CLEAN), run_id="r")
    counts = "candidates=4 ranked=4 segments=1 violations=0 files=1"
    assert caplog.messages[-1].startswith(f"Run r published: {counts} seconds=")


@pytest.fixture(scope="module")
def two_runs(tmp_path_factory):
    """An output folder whose scheduled run is no longer the latest, and has a user's file in it."""
    output = tmp_path_factory.mktemp("two runs")
    FIRST.publish(output, run_id=SCHEDULED, as_of="2026-01-01")
    FIRST.publish(output, run_id="later", as_of="2026-01-02")
    (output / NOTES).write_text("mine")
    return output


@pytest.fixture
def scheduled(two_runs, tmp_path):
    return shutil.copytree(two_runs, tmp_path / "out", symlinks=True)


def test_a_retry_changes_nothing(scheduled):
    before = snapshot(scheduled)
    FIRST.publish(scheduled, run_id=SCHEDULED)
    assert snapshot(scheduled) == before


def test_another_result_is_refused_without_replace(scheduled):
    before = snapshot(scheduled)
    with pytest.raises(modelrank.PublishError, match="--replace"):
        SECOND.publish(scheduled, run_id=SCHEDULED)
    assert snapshot(scheduled) == before


@pytest.fixture(scope="module")
def replaced(two_runs, tmp_path_factory):
    output = shutil.copytree(two_runs, tmp_path_factory.mktemp("replaced") / "out", symlinks=True)
    SECOND.publish(output, run_id=SCHEDULED, replace=True)
    return output


def test_a_replaced_run_keeps_its_place(replaced):
    runs = query(replaced, "select run_id, n_candidates, is_latest from runs")
    assert runs == [(SCHEDULED, 2, False), ("later", 4, True)]


def test_a_replaced_run_keeps_the_users_files(replaced):
    assert (replaced / NOTES).read_text() == "mine"


@pytest.mark.parametrize(
    "run_id", ["", ".", "..", "../x", "a/b", "a\\b", "/tmp/x", ".modelrank", "a\n", "*", "x" * 300]
)
def test_a_run_id_cannot_leave_its_folder(tmp_path, run_id):
    with pytest.raises(modelrank.ConfigError):
        FIRST.publish(tmp_path / "out", run_id=run_id)
    assert not list(tmp_path.iterdir())


def test_a_dry_run_writes_nothing(tmp_path):
    cli("run", write_job(tmp_path, CLEAN), "--dry-run", check=True)
    assert not (tmp_path / "out").exists()


def test_a_refused_run_writes_nothing(tmp_path):
    with pytest.raises(modelrank.ContractError):
        modelrank.run(write_job(tmp_path, without(CLEAN, "m1", 3)))
    assert not (tmp_path / "out").exists()


def test_a_dry_run_finds_a_run_id_that_is_taken(tmp_path):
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
    modelrank.run(config)
    assert [file.path for file in modelrank.run(config).inputs] == [str(tmp_path / "r.parquet")]


def test_a_published_table_is_refused_as_input(job):
    with pytest.raises(modelrank.ConfigError, match="own output"):
        modelrank.rank(job[0] / "out" / "selection.parquet")


@pytest.fixture(scope="module")
def out_of_order(tmp_path_factory):
    """Runs a, b and c, published as c, a, b. Run b has other segments."""
    output = tmp_path_factory.mktemp("out of order")
    north = CLEAN.with_columns(area=pl.lit("north"))
    other = CLEAN.with_columns(area=7, year=2026)
    modelrank.rank(north.filter(model_id="m1"), by="area").publish(output, run_id="c", as_of=dt.date(2026, 1, 3))
    modelrank.rank(north.filter(model_id="m0"), by="area").publish(output, run_id="a", as_of="2026-01-01")
    modelrank.rank(other, by=["area", "year"]).publish(output, run_id="b", as_of="2026-01-02")
    return output


def test_winner_history_reaches_across_a_run_with_other_segments(out_of_order):
    changes = "select segment, previous_model_id, model_id from winner_history where changed and is_latest"
    assert query(out_of_order, changes) == [("area=north", "m0", "m1")]


def test_the_latest_run_goes_by_as_of(out_of_order):
    assert pl.read_parquet(out_of_order / "selection.parquet")["run_id"].to_list() == ["c"]


def test_selection_history_has_the_by_columns_of_every_run(out_of_order):
    history = query(out_of_order, "select distinct run_id, area, year from selection_history order by run_id")
    assert history == [("a", "north", None), ("b", "7", 2026), ("c", "north", None)]


@pytest.fixture(scope="module")
def cement(tmp_path_factory):
    output = tmp_path_factory.mktemp("cement")
    modelrank.rank(CEMENT / "residuals.csv", CEMENT / "models.csv").publish(output)
    return output


@pytest.fixture
def rs_ranking():
    return pl.read_csv(CEMENT / "expected.csv").sort("adj_r2", descending=True)


def test_criteria_winners_are_those_of_rankings(cement):
    assert dict(query(cement, "select criterion, model_id from criteria_winners")) == {
        name: modelrank.rank(CEMENT / "residuals.csv", CEMENT / "models.csv", rank_by=name).winners["model_id"][0]
        for name in ("adj_r2", "pred_r2", "aic", "aicc", "bic", "hqic", "cp", "loo_deviance")
    }


def test_winners_has_rs_runner_up_and_margin(cement, rs_ranking):
    first, second = rs_ranking.head(2).to_dicts()
    assert query(cement, "select model_id, runner_up, margin from winners") == [
        (first["model_id"], second["model_id"], approx(first["adj_r2"] - second["adj_r2"]))
    ]


def test_the_complexity_path_has_rs_best_of_each_size(cement, rs_ranking):
    best_of_size = rs_ranking.unique("df_resid", keep="first").sort("df_resid", descending=True)["model_id"]
    path = query(cement, "select model_id, is_peak from complexity_path")
    assert path == [(model, model == "x1_x2_x4") for model in best_of_size]


def test_contenders_are_those_of_the_selection(cement):
    marked = query(cement, "select model_id from selection where contender")
    assert query(cement, "select model_id from contenders") == marked


@pytest.fixture(scope="module", params=["mtcars", "no_intercept"])
def case(request):
    return FIXTURES / "r" / request.param


@pytest.fixture(scope="module")
def anova(case, tmp_path_factory):
    """Each column of one candidate, as the regression's, the residual and the total."""
    output = tmp_path_factory.mktemp("anova")
    modelrank.rank(case / "residuals.csv", case / "models.csv").publish(output)
    with modelrank.connect(output) as connection:
        return connection.sql("from anova where model_id = 'wt_qsec'").pl()


@pytest.mark.parametrize("column", ["df", "sum_sq"])
def test_anova_adds_up(anova, column):
    regression, residual, total = anova[column]
    assert regression + residual == approx(total)


def test_anova_spends_a_degree_of_freedom_on_an_intercept(case, anova):
    assert anova["df"][-1] == {"mtcars": 31, "no_intercept": 32}[case.name]


def test_anova_gives_rs_f(case, anova):
    regression, residual, _ = anova["mean_sq"]
    assert regression / residual == approx(pl.read_csv(case / "expected.csv").filter(model_id="wt_qsec")["f_stat"][0])


def test_violations_are_published_with_an_excluding_run(tmp_path):
    modelrank.rank(without(CLEAN, "m1", 3, 4), on_violation="exclude").publish(tmp_path)
    assert query(tmp_path, "select model_id, rule, n_rows, examples from violations") == [
        ("m1", "missing_rows", 2, ["3", "4"])
    ]


@pytest.fixture(scope="module", params=[True, False], ids=["with links", "without links"])
def copy(request, tmp_path_factory):
    """A copied output folder with an odd name and a copied run in it, which has since taken a second run."""
    folder = tmp_path_factory.mktemp("copy")
    FIRST.publish(folder / "it's1")
    copy = shutil.copytree(folder / "it's1", folder / "k=v" / "it's[1]", symlinks=request.param)
    shutil.copytree(next((copy / "runs").iterdir()), copy / "runs" / "backup")
    SECOND.publish(copy)
    return copy


def test_a_copied_folder_has_its_history(copy):
    assert query(copy, "select count(*) from selection_history") == [(6,)]


def test_the_database_of_a_copied_folder_stands_alone(copy, tmp_path):
    with duckdb.connect(shutil.copy(copy / "selection.duckdb", tmp_path / "alone.duckdb")) as database:
        assert database.sql("select n_candidates from runs").fetchall() == [(4,), (2,)]


@pytest.mark.parametrize("client", os.environ.get("DUCKDB_CLIENTS", "").split() or [None])
def test_the_database_opens_in_stock_clients_after_a_move(tmp_path, client):
    if client is None:
        pytest.skip("DUCKDB_CLIENTS names no DuckDB command line")
    FIRST.publish(tmp_path / "out")
    moved = shutil.move(tmp_path / "out", tmp_path / "moved")
    queries = [f"from {view}" for view in view_names() if view != "selection_history"]
    sql = ";".join([*queries, "select 'won by ' || model_id from winners"])
    answer = subprocess.run(
        [client, f"{moved}/selection.duckdb", sql], cwd="/", capture_output=True, text=True, check=True
    )
    assert f"won by {FIRST.winners['model_id'][0]}" in answer.stdout


def test_a_retry_on_the_same_rows_in_another_order_changes_nothing(tmp_path):
    frame = candidates(5000)
    for seed in range(3):
        modelrank.rank(frame.sample(fraction=1, shuffle=True, seed=seed)).publish(tmp_path, run_id="r")
    assert query(tmp_path, "select replaced_at from runs") == [(None,)]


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
    assert modelrank.run(config, dry_run=True).table.equals(FIRST.table)


@pytest.fixture
def daily(tmp_path):
    """A config that reads the partition of its day. The first has 4 candidates, and the second has 1."""
    for day, frame in (("01", CLEAN), ("02", CLEAN.filter(model_id="m1"))):
        (tmp_path / f"day=2026-01-{day}").mkdir()
        frame.write_parquet(tmp_path / f"day=2026-01-{day}" / f"r{day}.parquet")
    config = write_job(tmp_path, residuals="day={as_of}/{run_id}.parquet")
    modelrank.run(config, run_id="r02", as_of="2026-01-02")
    return config


def test_a_backfill_reads_the_partition_of_its_day(daily):
    answer = cli("run", daily, "--run-id", "r01", "--as-of", "2026-01-01", "--format", "json")
    assert len(json.loads(answer.stdout)) == 4


def test_a_late_correction_reads_the_partition_of_its_run(daily, tmp_path):
    modelrank.run(daily, run_id="r01", as_of="2026-01-01")
    CLEAN.filter(pl.col("model_id") != "m0").write_parquet(tmp_path / "day=2026-01-01" / "r01.parquet")
    modelrank.run(daily, run_id="r01", replace=True)
    assert query(tmp_path / "out", "select run_id, n_candidates from runs") == [("r01", 3), ("r02", 1)]


def test_literal_braces_stay_in_a_path(tmp_path, monkeypatch):
    """Those in a variable's value are literal, and so are doubled ones."""
    monkeypatch.setenv("OUT", str(tmp_path / "{as_of}"))
    modelrank.run(write_job(tmp_path, CLEAN, output="${OUT}/{{2026}}"), run_id="r")
    assert query(tmp_path / "{as_of}" / "{2026}", "select run_id from runs") == [("r",)]


def test_a_correction_keeps_its_place_among_runs_of_one_time(tmp_path):
    for run_id, n_models in (("z", 1), ("a", 2), ("z", 3), ("z", 4)):
        modelrank.rank(candidates(n_models=n_models)).publish(tmp_path, run_id=run_id, as_of="2026-01-01", replace=True)
    assert query(tmp_path, "select run_id, n_candidates, is_latest from runs") == [("z", 4, False), ("a", 2, True)]


def test_history_holds_a_segment_column_whose_type_has_changed(tmp_path):
    for value in (20260101, True, pl.date(2026, 1, 3)):
        modelrank.rank(candidates(n_models=1).with_columns(**{'a "day"': value}), by='a "day"').publish(tmp_path)
    found = query(tmp_path, 'select "a ""day""" from selection_history order by as_of')
    assert found == [("20260101",), ("true",), ("2026-01-03",)]
