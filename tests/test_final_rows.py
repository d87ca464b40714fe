"""Beside validation rows, test rows judge the choice and take no part in it."""

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from pytest import approx
from sklearn import metrics

import modelrank
from support import blamed, changed, rows, without

RNG = np.random.default_rng(0)
MEAN = RNG.uniform(0.5, 4, 300)
SHARED = pl.DataFrame(
    {"row_id": range(300), "y": RNG.poisson(MEAN), "split": np.repeat(["train", "Validation", "test"], 100)}
)
IS_FINAL = np.arange(300) >= 200
FITTED = {"lucky": np.where(IS_FINAL, 3 * MEAN, MEAN), "steady": np.where(IS_FINAL, MEAN, 1.5 * MEAN), "flat": 2.0}
FITS = pl.concat(SHARED.with_columns(model_id=pl.lit(name), fitted=values) for name, values in FITTED.items())
FINAL = ["n_final", "final_deviance", "final_d2", "final_actual_to_expected", "final_skill"]


@pytest.fixture(scope="module")
def selection():
    return modelrank.rank(FITS, family="poisson", baseline="flat")


def test_they_change_no_other_column(selection):
    without_them = modelrank.rank(FITS.filter(pl.col("split") != "test"), family="poisson", baseline="flat")
    assert_frame_equal(selection.table.drop(FINAL), without_them.table.drop(FINAL), check_exact=True)


@pytest.mark.parametrize("model", FITTED)
def test_their_figures_match_scikit_learn(selection, model):
    y, fitted = FITS.filter(model_id=model, split="test")["y", "fitted"]
    expected = [100, 100 * metrics.mean_poisson_deviance(y, fitted), metrics.d2_tweedie_score(y, fitted, power=1)]
    assert [rows(selection)[model][name] for name in FINAL[:3]] == approx(expected)


@pytest.mark.parametrize("model", FITTED)
def test_their_skill_and_bias(selection, model):
    y, fitted = FITS.filter(model_id=model, split="test")["y", "fitted"]
    skill = 1 - metrics.mean_poisson_deviance(y, fitted) / metrics.mean_poisson_deviance(y, np.full(100, 2.0))
    assert [rows(selection)[model][name] for name in FINAL[3:]] == approx([y.sum() / fitted.sum(), skill])


@pytest.mark.parametrize("name", FINAL)
@pytest.mark.parametrize("setting", ["require", "size_by"])
def test_no_setting_may_read_them(name, setting):
    options = {"require": f"{name} > 0"} if setting == "require" else {"size_by": name, "choose": "simplest"}
    with pytest.raises(modelrank.ConfigError, match=f"{name} may play no part in the choice"):
        modelrank.rank(FITS, family="poisson", baseline="flat", **options)


@pytest.mark.parametrize("doubt", ["biased in total", "worse than the mean", "worse than the baseline"])
@pytest.mark.parametrize(("model", "is_due"), [("lucky", True), ("steady", False)])
def test_a_choice_that_fails_on_them_gets_a_warning(doubt, model, is_due):
    printed = " ".join(str(modelrank.rank(FITS, family="poisson", baseline="flat", pin=model)).split())
    assert (f"Warning: {model} is selected, but {doubt} on the final rows" in printed) == is_due


def test_the_warnings_count_the_segments():
    frame = pl.concat(FITS.with_columns(zone=zone) for zone in range(5))
    printed = str(modelrank.rank(frame, by="zone", family="poisson", baseline="flat", pin={"zone=0": "steady"}))
    assert "in 4 segments the winner is worse than the baseline on the final rows" in " ".join(printed.split())


def test_they_stay_final_where_every_row_is_unseen():
    unseen = modelrank.rank(FITS.filter(pl.col("split") != "train"), out_of_sample=True)
    assert unseen.winners["model_id", "n_holdout", "n_final"].row(0) == ("lucky", 100, 100)


@pytest.mark.parametrize(
    ("frame", "rule"),
    [(without(FITS, "flat", 250), "missing_rows"), (changed(FITS, "flat", 250, y=99), "response_differs")],
    ids=["a lost row", "another y"],
)
def test_they_are_under_the_contract(frame, rule):
    assert blamed(frame, family="poisson") == {("flat", rule)}


def test_they_stay_final_in_a_segment_without_validation_rows():
    lacking = FITS.filter(pl.col("split") != "Validation").with_columns(zone=pl.lit("b"))
    fits = pl.concat([FITS.with_columns(zone=pl.lit("a")), lacking]).with_columns(n_predictors=1)
    table = modelrank.rank(fits, by="zone", family="poisson").table
    assert table.filter(zone="b")["n_holdout", "n_final"].unique().rows() == [(None, 100)]
