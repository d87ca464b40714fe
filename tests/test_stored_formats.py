"""Runs that other versions stored open whole, whichever columns and tables they have."""

import json
import shutil
import subprocess
import sys
import zlib

import polars as pl
import pytest

import modelrank
from modelrank.core.diagnostics import DIAGNOSTICS
from modelrank.core.layout import RUN_FILES
from modelrank.core.published import STORED_COLUMNS
from modelrank.store.history import published_runs
from modelrank.store.request import output_place
from modelrank.store.views import view_names
from processes import cli
from support import FIXTURES, candidates, contents, query, without, write_job

# As the releases that stored the runs counted them.
ROWS_IN_FORMAT_1 = {
    "anova": 21,
    "complexity_path": 7,
    "contenders": 4,
    "criteria_winners": 12,
    "runs": 2,
    "selection": 8,
    "selection_history": 16,
    "violations": 1,
    "winner_history": 4,
    "winners": 2,
}
ROWS_IN_FORMAT_2 = {
    "anova": 15,
    "complexity_path": 5,
    "contenders": 2,
    "criteria_winners": 18,
    "overall": 3,
    "runs": 3,
    "selection": 6,
    "selection_history": 24,
    "term_importance": 5,
    "violations": 1,
    "winner_history": 8,
    "winners": 2,
}
LACKING = {
    "selection": ["hqic", "dispersion", "holdout_d2", "terms"],
    "details": ["null_pvalue", "gap_margin", "best_on"],
    "winners": ["previous_margin"],
    "violations": ["n_rows", "examples"],
    "lift": ["std_error"],
}
RUN_ID_WITH_COLONS = "scheduled__2026-01-01T00:00:00+00:00"


def rewrite(run, table, change):
    """Leaves a run as a version with other columns would have stored it. A change to None removes the table."""
    path = run / f"{table}.parquet"
    manifest = json.loads((run / "run.json").read_text())
    frame = change(pl.read_parquet(path))
    if frame is None:
        path.unlink()
        del manifest["files"][path.name]
    else:
        frame.write_parquet(path, metadata={"modelrank_format_version": "3"})
        manifest["files"][path.name] = {"size": path.stat().st_size, "crc32": zlib.crc32(path.read_bytes())}
    (run / "run.json").write_text(json.dumps(manifest))


def test_a_run_that_stored_no_mean_loss_has_it_from_its_weighted_sums(tmp_path):
    rows = candidates(weighted=True, n_models=1).drop("leverage", strict=False)
    modelrank.rank(rows, out_of_sample=True, loss="absolute").publish(tmp_path, run_id="r")
    rewrite(tmp_path / "runs" / "r", "winners", lambda frame: frame.drop("mean_loss"))
    expected = ((rows["y"] - rows["fitted"]).abs() * rows["sample_weight"]).sum() / rows["sample_weight"].sum()
    assert query(tmp_path, "select mean_loss from winner_history") == [(pytest.approx(expected),)]


def row_counts(output, views):
    with modelrank.connect(output) as connection:
        return {view: connection.sql(f"from {view}").pl().height for view in views}


def report_on(output):
    cli("report", output, check=True)
    return (output / "report.html").read_text(encoding="utf-8")


@pytest.fixture
def format_1(tmp_path):
    return shutil.copytree(FIXTURES / "format_1", tmp_path / "out")


@pytest.fixture
def format_1_names(tmp_path):
    shutil.copytree(FIXTURES / "format_1_names" / "run", tmp_path / "runs" / RUN_ID_WITH_COLONS)
    return tmp_path


@pytest.fixture(scope="module")
def by_family():
    return modelrank.rank(candidates().with_columns(Family=pl.lit("dairy")), by="Family")


@pytest.fixture
def format_2(tmp_path):
    return shutil.copytree(FIXTURES / "format_2", tmp_path / "out")


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """The folder of a job that has published the run r, and its result."""
    folder = tmp_path_factory.mktemp("job")
    frame = without(candidates(), "m1", 3).with_columns(area=7)
    config = write_job(folder, frame, 'by = "area"\non_violation = "exclude"')
    return folder / "out", modelrank.run(config, run_id="r", as_of="2026-01-01")


@pytest.fixture
def result(job):
    return job[1]


@pytest.fixture
def todays(job, tmp_path):
    return shutil.copytree(job[0], tmp_path / "out", symlinks=True)


@pytest.fixture
def older(todays):
    for table, columns in LACKING.items():
        rewrite(todays / "runs" / "r", table, lambda frame, columns=columns: frame.drop(columns))
    return todays


@pytest.fixture
def newer(todays):
    """With columns, a criterion and a flag that this version does not know."""
    run = todays / "runs" / "r"
    for table in STORED_COLUMNS:
        rewrite(run, table, lambda frame: frame.with_columns(**{"a list": pl.lit([1, 2]), "top": 1.5}))
    rewrite(run, "selection", lambda frame: frame.with_columns(gap=pl.lit("wide"), flags=pl.lit(["novel"])))
    rewrite(run, "details", lambda frame: frame.with_columns(best_on=pl.lit(["wisdom"])))
    return todays


