"""Predictions on a wrong scale, undeclared kinds of fit, totals, and rows that decide a choice alone."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from glm_cases import FITTED, ranked, table_of

import modelrank
from support import FIXTURES, blamed, candidates, ranking, rows, violations

UNSEEN_AND_WIDE = {"columns": {"candidates": "*"}, "out_of_sample": True}
NO_LEAST_SQUARES = ["birthwt", "epil", "insurance", "menarche", "quine", "trees", "mixed", "smooth"]


def without_family(name):
    frame = table_of(name).drop("family", "log_lik", "n_parameters", strict=False)
    return frame if name == "smooth" or "n_predictors" in frame.columns else frame.with_columns(n_predictors=1)


@pytest.mark.parametrize("name", NO_LEAST_SQUARES)
def test_no_other_fit_is_ranked_in_sample_as_least_squares(name):
    assert (ranking(ranked(name))[0], "unknown_family") in blamed(without_family(name))


@pytest.mark.parametrize("name", NO_LEAST_SQUARES)
def test_test_rows_need_no_family(name):
    assert ranking(ranked(name))[0] in ranking(modelrank.rank(without_family(name), out_of_sample=True))


@pytest.mark.parametrize(
    "export",
    [
        FITTED.round(1),
        FITTED.round(3),
        FITTED.round_sig_figs(4),
        FITTED.cast(pl.Float32),
        FITTED.cast(pl.Float32).cast(pl.Float64),
    ],
)
@pytest.mark.parametrize("shift", [0, 300])
def test_a_rounded_export_of_least_squares_needs_no_declaration(export, shift):
    frame = pl.concat(candidates(n, n, weighted=True).with_columns(size=n) for n in (8, 50, 3000))
    assert (
        modelrank.rank(frame.with_columns(pl.col("y", "fitted") + shift).with_columns(export), by="size").winners.height
        == 3
    )


@cache
def on_the_link_scale(name, declares):
    link = (FITTED / (1 - FITTED)).log() if name in ("birthwt", "menarche") else FITTED.log()
    frame = table_of(name).with_columns(fitted=link).drop([] if declares else ["family"])
    return violations(frame, out_of_sample=not declares)


@pytest.mark.parametrize("name", ["birthwt", "menarche", "epil", "insurance", "trees"])
@pytest.mark.parametrize("declares", [True, False])
def test_every_candidate_on_a_link_scale_is_blamed(name, declares):
    """But for menarche's constant, whose logit of 0.36 could as well be a poor probability."""
    expected = {(model, "wrong_scale") for model in table_of(name)["model_id"] if (name, model) != ("menarche", "none")}
    assert set(on_the_link_scale(name, declares)["model_id", "rule"].rows()) == expected


@pytest.mark.parametrize("advice", ["type.predict = 'response'", "fit.predict()"])
@pytest.mark.parametrize("declares", [True, False])
def test_a_link_scale_gets_advice_for_r_and_python(advice, declares):
    assert advice in on_the_link_scale("birthwt", declares)["message"][0]


def test_what_broom_exports_by_default_is_refused():
    found = violations(FIXTURES / "broom" / "logistic.csv", columns={"y": "low", "row_id": "id"})
    assert "declare the family" in found["message"][0]


@pytest.mark.parametrize("options", [{}, {"family": "binomial"}, {"family": "gaussian"}, {"out_of_sample": True}])
def test_what_broom_exports_by_default_is_refused_whichever_advice_is_followed(options):
    columns = {"y": "low", "row_id": "id", "residual": None}
    found = violations(FIXTURES / "broom" / "logistic.csv", columns=columns, on_violation="exclude", **options)
    assert set(found["rule"]) == {"wrong_scale"}


@pytest.mark.parametrize("link", [FITTED.log(), 1 / FITTED], ids=["log", "inverse"])
def test_one_link_scale_fit_of_a_noisy_response_beside_a_sound_one(link):
    rng = np.random.default_rng(0)
    mean = 3000 * np.exp(0.4 * rng.normal(size=2000))
    sound = pl.DataFrame({"model_id": "sound", "row_id": range(2000), "y": rng.gamma(0.5, 2 * mean), "fitted": mean})
    assert blamed(
        [sound, sound.with_columns(model_id=pl.lit("odd"), fitted=link)], family="gamma", out_of_sample=True
    ) == {("odd", "wrong_scale")}


