"""The test rows of residual_table. Given the training rows again, a fit must predict its own fitted values."""

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from polars.testing import assert_frame_equal
from pytest import approx
from sklearn.metrics import mean_poisson_deviance

import modelrank
from fitted_data import observations
from support import rows

pytestmark = pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")

DATA = observations(300)
DATA["nudge"] = DATA.noise / 10
DATA["label"] = DATA.yes.map({0: "no", 1: "yes"})
DATA["years"] = DATA.years.astype("float32")
TRAIN = DATA[:200]
TEST = DATA[200:]
POISSON = sm.families.Poisson()
BINOMIAL = sm.families.Binomial()
OFFSETS = {"exposure": TRAIN.years, "offset": TRAIN.nudge}
QUIETLY = {"disp": 0, "maxiter": 300}
FITS = {
    "ols": lambda: smf.ols("standardize(y) ~ center(x) + g", TRAIN).fit(),
    "dropped rows": lambda: smf.glm("y ~ x", TRAIN.assign(x=TRAIN.x.drop("r199")), var_weights=TRAIN.w).fit(),
    "wls": lambda: smf.wls("y ~ x", TRAIN, weights=TRAIN.w).fit(),
    "exposure": lambda: smf.glm("visits ~ x", TRAIN, family=POISSON, **OFFSETS).fit(),
    "logged offset": lambda: smf.glm("visits ~ x", TRAIN, family=POISSON, offset=np.log(TRAIN.years)).fit(),
    "rates": lambda: smf.glm("I(visits / years) ~ x", TRAIN, family=POISSON, var_weights=TRAIN.years).fit(),
    "grouped": lambda: smf.glm("hits + I(trials - hits) ~ x", TRAIN, family=BINOMIAL).fit(),
    "boolean": lambda: smf.glm("I(y > 0) ~ x", TRAIN, family=BINOMIAL).fit(),
    "classes": lambda: smf.glm("label ~ x", TRAIN.assign(label=TRAIN.label.drop("r199")), family=BINOMIAL).fit(),
    "logit": lambda: smf.logit("yes ~ x", TRAIN, offset=TRAIN.noise).fit(**QUIETLY),
    "probit": lambda: smf.probit("yes ~ x", TRAIN).fit(**QUIETLY),
    "poisson": lambda: smf.poisson("visits ~ x", TRAIN, **OFFSETS).fit(**QUIETLY),
    "negative binomial": lambda: smf.negativebinomial("claims ~ x", TRAIN, **OFFSETS).fit(**QUIETLY),
    "power": lambda: sm.NegativeBinomialP.from_formula("claims ~ x", TRAIN, p=1, **OFFSETS).fit(**QUIETLY),
    "inflated": lambda: sm.ZeroInflatedPoisson.from_formula(
        "inflated ~ x", TRAIN, exog_infl=sm.add_constant(TRAIN[["w"]]), exposure=TRAIN.years
    ).fit(**QUIETLY),
    "inflated nb": lambda: sm.ZeroInflatedNegativeBinomialP.from_formula("inflated ~ x", TRAIN).fit(**QUIETLY),
    "mixed": lambda: smf.mixedlm("y ~ x", TRAIN, groups="group", re_formula="~x").fit(reml=False),
}


def held_out(fits, test=TEST):
    return modelrank.residual_table(fits, test=test).filter(split="test")


@pytest.mark.parametrize("kind", FITS)
def test_training_rows_given_as_test_rows_get_their_own_values(kind):
    some = TRAIN[150:20:-3]
    table = modelrank.residual_table({"m": FITS[kind]()}, test=some).drop("leverage", strict=False)
    again = table.filter(split="test").drop("split")
    trained = table.filter(pl.col("row_id").is_in(list(some.index)), split="train").drop("split")
    assert_frame_equal(again, trained, check_row_order=False, rel_tol=1e-6)


def test_the_hold_out_deviance_is_that_of_statsmodels_predictions():
    fits = {terms: smf.glm(f"visits ~ {terms}", TRAIN, family=POISSON, exposure=TRAIN.years).fit() for terms in "1x"}
    found = rows(modelrank.rank(modelrank.residual_table(fits, test=TEST), rank_by="holdout_deviance"))["x"]
    expected = mean_poisson_deviance(TEST.visits, fits["x"].predict(TEST, exposure=TEST.years))
    assert found["holdout_deviance"] == approx(len(TEST) * expected)


