"""Each loss, against scikit-learn and 80-digit arithmetic."""

from functools import cache

import mpmath
import numpy as np
import polars as pl
import pytest
from glm_cases import FITTED, FORECASTS
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from sklearn import metrics

import modelrank
from modelrank.stats.families import read_loss
from support import assert_same, blamed, changed, violations


def exact_deviance(loss, y, mu):
    y = mpmath.mpf(y)
    mu = mpmath.mpf(mu)
    parameter = mpmath.mpf(loss.parameter or 0)

    def y_log(a, b):
        return a * mpmath.log(a / b) if a else 0

    if loss.name == "binomial":
        return 2 * (y_log(y, mu) + y_log(1 - y, 1 - mu))
    if loss.name == "negative_binomial":
        return 2 * (y_log(y, mu) - y_log(y + parameter, mu + parameter))
    if loss.name == "lognormal":
        return mpmath.log(y / mu) ** 2
    power = {"poisson": 1, "gamma": 2, "inverse_gaussian": 3}.get(loss.name, parameter)
    if power in (1, 2):
        return 2 * (y_log(y, mu) - y + mu) if power == 1 else 2 * (y / mu - 1 - mpmath.log(y / mu))
    return 2 * (
        y ** (2 - power) / (1 - power) / (2 - power)
        - y * mu ** (1 - power) / (1 - power)
        + mu ** (2 - power) / (2 - power)
    )


DEVIANCES = [
    "poisson",
    "gamma",
    "inverse_gaussian",
    "lognormal",
    "binomial",
    "negative_binomial(0.01)",
    "negative_binomial(1e6)",
    *(f"tweedie({power})" for power in (1, 1.000001, 1.3, 1.5, 1.999999, 2, 2.5, 4)),
]


@pytest.mark.parametrize("name", DEVIANCES)
@given(st.floats(1e-8, 1e8), st.floats(0.1, 0.9))
def test_deviances_keep_their_digits_near_the_fit_and_at_zero(name, size, share):
    loss = read_loss(name)
    mu = share if name == "binomial" else size
    y = [mu * (1 + sign * gap) for gap in (1e-15, 1e-9, 1e-4, 0.03, 0.033, 0.1) for sign in (1, -1)] + [mu * 1e-12, 0.0]
    frame = pl.DataFrame({"y": [*y, 1.0 if name == "binomial" else mu * 1e9], "fitted": mu}).with_columns(
        error=pl.col("y") - FITTED
    )
    frame = frame.filter(loss.kind.allows_y(loss.row()))
    with mpmath.workdps(80):
        expected = [float(exact_deviance(loss, value, mu)) for value in frame["y"]]
    assert frame.select(loss.kind.of_row(loss.row())).to_series().to_list() == approx(expected, rel=2e-12, abs=0)


POWERS = {"quasipoisson": 1, "Tweedie(p=1.5)": 1.5, "Gamma": 2, "inverse.gaussian": 3}
METRICS = {
    "squared": (metrics.mean_squared_error, {}),
    "Absolute": (metrics.mean_absolute_error, {}),
    "quantile(0.9)": (metrics.mean_pinball_loss, {"alpha": 0.9}),
    **{loss: (metrics.mean_tweedie_deviance, {"power": power}) for loss, power in POWERS.items()},
}


@cache
def judged_by(loss):
    return modelrank.rank(FORECASTS, out_of_sample=True, loss=loss)


def figure_under(loss, figure):
    return dict(judged_by(loss).table["model_id", figure].rows())


def scored(metric, **options):
    return {
        name: metric(part["y"], part["fitted"], sample_weight=part["sample_weight"], **options)
        for (name,), part in FORECASTS.group_by("model_id")
    }


@pytest.mark.parametrize("loss", METRICS)
def test_holdout_losses_match_scikit_learn(loss):
    metric, options = METRICS[loss]
    weight = FORECASTS.filter(model_id="sharp")["sample_weight"].sum()
    expected = {name: mean * weight for name, mean in scored(metric, **options).items()}
    assert figure_under(loss, "holdout_deviance") == approx(expected)


