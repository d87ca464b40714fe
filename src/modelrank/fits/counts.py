"""Reads statsmodels' discrete models of counts: Poisson and negative binomial, zero-inflated or not."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from modelrank.fits.convergence import gain_by_search, require_finite, require_optimum
from modelrank.fits.fit import Fit, Floats, Rows, basis_of, floats, hat_values, offset_of
from modelrank.fits.generalised import converged_basis
from modelrank.fits.new_rows import NewRows
from modelrank.stats.families import Family

_POWERS = {"nb1": 1.0, "nb2": 2.0, "geometric": 2.0}
_LEAST_ALPHA = 1e-7  # below it, statsmodels' likelihood is mostly rounding error


def read_poisson(name: str, result: Any) -> Fit:
    family = Family("poisson")
    rows = _rows(name, result)
    basis = converged_basis(name, result, rows, rows.fitted, rows.fitted, family)
    rows = replace(rows, leverage=hat_values(basis))
    return Fit(rows, family, n_coefficients=basis.shape[1], link="log", predict=_predict)


def read_negative_binomial(name: str, result: Any) -> Fit:
    """Its variance is mean + alpha × mean^power. A geometric fit has an alpha of 1, which is not estimated."""
    model = result.model
    rows = _rows(name, result)
    power = _power(model)
    estimates_alpha = bool(model.k_extra)
    alpha = float(floats(result.params)[-1]) if estimates_alpha else 1.0
    require_finite(name, result.llf)
    _require_optimum(name, result, slice(model.exog.shape[1]), estimates_alpha)
    variance = rows.fitted + alpha * rows.fitted**power
    basis = basis_of(floats(model.exog) * np.nan_to_num(rows.fitted / np.sqrt(variance))[:, None])
    family = _family(alpha, power)
    declares = {"log_lik": float(result.llf), "n_parameters": float(basis.shape[1] + model.k_extra)}
    follows_from_family = estimates_alpha and family.name == "negative_binomial"
    return Fit(
        replace(rows, leverage=hat_values(basis)),
        family,
        n_coefficients=basis.shape[1],
        link="log",
        predict=_predict,
        traits=_variance_traits(power),
        declares={} if follows_from_family else declares,
    )


def read_zero_inflated(name: str, result: Any) -> Fit:
    model = result.model
    rows = _rows(name, result)
    has_alpha = model.k_extra > model.k_inflate
    require_finite(name, result.llf)
    _require_optimum(name, result, slice(model.k_inflate, model.k_inflate + model.exog.shape[1]), has_alpha)
    family = Family("poisson")
    traits: tuple[str, ...] = (f"zero-inflated by {model.inflation}",)
    if has_alpha:
        power = _power(model.model_main)
        family = _family(float(floats(result.params)[-1]), power)
        traits += _variance_traits(power)
    n_coefficients = basis_of(floats(model.exog)).shape[1]
    n_parameters = n_coefficients + basis_of(floats(model.exog_infl)).shape[1] + has_alpha
    return Fit(
        rows,
        family,
        n_coefficients=n_coefficients,
        link="log",
        predict=partial(_predict_inflated, model),
        traits=traits,
        declares={"log_lik": float(result.llf), "n_parameters": float(n_parameters)},
    )


def _rows(name: str, result: Any) -> Rows:
    require_finite(name, result.params)
    return Rows(floats(result.model.endog), floats(result.predict()), offset=offset_of(result.model))


def _power(model: Any) -> float:
    if type(model).__name__ == "NegativeBinomialP":
        return float(model.parameterization)
    return _POWERS[model.loglike_method]


def _family(alpha: float, power: float) -> Family:
    if power == 2 and alpha > 0:
        return Family("negative_binomial", 1 / alpha)
    return Family("nbinom1")  # no family is nearer to other powers


def _variance_traits(power: float) -> tuple[str, ...]:
    return () if power == 2 else (f"variance of power {power:g}",)


def _require_optimum(name: str, result: Any, coefficients: slice, has_alpha: bool) -> None:
    """Tries a step in all parameters, and steps that leave alone those which may lie on a boundary."""
    model = result.model

    def within_bounds(params: Floats) -> Floats:
        return np.append(params[:-1], max(params[-1], _LEAST_ALPHA)) if has_alpha else params

    def log_lik(params: Floats) -> float:
        return float(model.loglike(within_bounds(params)))

    start = within_bounds(floats(result.params))
    parts = [slice(None), coefficients, slice(coefficients.stop), slice(coefficients.start, None)]
    require_optimum(name, result, gain_by_search(log_lik, start, floats(model.score_obs(start)), parts))


def _predict(new: NewRows, **options: Any) -> Floats:
    # Without an offset and an exposure, NegativeBinomialP would take those of the training rows.
    return floats(new.predict(offset=0, exposure=1, **options) * np.exp(new.offset()))


def _predict_inflated(model: Any, new: NewRows) -> Floats:
    return _predict(new, exog_infl=new.design_like(model.exog_infl, "exog_infl"))
