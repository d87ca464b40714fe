"""The kinds of statsmodels result that can be read."""

from collections.abc import Callable
from typing import Any

import numpy as np

from modelrank.core.errors import InputError
from modelrank.fits.counts import read_negative_binomial, read_poisson, read_zero_inflated
from modelrank.fits.fit import Fit
from modelrank.fits.generalised import read_binary, read_glm
from modelrank.fits.linear import read_least_squares, read_mixed

_READERS: dict[str, Callable[[str, Any], Fit]] = {
    "WLS": read_least_squares,
    "MixedLM": read_mixed,
    "GLM": read_glm,
    "Logit": read_binary,
    "Probit": read_binary,
    "Poisson": read_poisson,
    "NegativeBinomial": read_negative_binomial,
    "NegativeBinomialP": read_negative_binomial,
    "ZeroInflatedPoisson": read_zero_inflated,
    "ZeroInflatedNegativeBinomialP": read_zero_inflated,
}


def read_fit(name: str, result: Any) -> Fit:
    model: Any = getattr(result, "model", None)
    ancestors = {each.__name__ for each in type(model).__mro__}
    kind = "WLS" if "WLS" in ancestors else type(model).__name__
    if kind not in _READERS or not hasattr(result, "df_resid") or _is_penalised(result):
        raise InputError(
            f"{name!r} is a {type(result).__name__}, not the result of an unpenalised fit() on a statsmodels OLS or "
            "WLS model, MixedLM, GLM, Logit, Probit, or a Poisson or negative binomial model, zero-inflated or not. "
            "For other models, build the table from their predictions."
        )
    if np.ndim(model.endog) != 1:
        raise InputError(f"{name!r} has several responses, or its data were removed. Pass a whole fit of one.")
    if getattr(result, "k_constr", 0):
        raise InputError(f"{name!r} was fitted under constraints. Build its table by hand, with its own n_predictors.")
    with np.errstate(all="ignore"):
        return _READERS[kind](name, result)


def _is_penalised(result: Any) -> bool:
    penalties = [getattr(result, "cov_pen", None), getattr(result.model, "fe_pen", None)]
    is_regularised = hasattr(result, "regularized") or hasattr(result, "trimmed")
    return is_regularised or any(penalty is not None for penalty in penalties)
