"""Each model's errors at each horizon of a backtest."""

import polars as pl
import pytest
from forecasts import (
    ERROR,
    TIMES,
    Y,
    assert_agrees,
    points,
    quantiles,
    ranked,
    write_backtest_job,
)

import modelrank
from support import query

KEYS = ["model_id", "horizon"]
QUARTER = pl.col("ds").dt.quarter()  # each window is a calendar year
NUMBER = pl.col("ds").rank("dense")


def due(rows, horizon=QUARTER):
    weight = pl.col("sample_weight") if "sample_weight" in rows.columns else pl.repeat(1.0, pl.len())
    counted = rows.with_columns(horizon=horizon, w=weight).filter(Y.is_not_null(), pl.col("w") > 0)

    def total(value):
        return (pl.col("w") * value).sum()

    return counted.group_by(KEYS).agg(
        n_rows=pl.len(),
        rmse=(total(ERROR**2) / total(1)).sqrt(),
        wape=total(ERROR.abs()) / total(Y.abs()),
        bias=-total(ERROR) / total(Y.abs()),
    )


def horizons(rows, **settings):
    return ranked(rows.sample(fraction=1, shuffle=True, seed=0), diagnose=True, **settings).horizons


@pytest.mark.parametrize(
    ("changes", "columns"),
    [
        ({}, TIMES),
        ({}, {"row_id": ["ds", "cutoff"]}),
        ({"ds": pl.col("ds").dt.to_string("%d %b %Y")}, TIMES),
        ({"ds": NUMBER.cast(pl.String), "cutoff": pl.col("cutoff").rank("dense", descending=True)}, TIMES),
        ({"ds": QUARTER.cast(pl.Int8) - 2}, {"origin": "cutoff", "horizon": "ds"}),
    ],
)
def test_however_the_times_are_given(changes, columns):
    found = horizons(points().with_columns(**changes), columns=columns, out_of_sample=True)
    assert_agrees(found, due(points()), KEYS)


def test_a_segment_may_hold_many_series():
    assert_agrees(horizons(points(), by=(), columns={**TIMES, "row_id": "unique_id"}), due(points()), KEYS)


def test_windows_may_overlap():
    rows = pl.DataFrame({"cutoff": range(10, 20)}).join(pl.DataFrame({"ahead": [1, 2, 3]}), how="cross")
    rows = rows.with_columns(
        ds=pl.col("cutoff") + pl.col("ahead"), model_id=pl.lit("naive"), fitted=pl.col("cutoff") ** 2
    )
    rows = rows.with_columns(y=pl.col("ds") ** 2)
    assert_agrees(horizons(rows, by=()), due(rows, "ahead"), KEYS)


IS_LOST = pl.struct("unique_id", "ds").rank("dense") % 5 == 0


@pytest.mark.parametrize(
    "changes",
    [
        {"sample_weight": pl.when(IS_LOST).then(0).otherwise(NUMBER)},
        {"y": pl.when(~IS_LOST).then(Y)},
        {"y": pl.when((QUARTER > 1) | (pl.col("unique_id") != "cpi")).then(Y)},
    ],
)
@pytest.mark.parametrize("columns", [TIMES, {"origin": "cutoff", "horizon": "ahead"}])
def test_a_row_that_counts_for_nothing_keeps_its_place(changes, columns):
    rows = points().with_columns(ahead=QUARTER, **changes)
    assert_agrees(horizons(rows, columns=columns), due(rows), KEYS)


def test_quantile_forecasts_are_judged_by_their_median():
    rows = quantiles().with_columns(y=pl.when(~IS_LOST).then(Y))
    assert_agrees(horizons(rows), due(rows.filter(quantile=0.5)), KEYS)
    assert horizons(rows.filter(pl.col("quantile") != 0.5)).is_empty()


def test_an_excluded_candidate_has_no_part():
    found = horizons(points()[1:], on_violation="exclude")
    assert_agrees(found, due(points().filter((pl.col("unique_id") != "cpi") | (pl.col("model_id") != "Naive"))), KEYS)


def test_rows_that_do_not_show_their_horizon_get_none():
    rows = points().with_columns(ds=pl.format("row {}", NUMBER), cutoff=pl.col("cutoff").rank("dense"))
    assert horizons(rows, columns={"origin": "cutoff", "row_id": "ds"}).is_empty()


def test_rank_makes_them_only_when_asked():
    assert ranked(points()).horizons.is_empty()


@pytest.mark.parametrize(
    ("selection", "n_horizons", "has_gini"),
    [("", 16, False), ("diagnose = true", 16, True), ("diagnose = false", 0, False)],
)
def test_a_job_makes_them_by_default_and_gini_only_when_asked(tmp_path, selection, n_horizons, has_gini):
    modelrank.run(write_backtest_job(tmp_path, points(), selection))
    counts = "select (from horizons select count(*)), (from lift select count(*) > 0), count(gini) > 0 from selection"
    assert query(tmp_path / "out", counts) == [(n_horizons, has_gini, has_gini)]


@pytest.mark.parametrize("by", ["unique_id", ["unique_id", "ahead"]])
def test_a_mapped_horizon_is_the_same_in_every_segment(by):
    rows = points().with_columns(ahead=3 * QUARTER)
    rows = rows.remove(pl.col("unique_id") == pl.first("unique_id"), pl.col("ahead") == 3)
    assert_agrees(horizons(rows, by=by, columns={**TIMES, "horizon": "ahead"}), due(rows, "ahead"), KEYS)
