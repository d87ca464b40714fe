"""Arithmetic that Polars lacks, or does not repeat bit for bit."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

FIFTEEN_DIGITS = 1e-14
FLOAT_NOISE = 1e-12
"""Sums of the same rows in another order agree to this."""


def ratio(numerator: pl.Expr, denominator: pl.Expr) -> pl.Expr:
    """Null where the quotient is undefined.

    Where Polars happens to hold a divisor as one constant, its `/` multiplies by the reciprocal, which rounds
    differently. How a column of figures is held depends on how the work was cut.
    """
    return _elementwise(np.divide, numerator, denominator)


def special(function: str, *arguments: pl.Expr) -> pl.Expr:
    """A function of scipy.special, null where it is undefined."""

    def applied(*operands: np.ndarray) -> np.ndarray:
        import scipy.special

        return np.asarray(getattr(scipy.special, function)(*operands))

    return _elementwise(applied, *arguments)


def _elementwise(function: Callable[..., np.ndarray], *arguments: pl.Expr) -> pl.Expr:
    def applied(operands: Sequence[pl.Series]) -> pl.Series:
        with np.errstate(all="ignore"):
            return pl.Series(function(*(operand.to_numpy() for operand in operands)), nan_to_null=True)

    return pl.map_batches([each.cast(pl.Float64) for each in arguments], applied, pl.Float64, is_elementwise=True)


def ordered_sum(values: pl.Expr) -> pl.Expr:
    """A sum that adds in a fixed order, which Polars' group sums do not."""
    return values.sort().cum_sum().drop_nulls().last()


def rounding_error(value: pl.Expr, precision: pl.Expr) -> pl.Expr:
    """Half a unit of the last digit that a value shows, for exports as coarse as one decimal or four digits."""
    return _elementwise(_half_a_unit, value, precision)


def _half_a_unit(values: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """In NumPy, since as one expression Polars would work out the logarithm again at each use."""
    sizes = np.abs(values)
    coarsest, allowed = 10.0 ** np.maximum(np.floor(np.log10(sizes)) - 3, -1), precision * sizes
    found = np.zeros(len(values))
    for finer in reversed(range(9)):
        unit = coarsest / 10**finer
        np.copyto(found, unit, where=np.abs(np.rint(values / unit) * unit - values) <= allowed)
    return found / 2
