"""Arithmetic that Polars lacks, or does not repeat bit for bit."""

from collections.abc import Sequence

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
    return _elementwise("divide", numerator, denominator)


def special(function: str, *arguments: pl.Expr) -> pl.Expr:
    """A function of scipy.special, null where it is undefined."""
    return _elementwise(function, *arguments)


def _elementwise(name: str, *arguments: pl.Expr) -> pl.Expr:
    def applied(operands: Sequence[pl.Series]) -> pl.Series:
        import scipy.special

        function = np.divide if name == "divide" else getattr(scipy.special, name)
        with np.errstate(all="ignore"):
            return pl.Series(function(*(operand.to_numpy() for operand in operands)), nan_to_null=True)

    return pl.map_batches([each.cast(pl.Float64) for each in arguments], applied, pl.Float64, is_elementwise=True)


def ordered_sum(values: pl.Expr) -> pl.Expr:
    """A sum that adds in a fixed order, which Polars' group sums do not."""
    return values.sort().cum_sum().drop_nulls().last()


def rounding_error(value: pl.Expr, precision: pl.Expr) -> pl.Expr:
    """Half a unit of the last digit that a value shows, for exports as coarse as one decimal or four digits."""
    coarsest = (value.abs().log10().floor() - 3).clip(-1)
    units = [pl.lit(10.0).pow(coarsest - finer) for finer in range(9)]
    return pl.coalesce(
        *(
            pl.when(((value / unit).round() * unit - value).abs() <= precision * value.abs()).then(unit / 2)
            for unit in units
        ),
        0.0,
    )
