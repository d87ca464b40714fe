"""Reads generalised linear fits: GLM, Logit and Probit."""

from dataclasses import replace
from typing import Any

import numpy as np

from modelrank.core.errors import InputError
from modelrank.fits.convergence import gain_by_scoring, is_flagged, require_finite, require_optimum
from modelrank.fits.fit import Fit, Floats, Rows, basis_of, floats, hat_values, offset_of
from modelrank.fits.new_rows import NewRows
from modelrank.stats.families import Family

_FAMILIES = {
    "Gaussian": "gaussian",
    "Gamma": "gamma",
    "InverseGaussian": "inverse_gaussian",
    "Poisson": "poisson",
    "Binomial": "binomial",
}
_OF_FIXED_SPREAD = ("poisson", "binomial", "negative_binomial")
_PERFECT = 1e-16
_SEPARATED = 1e-3


def converged_basis(name: str, result: Any, rows: Rows, slope: Floats, variance: Floats, family: Family) -> Floats:
    """The basis of the weighted design. `slope` is that of the mean in the linear predictor."""
    require_finite(name, rows.fitted)
    weights = np.ones_like(rows.y) if rows.weights is None else rows.weights
    precision = np.nan_to_num(np.sqrt(weights / variance), posinf=0)
    basis = basis_of(floats(result.model.exog) * np.nan_to_num(precision * slope)[:, None])
    pearson = precision * (rows.y - rows.fitted)
    spread = 1.0
    if family.name not in _OF_FIXED_SPREAD:
        spread = float(np.mean(pearson**2) + _PERFECT * np.mean((precision * rows.y) ** 2))
    require_optimum(name, result, gain_by_scoring(basis, pearson / np.sqrt(spread)))
    if family.name == "binomial" and is_flagged(result) and np.abs(rows.y - rows.fitted).max() < _SEPARATED:
        raise InputError(
            f"{name!r} did not converge: its predictors separate the classes, so it has no finite estimates. "
            "Drop the predictor that gives the response away, or leave the fit out."
        )
    return basis


def read_glm(name: str, result: Any) -> Fit:
    model = result.model
    if np.any(model.freq_weights != 1):
        raise InputError(
            f"{name!r} has freq_weights, which stand for repeated rows, and modelrank's weights are precision weights. "
            "Repeat the rows before fitting; or, if y is a mean or a rate, fit with var_weights."
        )
    family = _family(name, result)
    link = model.family.link
    weights = floats(model.var_weights * model.n_trials)
    y = floats(model.endog)
    mean = floats(result.mu)
    variance = model.family.variance(mean)
    if family.loss.name == "binomial":
        y = np.where(weights > 0, y, 0)  # no trials give no proportion
        variance = mean * (1 - mean)
    rows = Rows(y, mean, weights if np.any(weights != 1) else None, offset_of(model))
    basis = converged_basis(name, result, rows, 1 / link.deriv(mean), variance, family)
    has_given_alpha = family.name == "negative_binomial"

    def predict(new: NewRows) -> Floats:
        return floats(link.inverse(new.predict(which="linear", offset=0) + new.offset()))

    return Fit(
        replace(rows, leverage=hat_values(basis)),
        family,
        n_coefficients=basis.shape[1],
        link=_link_name(link),
        predict=predict,
        # With a free scale, its covariance is not that of its likelihood.
        traits=("robust",) if has_given_alpha and result.scale != 1 else (),
        declares=_without_alpha(model, rows, basis.shape[1]) if has_given_alpha else {},
    )


def _family(name: str, result: Any) -> Family:
    family = result.model.family
    kind = type(family).__name__
    if kind == "Tweedie":
        return Family("tweedie", float(family.var_power)) if family.var_power else Family("gaussian")
    if kind == "NegativeBinomial":
        return Family("negative_binomial", 1 / float(family.alpha))
    if kind not in _FAMILIES:
        raise InputError(f"{name!r} has the family {kind}, which modelrank does not know. Build its table by hand.")
    if kind in ("Poisson", "Binomial") and result.scale != 1:
        return Family(f"quasi{_FAMILIES[kind]}")
    return Family(_FAMILIES[kind])


def _without_alpha(model: Any, rows: Rows, n_coefficients: int) -> dict[str, float]:
    """An alpha that was given is no parameter. Weighted or fractional counts have no likelihood to declare."""
    if rows.weights is not None or np.any(rows.y != rows.y.round()):
        return {}
    return {"log_lik": float(model.family.loglike(rows.y, rows.fitted)), "n_parameters": float(n_coefficients)}


def _link_name(link: Any) -> str:
    """statsmodels has several classes for one link."""
    if "Power" not in {each.__name__ for each in type(link).__mro__}:
        return type(link).__name__.lower()
    return "identity" if link.power == 1 else f"power({link.power:g})"


def read_binary(name: str, result: Any) -> Fit:
    model = result.model
    family = Family("binomial")
    mean = floats(result.predict())
    rows = Rows(floats(model.endog), mean, offset=offset_of(model))
    slope = floats(model.pdf(result.predict(which="linear")))
    basis = converged_basis(name, result, rows, slope, mean * (1 - mean), family)

    def predict(new: NewRows) -> Floats:
        return floats(model.cdf(new.predict(which="linear", offset=0) + new.offset()))

    return Fit(
        replace(rows, leverage=hat_values(basis)),
        family,
        n_coefficients=basis.shape[1],
        link=type(model).__name__.lower(),
        predict=predict,
    )
