"""The sums that each candidate's rows are reduced to. Every figure follows from these alone."""

import math
from dataclasses import dataclass
from functools import cache, cached_property

import polars as pl

from modelrank.stats.arithmetic import ratio
from modelrank.stats.losses import SQUARED

_Y = pl.col("y")
_FITTED = pl.col("fitted")
_ERROR = pl.col("error")
_LEVERAGE = pl.col("leverage")
_CENTRE = pl.col("centre")
_EXPOSURE = pl.col("exposure")
_WEIGHT = pl.col("sample_weight")
_SQUARE = SQUARED.kind.of_row(SQUARED.row())
_KEPT = 1 - _LEVERAGE
_HAS_UNIT_LEVERAGE = _LEVERAGE > pl.col("most_leverage")
_LEFT_OUT_SQUARE = _SQUARE / (_KEPT * _KEPT)
_LEFT_OUT_LOSS = pl.col("loss") + pl.col("pearson") * (1 / (_KEPT * _KEPT) - 1)
"""The loss that a row would have, had it been left out of the fit. Exact for least squares."""


@dataclass(frozen=True, eq=False)
class Sum:
    """A term for each row. Rows of weight 0 count in no sum, and a sum whose columns are absent is 0."""

    term: pl.Expr
    is_weighted: bool = True
    is_peak: bool = False
    """The largest term stands in for the total."""
    is_count: bool = False
    is_truth: bool = False
    """Whether it sums the weight of the rows on which the term holds."""

    @property
    def of_no_rows(self) -> float:
        return -math.inf if self.is_peak else 0.0

    @cached_property
    def reads(self) -> frozenset[str]:
        return frozenset(self.term.meta.root_names())


def _is_whole(value: pl.Expr) -> pl.Expr:
    """To the seven digits of a Float32."""
    return (value - value.round()).abs() <= 2e-7 * value.abs().clip(1, 1e5)


