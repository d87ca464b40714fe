"""Link scales among many short series: chance is no fault, and the bounds that spare a second look hide none."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import modelrank
from modelrank.stats import scales

N_SERIES = 600


def series(rng, number):
    """A sound candidate beside one that is on some other scale, or merely poor."""
    n = rng.choice([12, 40, 150])
    signal = rng.normal(rng.uniform(-3, 1.5), rng.uniform(0, 1.5), n)
    is_binary = rng.random() < 0.4
    mean = expit(signal) if is_binary else np.exp(signal)
    y = rng.binomial(1, mean) if is_binary else rng.poisson(mean)
    others = [signal, 1 / mean, 1 - mean, mean * rng.lognormal(0, 1.5), rng.permutation(y), np.zeros(n)]
    fits = {"sound": mean, "other": others[rng.integers(len(others))]}
    return pl.DataFrame({"series": number, "row_id": range(n), "y": y, **fits}).cast({"y": float, "other": float})


def blamed(table):
    columns = {"candidates": ["sound", "other"]}
    selection = modelrank.rank(
        table, by="series", columns=columns, out_of_sample=True, rank_by="holdout_rmse", on_violation="exclude"
    )
    return selection.violations.filter(rule="wrong_scale")["segment", "model_id", "message"].rows()


def test_the_same_candidates_are_blamed_without_them(monkeypatch):
    monkeypatch.setattr(scales, "_SHARE_OF_SEGMENTS", 0)
    rng = np.random.default_rng(0)
    table = pl.concat(series(rng, number) for number in range(N_SERIES))
    with_bounds = blamed(table)
    monkeypatch.setattr(scales, "_bias_allows_a_repair", lambda: pl.lit(True))
    assert with_bounds == blamed(table) != []


def walks(n_series):
    """Random walks near 0, forecast from their last value in two windows of 14 days."""
    steps = np.random.default_rng(0).normal(size=(n_series, 29)).cumsum(axis=1)
    last = np.repeat(steps[:, 0:28:14], 14, axis=1)
    number, day = np.indices(last.shape).reshape(2, -1)
    return pl.DataFrame({"series": number, "row_id": day, "y": steps[:, 1:].ravel(), "sound": last.ravel()})


def test_no_honest_forecast_of_thousands_is_blamed():
    assert blamed(walks(6000).with_columns(other=pl.col("sound") + 0.1 * (pl.col("row_id") % 14))) == []


def test_a_forecaster_that_gives_logarithms_is():
    table = walks(300).with_columns(pl.col("y", "sound") + 30).with_columns(other=pl.col("sound").log())
    assert {model for _, model, _ in blamed(table)} == {"other"}


def with_one_odd_series(odd, level, spread=0.5):
    """Of 40 series, only the first has the `odd` forecast."""
    rng = np.random.default_rng(1)
    number, day = np.indices((40, 250)).reshape(2, -1)
    mean = level * rng.lognormal(0, spread, len(day))
    other = np.where(number == 0, odd(mean), 1.05 * mean)
    return pl.DataFrame({"series": number, "row_id": day, "y": rng.poisson(mean), "sound": mean, "other": other})


@pytest.mark.parametrize(("level", "spread"), [(0.6, 0.9), (30, 0.5), (400, 0.02)])
def test_one_series_of_logarithms_among_many_is_blamed(level, spread):
    assert [case[:2] for case in blamed(with_one_odd_series(np.log, level, spread))] == [("series=0", "other")]


def test_one_small_forecast_that_is_merely_too_low_is_not():
    assert blamed(with_one_odd_series(lambda mean: mean / 3.2, level=1.5, spread=0.6)) == []


@pytest.mark.parametrize(("factor", "expected"), [(lambda years: 1, ["series=0"]), (lambda years: 2 * years, [])])
def test_one_segment_of_rates_among_many_is_blamed_and_one_of_high_totals_is_not(factor, expected):
    rng = np.random.default_rng(0)
    number, policy = np.indices((40, 300)).reshape(2, -1)
    years = rng.uniform(0.05, 1, len(policy))
    rate = rng.lognormal(0, 0.5, len(policy))
    other = rate * np.where(number == 0, factor(years), 1.05 * years)
    table = pl.DataFrame({"series": number, "row_id": policy, "y": rng.poisson(rate * years), "years": years})
    columns = {"candidates": ["sound", "other"], "exposure": "years"}
    table = table.with_columns(sound=rate * years, other=other)
    selection = modelrank.rank(table, by="series", columns=columns, out_of_sample=True, on_violation="exclude")
    assert selection.violations["segment"].to_list() == expected
