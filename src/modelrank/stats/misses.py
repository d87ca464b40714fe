"""Whether a band or level misses by more than chance allows. docs/methods.md gives the method."""

import polars as pl

from modelrank.stats.arithmetic import special

_FALSE_ALARMS = 0.05
_FEWEST_ROWS = 10
_LEAST_ERROR = 1e-6
_ACTUAL = pl.col("actual")
_EXPECTED = pl.col("expected")


def miss_size(power: pl.Expr) -> pl.Expr:
    """By how many standard errors the actual lies above the expected. Null where there is no test.

    Rows that happen to hold few claims also vary little, which would make a miss of bad luck. Where `std_error` knows
    nothing of that, the variance is taken to grow with this `power` of the mean. With a power of 0 it stands as it is.
    """
    is_short = (power > 0) & (_ACTUAL >= 0) & (_ACTUAL < _EXPECTED)
    growth = pl.when(~is_short).then(1.0).when(_ACTUAL > 0).then((_EXPECTED / _ACTUAL).pow(power))
    error = pl.col("std_error") * growth.sqrt()
    is_tested = (pl.col("n_rows") >= _FEWEST_ROWS) & (error > _LEAST_ERROR * _EXPECTED.abs())
    return pl.when(is_tested).then((_ACTUAL - _EXPECTED) / error).fill_nan(None)


def power_of(loss: pl.Expr) -> pl.Expr:
    """Squared error has no family to give a variance, and its response may well be counts."""
    return (loss == "squared").cast(pl.Float64)


def is_beyond_chance(size: pl.Expr, n_tests: pl.Expr) -> pl.Expr:
    """Among so many sizes of a true model, some is in 5% of all cases at most."""
    may_be = pl.when(size.abs() > 1.9).then(size)  # which spares most of the work
    p = 2 * special("stdtr", pl.col("n_rows") - 1, -may_be.abs())
    return (p * n_tests < _FALSE_ALARMS).fill_null(False)
