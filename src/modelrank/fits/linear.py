"""Reads least-squares and linear mixed fits."""

import contextlib
import copy
import warnings
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import minimize

from modelrank.core.errors import InputError
from modelrank.fits.convergence import not_converged, require_finite, require_optimum
from modelrank.fits.fit import Fit, Floats, Rows, basis_of, floats, hat_values
from modelrank.fits.new_rows import NewRows
from modelrank.stats.families import Family

_NUDGE = 0.01
_MOST_STEPS = 30


def read_least_squares(name: str, result: Any) -> Fit:
    model = result.model
    weights = np.broadcast_to(floats(model.weights), model.endog.shape)
    basis = _basis_that_was_used(name, result, weights)
    rows = Rows(
        floats(model.endog),
        floats(result.fittedvalues),
        weights=None if type(model).__name__ == "OLS" else weights,
        leverage=hat_values(basis),
    )
    return Fit(rows, Family("gaussian"), n_coefficients=basis.shape[1], link="identity", predict=NewRows.predict)


def _basis_that_was_used(name: str, result: Any, weights: Floats) -> Floats:
    # A weighted fit projects on the whitened design, which statsmodels' OLSInfluence overlooks.
    design = floats(result.model.wexog)
    response = floats(result.model.wendog)
    bases = [basis_of(design)]
    # On badly scaled columns statsmodels reports a lower rank, which its fit may or may not have used.
    reported_rank = round(result.nobs - result.df_resid)
    if reported_rank != bases[0].shape[1]:
        bases.append(np.linalg.svd(design, full_matrices=False)[0][:, :reported_rank])
    fitted = np.sqrt(weights) * floats(result.fittedvalues)
    misses = [np.linalg.norm(basis @ (basis.T @ response) - fitted) for basis in bases]
    if min(misses) > 1e-2 * np.linalg.norm(response - fitted) + 1e-8 * np.linalg.norm(response):
        raise InputError(
            f"{name!r} is not the least-squares fit of its design, so its leverage is unknown. Centre and scale "
            "its predictors, and after a regularised fit, refit the chosen columns with fit()."
        )
    return bases[int(np.argmin(misses))]


def read_mixed(name: str, result: Any) -> Fit:
    if result.reml:
        raise InputError(
            f"{name!r} was fitted by REML, whose likelihood cannot be compared with that of other fixed effects. "
            "Refit it with fit(reml=False)."
        )
    # A model remembers only its last fit, which may be a later one, and result.llf would follow that.
    model = copy.copy(result.model)
    model.reml = False
    model.cov_pen = None
    model._freepat = result.freepat
    with warnings.catch_warnings(action="ignore"):
        log_lik = float(model.loglike(result.params_object, profile_fe=False))
        require_finite(name, log_lik)
        require_optimum(name, result, _best_log_lik(model, result) - log_lik)
    try:
        fitted = floats(result.fittedvalues)
    except ValueError as error:
        raise not_converged(name, "the covariance of its random effects is singular") from error
    n_coefficients = basis_of(floats(model.exog)).shape[1]
    return Fit(
        Rows(floats(model.endog), fitted),
        Family("gaussian"),
        n_coefficients=n_coefficients,
        link="identity",
        predict=partial(_predict_mixed, result),
        traits=("mixed",),
        declares={"log_lik": log_lik, "n_parameters": float(n_coefficients + _n_variances(result))},
    )


def _n_variances(result: Any) -> int:
    """The free variances and covariances of the random effects, and the variance of the errors."""
    if result.freepat is None:
        return int(result.k_re2 + result.k_vc) + 1
    return int(np.count_nonzero(_free_variances(result))) + 1


def _free_variances(result: Any) -> Floats:
    return floats(result.freepat.get_packed(use_sqrt=False, has_fe=False))


def _best_log_lik(model: Any, result: Any) -> float:
    """Searches on from the estimates. They are nudged first, since a variance of 0 has no gradient."""
    start = result.params_object.get_packed(use_sqrt=model.use_sqrt, has_fe=False)
    nudge = _NUDGE if result.freepat is None else _NUDGE * _free_variances(result)
    seen = [-np.inf]

    def loss(packed: Floats) -> float:
        log_lik = float(model.loglike(packed))
        if not np.isfinite(log_lik):
            return np.inf
        seen.append(log_lik)
        return -log_lik

    def gradient(packed: Floats) -> Floats:
        return -floats(model.score(packed))

    with contextlib.suppress(np.linalg.LinAlgError):  # a singular covariance ends the search
        minimize(loss, start + nudge, jac=gradient, method="BFGS", options={"maxiter": _MOST_STEPS, "gtol": 1e-3})
    return max(seen)


def _predict_mixed(result: Any, new: NewRows) -> Floats:
    """Adds the random effects of the groups that the fit has seen, which statsmodels' predict leaves out."""
    model = result.model
    if model.k_vc:
        raise new.refusal("its variance components cannot be rebuilt for new rows")
    effects = {group: floats(values) for group, values in result.random_effects.items()}
    of_a_new_group = np.zeros(model.k_re)
    of_each_row = np.array([effects.get(group, of_a_new_group) for group in new.labels_like(model.groups, "groups")])
    design = new.design_like(model.exog_re, "random slopes")
    return floats(new.predict() + np.sum(design * of_each_row, axis=1))
