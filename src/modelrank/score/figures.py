"""The figures of each candidate, from its sums. docs/figures.md defines them."""

import math

import polars as pl
from scipy import special

from modelrank.score.criteria import CRITERIA
from modelrank.score.division import ratio
from modelrank.score.sums import SUMS

_PERFECT = 1e-28
_LAST_BITS = 4e-15
_SQUARES_ADD_UP = 1e-3
_F2_SIZES, _R_SIZES = (0.02, 0.15, 0.35), (0.1, 0.3, 0.5)

_N, _P, _RSS, _TSS, _DF, _R2 = (pl.col(name) for name in ("n", "n_predictors", "rss", "tss", "df_resid", "r2"))
_HAS_INTERCEPT = pl.col("has_intercept")


def with_figures(candidates: pl.DataFrame) -> pl.DataFrame:
    is_perfect = _PERFECT * pl.col("sum_y2").fill_null(_TSS) >= _RSS
    # Without an intercept the model is tested against zero, not against the mean.
    explained = pl.when(_HAS_INTERCEPT).then("regss").otherwise("sum_fitted2")
    total = pl.when(_HAS_INTERCEPT).then("tss").otherwise("sum_y2")
    frame = (
        candidates.with_columns(pl.when(~pl.col("excluded")).then(name).alias(name) for name in SUMS)
        .with_columns(k=_P + _HAS_INTERCEPT, is_perfect=is_perfect.fill_null(False))
        .with_columns(
            *(_zero_if(pl.col("is_perfect"), name) for name in ("rss", "press")),
            _zero_if(pl.col("holdout_sse") <= _PERFECT * pl.col("holdout_sum_y2"), "holdout_sse"),
            df_resid=_N - pl.col("k"),
            explained=explained,
            total=total,
        )
        .with_columns(
            # The mean-only model must not come out a hair above or below 0 by the order of its rows.
            r2=pl.when((_RSS - _TSS).abs() <= _LAST_BITS * _TSS).then(0.0).otherwise(1 - ratio(_RSS, _TSS)),
            r2_uncentered=pl.when(~_HAS_INTERCEPT).then(1 - ratio(_RSS, pl.col("sum_y2"))),
            variance=pl.when(_DF > 0).then(ratio(_RSS, _DF)),
            press=pl.when((_DF > 0).fill_null(True)).then("press"),
            is_least_squares=(total - _RSS - explained).abs() <= _SQUARES_ADD_UP * total,
            log_lik=pl.when(_DF > 0).then(0.5 * (pl.col("sum_log_w") - _N * ((math.tau * ratio(_RSS, _N)).log() + 1))),
            holdout_rmse=ratio(pl.col("holdout_sse"), pl.col("holdout_sum_w")).sqrt(),
        )
    )
    largest = frame.drop_nulls("variance").sort(-pl.col("k"), "rss").unique("segment", keep="first")
    frame = frame.join(largest.select("segment", full_variance="variance"), on="segment", how="left").with_columns(
        *(criterion.value.alias(name) for name, criterion in CRITERIA.items()),
        sigma=pl.col("variance").sqrt(),
        multiple_r=pl.when(_R2 >= 0).then(_R2.sqrt()),
        cohen_f2=ratio(_R2 * _TSS, _RSS),
        f_stat=pl.when((_P > 0) & pl.col("is_least_squares")).then(ratio(explained, _P * pl.col("variance"))),
    )
    size = pl.when(_P == 1).then(_size(_R2.clip(0).sqrt(), _R_SIZES)).otherwise(_size(pl.col("cohen_f2"), _F2_SIZES))
    return frame.with_columns(
        effect_size=size, f_pvalue=f_tail(frame["f_stat"], frame["n_predictors"], frame["df_resid"])
    )


def f_tail(statistic: pl.Series, numerator_df: pl.Series, denominator_df: pl.Series) -> pl.Series:
    """The upper tail itself, since 1 - cdf is 0 beyond 1e-16."""
    arguments = (column.cast(pl.Float64).to_numpy() for column in (numerator_df, denominator_df, statistic))
    return pl.Series(special.fdtrc(*arguments), nan_to_null=True)


def _zero_if(condition: pl.Expr, name: str) -> pl.Expr:
    return pl.when(condition & pl.col(name).is_not_null()).then(0.0).otherwise(name).alias(name)


def _size(value: pl.Expr, thresholds: tuple[float, ...]) -> pl.Expr:
    # An effect that is exactly on a threshold must not fall below it through float noise.
    steps = pl.sum_horizontal((value >= threshold - 1e-12 for threshold in thresholds), ignore_nulls=False)
    return steps.replace_strict([0, 1, 2, 3], ["negligible", "small", "medium", "large"], default=None)
