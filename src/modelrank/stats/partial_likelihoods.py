"""What tools report in place of a fit's whole likelihood, and how each such *partial likelihood* shows in the rows.

Fits whose likelihoods are all partial in the same way can be compared with each other, but with no other fit.
"""

import math
from functools import cache

import polars as pl

from modelrank.stats.arithmetic import ratio
from modelrank.stats.families import IS_GAUSSIAN, normal_log_lik
from modelrank.stats.sums import Sum

_N = pl.col("n")
_DECLARED = pl.col("declared_log_lik")
_OWN = pl.col("rows_log_lik")
_FIRST_Y = pl.col("first_y")
_FIRST_ERROR = pl.col("first_error")

GAP = _DECLARED - _OWN
ROUNDING = 0.06 + 3e-4 * _N
"""What printing a likelihood, and exporting its rows, can move it by."""
FAR = 5 + 0.02 * _N
EXACT = 1e-10 * _DECLARED.abs()
PRINTED = pl.when(_DECLARED == _DECLARED.round(4)).then(ROUNDING / 5).otherwise(1e-6 * _DECLARED.abs())
"""As near as a likelihood's digits let it come to a formula."""

# R's arima gives a row that differencing uses up a variance of a million, or of 3 or 5 million if it does so twice.
_SHARES_OF_Y = (1e-3, 1 / math.sqrt(3e6), 1 / math.sqrt(5e6))
_SIGMA = ratio(pl.col("sum_e2"), pl.col("sum_w")).sqrt()
_WITH_ANY_DRIFT = 2e-3 * _SIGMA


def _on_row(place: str, value: str) -> Sum:
    return Sum(pl.when(place).then(value), is_weighted=False)


OF_PARTIAL_LIKELIHOODS = {
    "sum_relative_e2": Sum((pl.col("error") / pl.col("fitted")) ** 2),
    "sum_log_fitted": Sum(pl.col("fitted").abs().log(), is_weighted=False),
    "sum_log_e2": Sum((pl.col("y") / pl.col("fitted")).log() ** 2),
    **{f"{row}_{value}": _on_row(f"is_{row}", value) for row in ("first", "second") for value in ("y", "error")},
    "last_y": _on_row("is_last", "y"),
}
"""Summed in a second look. The rows count in the order of their ids, however they are stored."""


@cache
def may_be_partial() -> pl.Expr:
    """On the sound training tallies of declared Gaussian likelihoods: whether some one is not that of its rows."""
    return ((_DECLARED - normal_log_lik(pl.col("sum_e2"))).abs() > ROUNDING).any().over("reference")


def _is_declared(value: pl.Expr, slack: pl.Expr) -> pl.Expr:
    """A value that is near that of the rows too shows nothing."""
    return ((_DECLARED - value).abs() <= slack) & (GAP.abs() > ROUNDING)


def lacks_the_constant(slack: pl.Expr) -> pl.Expr:
    """forecast::ets reports one of these two, for additive or for multiplicative errors."""
    additive = -_N / 2 * pl.col("sum_e2").log()
    multiplicative = -_N / 2 * pl.col("sum_relative_e2").log() - pl.col("sum_log_fitted")
    return IS_GAUSSIAN & (_is_declared(additive, slack) | _is_declared(multiplicative, slack))


def is_of_logarithms(slack: pl.Expr) -> pl.Expr:
    """A lognormal likelihood is that of log(y), less the sum of log(y)."""
    as_lognormal = (pl.col("family_name") == "lognormal") & _is_declared(_OWN + pl.col("sum_constant"), slack)
    return as_lognormal | _is_declared(normal_log_lik(pl.col("sum_log_e2")), slack)


def is_near_that_of_logarithms() -> pl.Expr:
    """As a mixed fit's is."""
    sum_log_y = pl.col("sum_constant")
    is_near = (sum_log_y > 2 * FAR) & GAP.is_between(sum_log_y / 2, 2 * sum_log_y)
    return (pl.col("family_name") == "lognormal") & is_near


def _log_lik_of(squares: pl.Expr, n: pl.Expr) -> pl.Expr:
    return -n / 2 * ((math.tau * ratio(squares, n)).log() + 1)


_OF_LATER_ROWS = _log_lik_of(pl.col("sum_e2") - _FIRST_ERROR**2, _N - 1)


def is_of_the_later_rows(slack: pl.Expr) -> pl.Expr:
    return _is_declared(_OF_LATER_ROWS, slack)


def starts_at_0() -> pl.Expr:
    """As statsmodels starts a differenced series. No variance of that first row could give the declared likelihood."""
    lies_off_0 = pl.col("sum_y2") > 2 * pl.col("sum_centred_y2")
    at_most = _OF_LATER_ROWS + _log_lik_of(_FIRST_ERROR**2, pl.lit(1.0))
    return ((_FIRST_Y - _FIRST_ERROR).abs() < 0.05 * _FIRST_Y.abs()) & lies_off_0 & (_DECLARED > at_most + ROUNDING)


def knows_the_first_row() -> pl.Expr:
    """As after R's differencing, with or without a drift, which is about the mean step. No forecast does."""
    drift = ratio(pl.col("last_y") - _FIRST_Y, _N - 1)
    slack = ratio(5 * _SIGMA, _N)
    levels = [(_FIRST_ERROR / share, level) for share in _SHARES_OF_Y for level in (_FIRST_Y, _FIRST_Y - drift)]
    is_a_share = pl.any_horizontal((implied - level).abs() <= slack + 1e-5 * level.abs() for implied, level in levels)
    # An export that is rounded has errors of 0 by chance.
    is_exact = (_FIRST_ERROR == 0) & (pl.col("second_error") != pl.col("second_error").round(6))
    return pl.when(_FIRST_ERROR == 0).then(is_exact).otherwise(is_a_share)


def holds_for_all(condition: pl.Expr) -> pl.Expr:
    return condition.fill_null(False).all().over("segment")


def all_are_differenced_alike() -> pl.Expr:
    """The first error shows how often, and the second whether by seasons alone."""
    start_alike = _FIRST_ERROR.max() - _FIRST_ERROR.min() <= 2 * _WITH_ANY_DRIFT.max()
    is_by_seasons = (pl.col("second_error") - _SHARES_OF_Y[0] * pl.col("second_y")).abs() <= _WITH_ANY_DRIFT
    return (start_alike & (is_by_seasons.n_unique() == 1)).over("segment") & holds_for_all(_FIRST_ERROR.is_not_null())
