"""Link scales among many short series: chance is no fault, and the bounds that spare a second look hide none."""

import numpy as np
import polars as pl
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
