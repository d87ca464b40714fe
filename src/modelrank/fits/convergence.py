"""Judges whether a fit converged, by how much log-likelihood it left to gain.

An optimiser's flag alone errs both ways: BFGS raises it at an optimum on a boundary, and Nelder–Mead clears it far
from one. So the flag only decides how much may be left.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from modelrank.core.errors import InputError
from modelrank.fits.fit import Floats, floats

_MOST_GAIN = 0.05  # a tenth of a point of AIC
_MOST_GAIN_IF_FLAGGED = 0.01
_STEP_LENGTHS = 0.25 ** np.arange(10)
_REMEDY = (
    "Refit it with a larger maxiter or another method, and centre and scale its predictors. "
    "If that does not help, simplify it or leave it out."
)


def not_converged(name: str, evidence: str) -> InputError:
    return InputError(f"{name!r} did not converge: {evidence}. {_REMEDY}")


def is_flagged(result: Any) -> bool:
    """Whether the optimiser itself reported a failure."""
    report = getattr(result, "mle_retvals", None) or {}
    return not report.get("converged", getattr(result, "converged", True))


def require_finite(name: str, *values: Any) -> None:
    if not all(np.isfinite(floats(each)).all() for each in values):
        raise not_converged(name, "its estimates or its likelihood are not finite")


def require_optimum(name: str, result: Any, gain: float) -> None:
    most = _MOST_GAIN_IF_FLAGGED if is_flagged(result) else _MOST_GAIN
    if gain > most:
        raise not_converged(name, f"other estimates raise its log-likelihood by about {gain:.3g}")


def gain_by_scoring(basis: Floats, pearson_residuals: Floats) -> float:
    """What one more step of Fisher scoring would gain. At the optimum the residuals are orthogonal to the basis."""
    return float(np.sum((basis.T @ pearson_residuals) ** 2) / 2)


def gain_by_search(log_lik: Callable[[Floats], float], start: Floats, scores: Floats, parts: list[slice]) -> float:
    """The most that a step gains in one part of the parameters. `scores` has each row's gradient.

    The step is really taken, since at a boundary, such as no extra zeros, a gradient promises what cannot be had.
    """
    reached = log_lik(start)
    gains = [0.0]
    for part in parts:
        step = np.zeros_like(start)
        step[part] = _outer_product_step(np.nan_to_num(scores[:, part]))
        gains += [log_lik(start + length * step) - reached for length in _STEP_LENGTHS]
    return max(gain for gain in gains if np.isfinite(gain))


def _outer_product_step(scores: Floats) -> Floats:
    """The step of Berndt, Hall, Hall and Hausman: a regression of ones on the scores."""
    sizes = np.linalg.norm(scores, axis=0).clip(1e-100)
    return floats(np.linalg.lstsq(scores / sizes, np.ones(len(scores)), rcond=None)[0] / sizes)
