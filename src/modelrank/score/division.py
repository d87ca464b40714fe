"""Division that gives the same bits every time.

Where Polars happens to hold a divisor as one constant, it multiplies by the reciprocal, which rounds
differently. How a column is held depends on how the work was cut, so figures never use its `/`.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl


def ratio(numerator: pl.Expr, denominator: pl.Expr) -> pl.Expr:
    """Null where the quotient is undefined."""
    operands = [numerator.cast(pl.Float64), denominator.cast(pl.Float64)]
    return pl.map_batches(operands, _divided, return_dtype=pl.Float64, is_elementwise=True)


def _divided(operands: Sequence[pl.Series]) -> pl.Series:
    with np.errstate(all="ignore"):
        return pl.Series(operands[0].to_numpy() / operands[1].to_numpy(), nan_to_null=True)
