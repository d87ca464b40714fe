"""The standard errors of bands and levels, and the verdict `is_miss`, on claims from the true model."""

import shutil

import numpy as np
import polars as pl
import pytest
from pytest import approx

import modelrank
from support import FIXTURES, query

N_TRIALS = 100
N_POLICIES = 1_500
ZONES = {"A": 0.4, "B": 0.3, "C": 0.1, "D": 0.1, "E": 0.04, "F": 0.02, "G": 0.02, "H": 0.02}
CLAIMS = {
    "poisson": lambda rng, mean: rng.poisson(mean),
    "binomial": lambda rng, mean: rng.binomial(1, mean.clip(0, 1)),
    "negative_binomial(0.5)": lambda rng, mean: rng.poisson(mean * rng.gamma(0.5, 2, len(mean))),
    "tweedie(1.5)": lambda rng, mean: rng.gamma(rng.poisson(mean**0.5 / 4), 4 * mean**0.5),
    "squared": lambda rng, mean: rng.poisson(mean),
}


@pytest.fixture(scope="module", params=CLAIMS)
def slices(request):
    """Only in trial 0 is the model wrong: zone A has ten times the claims."""
    rng = np.random.default_rng(0)
    trial = np.repeat(np.arange(N_TRIALS), N_POLICIES)
    mean = rng.gamma(2, 0.02, len(trial))
    zone = rng.choice(list(ZONES), len(trial), p=list(ZONES.values()))
    y = CLAIMS[request.param](rng, mean * np.where((trial == 0) & (zone == "A"), 10, 1))
    frame = pl.DataFrame({"model_id": "true", "trial": trial, "zone": zone, "y": y, "fitted": mean})
    settings = {"by": "trial", "out_of_sample": True, "loss": request.param, "slices": "zone"}
    return modelrank.rank(frame.with_row_index("row_id"), **settings).slices.with_columns(loss=pl.lit(request.param))


def test_the_wrong_level_is_a_miss(slices):
    assert slices.filter(segment="trial=0", level="A")["is_miss"].item()


def test_a_true_model_seldom_misses(slices):
    assert slices.filter("is_miss", pl.col("segment") != "trial=0")["segment"].n_unique() <= 0.05 * N_TRIALS


def test_under_a_family_a_true_model_is_seldom_three_standard_errors_off(slices):
    is_off = (pl.col("actual") - pl.col("expected")).abs() > 3 * pl.col("std_error")
    share = slices.filter(is_off)["segment"].n_unique() / N_TRIALS
    assert share > 0.4 if slices["loss"][0] == "squared" else share < 0.1


@pytest.mark.parametrize(
    ("loss", "variance"), [("poisson", 0.2), ("binomial", 0.2 * 0.8), ("negative_binomial(2)", 0.2 + 0.2**2 / 2)]
)
def test_a_level_without_claims_has_the_error_of_its_family(loss, variance):
    y = [0] * 100 + [0, 1] * 5
    frame = pl.DataFrame({"model_id": "m", "y": y, "fitted": 0.2, "sample_weight": 3, "zone": [1] * 100 + [2] * 10})
    found = modelrank.rank(frame.with_row_index("row_id"), out_of_sample=True, loss=loss, slices="zone").slices
    assert found["std_error", "is_miss"].row(0) == (approx(np.sqrt(variance / 300)), True)


def test_a_quantile_is_not_held_to_the_mean():
    frame = pl.DataFrame({"model_id": "m", "y": np.arange(200.0), "fitted": 180.0, "all": 1}).with_row_index("row_id")
    found = modelrank.rank(frame, out_of_sample=True, loss="quantile(0.9)", slices="all").slices
    assert found["is_miss"].to_list() == [False]


def test_a_run_that_was_stored_without_the_verdict_has_null(tmp_path):
    output = shutil.copytree(FIXTURES / "format_2", tmp_path / "out")
    assert query(output, "select distinct is_miss from lift") == [(None,)]
