"""Each figure of a candidate, defined once. The output schema, the `rank_by` options and their wording follow.

A figure may read the candidate's sums and declarations, and any other figure. docs/figures.md gives the formulas.
"""

import math
from dataclasses import KW_ONLY, dataclass

import polars as pl

from modelrank.model.arithmetic import FLOAT_NOISE, ordered_sum, ratio, special
from modelrank.model.sums import total_squares, varies

_PERFECT = 1e-28
_LAST_BITS = 4e-15
_SQUARES_ADD_UP = 1e-3

_N, _P, _K, _DF, _RSS, _TSS, _R2 = map(pl.col, ("n", "n_predictors", "edf", "df_resid", "rss", "tss", "r2"))
_HAS_INTERCEPT, _ESTIMATED = pl.col("has_intercept"), pl.col("n_parameters")
_SPARE_ROWS = _N - _ESTIMATED - 1


@dataclass(frozen=True, eq=False)
class Figure:
    name: str
    value: pl.Expr
    dtype: type[pl.DataType] = pl.Float64
    _: KW_ONLY
    is_published: bool = True
    is_scale_free: bool = False
    """Whether it stays the same when y is rescaled. No other figure can be had from a summary that gives r2 alone."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Criterion(Figure):
    """A figure that can decide a ranking."""

    title: str
    higher_is_better: bool = False
    sensitivity: pl.Expr
    """How far it moves for a relative change in its sums. Scores closer than float noise explains are tied."""
    needs: str = "training rows"
    """One of `training rows`, `leverage` and `test rows`."""
    error: str = "rss"
    """The figure that is 0 for a perfect fit, which ranks first even where the score has no digits left to show it."""

    @property
    def in_sample(self) -> bool:
        return self.needs != "test rows"


def _working(name: str, value: pl.Expr, dtype: type[pl.DataType] = pl.Float64, *, is_scale_free: bool = True) -> Figure:
    return Figure(name, value, dtype, is_published=False, is_scale_free=is_scale_free)


def _share_explained(name: str, title: str, unexplained: pl.Expr, needs: str, error: str) -> Criterion:
    return Criterion(
        name,
        1 - unexplained,
        is_scale_free=True,
        title=title,
        higher_is_better=True,
        sensitivity=1 - pl.col(name),
        needs=needs,
        error=error,
    )


def _information(name: str, title: str, penalty: pl.Expr) -> Criterion:
    return Criterion(name, penalty - 2 * pl.col("log_lik"), title=title, sensitivity=_N)


def _zero_if(is_zero: pl.Expr, value: pl.Expr) -> pl.Expr:
    return pl.when(is_zero & value.is_not_null()).then(0.0).otherwise(value)


def _of_the_largest(value: pl.Expr) -> pl.Expr:
    """The value of the segment's largest candidate that has one."""
    return value.sort_by(-_K, value).drop_nulls().first().over("segment")


def _explained_squares() -> pl.Expr:
    drift = ratio(pl.col("sum_centred_y"), pl.col("sum_w"))
    return (pl.col("sum_centred_fit2") - pl.col("sum_w") * drift**2 + 2 * drift * pl.col("sum_e")).clip(0)


def _fitted_squares() -> pl.Expr:
    mean = ratio(pl.col("sum_y"), pl.col("sum_w"))
    return (pl.col("regss") - 2 * mean * pl.col("sum_e") + pl.col("sum_w") * mean**2).clip(0)


def _effect_size() -> pl.Expr:
    def size(value: pl.Expr, *thresholds: float) -> pl.Expr:
        steps = pl.sum_horizontal((value >= threshold - FLOAT_NOISE for threshold in thresholds), ignore_nulls=False)
        return steps.replace_strict([0, 1, 2, 3], ["negligible", "small", "medium", "large"], default=None)

    by_f2 = size(pl.col("cohen_f2"), 0.02, 0.15, 0.35)
    return pl.when(_P == 1).then(size(_R2.clip(0).sqrt(), 0.1, 0.3, 0.5)).otherwise(by_f2)


def _akaike_weight() -> pl.Expr:
    value = pl.when(rank_by="aicc").then("aicc").otherwise("aic")
    lowest = value.min().over("segment")
    # Perfect fits all have a likelihood of infinity, so only their numbers of parameters tell them apart.
    extra = _K - pl.when(value == lowest).then(_K).min().over("segment")
    among_perfect = pl.when(value == lowest).then((-extra).exp()).when(value.is_not_null()).then(0.0)
    return pl.when(lowest.is_infinite()).then(among_perfect).otherwise((0.5 * (lowest - value)).exp())


_PRESS = pl.when(pl.col("n_leverage") > 0, pl.col("n_unit_leverage") == 0, (_DF > 0).fill_null(True)).then("sum_loo_e2")
_EXPLAINED, _TOTAL, _VARIANCE, _ODDS = map(pl.col, ("explained", "total", "variance", "akaike_odds"))

