"""The flags that make a choice doubtful: raised where they are due, and rare on honest fits."""

import numpy as np
import polars as pl
import pytest

import modelrank
from support import query

N_SEGMENTS = 400


def rows_of(model_id, y, fitted, n_train, **more):
    split = np.where(np.arange(len(y)) < n_train, "train", "test")
    columns = {"model_id": model_id, "row_id": np.arange(len(y)), "y": y, "fitted": fitted, "split": split}
    return pl.DataFrame(columns | more)


def flags_of(frame, **settings):
    return modelrank.rank(frame, **settings).winners["flags"].item().to_list()


@pytest.fixture(scope="module")
def claims():
    """Rare counts, their true means, and a fit that has learnt the noise of its 15,000 training rows."""
    rng = np.random.default_rng(0)
    mean = 0.07 * np.exp(0.3 * rng.normal(size=20_000))
    y = rng.poisson(mean).astype(float)
    seen = np.concatenate([y[:15_000], rng.permutation(y[15_000:])])
    return {"y": y, "honest": mean, "memorising": mean * (1 + 0.2 * seen)}


@pytest.mark.parametrize(("model", "is_due"), [("memorising", True), ("honest", False)])
def test_a_small_share_that_is_lost_on_holdout_is_overfit(claims, model, is_due):
    frame = rows_of(model, claims["y"], claims[model], 15_000)
    assert ("overfit" in flags_of(frame, loss="poisson", rank_by="holdout_deviance")) == is_due


@pytest.mark.parametrize("n", [30, 200])
def test_honest_small_fits_are_rarely_overfit(n):
    """Without a size, only the rule on losing half of the share applies."""
    rng = np.random.default_rng(n)
    x, noise = rng.normal(size=(2, N_SEGMENTS, 2 * n))
    y = 0.3 * x + noise
    lines = [np.polyval(np.polyfit(own_x[:n], own_y[:n], 1), own_x) for own_x, own_y in zip(x, y, strict=True)]
    frame = pl.concat(rows_of("line", y[area], lines[area], n, area=area) for area in range(N_SEGMENTS))
    flags = modelrank.rank(frame, by="area", rank_by="holdout_rmse").table["flags"]
    assert flags.list.contains("overfit").mean() < 0.02


@pytest.fixture(scope="module")
def drifting():
    """`close` fits the training rows best, and is far off on the test rows."""
    y = np.sin(np.arange(60.0))
    close = rows_of("close", y, y + np.where(np.arange(60) < 40, 0.1, 5), 40, n_predictors=2)
    steady = rows_of("steady", y, y + 0.3, 40, n_predictors=1)
    return pl.concat([close, steady])


@pytest.mark.parametrize("settings", [{"rank_by": "adj_r2"}, {"loss": "absolute", "rank_by": "holdout_deviance"}])
def test_failing_on_holdout_is_worse_than_the_mean(drifting, settings):
    assert "worse_than_mean" in flags_of(drifting.filter(model_id="close"), **settings)


def test_the_complexity_path_of_a_hold_out_run_peaks_on_holdout(drifting, tmp_path):
    modelrank.rank(drifting, rank_by="holdout_rmse").publish(tmp_path)
    assert query(tmp_path, "select model_id, criterion from complexity_path where is_peak") == [
        ("steady", "holdout_rmse")
    ]


def test_absolute_error_gives_no_verdict_on_counts(claims, tmp_path):
    frame = rows_of("honest", claims["y"], claims["honest"], 15_000)
    modelrank.rank(frame, loss="poisson", rank_by="holdout_deviance").publish(tmp_path)
    assert query(tmp_path, "select criterion from criteria_winners") == [("holdout_deviance",)]