def test_test_rows_have_their_own_exposure_where_their_ids_are_those_of_training_rows():
    train = TRAIN.reset_index()
    fit = smf.glm("visits ~ x", train, family=POISSON, exposure=train.years).fit()
    assert held_out({"m": fit}, TEST.reset_index())["(exposure)"].to_numpy() == approx(TEST.years.to_numpy())


def test_the_index_gives_the_row_ids_even_of_another_type():
    assert held_out({"m": FITS["wls"]()}, TEST.reset_index())["row_id"].head(2).to_list() == ["0", "1"]


def test_a_fit_of_the_logarithm_predicts_the_median_of_y():
    logged = smf.ols("np.log(cost) ~ x", TRAIN).fit()
    found = held_out({"logged": logged, "plain": smf.ols("cost ~ x", TRAIN).fit()}).filter(model_id="logged")
    assert found["y", "fitted"].to_numpy() == approx(np.column_stack([TEST.cost, np.exp(logged.predict(TEST))]))


def test_the_jacobian_of_a_declared_likelihood_leaves_test_rows_out():
    logged = smf.mixedlm("np.log(cost) ~ x", TRAIN, groups="group").fit(reml=False)
    found = held_out({"logged": logged, "plain": smf.ols("cost ~ x", TRAIN).fit()})
    assert found["log_lik"][0] == approx(logged.llf - np.log(TRAIN.cost).sum())


def test_a_new_group_gets_the_fixed_effects_alone():
    fit = FITS["mixed"]()
    assert held_out({"m": fit}, TEST.assign(group=99))["fitted"].to_numpy() == approx(fit.predict(TEST).to_numpy())


@pytest.mark.parametrize(
    ("kind", "column"),
    [
        ("ols", "x"),
        ("ols", "g"),
        ("wls", "y"),
        ("wls", "w"),
        ("classes", "label"),
        ("exposure", "years"),
        ("inflated", "x"),
        ("mixed", "group"),
    ],
)
def test_a_missing_value_is_refused_with_its_row(kind, column):
    with pytest.raises(modelrank.InputError, match=r"'m' cannot predict.*missing.*index r205\)"):
        held_out({"m": FITS[kind]()}, TEST.assign(**{column: TEST[column].drop("r205")}))


@pytest.mark.parametrize(
    ("kind", "test", "cause"),
    [
        ("exposure", TEST.drop(columns="years"), "lacks the column 'years'"),
        ("wls", TEST.drop(columns="y"), "its response y"),
        ("wls", TEST.drop(columns="x"), "name 'x' is not defined"),
        ("ols", TEST.assign(g="new"), "'new'"),
        ("wls", TEST.assign(y="high"), "its response y"),
        ("wls", TEST.assign(w="heavy"), "'w' holds no numbers"),
        ("wls", TEST.set_index("g"), "repeats index labels"),
        ("wls", TEST[:0], "at least one row"),
        ("wls", pl.DataFrame({"y": [1.0], "x": [1.0]}), "pandas frame"),
    ],
)
def test_a_frame_that_cannot_be_predicted_is_refused(kind, test, cause):
    with pytest.raises(modelrank.InputError, match=cause):
        held_out({"m": FITS[kind]()}, test)


UNKNOWABLE = {
    "no column of its data holds its weights": lambda: smf.wls("y ~ x", TRAIN, weights=TRAIN.w**2).fit(),
    "no column of its data holds its offset": lambda: smf.glm("y ~ x", TRAIN, offset=TRAIN.w / 2).fit(),
    "several columns": lambda: smf.wls("y ~ x", TRAIN.assign(years=TRAIN.w), weights=TRAIN.w).fit(),
    "not fitted by a formula": lambda: sm.OLS(TRAIN.y, TRAIN[["x"]]).fit(),
    "variance components": lambda: smf.mixedlm(
        "y ~ x", TRAIN, groups="g", re_formula="1", vc_formula={"inner": "0 + C(group)"}
    ).fit(reml=False, method="powell"),
}


@pytest.mark.parametrize("cause", UNKNOWABLE)
def test_what_cannot_be_known_for_new_rows_is_not_guessed(cause):
    with pytest.raises(modelrank.InputError, match=cause):
        held_out({"m": UNKNOWABLE[cause]()})
