"""A lognormal fit's median and mean, against SciPy and least squares on the logarithm."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from glm_cases import FITTED
from pytest import approx
from scipy import stats
from sklearn import metrics

import modelrank
from support import candidates, fit, query, rows

N_TRAINING = 600


@pytest.fixture(scope="module", params=["plain", "weighted"])
def law(request):
    """Each row's y, weight, median and spread, by least squares on the training rows."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=2 * N_TRAINING)
    weight = rng.integers(1, 4, len(x)).astype(float) if request.param == "weighted" else np.ones(len(x))
    logs = 5 + 0.4 * x + rng.normal(0, 1.2 / np.sqrt(weight))
    training = slice(N_TRAINING)
    line = np.polyval(np.polyfit(x[training], logs[training], 1, w=np.sqrt(weight[training])), x)
    spread = np.sqrt(np.mean((weight * (logs - line) ** 2)[training]) / weight)
    median = np.exp(line)
    mean = stats.lognorm.mean(spread, scale=median)
    mean_of_weight_1 = stats.lognorm.mean(spread * np.sqrt(weight), scale=median)
    split = np.repeat(["train", "test"], N_TRAINING)
    columns = {"split": split, "y": np.exp(logs), "sample_weight": weight, "median": median, "mean": mean}
    return pl.DataFrame({"row_id": range(len(x)), **columns, "spread": spread, "mean_of_weight_1": mean_of_weight_1})


def judged(law, **options):
    shared = law.select("row_id", "split", "y", "sample_weight", n_predictors=1)
    tables = [
        shared.with_columns(model_id=pl.lit(given), fitted=law[given])
        for given in ("median", "mean", "mean_of_weight_1")
    ]
    return rows(modelrank.rank(tables, family="lognormal", **options))


@pytest.fixture(scope="module")
def by_aic(law):
    return judged(law)


@pytest.fixture(scope="module")
def by_gamma_deviance(law):
    return judged(law, rank_by="holdout_deviance", loss="gamma")


def ratio_of_totals(part):
    return part["y"].dot(part["sample_weight"]) / part["mean"].dot(part["sample_weight"])


@pytest.mark.parametrize("given", ["median", "mean", "mean_of_weight_1"])
def test_the_likelihood_is_that_of_the_median(law, by_aic, given):
    part = law.filter(split="train")
    expected = stats.lognorm.logpdf(part["y"], part["spread"], scale=part["median"]).sum()
    assert by_aic[given]["log_lik"] == approx(expected)


@pytest.mark.parametrize("given", ["median", "mean"])
def test_actual_to_expected_is_that_of_the_mean(law, by_aic, given):
    assert by_aic[given]["actual_to_expected"] == approx(ratio_of_totals(law.filter(split="train")))


@pytest.mark.parametrize("given", ["median", "mean"])
def test_a_deviance_of_test_rows_judges_the_mean(law, by_gamma_deviance, given):
    part = law.filter(split="test")
    mean_loss = metrics.mean_gamma_deviance(part["y"], part["mean"], sample_weight=part["sample_weight"])
    assert by_gamma_deviance[given]["holdout_deviance"] == approx(mean_loss * part["sample_weight"].sum())


@pytest.mark.parametrize("given", ["median", "mean"])
def test_the_absolute_error_of_test_rows_judges_the_median(law, by_aic, given):
    part = law.filter(split="test")
    expected = metrics.mean_absolute_error(part["y"], part["median"], sample_weight=part["sample_weight"])
    assert by_aic[given]["holdout_mae"] == approx(expected)


@pytest.fixture(scope="module")
def on_holdout_alone(law):
    return judged(law.filter(split="test"), out_of_sample=True)


@pytest.mark.parametrize("given", ["median", "mean"])
def test_test_rows_alone_tell_medians_from_means(law, on_holdout_alone, given):
    expected = ratio_of_totals(law.filter(split="test"))
    assert on_holdout_alone[given]["actual_to_expected"] == approx(expected, rel=0.06)


def test_a_lognormal_fit_is_not_passed_over_for_being_a_median():
    rng = np.random.default_rng(0)
    x = rng.normal(size=5000)
    y = np.exp(0.3 * x + rng.normal(size=5000))
    logged = fit("logged", np.log(y), x).with_columns(y=y, fitted=FITTED.exp(), family=pl.lit("lognormal"))
    assert modelrank.rank([logged, fit("plain", y, x)]).winners["model_id", "contender"].rows() == [("logged", True)]


@pytest.fixture(scope="module")
def of_logarithms():
    """Least squares, and the same fits as lognormal ones."""
    logs = candidates(weighted=True)
    return modelrank.rank(logs), modelrank.rank(logs.with_columns(pl.col("y", "fitted").exp()), family="lognormal")


def test_a_lognormal_fit_explains_what_least_squares_explains_of_the_logarithm(of_logarithms):
    plain, lognormal = of_logarithms
    assert dict(lognormal.table["model_id", "d2"].rows()) == approx(dict(plain.table["model_id", "r2"].rows()))


def test_a_lognormal_fit_has_the_f_test_of_the_logarithm(of_logarithms, tmp_path):
    plain, lognormal = of_logarithms
    lognormal.publish(tmp_path)
    found = dict(query(tmp_path, "select model_id, p_value from anova where source = 'regression'"))
    assert found == approx(dict(plain.table["model_id", "f_pvalue"].rows()))


@pytest.mark.parametrize(
    ("given", "loss", "due"),
    [("median", "gamma", "mean"), ("mean", "gamma", "mean"), ("median", "lognormal", "median")],
)
def test_new_rows_get_what_the_ranking_judged(law, tmp_path, given, loss, due):
    table = law.select("row_id", "split", "y", "sample_weight", model_id=pl.lit("log"), fitted=given, n_predictors=1)
    selection = modelrank.rank(table, family="lognormal", loss=loss, rank_by="holdout_deviance")
    selection.publish(tmp_path)
    new = table.filter(split="test").drop("y", "split")
    for source in (selection, tmp_path):
        assert modelrank.apply(source, new)["chosen"].to_list() == approx(law.filter(split="test")[due].to_list())


def test_a_run_without_the_variance_says_that_it_gives_medians(law, caplog):
    table = law.select("row_id", "split", "y", model_id=pl.lit("log"), fitted="median", n_predictors=1)
    selection = modelrank.rank(table, family="lognormal", loss="gamma")
    earlier = replace(selection, workings=selection.workings.with_columns(log_variance=pl.lit(None, pl.Float64)))
    assert modelrank.apply(earlier, table.drop("split"))["chosen"].to_list() == law["median"].to_list()
    assert "the run lacks its variance" in caplog.text
