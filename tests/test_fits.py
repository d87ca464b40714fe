"""residual_table against statsmodels' own figures and against refits."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx
from scipy import stats

import modelrank
from support import blamed, query, rows

RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.normal(size=(30, 3)), columns=["y", "a", "b"], index=[f"r{i}" for i in range(30)]).assign(
    g=list("uvw") * 10, w=RNG.uniform(0.2, 4, 30)
)


def test_weighted_press_equals_refitting_without_each_row():
    def refit(rows):
        return smf.wls("y ~ a + g", rows, weights=rows.w).fit()

    errors = [DATA.y[label] - refit(DATA.drop(label)).predict(DATA.loc[[label]]).iloc[0] for label in DATA.index]
    row = rows(modelrank.rank(modelrank.residual_table({"m": refit(DATA)})))["m"]
    assert (row["press"], row["adj_r2"]) == approx(((DATA.w * np.square(errors)).sum(), refit(DATA).rsquared_adj))


@pytest.mark.filterwarnings("ignore:.*rank")
def test_counts_intercepts_and_terms():
    formulas = {"dummies": "y ~ 0 + g", "origin": "y ~ 0 + a", "aliased": "y ~ a + I(a + a)", "mean": "y ~ 1"}
    table = modelrank.residual_table({name: smf.ols(formula, DATA).fit() for name, formula in formulas.items()})
    assert table.filter(row_id="r0")["model_id", "n_predictors", "has_intercept", "terms", "response"].rows() == [
        ("dummies", 2, True, ["g"], "y"),
        ("origin", 1, False, ["a"], "y"),
        ("aliased", 1, True, ["a", "I(a + a)"], "y"),
        ("mean", 0, True, [], "y"),
    ]
    assert modelrank.rank(table).table["rank"].count() == 4


def test_a_term_with_a_plus_is_one_term():
    formulas = {"sum": "I(a + b)", "both": "I(a + b) + I(y * y * y)"}
    fits = {name: smf.ols(f"y ~ {terms}", DATA).fit() for name, terms in formulas.items()}
    found = rows(modelrank.rank(modelrank.residual_table(fits)))["sum"]
    assert (found["nested_f"], found["nested_pvalue"]) == approx(fits["both"].compare_f_test(fits["sum"])[:2])


def test_labels_survive_dropped_rows():
    data = DATA.assign(a=DATA.a.where(DATA.index != "r3"), b=DATA.b.where(DATA.index != "r4"))
    frames = {name: smf.ols(f"y ~ {name}", data).fit() for name in "ab"}
    arrays = {name: sm.OLS(data.y.to_numpy(), data[[name]].to_numpy(), missing="drop").fit() for name in "ab"}
    for fits, lost in ((frames, "r3"), (arrays, 3)):
        table = modelrank.residual_table(fits)
        assert lost not in table.filter(model_id="a")["row_id"].to_list()
        assert blamed(table) == {("b", "missing_rows"), ("b", "extra_rows")}


def test_a_multi_index_labels_rows():
    data = DATA.set_index(["g", DATA.index])
    assert modelrank.residual_table({"m": smf.ols("y ~ a", data).fit()})["row_id"][0] == "u/r0"


def test_a_panel_of_periods_labels_rows():
    data = DATA.set_index(pd.MultiIndex.from_product([range(10), pd.period_range("2020", periods=3, freq="Q")]))
    assert modelrank.residual_table({"m": smf.ols("y ~ a", data).fit()})["row_id"].n_unique() == 30


def test_a_badly_scaled_design_keeps_all_the_coefficients_that_it_fitted():
    data = DATA.assign(t=np.arange(1990.0, 2020), c=np.arange(-15.0, 15))
    fits = {v: smf.ols(f"y ~ {v} + I({v}**2) + I({v}**3)", data).fit(method="qr") for v in "tc"}
    found = rows(modelrank.rank(modelrank.residual_table(fits)))
    assert (found["t"]["n_predictors"], found["t"]["press"]) == (3, approx(found["c"]["press"], rel=1e-5))


def test_other_models_are_refused():
    model = smf.ols("y ~ a + b", DATA)
    penalised = [model.fit_regularized(alpha=[0, 0, 9], refit=refit) for refit in (False, True)]
    for fit in (smf.rlm("y ~ a", DATA).fit(), smf.gee("y ~ a", "g", DATA).fit(), model, *penalised):
        with pytest.raises(modelrank.InputError, match="OLS or WLS"):
            modelrank.residual_table({"m": fit})


COUNTS = DATA.assign(
    claims=RNG.negative_binomial(2, 0.3, 30), years=RNG.uniform(0.5, 2, 30), trials=RNG.integers(5, 30, 30)
)
COUNTS = COUNTS.assign(hits=RNG.binomial(COUNTS.trials, 0.4), cost=RNG.gamma(3, 2, 30), yes=(DATA.y > 0).astype(int))
LOG = sm.families.links.Log()
KINDS = {
    "poisson": lambda: smf.glm("claims ~ a + g", COUNTS, family=sm.families.Poisson(), exposure=COUNTS.years).fit(),
    "offset": lambda: smf.glm("claims ~ a", COUNTS, family=sm.families.Poisson(), offset=np.log(COUNTS.years)).fit(),
    "grouped": lambda: smf.glm("hits + I(trials - hits) ~ a", COUNTS, family=sm.families.Binomial()).fit(),
    "fixed alpha": lambda: smf.glm("claims ~ a", COUNTS, family=sm.families.NegativeBinomial(alpha=0.4)).fit(),
    "gamma": lambda: smf.glm("cost ~ a", COUNTS, family=sm.families.Gamma(LOG), var_weights=COUNTS.w).fit(),
    "inverse": lambda: smf.glm("cost ~ a", COUNTS, family=sm.families.InverseGaussian(LOG)).fit(),
    "tweedie": lambda: smf.glm(
        "claims ~ a", COUNTS, family=sm.families.Tweedie(var_power=1.4), var_weights=COUNTS.w
    ).fit(),
}


@pytest.mark.parametrize("kind", KINDS)
def test_glms_keep_their_deviance_leverage_and_likelihood(kind):
    fit = KINDS[kind]()
    table = modelrank.residual_table({"m": fit})
    row = rows(modelrank.rank(table))["m"]
    assert (row["deviance"], row["dispersion"], row["df_resid"]) == approx(
        (fit.deviance, fit.pearson_chi2 / fit.df_resid, fit.df_resid)
    )
    assert table["leverage"].to_numpy() == approx(fit.get_hat_matrix_diag(observed=False))
    if kind in ("poisson", "offset", "grouped", "fixed alpha"):
        assert (row["log_lik"], row["aic"]) == approx((fit.llf, fit.aic))
    if kind in ("poisson", "grouped", "gamma", "inverse", "tweedie"):
        assert row["null_deviance"] == approx(fit.null_deviance)


def test_discrete_models_compete_on_their_own_aic():
    offsets = {"exposure": COUNTS.years, "offset": 0.1 * COUNTS.b}
    counts = {
        "poisson": smf.poisson("claims ~ a", COUNTS, **offsets),
        "no exposure": smf.poisson("claims ~ np.log(years)", COUNTS),
        **{
            method: smf.negativebinomial("claims ~ a", COUNTS, loglike_method=method, **offsets)
            for method in ("nb2", "nb1", "geometric")
        },
    }
    binary = {"logit": smf.logit("yes ~ a", COUNTS, offset=COUNTS.b), "probit": smf.probit("yes ~ a + b", COUNTS)}
    for models in (counts, binary):
        fits = {name: model.fit(disp=0, maxiter=200) for name, model in models.items()}
        found = rows(modelrank.rank(modelrank.residual_table(fits)))
        assert {name: row["aic"] for name, row in found.items()} == approx(
            {name: fit.aic for name, fit in fits.items()}
        )


def test_a_fit_of_the_logarithm_is_lognormal_only_beside_a_fit_of_y():
    logged, plain = (smf.ols(f"{response} ~ a", COUNTS).fit() for response in ("np.log(cost)", "cost"))
    row = rows(modelrank.rank(modelrank.residual_table({"logged": logged, "plain": plain})))["logged"]
    assert (row["family"], row["log_lik"]) == ("lognormal", approx(logged.llf - np.log(COUNTS.cost).sum()))
    assert rows(modelrank.rank(modelrank.residual_table({"m": logged})))["m"]["adj_r2"] == approx(logged.rsquared_adj)


def test_a_scaled_poisson_is_quasi_and_frequency_weights_are_refused():
    model = smf.glm("claims ~ a", COUNTS, family=sm.families.Poisson())
    assert modelrank.residual_table({"m": model.fit(scale="X2")})["family"][0] == "quasipoisson"
    with pytest.raises(modelrank.InputError, match="freq_weights"):
        modelrank.residual_table({"m": smf.glm("claims ~ a", COUNTS, freq_weights=COUNTS.trials).fit()})


def glms(response, family, **fits):
    return {
        name: smf.glm(f"{response} ~ {terms}", OFFSETS, **{"family": family, **more}).fit()
        for name, (terms, more) in fits.items()
    }


OFFSETS = pd.DataFrame({"t": RNG.uniform(0.05, 3, 300), "x": RNG.uniform(0, 2, 300), "noise": RNG.normal(size=300)})
OFFSETS = OFFSETS.assign(claims=RNG.poisson(2 * OFFSETS.t), size=RNG.gamma(3, np.exp(OFFSETS.x)))
REGRESSION_P = "select model_id, p_value from anova where source = 'regression'"


@pytest.mark.parametrize("given", [{"offset": np.log(OFFSETS.t)}, {"exposure": OFFSETS.t}], ids=["offset", "exposure"])
def test_the_null_model_has_the_offset_that_all_fits_share(tmp_path, given):
    fits = glms("claims", sm.families.Poisson(), noise=("noise", given), flat=("1", {"exposure": OFFSETS.t}))
    (selection := modelrank.rank(modelrank.residual_table(fits))).publish(tmp_path)
    p = stats.chi2.sf(fits["noise"].null_deviance - fits["noise"].deviance, 1)
    assert rows(selection)["noise"]["null_deviance"] == approx(fits["noise"].null_deviance)
    assert (dict(query(tmp_path, REGRESSION_P))["noise"], selection.table["nested_pvalue"].max()) == approx((p, p))


def test_a_fit_with_an_offset_is_not_tested_against_a_mean_without_it(tmp_path):
    given = {"exposure": OFFSETS.t}
    fits = glms("claims", sm.families.Poisson(), noise=("noise", given), flat=("1", given), free=("t", {}))
    modelrank.rank(table := modelrank.residual_table(fits)).publish(tmp_path)
    assert [model for model, p in query(tmp_path, REGRESSION_P) if p is not None] == ["free"]
    modelrank.rank(table.drop("model_form")).publish(tmp_path)
    assert dict(query(tmp_path, REGRESSION_P))["noise"] is None


@pytest.mark.filterwarnings("ignore:.*does not respect the domain")
@pytest.mark.parametrize(
    ("response", "family", "other"),
    [
        ("size", sm.families.Gamma(sm.families.links.Log()), {"family": sm.families.Gamma()}),
        ("claims", sm.families.Poisson(), {"exposure": OFFSETS.t}),
        ("claims", sm.families.NegativeBinomial(alpha=2), {"family": sm.families.NegativeBinomial(alpha=0.3)}),
    ],
    ids=["link", "offset", "fixed alpha"],
)
def test_fits_that_differ_in_more_than_their_terms_are_not_nested(response, family, other):
    def n_tests(small, large):
        fits = glms(response, family, small=("x", small), large=("x + noise", large))
        return modelrank.rank(modelrank.residual_table(fits)).table["nested_pvalue"].count()

    assert (n_tests({}, {}), n_tests(other, other), n_tests({}, other), n_tests(other, {})) == (1, 1, 0, 0)


def test_offsets_are_compared_row_by_row():
    fits = glms(
        "claims",
        sm.families.Poisson(),
        a=("x", {"exposure": OFFSETS.t}),
        b=("1", {"offset": np.log(OFFSETS.t).round(10)}),
    )
    fewer = smf.glm("claims ~ noise", OFFSETS[3:], family=sm.families.Poisson(), exposure=OFFSETS.t[3:]).fit()
    found = modelrank.rank(modelrank.residual_table({"fewer": fewer, **fits}), on_violation="exclude")
    assert rows(found)["a"]["null_deviance"] == approx(fits["a"].null_deviance)
    offset = OFFSETS.x.to_numpy()
    fits = glms("claims", sm.families.Poisson(), a=("1", {"offset": offset}), b=("x", {"offset": offset[::-1]}))
    assert modelrank.rank(modelrank.residual_table(fits)).table["nested_pvalue"].count() == 0


@pytest.mark.parametrize(("power", "has_exposure"), [(1, True), (2, False)])
def test_fits_of_other_rows_have_no_say_on_an_offset(power, has_exposure):
    def fitted(terms, part, power=1):
        return smf.glm(f"claims ~ {terms}", part, family=sm.families.Poisson(), exposure=part.t**power).fit()

    north, south = OFFSETS[:100], OFFSETS[100:]
    table = modelrank.residual_table({"n": fitted("x", north), "a": fitted("1", south), "b": fitted("x", south, power)})
    found = modelrank.rank(table.with_columns(is_south=table["row_id"] >= 100), by="is_south").table
    assert ("(exposure)" in table.columns, found["nested_pvalue"].count()) == (has_exposure, has_exposure)
