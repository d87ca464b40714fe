"""residual_table against statsmodels' own figures and against refits."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from pytest import approx
from scipy import stats

import modelrank
from fitted_data import observations
from support import assert_same, blamed, query, rows

FEW = observations(30)
DATA = observations(300)
LOG = sm.families.links.Log()
POISSON = sm.families.Poisson()
BY_YEARS = {"exposure": DATA.years}
QUIETLY = {"disp": 0, "maxiter": 300}


def ranked(fits, **settings):
    return modelrank.rank(modelrank.residual_table(fits), **settings)


def figures(fit):
    return rows(ranked({"m": fit}))["m"]


def poisson(terms, data=DATA, **options):
    return smf.glm(f"visits ~ {terms}", data, family=POISSON, **options).fit()


def n_nested_tests(fits):
    return ranked(fits).table["nested_pvalue"].count()


def null_pvalues(table, folder):
    modelrank.rank(table).publish(folder)
    return dict(query(folder, "select model_id, p_value from anova where source = 'regression'"))


def weighted(data):
    return smf.wls("y ~ x + g", data, weights=data.w).fit()


def test_weighted_press_equals_refitting_without_each_row():
    errors = [FEW.y[label] - weighted(FEW.drop(label)).predict(FEW.loc[[label]]).iloc[0] for label in FEW.index]
    assert figures(weighted(FEW))["press"] == approx((FEW.w * np.square(errors)).sum())


def test_a_weighted_fit_keeps_its_adjusted_r2():
    assert figures(weighted(FEW))["adj_r2"] == approx(weighted(FEW).rsquared_adj)


@pytest.mark.filterwarnings("ignore:.*rank")
@pytest.mark.parametrize(
    ("formula", "declared"),
    [
        ("y ~ 0 + g", (2, True, '["g"]', "y")),
        ("y ~ 0 + x", (1, False, '["x"]', "y")),
        ("y ~ x + I(x + x)", (1, True, '["x", "I(x + x)"]', "y")),
        ("y ~ 1", (0, True, "[]", "y")),
    ],
)
def test_counts_intercepts_and_terms(formula, declared):
    table = modelrank.residual_table({"m": smf.ols(formula, FEW).fit()})
    assert table["n_predictors", "has_intercept", "terms", "response"].row(0) == declared


@pytest.mark.filterwarnings("ignore:.*rank")
def test_fits_without_an_intercept_or_with_an_aliased_column_are_ranked():
    fits = {formula: smf.ols(formula, FEW).fit() for formula in ("y ~ 0 + g", "y ~ 0 + x", "y ~ x + I(x + x)", "y ~ 1")}
    assert ranked(fits).table["rank"].count() == 4


def test_a_term_with_a_plus_is_one_term():
    small = smf.ols("y ~ I(x + noise)", FEW).fit()
    large = smf.ols("y ~ I(x + noise) + I(y * y * y)", FEW).fit()
    found = rows(ranked({"small": small, "large": large}))["small"]
    assert (found["nested_f"], found["nested_pvalue"]) == approx(large.compare_f_test(small)[:2])


GAPS = FEW.assign(x=FEW.x.drop("r3"), noise=FEW.noise.drop("r4"))


def fit_on_frame(column):
    return smf.ols(f"y ~ {column}", GAPS).fit()


def fit_on_arrays(column):
    return sm.OLS(GAPS.y.to_numpy(), GAPS[[column]].to_numpy(), missing="drop").fit()


@pytest.mark.parametrize(("fit", "first"), [(fit_on_frame, ["r0", "r1", "r2", "r4"]), (fit_on_arrays, [0, 1, 2, 4])])
def test_labels_survive_dropped_rows(fit, first):
    assert modelrank.residual_table({"m": fit("x")})["row_id"].head(4).to_list() == first


@pytest.mark.parametrize("fit", [fit_on_frame, fit_on_arrays])
def test_fits_that_dropped_other_rows_are_refused(fit):
    table = modelrank.residual_table({"a": fit("x"), "b": fit("noise")})
    assert blamed(table) == {("b", "missing_rows"), ("b", "extra_rows")}


def test_a_multi_index_labels_rows():
    data = FEW.set_index(["g", FEW.index])
    assert modelrank.residual_table({"m": smf.ols("y ~ x", data).fit()})["row_id"][0] == "u/r0"


INDEXES = {
    "panel": pd.MultiIndex.from_product([range(10), pd.period_range("2020", periods=3, freq="Q")]),
    "periods": pd.period_range("2020", periods=30, freq="M"),
    "durations": pd.timedelta_range("1h", periods=30),
    "intervals": pd.interval_range(0, 30),
    "bytes": pd.Index([b"r%d" % number for number in range(30)]),
}


@pytest.mark.parametrize("kind", INDEXES)
def test_any_index_gives_each_row_of_a_csv_file_its_own_id(kind):
    table = modelrank.residual_table({"m": smf.ols("y ~ x", FEW.set_index(INDEXES[kind])).fit()})
    assert pl.read_csv(table.write_csv().encode())["row_id"].n_unique() == 30


def odd_names():
    design = pd.DataFrame({"const": 1.0, "a+b": DATA.noise, 'in "cm", \\ é*': DATA.x})
    return {str(n): sm.OLS(DATA.y, design.iloc[:, :n]).fit() for n in (1, 2, 3)}


def with_exposure():
    fits = {terms: poisson(terms, **BY_YEARS) for terms in ("1", "x", "x + C(g, Treatment('v'))")}
    return fits | {"inflated": sm.ZeroInflatedPoisson.from_formula("visits ~ 1", DATA, **BY_YEARS).fit(**QUIETLY)}


@pytest.mark.parametrize("fits", [odd_names, with_exposure])
def test_a_csv_file_ranks_as_the_table_does(tmp_path, fits):
    table = modelrank.residual_table(fits())
    table.write_csv(tmp_path / "fits.csv")
    assert_same(modelrank.rank(tmp_path / "fits.csv"), modelrank.rank(table))


def test_odd_column_names_stay_whole_terms():
    assert rows(ranked(odd_names()))["3"]["terms"] == ["a+b", 'in "cm", \\ é*']


def test_a_badly_scaled_design_keeps_all_the_coefficients_that_it_fitted():
    data = FEW.assign(t=np.arange(1990.0, 2020), c=np.arange(-15.0, 15))
    found = rows(ranked({v: smf.ols(f"y ~ {v} + I({v}**2) + I({v}**3)", data).fit(method="qr") for v in "tc"}))
    assert (found["t"]["n_predictors"], found["t"]["press"]) == (3, approx(found["c"]["press"], rel=1e-5))


OTHERS = {
    "robust regression": lambda: smf.rlm("y ~ x", FEW).fit(),
    "gee": lambda: smf.gee("y ~ x", "g", FEW).fit(),
    "not fitted": lambda: smf.ols("y ~ x", FEW),
    "lasso": lambda: smf.ols("y ~ x + noise", FEW).fit_regularized(alpha=[0, 0, 9]),
    "refitted lasso": lambda: smf.ols("y ~ x + noise", FEW).fit_regularized(alpha=[0, 0, 9], refit=True),
}


@pytest.mark.parametrize("kind", OTHERS)
def test_other_models_are_refused(kind):
    with pytest.raises(modelrank.InputError, match="OLS or WLS"):
        modelrank.residual_table({"m": OTHERS[kind]()})


GLMS = {
    "poisson": lambda: poisson("x + g", **BY_YEARS),
    "offset": lambda: poisson("x", offset=np.log(DATA.years)),
    "grouped": lambda: smf.glm("hits + I(trials - hits) ~ x", DATA, family=sm.families.Binomial()).fit(),
    "fixed alpha": lambda: smf.glm("claims ~ x", DATA, family=sm.families.NegativeBinomial(alpha=0.4)).fit(),
    "gamma": lambda: smf.glm("cost ~ x", DATA, family=sm.families.Gamma(LOG), var_weights=DATA.w).fit(),
    "inverse": lambda: smf.glm("cost ~ x", DATA, family=sm.families.InverseGaussian(LOG)).fit(),
    "tweedie": lambda: smf.glm("claims ~ x", DATA, family=sm.families.Tweedie(var_power=1.4), var_weights=DATA.w).fit(),
}


@pytest.mark.parametrize("kind", GLMS)
def test_a_glm_keeps_its_dispersion(kind):
    fit = GLMS[kind]()
    assert figures(fit)["dispersion"] == approx(fit.pearson_chi2 / fit.df_resid)


@pytest.mark.parametrize("kind", GLMS)
def test_a_glm_keeps_its_leverage(kind):
    fit = GLMS[kind]()
    leverage = modelrank.residual_table({"m": fit})["leverage"].to_numpy()
    assert leverage == approx(fit.get_hat_matrix_diag(observed=False))


@pytest.mark.parametrize("kind", ["poisson", "offset", "grouped", "fixed alpha"])
def test_a_glm_keeps_its_aic(kind):
    fit = GLMS[kind]()
    assert figures(fit)["aic"] == approx(fit.aic)


@pytest.mark.parametrize("kind", ["poisson", "grouped", "gamma", "inverse", "tweedie"])
def test_a_glm_keeps_its_deviances(kind):
    fit = GLMS[kind]()
    found = figures(fit)
    assert (found["deviance"], found["null_deviance"]) == approx((fit.deviance, fit.null_deviance))


@pytest.mark.parametrize("weights", [None, DATA.w], ids=["plain", "weighted"])
def test_a_given_alpha_declares_both_likelihood_and_count_or_neither(weights):
    fit = smf.glm("claims ~ x", DATA, family=sm.families.NegativeBinomial(alpha=0.4), var_weights=weights).fit()
    columns = modelrank.residual_table({"m": fit}).columns
    assert ("log_lik" in columns) == ("n_parameters" in columns)


def models_of_counts():
    offsets = {"exposure": DATA.years, "offset": 0.1 * DATA.noise}
    formula = "inflated ~ x"
    models = {"poisson": smf.poisson(formula, DATA, **offsets), "free": smf.poisson("inflated ~ np.log(years)", DATA)}
    for method in ("nb2", "nb1", "geometric"):
        models[method] = smf.negativebinomial(formula, DATA, loglike_method=method, **offsets)
    for power in (1, 1.5, 2.0):
        models[f"p={power}"] = sm.NegativeBinomialP.from_formula(formula, DATA, p=power, **offsets)
        models[f"inflated p={power}"] = sm.ZeroInflatedNegativeBinomialP.from_formula(formula, DATA, p=power, **offsets)
    inflation = sm.add_constant(DATA[["noise"]])
    models["inflated poisson"] = sm.ZeroInflatedPoisson.from_formula(formula, DATA, exog_infl=inflation, **offsets)
    return models


def binary_models():
    return {"logit": smf.logit("yes ~ x", DATA, offset=DATA.noise), "probit": smf.probit("yes ~ x + noise", DATA)}


@pytest.mark.parametrize("models", [models_of_counts, binary_models])
def test_discrete_models_compete_on_their_own_aic(models):
    fits = {name: model.fit(**QUIETLY) for name, model in models().items()}
    by_statsmodels = {name: 2 * len(fit.params) - 2 * fit.llf for name, fit in fits.items()}
    assert dict(ranked(fits).table["model_id", "aic"].rows()) == approx(by_statsmodels)


@pytest.mark.parametrize("power", [2, 2.0, np.float64(2)], ids=repr)
@pytest.mark.parametrize("model", [sm.NegativeBinomialP, sm.ZeroInflatedNegativeBinomialP])
def test_a_power_of_two_is_a_negative_binomial_however_it_is_typed(model, power):
    fit = model.from_formula("inflated ~ x", DATA, p=power).fit(**QUIETLY)
    assert modelrank.residual_table({"m": fit})["family"][0] == f"negative_binomial({1 / fit.params['alpha']:.15g})"


def test_other_powers_are_not_nested_in_each_other():
    small = sm.NegativeBinomialP.from_formula("claims ~ 1", DATA, p=1.5).fit(**QUIETLY)
    large = sm.NegativeBinomialP.from_formula("claims ~ x", DATA, p=1).fit(**QUIETLY)
    assert n_nested_tests({"small": small, "large": large}) == 0


def test_a_zero_inflated_fit_is_not_nested_by_its_terms():
    fits = {terms: sm.ZeroInflatedPoisson.from_formula(f"inflated ~ {terms}", DATA).fit(**QUIETLY) for terms in "1x"}
    assert n_nested_tests(fits) == 0


ONLY_VARIANCES = sm.regression.mixed_linear_model.MixedLMParams.from_components(np.ones(2), np.eye(2))


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("effects", "options"),
    [({}, {}), ({"re_formula": "~x"}, {}), ({"re_formula": "~x"}, {"free": ONLY_VARIANCES})],
    ids=["intercepts", "slopes", "independent slopes"],
)
def test_a_mixed_fit_keeps_its_aic(effects, options):
    fit = smf.mixedlm("y ~ x", DATA, groups="group", **effects).fit(reml=False, **options)
    assert rows(ranked({"mixed": fit, "plain": smf.ols("y ~ x", DATA).fit()}))["mixed"]["aic"] == approx(fit.aic)


def test_a_mixed_fit_keeps_its_likelihood_after_its_model_is_refitted_by_reml():
    model = smf.mixedlm("y ~ x", DATA, groups="group")
    expected = model.fit(reml=False).llf
    fit = model.fit(reml=False)
    model.fit(reml=True)
    assert figures(fit)["log_lik"] == approx(expected)


def test_reml_is_refused():
    with pytest.raises(modelrank.InputError, match=r"'m' was fitted by REML.*reml=False"):
        modelrank.residual_table({"m": smf.mixedlm("y ~ x", DATA, groups="group").fit()})


LOGGED = {
    "least squares": lambda: smf.ols("np.log(cost) ~ x", DATA).fit(),
    "mixed": lambda: smf.mixedlm("np.log(cost) ~ x", DATA, groups="group").fit(reml=False),
}


@pytest.mark.parametrize("kind", LOGGED)
def test_a_fit_of_the_logarithm_is_lognormal_beside_a_fit_of_y(kind):
    logged = LOGGED[kind]()
    found = rows(ranked({"logged": logged, "plain": smf.ols("cost ~ x", DATA).fit()}))["logged"]
    assert (found["family"], found["log_lik"]) == ("lognormal", approx(logged.llf - np.log(DATA.cost).sum()))


@pytest.mark.parametrize("logarithm", ["log", "log10", "log2"])
@pytest.mark.parametrize("kind", ["weighted", "mixed"])
def test_the_base_of_a_logarithm_does_not_matter(kind, logarithm):
    def fit(response):
        if kind == "mixed":
            return smf.mixedlm(f"{response} ~ x", DATA, groups="group").fit(reml=False)
        return smf.wls(f"{response} ~ x", DATA, weights=DATA.w).fit()

    natural = fit("np.log(cost)")
    plain = smf.wls("cost ~ x", DATA, weights=1.0 if kind == "mixed" else DATA.w).fit()
    table = modelrank.residual_table({"logged": fit(f"np.{logarithm}(cost)"), "plain": plain})
    assert table.filter(model_id="logged")["fitted"].to_numpy() == approx(np.exp(natural.fittedvalues), rel=1e-4)
    assert rows(modelrank.rank(table))["logged"]["log_lik"] == approx(natural.llf - np.log(DATA.cost).sum())


def test_a_fit_of_the_logarithm_alone_is_least_squares():
    logged = LOGGED["least squares"]()
    assert figures(logged)["adj_r2"] == approx(logged.rsquared_adj)


def test_a_logarithm_finds_its_own_response_among_others_that_are_nearly_the_same():
    data = DATA.assign(changed=DATA.cost.where(DATA.index != "r1", 1.0))
    formulas = ("changed ~ x", "cost ~ x", "trials ~ x", "np.log(cost) ~ x")
    table = modelrank.residual_table({formula: smf.ols(formula, data).fit() for formula in formulas})
    assert table.filter(family="lognormal")["response"].unique().to_list() == ["cost"]


def test_a_scaled_poisson_is_quasi():
    fit = smf.glm("claims ~ x", DATA, family=POISSON).fit(scale="X2")
    assert modelrank.residual_table({"m": fit})["family"][0] == "quasipoisson"


def test_frequency_weights_are_refused():
    with pytest.raises(modelrank.InputError, match="freq_weights"):
        modelrank.residual_table({"m": poisson("x", freq_weights=DATA.trials)})


CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": DATA.group}}
ROBUST = {
    "clustered": lambda terms: smf.ols(f"y ~ {terms}", DATA).fit(**CLUSTERED),
    "afterwards": lambda terms: smf.ols(f"y ~ {terms}", DATA).fit().get_robustcov_results("HC3"),
    "glm": lambda terms: smf.glm(f"visits ~ {terms}", DATA, family=POISSON).fit(cov_type="HC0"),
    "negative binomial": lambda terms: smf.negativebinomial(f"claims ~ {terms}", DATA).fit(**QUIETLY, **CLUSTERED),
}


@pytest.mark.parametrize("kind", ROBUST)
def test_a_robust_covariance_is_part_of_the_form(kind):
    assert modelrank.residual_table({"m": ROBUST[kind]("x")})["model_form"][0].endswith(" link, robust")


@pytest.fixture(params=[{"offset": np.log(DATA.years)}, BY_YEARS], ids=["offset", "exposure"])
def sharing_an_offset(request):
    return {"x": poisson("x", **request.param), "flat": poisson("1", **BY_YEARS)}


def test_the_null_model_has_the_offset_that_all_fits_share(sharing_an_offset):
    assert rows(ranked(sharing_an_offset))["x"]["null_deviance"] == approx(sharing_an_offset["flat"].deviance)


def test_fits_that_share_an_offset_are_tested_against_its_null_model(tmp_path, sharing_an_offset):
    expected = stats.chi2.sf(sharing_an_offset["flat"].deviance - sharing_an_offset["x"].deviance, 1)
    assert null_pvalues(modelrank.residual_table(sharing_an_offset), tmp_path)["x"] == approx(expected, rel=1e-6, abs=0)


def test_fits_that_share_an_offset_are_nested(sharing_an_offset):
    expected = stats.chi2.sf(sharing_an_offset["flat"].deviance - sharing_an_offset["x"].deviance, 1)
    assert rows(ranked(sharing_an_offset))["flat"]["nested_pvalue"] == approx(expected, rel=1e-6, abs=0)


@pytest.fixture(scope="module")
def some_with_an_offset():
    fits = {"noise": poisson("noise", **BY_YEARS), "flat": poisson("1", **BY_YEARS), "free": poisson("years")}
    return modelrank.residual_table(fits)


def test_a_fit_with_an_offset_is_not_tested_against_a_mean_without_it(tmp_path, some_with_an_offset):
    assert [model for model, p in null_pvalues(some_with_an_offset, tmp_path).items() if p is not None] == ["free"]


def test_nor_is_it_when_its_form_is_not_declared(tmp_path, some_with_an_offset):
    assert null_pvalues(some_with_an_offset.drop("model_form"), tmp_path)["noise"] is None


UNLIKE = {
    "link": ("cost", {"family": sm.families.Gamma(LOG)}, {"family": sm.families.Gamma()}),
    "offset": ("visits", {"family": POISSON}, {"family": POISSON, **BY_YEARS}),
    "fixed alpha": (
        "claims",
        {"family": sm.families.NegativeBinomial(alpha=2)},
        {"family": sm.families.NegativeBinomial(alpha=0.3)},
    ),
}


@pytest.mark.filterwarnings("ignore:.*does not respect the domain")
@pytest.mark.parametrize("difference", UNLIKE)
@pytest.mark.parametrize(("of_small", "of_large", "expected"), [(0, 0, 1), (1, 1, 1), (0, 1, 0), (1, 0, 0)])
def test_only_fits_that_differ_in_nothing_but_their_terms_are_nested(difference, of_small, of_large, expected):
    response, *options = UNLIKE[difference]
    small = smf.glm(f"{response} ~ x", DATA, **options[of_small]).fit()
    large = smf.glm(f"{response} ~ x + noise", DATA, **options[of_large]).fit()
    assert n_nested_tests({"small": small, "large": large}) == expected


def test_a_fit_of_fewer_rows_still_shares_the_offset():
    fits = {
        "fewer": poisson("noise", DATA[3:], exposure=DATA.years[3:]),
        "a": poisson("x", **BY_YEARS),
        "b": poisson("1", offset=np.log(DATA.years).round(10)),
    }
    assert rows(ranked(fits, on_violation="exclude"))["a"]["null_deviance"] == approx(fits["a"].null_deviance)


def test_the_same_offsets_on_other_rows_are_another_form():
    offset = np.log(DATA.years.to_numpy())
    assert n_nested_tests({"a": poisson("1", offset=offset), "b": poisson("x", DATA[::-1], offset=offset)}) == 0


def test_offsets_that_differ_by_rounding_or_row_order_are_one_form_among_many():
    offset = np.log(DATA.years)
    fits = {f"power {power}": poisson("1", offset=power * offset) for power in (0.5, 1, 1.5, 2)}
    fits["rounded"] = poisson("x", DATA[::-1], offset=offset[::-1].round(10))
    assert ranked(fits).table.drop_nulls("nested_pvalue")["model_id"].to_list() == ["power 1"]


@pytest.mark.parametrize(("power", "has_exposure"), [(1, True), (2, False)])
def test_fits_of_other_rows_have_no_say_on_an_offset(power, has_exposure):
    north = DATA[:100]
    south = DATA[100:]
    fits = {
        "n": poisson("x", north, exposure=north.years),
        "a": poisson("1", south, exposure=south.years),
        "b": poisson("x", south, exposure=south.years**power),
    }
    assert ("(exposure)" in modelrank.residual_table(fits).columns) == has_exposure
