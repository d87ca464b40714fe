"""Whether `residual` is y - fitted, allowing for an export that rounded all three."""

import numpy as np

from modelrank.scan.runs import Floats, Mask

_COARSEST_DECIMALS = 0.05  # half a unit of the first decimal
_COARSEST_DIGITS = 5e-4  # half a unit of the fourth significant digit


def disagree(y: Floats, fitted: Floats, residual: Floats, precision: float) -> Mask:
    """False where a value is NaN, which is a fault of another kind."""
    excess: Floats = np.abs(y - fitted - residual) - precision * (np.abs(y) + np.abs(fitted) + np.abs(residual))
    suspects = np.flatnonzero(excess > 0)
    if len(suspects):
        of_fitted, of_residual = (_rounding(v[suspects], _COARSEST_DECIMALS, precision) for v in (fitted, residual))
        # A response is often round by nature, so its digits alone do not show a coarse export.
        of_y = _rounding(y[suspects], np.maximum(of_fitted, of_residual), precision)
        excess[suspects] -= of_y + of_fitted + of_residual
    return excess > 0


def _rounding(values: Floats, coarsest: Floats | float, precision: float) -> Floats:
    """The most that rounding can have moved each value: half a unit of the last digit that it shows."""
    size = np.abs(values)
    most = np.maximum(coarsest, _COARSEST_DIGITS * size)
    unit = 10.0 ** np.floor(np.log10(np.maximum(2.000001 * most, 1e-300)))
    allowed = np.zeros(len(values))
    rows = np.arange(len(values))
    while len(rows):
        is_round = np.abs(np.rint(size / unit) * unit - size) <= precision * size
        allowed[rows[is_round]] = unit[is_round] / 2
        finer = np.flatnonzero(~is_round & (unit > precision * size))
        rows, size, unit = rows[finer], size[finer], unit[finer] / 10
    return allowed
