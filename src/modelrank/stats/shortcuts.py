"""The *shortcuts* that tools report in place of a fit's whole likelihood, and how each shows in the rows.

Fits that all take the same shortcut can be compared with each other, but with no other fit.
"""

import math

import polars as pl

from modelrank.stats.arithmetic import SEGMENT_INDEX, ratio
from modelrank.stats.families import IS_GAUSSIAN, normal_log_lik

_N = pl.col("n")
_DECLARED = pl.col("declared_log_lik")
_OWN = pl.col("rows_log_lik")
_FIRST_ERROR = pl.col("first_error")
_IS_LOGNORMAL = pl.col("family_name") == "lognormal"

GAP = _DECLARED - _OWN
ROUNDING = 0.06 + 3e-4 * _N
"""What printing a likelihood, and exporting its rows, can move it by."""
CLOSE = ROUNDING / 5
"""Within ROUNDING, a mixed fit would now and then match a shortcut by chance."""
EXACT = 1e-10 * _DECLARED.abs()
"""Chance brings no likelihood so close to another."""
FAR = 5 + 0.02 * _N

# R's arima gives a row that differencing uses up a variance of a million, or of 3 or 5 million if it does so twice.
_SHARE_OF_ONE_DIFFERENCE = 1e-3
_SHARES_OF_Y = (0.0, _SHARE_OF_ONE_DIFFERENCE, 1 / math.sqrt(3e6), 1 / math.sqrt(5e6))
_DRIFT = 2e-3 * ratio(pl.col("sum_e2"), pl.col("sum_w")).sqrt()
"""What a drift of two standard errors leaves in the error of such a row."""


def may_take_a_shortcut() -> pl.Expr:
    """On the tallies: a Gaussian likelihood, in a cell where some declared one is not that of its rows."""
    is_checked = pl.col("is_sound") & (pl.col("split") == "train") & pl.col("gaussian_log_lik").is_not_null()
    differs = (pl.col("gaussian_log_lik") - normal_log_lik(pl.col("sum_e2"))).abs() > ROUNDING
    return is_checked & (is_checked & differs).any().over("reference")


def shortcut() -> pl.Expr:
    """The name of the one that a candidate takes, or null."""
    signs = {
        "no_constant": _lacks_the_constant(CLOSE),
        "of_logarithms": _is_of_logarithms(),
        "starts_at_0": _starts_at_0(),
        "differenced": _is_differenced(),
    }
    named = (pl.when(holds).then(pl.lit(name)) for name, holds in signs.items())
    return pl.when(~pl.col("is_summary")).then(pl.coalesce(named))


def is_unmistakable(name: str) -> pl.Expr:
    """Of a candidate that takes this shortcut: whether it shows to more digits than chance could give."""
    signs = {
        "no_constant": _lacks_the_constant(EXACT),
        "of_logarithms": _is_that_of_logarithms(EXACT),
        "starts_at_0": _FIRST_ERROR == pl.col("first_y"),
        # An export that is rounded has errors of 0 by chance.
        "differenced": _knows_the_first_row(1e-5 * _FIRST_ERROR.abs()) & (_FIRST_ERROR != 0),
    }
    return signs[name]


def all_take_it(name: str) -> pl.Expr:
    return _over_rivals(pl.col("shortcut").eq_missing(name)).all().over(SEGMENT_INDEX)


def all_are_differenced_alike() -> pl.Expr:
    """The first error shows how often, and the second whether by seasons alone."""
    first_errors = _over_rivals(_FIRST_ERROR)
    start_alike = first_errors.max() - first_errors.min() <= 2 * _over_rivals(_DRIFT).max()
    is_by_seasons = (pl.col("second_error") - _SHARE_OF_ONE_DIFFERENCE * pl.col("second_y")).abs() <= _DRIFT
    go_on_alike = _over_rivals(is_by_seasons).n_unique() == 1
    return all_take_it("differenced") & (start_alike & go_on_alike).over(SEGMENT_INDEX)


def _over_rivals(value: pl.Expr) -> pl.Expr:
    return value.filter(~pl.col("excluded"))


def _is_declared(value: pl.Expr, slack: pl.Expr) -> pl.Expr:
    return (_DECLARED - value).abs() <= slack


def _lacks_the_constant(slack: pl.Expr) -> pl.Expr:
    """forecast::ets reports one of these two, for additive or for multiplicative errors."""
    additive = -_N / 2 * pl.col("sum_e2").log()
    multiplicative = -_N / 2 * pl.col("sum_relative_e2").log() - pl.col("sum_log_fitted")
    return IS_GAUSSIAN & (_is_declared(additive, slack) | _is_declared(multiplicative, slack))


def _is_of_logarithms() -> pl.Expr:
    """A lognormal likelihood is that of log(y), less the sum of log(y). A mixed fit's is only near its rows' own."""
    sum_log_y = pl.col("sum_constant")
    is_near = (sum_log_y > 2 * FAR) & GAP.is_between(sum_log_y / 2, 2 * sum_log_y)
    return _is_that_of_logarithms(CLOSE) | (_IS_LOGNORMAL & is_near)


def _is_that_of_logarithms(slack: pl.Expr) -> pl.Expr:
    as_lognormal = _IS_LOGNORMAL & _is_declared(_OWN + pl.col("sum_constant"), slack)
    return as_lognormal | _is_declared(normal_log_lik(pl.col("sum_log_e2")), slack)


def _starts_at_0() -> pl.Expr:
    """As statsmodels starts a differenced series, however far that lies from 0."""
    first_y = pl.col("first_y")
    lies_off_0 = pl.col("sum_y2") > 2 * pl.col("sum_centred_y2")
    return ((first_y - _FIRST_ERROR).abs() < 0.05 * first_y.abs()) & lies_off_0 & (GAP > ROUNDING)


def _is_differenced() -> pl.Expr:
    """No forecast knows the first row. Leaving rows out raises a likelihood that is below 0."""
    return _knows_the_first_row(_DRIFT) & ((GAP > -FAR) | (_OWN > 0))


def _knows_the_first_row(slack: pl.Expr) -> pl.Expr:
    return pl.any_horizontal((_FIRST_ERROR - share * pl.col("first_y")).abs() <= slack for share in _SHARES_OF_Y)
