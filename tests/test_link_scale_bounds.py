"""The bounds that spare most forecasts a second look change no verdict."""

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
    rng = np.random.default_rng(0)
    table = pl.concat(series(rng, number) for number in range(N_SERIES))
    with_bounds = blamed(table)
    monkeypatch.setattr(scales, "_might_have_a_culprit", lambda: pl.lit(True))
    assert with_bounds == blamed(table) != []
