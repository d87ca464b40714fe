"""Arithmetic that Polars lacks, or does not repeat bit for bit."""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

FIFTEEN_DIGITS = 1e-14
FLOAT_NOISE = 1e-12
"""Sums of the same rows in another order agree to this."""
SEGMENT_INDEX = "segment_index"
"""Numbers the segments of the candidates from 0, in order. Polars works on it much faster than on their labels."""


def ratio(numerator: pl.Expr, denominator: pl.Expr) -> pl.Expr:
    """Null where the quotient is undefined.

    Where Polars happens to hold a divisor as one constant, its `/` multiplies by the reciprocal, which rounds
    differently. How a column of figures is held depends on how the work was cut.
    """
    return elementwise(np.divide, numerator, denominator)


def special(function: str, *arguments: pl.Expr) -> pl.Expr:
    """A function of scipy.special, null where it is undefined."""

    def applied(*operands: np.ndarray) -> np.ndarray:
        import scipy.special

        return np.asarray(getattr(scipy.special, function)(*operands))

    return elementwise(applied, *arguments)


def elementwise(function: Callable[..., np.ndarray], *arguments: pl.Expr) -> pl.Expr:
    """A NumPy function of Float64 columns. NaN becomes null."""

    def applied(operands: Sequence[pl.Series], **_: object) -> pl.Series:  # or Polars has to call it twice
        with np.errstate(all="ignore"):
            return pl.Series(function(*(operand.to_numpy() for operand in operands)), nan_to_null=True)

    return pl.map_batches([each.cast(pl.Float64) for each in arguments], applied, pl.Float64, is_elementwise=True)


def floats(**columns: np.ndarray) -> pl.DataFrame:
    """NaN becomes null."""
    return pl.DataFrame([pl.Series(name, values, nan_to_null=True) for name, values in columns.items()])


def segment_sum(values: pl.Expr) -> pl.Expr:
    """On each row, the sum over its segment, added in the order of the rows. A null counts as 0."""

    def summed(columns: Sequence[pl.Series]) -> pl.Series:
        segments, terms = (column.to_numpy() for column in columns)
        return pl.Series(np.bincount(segments, terms)[segments])

    return pl.map_batches([pl.col(SEGMENT_INDEX), values.fill_null(0.0)], summed, pl.Float64)


def ordered_sum(values: pl.Expr) -> pl.Expr:
    """A sum that adds in a fixed order, which Polars' group sums do not."""
    return values.sort().cum_sum().drop_nulls().last()