_DEFINED = [
    Figure("n", _N, pl.Int64, is_scale_free=True),
    Figure("n_predictors", _P, pl.Int64, is_scale_free=True),
    Figure("has_intercept", _HAS_INTERCEPT, pl.Boolean, is_scale_free=True),
    _working("edf", _P + _HAS_INTERCEPT),
    _working("n_parameters", _K + 1),  # the variance counts, as in R
    Figure("df_resid", _N - _K, pl.Int64, is_scale_free=True),
    _working("is_perfect", pl.col("sum_e2") <= _PERFECT * pl.col("sum_y2").fill_null(_TSS), pl.Boolean),
    Figure("rss", _zero_if(pl.col("is_perfect"), pl.col("sum_e2"))),
    Figure("regss", _explained_squares()),
    Figure("tss", total_squares()),
    _working("unexplained", ratio(_RSS, _TSS)),
    # The mean-only model must not come out a hair above or below 0 by the order of its rows.
    Figure("r2", _zero_if((_RSS - _TSS).abs() <= _LAST_BITS * _TSS, 1 - pl.col("unexplained")), is_scale_free=True),
    _working("variance", pl.when(_DF > 0).then(ratio(_RSS, _DF)), is_scale_free=False),
    _share_explained("adj_r2", "adjusted R²", ratio(_VARIANCE, ratio(_TSS, _N - 1)), "training rows", "unexplained"),
    Figure("r2_uncentered", pl.when(~_HAS_INTERCEPT).then(1 - ratio(_RSS, pl.col("sum_y2")))),
    Figure("multiple_r", pl.when(_R2 >= 0).then(_R2.sqrt()), is_scale_free=True),
    Figure("sigma", _VARIANCE.sqrt()),
    Figure("press", _zero_if(pl.col("is_perfect"), _PRESS)),
    _share_explained("pred_r2", "predicted R²", ratio(pl.col("press"), _TSS), "leverage", "press"),
    # Without an intercept the model is tested against zero, not against the mean.
    _working("explained", pl.when(_HAS_INTERCEPT).then("regss").otherwise(_fitted_squares()), is_scale_free=False),
    _working("total", pl.when(_HAS_INTERCEPT).then(_TSS).otherwise("sum_y2"), is_scale_free=False),
    _working("squares_add_up", (_TOTAL - _RSS - _EXPLAINED).abs() <= _SQUARES_ADD_UP * _TOTAL, pl.Boolean),
    Figure("f_stat", pl.when(_P > 0, "squares_add_up").then(ratio(_EXPLAINED, _P * _VARIANCE)), is_scale_free=True),
    Figure("f_pvalue", special("fdtrc", _P, _DF, pl.col("f_stat")), is_scale_free=True),
    Figure("cohen_f2", ratio(_R2 * _TSS, _RSS), is_scale_free=True),
    Figure("effect_size", _effect_size(), pl.String, is_scale_free=True),
    Figure("log_lik", pl.when(_DF > 0).then((pl.col("sum_log_w") - _N * ((math.tau * ratio(_RSS, _N)).log() + 1)) / 2)),
    _information("aic", "AIC", 2 * _ESTIMATED),
    _information("bic", "BIC", _N.log() * _ESTIMATED),
    _information("aicc", "AICc", pl.when(_SPARE_ROWS > 0).then(ratio(2 * _ESTIMATED * _N, _SPARE_ROWS))),
    _information("hqic", "Hannan–Quinn", 2 * _N.log().log() * _ESTIMATED),
    _working("akaike_odds", _akaike_weight()),
    Figure("akaike_weight", ratio(_ODDS, ordered_sum(_ODDS).over("segment")), is_scale_free=True),
    Criterion(
        "cp",
        pl.when(_DF > 0).then(
            pl.when(_RSS == 0).then(0).otherwise(ratio(_RSS, _of_the_largest(_VARIANCE))) - _N + 2 * _K
        ),
        is_scale_free=True,
        title="Mallows' Cp",
        sensitivity=pl.col("cp") + _N,
        error="unexplained",
    ),
    Figure("n_holdout", pl.col("test_n"), pl.Int64),
    _working("holdout_sse", _zero_if(pl.col("test_sum_e2") <= _PERFECT * pl.col("test_sum_y2"), pl.col("test_sum_e2"))),
    Figure("holdout_rmse", ratio(pl.col("holdout_sse"), pl.col("test_sum_w")).sqrt()),
    _share_explained(
        "holdout_r2",
        "hold-out R²",
        pl.when(varies("test_")).then(ratio(pl.col("holdout_sse"), total_squares("test_"))),
        "test rows",
        "holdout_sse",
    ),
    _working("has_leverage", pl.col("n_leverage") > 0, pl.Boolean),
    _working("has_unit_leverage", pl.col("n_unit_leverage") > 0, pl.Boolean),
]
FIGURES = {figure.name: figure for figure in _DEFINED}
CRITERIA = {figure.name: figure for figure in _DEFINED if isinstance(figure, Criterion)}
