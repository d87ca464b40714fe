"""What a backtest stores for the chart of each series."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx
from test_properties import SMALL

import modelrank
from modelrank.core.settings import Settings
from modelrank.core.workers import Workers
from modelrank.scan import series as module
from modelrank.steps.rank import Sources, rank_residuals

START = date(2026, 1, 1)
TIMES = {"origin": "cutoff", "date": "ds"}
Y = np.random.default_rng(0).normal(100, 10, (3, 40)).round(2)


def backtest(step, n_windows=7, horizon=3):
    """`good` is too high by a tenth of the horizon, and `naive` by the horizon."""
    shop, window, ahead = np.indices((3, n_windows, horizon)).reshape(3, -1)
    day = window * step + ahead + 1
    y = Y[shop, day]
    times = {"cutoff": np.datetime64(START) + window * step, "ds": np.datetime64(START) + day, "h": ahead + 1}
    return pl.DataFrame({"shop": shop, **times, "y": y, "good": y + (ahead + 1) / 10, "naive": y + ahead + 1})


def series_of(frame, times=TIMES, **options):
    columns = {**times, "candidates": ["good", "naive"]}
    settings = {"by": "shop", "baseline": "naive", "diagnose": True, "out_of_sample": True, **options}
    return modelrank.rank(frame, columns=columns, **settings).diagnostic("series")


@pytest.mark.parametrize("times", [TIMES, {"date": "ds", "horizon": "h"}, {"row_id": ["cutoff", "ds"]}])
@pytest.mark.parametrize(("step", "n_days"), [(1, 9), (3, 21)])
def test_whole_windows_are_laid_end_to_end(times, step, n_days):
    row = series_of(backtest(step).sample(fraction=1, shuffle=True, seed=0), times).row(1, named=True)
    y = Y[1, 1 : n_days + 1]
    ahead = np.arange(n_days) % 3 + 1
    assert row["date"] == [str(START + timedelta(day)) for day in range(1, n_days + 1)]
    assert row["starts_window"] == (ahead == 1).tolist()
    assert [row[name] for name in ("actual", "chosen", "baseline")] == [approx(y + ahead * k) for k in (0, 0.1, 1)]


def test_without_dates_a_point_is_named_by_its_origin_and_horizon():
    assert series_of(backtest(3), {"origin": "cutoff", "horizon": "h"})["date"][0][-1] == "2026-01-19 + 3"


def test_rows_without_weight_are_not_drawn():
    frame = backtest(3).with_columns(sample_weight=(pl.col("ds") > date(2026, 1, 4)).cast(pl.Float64))
    assert series_of(frame)["actual"][2].to_list() == approx(Y[2, 4:22])


def test_many_series_share_the_room(monkeypatch):
    monkeypatch.setattr(module, "_POINTS_IN_ALL", 30)
    assert series_of(backtest(3))["actual"][2].to_list() == approx(Y[2, 12:22])


def test_a_segment_of_several_series_has_no_chart():
    frame = backtest(3).with_columns(is_alone=pl.col("shop") == 0)
    assert series_of(frame, {**TIMES, "row_id": "shop"}, by="is_alone")["segment"].to_list() == ["is_alone=true"]


def test_a_baseline_that_is_chosen_is_drawn_once():
    assert series_of(backtest(3), baseline="good")["baseline"].count() == 0


def test_no_bit_depends_on_the_tasks():
    settings = Settings(by="shop", baseline="naive", columns={**TIMES, "candidates": ["good", "naive"]})
    in_pieces = rank_residuals(Sources(backtest(1)), settings, Workers(tuning=SMALL), diagnoses=True)[0]
    assert_frame_equal(in_pieces.diagnostic("series"), series_of(backtest(1)), check_exact=True)


def test_a_band_holds_the_actuals_on_its_edges():
    """Most sales are 0, and so is the lower edge."""
    frame = backtest(3).select("shop", "cutoff", "ds", y=(pl.col("y") - 105).clip(0).round())
    frame = frame.with_columns(**{"m-lo-80": 0.0, "m": 1.0, "m-hi-80": 4.0})
    settings = {"by": "shop", "quantiles": [0.1, 0.5, 0.9], "diagnose": True}
    found = modelrank.rank(frame, columns={**TIMES, "candidates": "*"}, **settings).diagnostic("series")
    held = frame.group_by("shop").agg((pl.col("y") <= 4).mean()).sort("shop")["y"]
    assert found["band_coverage"].to_list() == approx(held.to_list())
    assert found.select(pl.col("low", "chosen", "high").list.last(), "low_level").row(0) == (0, 1, 4, 0.1)