def test_format_1_has_all_its_rows(format_1):
    assert row_counts(format_1, ROWS_IN_FORMAT_1) == ROWS_IN_FORMAT_1


def test_format_1_has_its_history(format_1):
    assert query(format_1, "select run_id, segment, area, model_id, changed from winner_history") == [
        ("first", "area=north", "north", "m3", False),
        ("first", "area=south", "south", "m2", False),
        ("second", "area=north", "north", "m2", True),
        ("second", "area=south", "south", "m2", False),
    ]


@pytest.mark.parametrize("view", ["selection", "selection_history"])
def test_format_1_implies_the_figures_of_least_squares(format_1, view):
    sql = f"select distinct loss, deviance = rss, edf = n_predictors + 1 from {view} where rank is not null"
    assert query(format_1, sql) == [("squared", True, True)]


def test_format_1_takes_more_runs(format_1, by_family):
    by_family.publish(format_1, as_of="2026-06-01")
    assert row_counts(format_1, ["selection_history"]) == {"selection_history": 20}


def test_a_retry_of_a_format_1_run_changes_nothing(format_1_names, by_family):
    before = contents(str(format_1_names / "runs"))
    by_family.publish(format_1_names, run_id=RUN_ID_WITH_COLONS)
    assert contents(str(format_1_names / "runs")) == before


def test_a_by_column_of_format_1_gives_way_to_a_later_column(format_1_names):
    assert query(format_1_names, "select by_Family, family from winners") == [("dairy", None)]


@pytest.mark.parametrize("view", ["selection_history", "winner_history"])
def test_a_by_column_that_gave_way_is_one_with_todays(format_1_names, by_family, view):
    by_family.publish(format_1_names, run_id="next")
    found = query(format_1_names, f"select distinct run_id, by_Family from {view} order by run_id")
    assert found == [("next", "dairy"), (RUN_ID_WITH_COLONS, "dairy")]


def test_format_2_has_all_its_rows(format_2):
    assert row_counts(format_2, ROWS_IN_FORMAT_2) == ROWS_IN_FORMAT_2


def test_format_2_gets_a_report_with_its_bands(format_2):
    assert '"lift":{"band":[1,2,' in report_on(format_2)


def test_the_bands_of_format_2_are_its_lift(format_2):
    bands = pl.read_parquet(format_2 / "runs" / "third" / "bands.parquet").sort("segment", "band")
    means = ["weight", "actual", "expected"]
    stored = bands.select("segment", pl.col("band") + 1, *means, "standard_error", "n_rows")
    assert query(format_2, "select * exclude (model_id, coverage, is_miss) from lift") == stored.rows() != []


def test_the_lift_of_format_2_is_that_of_its_winners(format_2):
    named = query(format_2, "select distinct segment, model_id from lift order by segment")
    assert named == query(format_2, "select segment, model_id from winners")


def test_format_2_without_its_bands_is_damaged(format_2):
    (format_2 / "runs" / "third" / "bands.parquet").unlink()
    with pytest.raises(modelrank.InputError, match=r"bands\.parquet is damaged"):
        modelrank.connect(format_2)


def test_replacing_a_run_of_format_2_leaves_no_bands(format_2, result):
    result.publish(format_2, run_id="third", replace=True)
    assert {path.name for path in (format_2 / "runs" / "third").iterdir()} == RUN_FILES


def test_format_1_has_empty_diagnostics(format_1):
    assert set(row_counts(format_1, ["lift", "double_lift", "slices"]).values()) == {0}


def test_format_2_shows_the_change_that_another_order_of_by_hid(format_2):
    assert query(format_2, "select run_id, area, previous_model_id, model_id, cause from changes") == [
        ("second", "north", "a", "b", "better"),
        ("third", "west", "a", None, "segment_gone"),
        ("third", "south", "a", "b", "better"),
    ]


def test_the_report_tells_a_segments_past_under_its_last_label(format_2):
    data = report_on(format_2).partition('"label":"skill=1/area=north"')[2].partition('"label"')[0]
    assert "2026-02-02: from " in data


def test_a_new_figure_is_all_that_it_takes_to_add_a_column(format_2):
    """Here it takes the name of a stored `by` column."""
    program = """
import sys
import polars as pl
from modelrank.stats.figures import FIGURES, Figure
FIGURES["area"] = Figure("area", pl.col("n") / 2)
import modelrank
from support import candidates
def show(sql):
    print(modelrank.connect(sys.argv[1]).sql(sql).fetchall())
show("select by_area, area from winners order by all")
modelrank.rank(candidates(n=40)).publish(sys.argv[1], run_id="new")
show("select distinct by_area, area from selection_history where run_id in ('third', 'new') order by all")
"""
    printed = subprocess.check_output([sys.executable, "-c", program, format_2], text=True)
    assert printed.splitlines() == [
        "[('north', None), ('south', None)]",
        "[('north', None), ('south', None), (None, 20.0)]",
    ]


