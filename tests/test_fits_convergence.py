"""residual_table refuses a fit that stopped short of its optimum, whatever its optimiser says."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import modelrank
from fitted_data import observations
from modelrank.fits.convergence import is_flagged

pytestmark = pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.ModelWarning")

DATA = observations(300)
GAMMA = sm.families.Gamma(sm.families.links.Log())
MODELS = {
    "glm": lambda: smf.glm("claims ~ x", DATA, family=sm.families.Poisson()),
    "gamma": lambda: smf.glm("cost ~ x", DATA, family=GAMMA),
    "logit": lambda: smf.logit("yes ~ x", DATA),
    "probit": lambda: smf.probit("yes ~ x", DATA),
    "poisson": lambda: smf.poisson("claims ~ x", DATA),
    "negative binomial": lambda: smf.negativebinomial("claims ~ x", DATA),
    "nb1": lambda: sm.NegativeBinomialP.from_formula("claims ~ x", DATA, p=1),
    "inflated poisson": lambda: sm.ZeroInflatedPoisson.from_formula("inflated ~ x", DATA),
    "inflated nb": lambda: sm.ZeroInflatedNegativeBinomialP.from_formula("inflated ~ x", DATA),
}


def assert_refused(fit):
    with pytest.raises(modelrank.InputError, match=r"'m' did not converge.*(maxiter|gives the response away)"):
        modelrank.residual_table({"m": fit})


def assert_taken_though_flagged(fit):
    assert (is_flagged(fit), modelrank.residual_table({"m": fit}).height) == (True, len(DATA))


@pytest.mark.parametrize("kind", MODELS)
def test_a_fit_that_was_cut_short_is_refused(kind):
    assert_refused(MODELS[kind]().fit(maxiter=1, disp=0))


def test_a_mixed_fit_that_was_cut_short_is_refused():
    assert_refused(smf.mixedlm("y ~ x", DATA, groups="group", re_formula="~x").fit(reml=False, method="cg", maxiter=1))


@pytest.mark.parametrize("kind", ["logit", "poisson", "negative binomial", "inflated poisson"])
def test_an_optimiser_that_is_content_too_soon_is_not_believed(kind):
    assert_refused(MODELS[kind]().fit(method="bfgs", gtol=10, disp=0))


def test_a_fit_that_separates_the_classes_is_refused():
    assert_refused(smf.logit("yes ~ leak", DATA.assign(leak=DATA.yes + DATA.w / 10)).fit(disp=0))


@pytest.mark.parametrize("kind", ["logit", "poisson", "negative binomial", "inflated poisson", "inflated nb"])
def test_a_fit_at_its_optimum_is_taken_though_the_optimiser_lost_precision(kind):
    assert_taken_though_flagged(MODELS[kind]().fit(method="bfgs", gtol=1e-18, maxiter=300, disp=0))


def test_a_level_without_successes_is_no_failure():
    assert_taken_though_flagged(smf.logit("yes ~ x + g", DATA.assign(yes=DATA.yes * (DATA.g != "w"))).fit(disp=0))


@pytest.mark.parametrize("model", [sm.NegativeBinomial, sm.ZeroInflatedPoisson])
def test_an_optimum_on_a_boundary_is_taken(model):
    """These counts vary less than Poisson ones, and have no extra zeros."""
    data = DATA.assign(even=np.random.default_rng(0).binomial(4, 0.5, len(DATA)))
    fit = model.from_formula("even ~ x", data).fit(maxiter=300, disp=0)
    assert modelrank.residual_table({"m": fit}).height == len(DATA)


def test_a_perfect_glm_is_taken():
    fit = smf.glm("exact ~ x", DATA.assign(exact=np.exp(1 + DATA.x)), family=GAMMA).fit()
    assert modelrank.residual_table({"m": fit}).height == len(DATA)
