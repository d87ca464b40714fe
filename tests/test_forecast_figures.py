"""WAPE, bias, MASE and RMSSE, against utilsforecast."""

from functools import cache, partial

import polars as pl
import pytest
from forecasts import (
    CANDIDATE,
    ERROR,
    FOLDER,
    MODELS,
    WIDE,
    Y,
    actuals,
    assert_agrees,
    points,
    ranked,
    wide,
    write_backtest_job,
)
from pytest import approx
from utilsforecast import losses

import modelrank
from processes import cli
from support import query

SEASON = 4


@cache
def scaled():
    return ranked(wide(), columns=WIDE, actuals=actuals(), season=SEASON)


def by_utilsforecast(loss):
    """Over all windows at once, and with one past."""
    rows = wide().drop("cutoff").to_pandas()
    found = pl.from_pandas(loss(rows, MODELS))
    return found.unpivot(index="unique_id", variable_name="model_id")


@pytest.mark.parametrize("name", ["mase", "rmsse"])
def test_scaled_errors_are_those_of_utilsforecast(name):
    past = actuals().filter(pl.col("ds") < wide()["ds"].min()).sort("unique_id", "ds").to_pandas()
    due = by_utilsforecast(partial(getattr(losses, name), seasonality=SEASON, train_df=past))
    assert_agrees(scaled().table, due.rename({"value": f"holdout_{name}"}))
    assert_agrees(scaled().overall, due.group_by("model_id").agg(pl.mean("value").alias(name)), "model_id")


def test_wape_is_the_normalised_deviation_of_utilsforecast():
    assert_agrees(scaled().table, by_utilsforecast(losses.nd).rename({"value": "holdout_wape"}))


def test_bias_is_that_of_utilsforecast_as_a_share_of_the_actuals():
    sizes = wide().group_by("unique_id").agg(size=Y.abs().mean())
    due = by_utilsforecast(losses.bias).join(sizes, on="unique_id")
    assert_agrees(scaled().table, due.select(*CANDIDATE, holdout_bias=pl.col("value") / pl.col("size")))


def test_weights_count_in_each_segment_and_overall():
    price = pl.col("sample_weight")
    rows = points().with_columns(sample_weight=pl.struct("unique_id", "ds").rank("dense") % 7)
    figures = {
        "wape": (price * ERROR.abs()).sum() / (price * Y.abs()).sum(),
        "bias": -(price * ERROR).sum() / (price * Y.abs()).sum(),
    }
    found = ranked(rows)
    assert_agrees(found.table, rows.group_by(CANDIDATE).agg(**{f"holdout_{name}": figures[name] for name in figures}))
    assert_agrees(found.overall, rows.group_by("model_id").agg(**figures), "model_id")


def test_a_series_of_zeros_has_no_wape_but_its_errors_count_overall():
    rows = points().with_columns(y=pl.when(unique_id="cpi").then(0).otherwise(Y))
    found = ranked(rows, rank_by="holdout_wape")
    dead = found.table.filter(unique_id="cpi")
    assert (dead["holdout_wape"].count(), dead["holdout_bias"].count()) == (0, 0)
    assert dead["holdout_mae"].is_sorted()
    assert dead["rank"].to_list() == [1, 2, 3, 4]
    assert_agrees(found.overall, rows.group_by("model_id").agg(wape=ERROR.abs().sum() / Y.abs().sum()), "model_id")


@pytest.mark.parametrize(
    ("scaled_error", "plain"),
    [("holdout_wape", "holdout_mae"), ("holdout_mase", "holdout_mae"), ("holdout_rmsse", "holdout_rmse")],
)
def test_a_scaled_error_chooses_and_tests_as_its_plain_one(scaled_error, plain):
    found, due = (ranked(points(), actuals=actuals(), rank_by=name).table for name in (scaled_error, plain))
    assert_agrees(found, due.select(*CANDIDATE, "rank", "selected", "loss", "p_worse"))
    assert_agrees(found, due.select(*CANDIDATE, delta=pl.col(scaled_error) - pl.min(scaled_error).over("segment")))


def test_a_job_stores_the_overall_figures(tmp_path):
    inputs = f'actuals = "{(FOLDER / "actuals.parquet").as_posix()}"'
    modelrank.run(write_backtest_job(tmp_path, points(), f"season = {SEASON}", inputs))
    stored = query(tmp_path / "out", "select wape, bias, mase, rmsse from overall order by model_id")
    assert stored == [approx(row) for row in scaled().overall.sort("model_id")["wape", "bias", "mase", "rmsse"].rows()]


def test_the_command_shows_them_in_place_of_r2_and_gini(tmp_path):
    for name, rows in (("backtest", points()), ("past", actuals())):
        rows.filter(unique_id="cpi").write_csv(tmp_path / f"{name}.csv")
    command = "rank backtest.csv --column origin=cutoff --column date=ds --actuals past.csv --season 4 --diagnose"
    lines = cli(*command.split(), cwd=tmp_path, check=True).stdout.splitlines()
    header, _, first = lines[next(place for place, line in enumerate(lines) if line.startswith("rank")) :][:3]
    shown = dict(zip(header.split(), first.split(), strict=False))
    assert {"wape", "bias", "mase"} <= set(shown)
    assert not {"holdout_r2", "gini"} & set(shown)
    assert shown["mase"] == f"{scaled().winners.filter(unique_id='cpi')['holdout_mase'].item():.4f}"
    assert any("Errors by horizon" in line for line in lines)
