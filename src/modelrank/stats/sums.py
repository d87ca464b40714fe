"""The sums that each candidate's rows are reduced to. Every figure follows from these alone."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from modelrank.stats.arithmetic import FLOAT_NOISE, ratio, rounding_error
from modelrank.stats.losses import SQUARED

_Y, _FITTED, _ERROR, _LEVERAGE, _CENTRE = map(pl.col, ("y", "fitted", "error", "leverage", "centre"))
_WEIGHT = pl.col("sample_weight")
_SQUARE, _KEPT = SQUARED.kind.of_row(SQUARED.row()), 1 - _LEVERAGE
HAS_UNIT_LEVERAGE = _LEVERAGE > pl.col("most_leverage")
LEFT_OUT_SQUARE = _SQUARE / (_KEPT * _KEPT)
LEFT_OUT_LOSS = pl.col("loss") + pl.col("pearson") * (1 / (_KEPT * _KEPT) - 1)
"""The loss that a row would have, had it been left out of the fit. Exact for least squares."""


@dataclass(frozen=True, eq=False)
class Sum:
    """A term for each row. Rows of weight 0 count in no sum, and a sum whose columns are absent is 0."""

    term: pl.Expr
    is_weighted: bool = True
    is_peak: bool = False
    """The largest term stands in for the total."""
    is_count: bool = False

    @cached_property
    def reads(self) -> frozenset[str]:
        return frozenset(self.term.meta.root_names())


OF_RESPONSE = {
    "n": Sum(_Y.is_not_null(), is_count=True),
    "n_weighted": Sum(_WEIGHT != 1, is_count=True),
    "sum_w": Sum(_Y.is_not_null()),
    "sum_log_w": Sum(_WEIGHT.log(), is_weighted=False),
    "sum_exposure": Sum(pl.col("exposure")),
    "sum_y": Sum(_Y),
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
    "sum_null_loss": Sum(pl.col("null_loss")),
}
OF_LOGARITHMS = {"sum_log_rate": Sum(pl.col("rate").log())}
OF_FAMILY = {"sum_constant": Sum(pl.col("constant"), is_weighted=False)}
OF_CANDIDATE = {
    "sum_e": Sum(_ERROR),
    "sum_e2": Sum(_SQUARE),
    "sum_centred_fit2": Sum((_FITTED - _CENTRE) * (_FITTED - _CENTRE)),
    "sum_loo_e2": Sum(LEFT_OUT_SQUARE),
    "sum_loss": Sum(pl.col("loss")),
    "sum_pearson": Sum(pl.col("pearson")),
    "sum_loo_loss": Sum(LEFT_OUT_LOSS),
    "sum_own_loss": Sum(pl.col("own_loss")),
    "sum_own_pearson": Sum(pl.col("own_pearson")),
    "sum_kurtosis": Sum(pl.col("kurtosis"), is_weighted=False),
    "sum_h": Sum(_LEVERAGE, is_weighted=False),
    "n_leverage": Sum(_LEVERAGE.is_not_null(), is_count=True),
    "n_unit_leverage": Sum(HAS_UNIT_LEVERAGE, is_count=True),
    "rebuilt_from": Sum(pl.col("rebuilt_from"), is_weighted=False, is_peak=True),
}
SUMS = (*OF_RESPONSE, *ABOUT_THE_MEAN, *OF_FAMILY, *(name for name in OF_CANDIDATE if name != "rebuilt_from"))
"""Figures read those of test rows with the prefix `test_`."""


def with_export_error(rows: pl.DataFrame) -> pl.DataFrame:
    """How far an export moved each value of a `run`, which was rounded to so many decimals or digits throughout."""
    y_is_single = (_is_single(_Y).all() & (_Y != _Y.round(4)).any()).over("run")
    errors = [_export_error(rows, value) for value in (_FITTED, _ERROR)]
    return rows.with_columns(export_error=pl.max_horizontal(*errors, pl.when(y_is_single).then(1.2e-7 * _Y.abs())))


def _is_single(value: pl.Expr) -> pl.Expr:
    return value.cast(pl.Float32) == value


def _export_error(rows: pl.DataFrame, value: pl.Expr) -> pl.Series:
    is_single, shown, decade = map(pl.col, ("is_single", "shown", "decade"))
    rows = rows.with_columns(is_single=_is_single(value).all().over("run")).with_columns(
        shown=rounding_error(value, pl.when(is_single).then(2e-7).otherwise(FLOAT_NOISE)),
        decade=pl.lit(10.0).pow(value.abs().log10().floor()),
    )
    by_digits = decade * pl.when(value != 0).then(shown / decade).min().over("run")
    # Single precision also loses digits while it fits.
    while_fitting = pl.when(is_single).then(4e-6 * (_FITTED.abs() + _Y.abs()))
    return rows.select(pl.max_horizontal(shown.min().over("run"), by_digits, while_fitting)).to_series()


_MOVED, _LEVER = pl.col("export_error"), _ERROR.abs() + (_FITTED - _CENTRE).abs()
# Rows with one fitted value are all moved alike.
OF_ROUNDING = {
    "rounding": Sum(_MOVED),
    "rounding2": Sum(_MOVED * _MOVED),
    "rounding_effect": Sum(_MOVED * _LEVER),
    "rounding_effect2": Sum((_MOVED * _LEVER) ** 2 * pl.col("weight_moved_alike")),
}
INVERSES = {
    "logistic": 1 / (1 + (-_FITTED).exp()),
    "exponential": _FITTED.clip(None, 100).exp(),
    "reciprocal": 1 / _FITTED,
}
OF_SCALE = {
    **{f"sum_{name}": Sum(value) for name, value in INVERSES.items()},
    **{f"sum_e2_{name}": Sum((_Y - value) ** 2) for name, value in INVERSES.items()},
    **{f"sum_loss_{name}": Sum(pl.col(f"loss_{name}")) for name in INVERSES},
    "n_no_probability": Sum(~_FITTED.is_between(0, 1), is_count=True),
}
"""These two are summed in a second pass, for the few candidates that the first makes suspect."""


def total_squares(prefix: str = "") -> pl.Expr:
    """What the centre is off by is taken out of the squares again."""
    drift = pl.col(f"{prefix}sum_centred_y")
    return pl.col(f"{prefix}sum_centred_y2") - ratio(drift * drift, pl.col(f"{prefix}sum_w"))


def varies(prefix: str = "") -> pl.Expr:
    return pl.col(f"{prefix}floor") + pl.col(f"{prefix}negated_ceiling") > 0