OF_RESPONSE = {
    "n": Sum(_Y.is_not_null(), is_count=True),
    "n_weighted": Sum(_WEIGHT != 1, is_count=True),
    "sum_w": Sum(_Y.is_not_null(), is_truth=True),
    "sum_log_w": Sum(_WEIGHT.log(), is_weighted=False),
    "sum_exposure": Sum(_EXPOSURE),
    "sum_exposure2": Sum(_EXPOSURE * _EXPOSURE),
    "n_fractional_totals": Sum(~_is_whole(_Y * _EXPOSURE), is_count=True),
    "n_long_rates": Sum(_is_whole(_Y * _EXPOSURE) & ~_is_whole(1000 * _Y), is_count=True),
    "n_fractional": Sum(_Y != _Y.round(), is_count=True),
    "sum_y": Sum(_Y),
    "sum_abs_y": Sum(_Y.abs()),
    "sum_y2": Sum(_Y * _Y),
    "n_called_total": Sum(pl.col("is_called_total"), is_count=True),
    "y_over_totals": Sum(pl.when("is_called_total").then(-_Y).otherwise(_Y), is_weighted=False),
    "y_of_totals": Sum(_Y * pl.col("is_called_total"), is_weighted=False),
    # The response is constant if one value lies within the error of every row.
    "floor": Sum(_Y - pl.col("rebuilding_error"), is_weighted=False, is_peak=True),
    "negated_ceiling": Sum(-_Y - pl.col("rebuilding_error"), is_weighted=False, is_peak=True),
}
# `centre` is the mean of y, rounded to a float. Squares about it keep their digits where the mean is large.
ABOUT_THE_MEAN = {
    "sum_centred_y": Sum(_Y - _CENTRE),
    "sum_centred_y2": Sum((_Y - _CENTRE) * (_Y - _CENTRE)),
}
OF_NULL_MODEL = {"sum_null_loss": Sum(pl.col("null_loss"))}
OF_LOGARITHMS = {"sum_log_rate": Sum(pl.col("rate").log())}
OFF_THE_EDGE = {"n_events": Sum(_Y != pl.col("edge"), is_count=True)}
OF_FAMILY = {"sum_constant": Sum(pl.col("constant"), is_weighted=False)}
OF_SHAPES = {"sum_shape_terms": Sum(pl.col("shape_term"), is_weighted=False)}
OF_CANDIDATE = {
    "sum_e": Sum(_ERROR),
    "sum_e2": Sum(_SQUARE),
    "sum_centred_fit2": Sum((_FITTED - _CENTRE) * (_FITTED - _CENTRE)),
    "sum_loo_e2": Sum(_LEFT_OUT_SQUARE),
    "sum_loss": Sum(pl.col("loss")),
    "sum_pearson": Sum(pl.col("pearson")),
    "sum_loo_loss": Sum(_LEFT_OUT_LOSS),
    "sum_own_loss": Sum(pl.col("own_loss")),
    "sum_own_pearson": Sum(pl.col("own_pearson")),
    "sum_kurtosis": Sum(pl.col("kurtosis"), is_weighted=False),
    "sum_null_score": Sum(pl.col("null_score")),
    "sum_fitted_exposure": Sum(_FITTED * _EXPOSURE),
    "sum_abs_e": Sum(pl.col("absolute_error")),
    "sum_above": Sum(pl.col("is_above"), is_truth=True),
    "sum_below": Sum(pl.col("is_below"), is_truth=True),
    "sum_h": Sum(_LEVERAGE, is_weighted=False),
    "n_leverage": Sum(_LEVERAGE.is_not_null(), is_count=True),
    "n_unit_leverage": Sum(_HAS_UNIT_LEVERAGE, is_count=True),
    "rebuilt_from": Sum(pl.col("rebuilt_from"), is_weighted=False, is_peak=True),
}
OF_A_POINT = ("sum_e", "sum_e2", "sum_abs_e", "sum_centred_fit2", "sum_own_loss", "sum_own_pearson")
"""Of quantile forecasts, only the median has these."""
_KEPT_OF_CANDIDATE = [name for name in OF_CANDIDATE if name != "rebuilt_from"]
SUMS = (
    *(*OF_RESPONSE, *ABOUT_THE_MEAN, *OF_NULL_MODEL, *OFF_THE_EDGE, *OF_FAMILY, *OF_SHAPES),
    *(*_KEPT_OF_CANDIDATE, "peak_loss"),
)
"""Figures read those of hold-out rows with the prefix `holdout_`."""
FINAL_SUMS = (
    *("n", "sum_w", "sum_y", "sum_e", "sum_e2", "sum_loss", "sum_pearson", "floor", "negated_ceiling"),
    *ABOUT_THE_MEAN,
    *OF_NULL_MODEL,
)
"""Those that are kept of the final test, with the prefix `final_`."""


@cache
def unseen_loss(is_squared: bool, has_leverage: bool) -> Sum:
    """A test row's loss as it is, and a training row's had it been left out. Infinite for a row of leverage 1."""
    loss = _SQUARE if is_squared else pl.col("loss")
    if not has_leverage:
        return Sum(loss)
    left_out = pl.when(_HAS_UNIT_LEVERAGE).then(math.inf).otherwise(_LEFT_OUT_SQUARE if is_squared else _LEFT_OUT_LOSS)
    return Sum(pl.when("needs_leverage").then(left_out).otherwise(loss))


@cache
def total_squares(prefix: str = "") -> pl.Expr:
    """What the centre is off by is taken out of the squares again."""
    drift = pl.col(f"{prefix}sum_centred_y")
    squares = pl.col(f"{prefix}sum_centred_y2") - ratio(drift * drift, pl.col(f"{prefix}sum_w"))
    return squares.clip(0).abs()  # Polars may make -0 of 0 - 0


@cache
def varies(prefix: str = "") -> pl.Expr:
    return pl.col(f"{prefix}floor") + pl.col(f"{prefix}negated_ceiling") > 0
