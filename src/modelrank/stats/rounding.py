"""Tells a least-squares fit from any other by its errors, though an export may have rounded them.

One tolerance cannot do that. A GLM's errors miss being orthogonal to its fit by less than rounding to one decimal
does, so the allowance has to follow the digits that each export shows.
"""

from functools import cache

import numpy as np
import polars as pl

from modelrank.stats.arithmetic import FLOAT_NOISE, elementwise, ratio
from modelrank.stats.sums import Sum

_SOLVER_NOISE = 1e-6
_MOST_DIGITS_TRIED = 9

_Y = pl.col("y")
_FITTED = pl.col("fitted")
_ERROR = pl.col("error")
_MOVED = pl.col("export_error")
_LEVER = _ERROR.abs() + (_FITTED - pl.col("centre")).abs()

OF_ROUNDING = {
    "rounding": Sum(_MOVED),
    "rounding2": Sum(_MOVED * _MOVED),
    "rounding_effect": Sum(_MOVED * _LEVER),
    # Rows with one fitted value are all moved alike.
    "rounding_effect2": Sum((_MOVED * _LEVER) ** 2 * pl.col("weight_moved_alike")),
}
"""Summed in the second look, for the candidates that `may_be_rounded`."""


@cache
def may_be_rounded() -> pl.Expr:
    """On the tallies: a fit that is no least squares, unless rounding explains it."""
    return ~_is_least_squares(rounding=pl.lit(0), rounding_effect=pl.lit(0))


def is_no_least_squares() -> pl.Expr:
    """After the second look. It is proof: y and fitted are allowed to be moved the wrong way on every row."""
    return _is_beyond(2 * pl.col("rounding_effect"))


def seems_no_least_squares() -> pl.Expr:
    """A sign: rounding at random would not move it so far."""
    return _is_beyond(4 * pl.col("rounding_effect2").sqrt())


def _is_beyond(effect: pl.Expr) -> pl.Expr:
    return ~_is_least_squares(2 * pl.col("rounding"), effect + 2 * pl.col("rounding2")).fill_null(True)


def _is_least_squares(rounding: pl.Expr, rounding_effect: pl.Expr) -> pl.Expr:
    """Such errors are orthogonal to the fitted values, and with an intercept they also sum to 0."""
    sum_w = pl.col("sum_w")
    sum_e = pl.col("sum_e")
    rss = pl.col("sum_e2")
    tss = pl.col("sum_centred_y2")
    centre = ratio(pl.col("sum_y"), sum_w)
    errors_times_fit = (tss - rss - pl.col("sum_centred_fit2")) / 2  # with the fit taken about the centre
    last_digits = FLOAT_NOISE * pl.col("sum_y2").sqrt()
    sum_slack = rounding + sum_w.sqrt() * (_SOLVER_NOISE * tss.sqrt() + last_digits)
    slack = rounding_effect + _SOLVER_NOISE * (rss * tss).sqrt() + last_digits * (rss.sqrt() + tss.sqrt())
    with_intercept = (errors_times_fit.abs() <= slack) & (sum_e.abs() <= sum_slack)
    through_zero = (errors_times_fit + centre * sum_e).abs() <= slack + centre.abs() * sum_slack
    return pl.when("has_intercept").then(with_intercept).otherwise(through_zero)


def rounding_error(value: pl.Expr, precision: pl.Expr) -> pl.Expr:
    """Half a unit of the last digit that a value shows, for exports as coarse as one decimal or four digits."""
    return elementwise(_half_a_unit, value, precision)


def _half_a_unit(values: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """In NumPy, since as one expression Polars would work out the logarithm again at each use."""
    sizes = np.abs(values)
    coarsest = 10.0 ** np.maximum(np.floor(np.log10(sizes)) - 3, -1)
    allowed = precision * sizes
    found = np.zeros(len(values))
    for finer in reversed(range(_MOST_DIGITS_TRIED)):
        unit = coarsest / 10**finer
        is_multiple = np.abs(np.rint(values / unit) * unit - values) <= allowed
        np.copyto(found, unit, where=is_multiple)
    return found / 2


def with_export_error(rows: pl.DataFrame) -> pl.DataFrame:
    """How far an export moved each value of a `stretch`, which was rounded to so many decimals or digits throughout."""
    y_is_single = (_is_single_precision(_Y).all() & (_Y != _Y.round(4)).any()).over("stretch")
    of_y = pl.when(y_is_single).then(1.2e-7 * _Y.abs())
    return rows.with_columns(
        export_error=pl.max_horizontal(_export_error(rows, _FITTED), _export_error(rows, _ERROR), of_y)
    )


def _is_single_precision(value: pl.Expr) -> pl.Expr:
    return value.cast(pl.Float32) == value


def _export_error(rows: pl.DataFrame, value: pl.Expr) -> pl.Series:
    rows = rows.with_columns(is_single=_is_single_precision(value).all().over("stretch"))
    rows = rows.with_columns(
        shown=rounding_error(value, pl.when("is_single").then(2e-7).otherwise(FLOAT_NOISE)),
        decade=pl.lit(10.0).pow(value.abs().log10().floor()),
    )
    by_decimals = pl.col("shown").min().over("stretch")
    by_digits = pl.col("decade") * pl.when(value != 0).then(pl.col("shown") / pl.col("decade")).min().over("stretch")
    while_fitting = pl.when("is_single").then(4e-6 * (_FITTED.abs() + _Y.abs()))  # single precision loses digits there
    return rows.select(pl.max_horizontal(by_decimals, by_digits, while_fitting)).to_series()
