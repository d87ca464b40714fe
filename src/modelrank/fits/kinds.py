"""What each kind of statsmodels result says about its rows and itself."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from modelrank.core.errors import InputError
from modelrank.stats.families import Family

Floats = NDArray[np.float64]
_GLM_FAMILIES = {
    "Gaussian": "gaussian",
    "Gamma": "gamma",
    "InverseGaussian": "inverse_gaussian",
    "Poisson": "poisson",
    "Binomial": "binomial",
}


@dataclass(frozen=True)
class Fit:
    y: Floats
    fitted: Floats
    basis: Floats
    """Orthonormal columns that span the weighted design. They give both its rank and its hat values."""
    family: Family
    weights: Floats | None = None
    offset: Floats | None = None
    """On the scale of the link, with the logarithm of any exposure."""
    link: str = "Identity"
    declares: Mapping[str, float] = field(default_factory=dict)
    """The fitter's own `log_lik` and `n_parameters`, where the family would give others."""


def read_fit(name: str, fit: Any) -> Fit:
    model: Any = getattr(fit, "model", None)
    kind = "WLS" if "WLS" in {each.__name__ for each in type(model).__mro__} else type(model).__name__
    is_penalised = hasattr(fit, "regularized") or hasattr(fit, "trimmed")
    if kind not in _READERS or not hasattr(fit, "df_resid") or is_penalised:
        raise InputError(
            f"{name!r} is a {type(fit).__name__}, not the result of fit() on a statsmodels OLS or WLS model, GLM, "
            "Logit, Probit, Poisson or NegativeBinomial. For other models, build the table from their predictions."
        )
    if np.ndim(model.endog) != 1:
        raise InputError(f"{name!r} has several responses, or its data were removed. Pass a whole fit of one.")
    return _READERS[kind](name, fit)


def _floats(values: Any) -> Floats:
    return np.asarray(values, dtype=np.float64)


def _basis(design: Floats) -> Floats:
    scaled = design / np.maximum(np.linalg.norm(design, axis=0), np.finfo(np.float64).tiny)
    return np.linalg.svd(scaled, full_matrices=False)[0][:, : np.linalg.matrix_rank(scaled)]


def _least_squares(name: str, fit: Any) -> Fit:
    # A weighted fit projects on the whitened design, which statsmodels' OLSInfluence overlooks.
    model, design, response = fit.model, _floats(fit.model.wexog), _floats(fit.model.wendog)
    weights, bases = np.broadcast_to(_floats(model.weights), model.endog.shape), [_basis(design)]
    # On badly scaled columns statsmodels reports a lower rank, which its fit may or may not have used.
    if (reported := round(fit.nobs - fit.df_resid)) != bases[0].shape[1]:
        bases.append(np.linalg.svd(design, full_matrices=False)[0][:, :reported])
    fitted = np.sqrt(weights) * _floats(fit.fittedvalues)
    misses = [np.linalg.norm(basis @ (basis.T @ response) - fitted) for basis in bases]
    if min(misses) > 1e-2 * np.linalg.norm(response - fitted) + 1e-8 * np.linalg.norm(response):
        raise InputError(
            f"{name!r} is not the least-squares fit of its design, so its leverage is unknown. Centre and scale "
            "its predictors, and after a regularised fit, refit the chosen columns with fit()."
        )
    given = None if type(model).__name__ == "OLS" else weights
    return Fit(
        _floats(model.endog), _floats(fit.fittedvalues), bases[int(np.argmin(misses))], Family("gaussian"), given
    )


def _weighted_basis(name: str, fit: Any, working_weights: Floats) -> Floats:
    if getattr(fit, "k_constr", 0):
        raise InputError(f"{name!r} was fitted under constraints. Build its table by hand, with its own n_predictors.")
    return _basis(_floats(fit.model.exog) * np.sqrt(np.nan_to_num(working_weights))[:, None])