def test_a_newer_format_is_refused_for_reading(format_1):
    (format_1 / "runs" / "first" / "run.json").write_text('{"format_version": 4}')
    with pytest.raises(modelrank.InputError, match=r"format_version 4.*Upgrade"):
        modelrank.connect(format_1)


def test_a_newer_format_is_left_alone(format_1, by_family):
    (format_1 / "runs" / "first" / "run.json").write_text('{"format_version": 4}')
    before = contents(str(format_1 / "runs"))
    with pytest.raises(modelrank.PublishError, match=r"format_version 4.*Upgrade"):
        by_family.publish(format_1)
    assert contents(str(format_1 / "runs")) == before


@pytest.mark.parametrize("table", STORED_COLUMNS)
def test_readers_know_every_column_that_a_job_stores(job, table):
    stored = pl.read_parquet(job[0] / "runs" / "r" / f"{table}.parquet").drop("area", strict=False)
    assert dict(stored.schema) == dict(STORED_COLUMNS[table])


@pytest.mark.parametrize("table", LACKING)
def test_a_column_that_a_run_lacks_is_null(older, table):
    (run,) = published_runs(output_place(older))
    assert run.read(table).select(LACKING[table]).unique().to_dicts() == [dict.fromkeys(LACKING[table])]


def test_every_view_of_an_older_run_has_todays_columns(older, job):
    def types(output):
        columns = "select table_name, column_name, data_type from duckdb_columns()"
        return set(query(output, f"{columns} where not internal and table_name not like 'stored%'"))

    assert types(older) == types(job[0])


def test_every_view_of_an_older_run_has_its_rows(older, job):
    views = [view for view in view_names() if view != "criteria_winners"]  # which is made of best_on
    assert row_counts(older, views) == row_counts(job[0], views)


def test_history_has_a_column_in_the_runs_that_stored_it(older, result):
    result.publish(older, run_id="s")
    found = query(older, "select run_id, count(hqic) from selection_history group by run_id order by run_id")
    assert found == [("r", 0), ("s", 3)]


def test_an_older_run_gets_a_report(older):
    assert "missing_rows" in report_on(older)


def test_a_retry_of_an_older_run_changes_nothing(older, result):
    before = contents(str(older / "runs"))
    result.publish(older, run_id="r")
    assert contents(str(older / "runs")) == before


def test_a_retry_still_compares_the_columns_that_an_older_run_has(older, result):
    rewrite(older / "runs" / "r", "selection", lambda frame: frame.with_columns(pl.col("aic") + 1))
    with pytest.raises(modelrank.PublishError, match="another result"):
        result.publish(older, run_id="r")


def test_replacing_an_older_run_gives_it_the_new_columns(older, result):
    result.publish(older, run_id="r", replace=True)
    assert query(older, "select count(hqic) from selection") == [(3,)]


def test_tables_that_a_run_lacks_are_empty(todays):
    for table in ("violations", "details", *DIAGNOSTICS):
        rewrite(todays / "runs" / "r", table, lambda frame: None)
    assert row_counts(todays, ["violations", "selection"]) == {"violations": 0, "selection": 4}


def test_a_run_that_lacks_tables_gets_a_report(todays):
    for table in ("violations", "details", *DIAGNOSTICS):
        rewrite(todays / "runs" / "r", table, lambda frame: None)
    assert '"lift":{' not in report_on(todays)


@pytest.mark.parametrize("view", ["winners", "selection_history"])
def test_unknown_columns_are_shown(newer, view):
    assert query(newer, f'select distinct "a list", gap from {view}') == [([1, 2], "wide")]


def test_a_run_with_unknown_columns_takes_more_runs(newer, result):
    result.publish(newer, run_id="s")
    assert query(newer, "select distinct run_id, top from selection_history order by 1") == [("r", 1.5), ("s", None)]


def test_a_run_with_unknown_columns_gets_a_report(newer):
    assert "wisdom" in report_on(newer)


def test_a_column_whose_type_differs_between_runs_is_text_in_history(newer, result):
    result.publish(newer, run_id="s")
    rewrite(newer / "runs" / "s", "selection", lambda frame: frame.with_columns(top=pl.date(2026, 1, 3)))
    assert query(newer, "select distinct top from selection_history order by top") == [("1.5",), ("2026-01-03",)]


def test_reading_loads_no_library_that_is_slow_to_start(format_2):
    program = "import sys, modelrank; modelrank.connect(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program, format_2], text=True).split()
    assert {"pandera", "scipy"}.intersection(loaded) == set()