@pytest.mark.parametrize("loss", POWERS)
def test_the_explained_share_matches_scikit_learn(loss):
    assert figure_under(loss, "holdout_d2") == approx(scored(metrics.d2_tweedie_score, power=POWERS[loss]))


@pytest.mark.parametrize("loss", ["Absolute", "quantile(0.9)"])
def test_a_loss_that_is_no_deviance_has_no_explained_share(loss):
    assert judged_by(loss).table["holdout_d2"].count() == 0


@pytest.mark.parametrize("loss", METRICS)
def test_actual_to_expected_is_a_ratio_of_weighted_totals(loss):
    expected = scored(lambda y, fitted, sample_weight: y.dot(sample_weight) / fitted.dot(sample_weight))
    assert figure_under(loss, "actual_to_expected") == approx(expected)


@pytest.mark.parametrize("loss", METRICS)
def test_a_wide_table_has_the_losses_of_the_long_one(loss):
    wide = FORECASTS.pivot("model_id", index=["row_id", "y", "sample_weight"], values="fitted")
    found = modelrank.rank(wide, columns={"candidates": ["sharp", "vague"]}, out_of_sample=True, loss=loss)
    assert_same(found, judged_by(loss))


@pytest.mark.parametrize(
    ("values", "options", "rule"),
    [
        ({"fitted": -0.5}, {"loss": "tweedie(1.5)"}, "invalid_value"),
        ({"fitted": 0.0}, {"loss": "gamma"}, "invalid_value"),
        ({"fitted": -0.5}, {"family": "gamma"}, "wrong_scale"),
    ],
)
def test_a_prediction_without_a_loss(values, options, rule):
    found = violations(changed(FORECASTS, "vague", 5, **values), out_of_sample=True, **options)
    assert found["model_id", "rule", "examples"].rows() == [("vague", rule, ["5"])]


@pytest.mark.parametrize("loss", ["binomial", "poisson", "tweedie(1.5)"])
def test_a_certain_prediction_of_a_hold_out_row_is_moved_inside_as_in_scikit_learn(loss):
    y = np.array([0.0, 1, 1, 0, 1, 0, 0, 1])
    votes = np.array([0.0, 0, 1, 1, 0.7, 0.2, 0, 0.9])
    frame = pl.DataFrame({"model_id": "forest", "row_id": range(8), "y": y, "fitted": votes, "kind": list("aabbaabb")})
    found = modelrank.rank(frame, out_of_sample=True, loss=loss, slices="kind")
    if loss == "binomial":
        expected = 2 * metrics.log_loss(y, votes, normalize=False)
    else:
        inside = np.maximum(votes, np.finfo(float).eps)
        expected = 8 * metrics.mean_tweedie_deviance(y, inside, power=1 if loss == "poisson" else 1.5)
    assert [found.table["holdout_deviance"].item(), found.slices["deviance"].sum()] == approx([expected] * 2)


def test_a_certain_prediction_of_a_training_row_is_still_at_fault():
    frame = pl.DataFrame({"model_id": "m", "row_id": range(4), "y": [1, 0, 2, 3], "fitted": [0, 1, 2, 3]})
    assert blamed(frame.with_columns(n_predictors=1), family="poisson") == {("m", "invalid_value")}


@pytest.mark.parametrize("rank_by", ["holdout_rmse", "holdout_mae", "holdout_r2", "aic"])
def test_a_quantile_is_ranked_by_its_own_loss_alone(rank_by):
    with pytest.raises(modelrank.ConfigError, match=f"{rank_by} would not judge"):
        modelrank.rank(FORECASTS, loss="quantile(0.9)", rank_by=rank_by)


def test_a_response_outside_the_range_of_the_loss():
    assert {rule for _, rule in blamed(FORECASTS, out_of_sample=True, loss="binomial")} == {"invalid_value"}


def test_a_zero_that_is_predicted_costs_nothing():
    zeros = FORECASTS.with_columns(y=0.0, fitted=pl.when(model_id="sharp").then(0.0).otherwise(FITTED))
    table = modelrank.rank(zeros, out_of_sample=True, loss="poisson").table
    assert table["model_id", "holdout_deviance"].row(0) == ("sharp", 0)