def _offset(model: Any) -> Floats | None:
    """statsmodels keeps the logarithm of an exposure."""
    parts = [_floats(part) for name in ("offset", "exposure") if (part := getattr(model, name, None)) is not None]
    return np.sum(parts, axis=0) if parts else None


def _link_name(link: Any) -> str:
    """statsmodels has several classes for one link."""
    kinds = {each.__name__ for each in type(link).__mro__}
    if "Power" in kinds and link.power != 1:
        return f"Power({link.power:g})"
    return "Identity" if "Power" in kinds else type(link).__name__.capitalize()


def _glm(name: str, fit: Any) -> Fit:
    model, mean, kind = fit.model, _floats(fit.mu), type(fit.model.family).__name__
    if np.any(model.freq_weights != 1):
        raise InputError(
            f"{name!r} has freq_weights, which stand for repeated rows, and modelrank's weights are precision weights. "
            "Repeat the rows before fitting; or, if y is a mean or a rate, fit with var_weights."
        )
    if kind == "Tweedie":
        family = Family("tweedie", float(model.family.var_power)) if model.family.var_power else Family("gaussian")
    elif kind == "NegativeBinomial":
        family = Family("negative_binomial", 1 / float(model.family.alpha))
    elif kind in _GLM_FAMILIES:
        family = Family("quasi" * (kind in ("Poisson", "Binomial") and bool(fit.scale != 1)) + _GLM_FAMILIES[kind])
    else:
        raise InputError(f"{name!r} has the family {kind}, which modelrank does not know. Build its table by hand.")
    weights = _floats(model.var_weights * model.n_trials)
    variance = mean * (1 - mean) if kind == "Binomial" else model.family.variance(mean)
    with np.errstate(all="ignore"):
        basis = _weighted_basis(name, fit, weights / (model.family.link.deriv(mean) ** 2 * variance))
    y = np.where(weights > 0, _floats(model.endog), 0) if kind == "Binomial" else _floats(model.endog)
    declares = {"n_parameters": float(basis.shape[1])} if kind == "NegativeBinomial" else {}  # alpha was given
    given = weights if np.any(weights != 1) else None
    return Fit(y, mean, basis, family, given, _offset(model), _link_name(model.family.link), declares)


def _binary(name: str, fit: Any) -> Fit:
    model = fit.model
    mean, slope = _floats(fit.predict()), _floats(model.pdf(fit.predict(which="linear")))
    basis = _weighted_basis(name, fit, slope**2 / (mean * (1 - mean)).clip(1e-300))
    return Fit(_floats(model.endog), mean, basis, Family("binomial"), None, _offset(model), type(model).__name__)


def _counts(name: str, fit: Any) -> Fit:
    model, mean = fit.model, _floats(fit.predict())
    method = getattr(model, "loglike_method", None) or f"nb{getattr(model, 'parameterization', '')}"
    alpha = {"nb": 0.0, "geometric": 1.0}.get(method, float(_floats(fit.params)[-1]))
    basis = _weighted_basis(name, fit, mean / (1 + alpha * mean) if method != "nb1" else mean)
    if method == "nb" or (method == "nb2" and alpha > 0):
        family = Family("negative_binomial", 1 / alpha) if alpha else Family("poisson")
        return Fit(_floats(model.endog), mean, basis, family, None, _offset(model), "Log")
    # NB1 has the variance function, and so the deviance, of a quasi-Poisson fit.
    family = Family("negative_binomial", 1.0) if method == "geometric" else Family("quasipoisson")
    declares = {"log_lik": float(fit.llf), "n_parameters": float(basis.shape[1] + model.k_extra)}
    return Fit(_floats(model.endog), mean, basis, family, None, _offset(model), "Log", declares)


_READERS: dict[str, Callable[[str, Any], Fit]] = {
    "WLS": _least_squares,
    "GLM": _glm,
    **dict.fromkeys(("Logit", "Probit"), _binary),
    **dict.fromkeys(("Poisson", "NegativeBinomial", "NegativeBinomialP"), _counts),
}
