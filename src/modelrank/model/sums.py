"""The sums that each candidate's rows are reduced to. Every figure follows from these alone."""

from dataclasses import dataclass

import polars as pl

from modelrank.model.arithmetic import ratio
from modelrank.model.losses import SQUARED

_Y, _FITTED, _ERROR, _LEVERAGE, _CENTRE = map(pl.col, ("y", "fitted", "error", "leverage", "centre"))
_SQUARE = SQUARED.of_row(_Y, _FITTED, _ERROR)
_KEPT = 1 - _LEVERAGE


@dataclass(frozen=True, eq=False)
class Sum:
    """A term for each row. Rows of weight 0 count in no sum, and a sum whose columns are absent is 0."""

    term: pl.Expr
    is_weighted: bool = True
    is_peak: bool = False
    """The largest term stands in for the total."""


OF_RESPONSE = {
    "n": Sum(_Y.is_not_null(), is_weighted=False),
    "sum_w": Sum(_Y.is_not_null()),
    "sum_log_w": Sum(pl.col("sample_weight").log(), is_weighted=False),
    "sum_y": Sum(_Y),
    "sum_y2": Sum(_Y * _Y),
    # The response is constant if one value lies within the error of every row.
    "floor": Sum(_Y - pl.col("rebuilding_error"), is_weighted=False, is_peak=True),
    "negated_ceiling": Sum(-_Y - pl.col("rebuilding_error"), is_weighted=False, is_peak=True),
}
# `centre` is the mean of y, rounded to a float. Squares about it keep their digits where the mean is large.
ABOUT_THE_MEAN = {"sum_centred_y": Sum(_Y - _CENTRE), "sum_centred_y2": Sum((_Y - _CENTRE) * (_Y - _CENTRE))}
OF_CANDIDATE = {
    "sum_e": Sum(_ERROR),
    "sum_e2": Sum(_SQUARE),
    "sum_centred_fit2": Sum((_FITTED - _CENTRE) * (_FITTED - _CENTRE)),
    "sum_loo_e2": Sum(_SQUARE / (_KEPT * _KEPT)),
    "rebuilt_from": Sum(pl.col("rebuilt_from"), is_weighted=False, is_peak=True),
    "sum_h": Sum(_LEVERAGE, is_weighted=False),
    "n_leverage": Sum(_LEVERAGE.is_not_null(), is_weighted=False),
    "n_unit_leverage": Sum(_KEPT < (2 * pl.col("leverage_precision")).clip(1e-10), is_weighted=False),
}
SUMS = (*OF_RESPONSE, *ABOUT_THE_MEAN, *OF_CANDIDATE)
TEST_SUMS = ("n", "sum_w", "sum_y2", "floor", "negated_ceiling", *ABOUT_THE_MEAN, "sum_e2")
"""Those that the figures also read for test rows, with the prefix `test_`."""


def total_squares(prefix: str = "") -> pl.Expr:
    """What the centre is off by is taken out of the squares again."""
    drift = pl.col(f"{prefix}sum_centred_y")
    return pl.col(f"{prefix}sum_centred_y2") - ratio(drift * drift, pl.col(f"{prefix}sum_w"))


def varies(prefix: str = "") -> pl.Expr:
    return pl.col(f"{prefix}floor") + pl.col(f"{prefix}negated_ceiling") > 0