@pytest.mark.parametrize("options", [{}, {"family": "binomial", "loss": "squared"}])
def test_bold_probabilities_and_hard_labels_are_no_link_scale(options):
    rng = np.random.default_rng(0)
    chance = rng.uniform(0.3, 0.8, 2000)
    wide = pl.DataFrame({"row_id": range(2000), "y": rng.random(2000) < chance})
    wide = wide.with_columns(hard=chance > 0.55, calm=chance, tree=rng.random(2000) < chance)
    assert ranking(modelrank.rank(wide, **UNSEEN_AND_WIDE, **options)) == ["calm", "hard", "tree"]


@pytest.fixture
def waits():
    rng = np.random.default_rng(0)
    scale = rng.uniform(0.5, 3, 2000)
    return pl.DataFrame({"row_id": range(2000), "y": rng.gamma(1, scale), "mean": scale})


def test_an_honest_quantile_is_no_link_scale(waits):
    wide = waits.with_columns(low=-np.log(0.75) * pl.col("mean"))
    assert ranking(modelrank.rank(wide, loss="quantile(0.25)", **UNSEEN_AND_WIDE)) == ["low", "mean"]


def test_the_logarithm_of_a_median_is_a_link_scale(waits):
    wide = waits.with_columns(logged=(np.log(2) * pl.col("mean")).log())
    assert blamed(wide, loss="absolute", **UNSEEN_AND_WIDE) == {("logged", "wrong_scale")}


def test_only_the_probability_of_the_other_class_is_blamed():
    rng = np.random.default_rng(0)
    chance = rng.beta(2, 2, 150)
    wide = pl.DataFrame({"row_id": range(150), "y": rng.binomial(1, chance)})
    wide = wide.with_columns(right=chance, other=1 - chance, guess=rng.random(150))
    found = violations(wide, loss="binomial", **UNSEEN_AND_WIDE)
    assert found.select("model_id", pl.col("message").str.contains("other class")).rows() == [("other", True)]


def test_only_rates_given_for_counts_are_blamed():
    rng = np.random.default_rng(0)
    rate = rng.lognormal(-0.5, 0.5, 1000)
    years = rng.uniform(0.05, 1, 1000)
    fitted = {"counts": rate * years, "rates": rate, "biased": 2 * rate * years, "blind": rate * years.mean()}
    wide = pl.DataFrame({"row_id": range(1000), "y": rng.poisson(rate * years), "years": years, **fitted})
    found = blamed(wide, columns={"candidates": [*fitted], "exposure": "years"}, out_of_sample=True, loss="poisson")
    assert found == {("rates", "wrong_scale")}


def stores_and_one_called_total(share_of_the_sum):
    sales = np.random.default_rng(0).gamma(20, 5, (3, 12))
    y = np.append(sales, share_of_the_sum * sales.sum(axis=0))
    ids = {"store": np.repeat(["A", "B", "C", "Total"], 12), "month": np.tile(np.arange(12), 4)}
    return pl.DataFrame({"model_id": "m", **ids, "y": y, "fitted": y + 1})


BY_STORE_AND_MONTH = {"columns": {"row_id": ["store", "month"]}, "out_of_sample": True}


def test_a_total_on_every_date_is_refused():
    assert "12 totals rows" in violations(stores_and_one_called_total(1), **BY_STORE_AND_MONTH)["message"].item()


def test_a_series_that_is_merely_called_total_is_kept():
    assert modelrank.rank(stores_and_one_called_total(0.4), **BY_STORE_AND_MONTH).table["n_holdout"].item() == 48


def two_forecasts(error_of_rival, n_rows=40):
    """`arima` is off by 1, but starts at 0. Its rival is off by five times as much on one other row."""
    y = 500.0 + np.arange(n_rows)
    errors = np.full(n_rows, error_of_rival)
    errors[7] *= 5
    arima = np.append(0, y[1:] - 1)
    return pl.DataFrame({"row_id": [f"day{day}" for day in range(n_rows)], "y": y, "arima": arima, "rival": y - errors})


@pytest.mark.parametrize(("n_rows", "is_flagged"), [(19, False), (20, True)])
def test_one_row_dominates_from_20_rows(n_rows, is_flagged):
    found = rows(modelrank.rank(two_forecasts(2.0, n_rows), **UNSEEN_AND_WIDE))
    assert ("one_row_dominates" in found["arima"]["flags"]) == is_flagged


@pytest.mark.parametrize(("error_of_rival", "decides"), [(0.7, False), (0.9, True), (2.0, True)])
def test_a_row_is_named_only_if_it_decides_the_choice(caplog, error_of_rival, decides):
    modelrank.rank(two_forecasts(error_of_rival), **UNSEEN_AND_WIDE)
    assert ("but for row_id day0, arima would" in caplog.text) == decides
