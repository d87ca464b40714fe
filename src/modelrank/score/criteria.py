"""The criteria that can decide a ranking. Options, ranking and views all use this one list."""

from dataclasses import dataclass

import polars as pl

from modelrank.score.division import ratio

_N, _K, _RSS, _TSS, _DF = (pl.col(name) for name in ("n", "k", "rss", "tss", "df_resid"))
_ESTIMATED = _K + 1  # the variance counts, as in R
_DEVIANCE = -2 * pl.col("log_lik")
_SPARE_ROWS = _N - _ESTIMATED - 1


@dataclass(frozen=True, eq=False)
class Criterion:
    name: str
    title: str
    higher_is_better: bool
    value: pl.Expr
    sum_of_squares: str = "rss"
    """The sum in which float noise can make two equal fits look different."""
    in_sample: bool = True


CRITERIA = {
    criterion.name: criterion
    for criterion in [
        Criterion(
            "adj_r2", "adjusted R²", True, pl.when(_DF > 0).then(1 - ratio(ratio(_RSS, _DF), ratio(_TSS, _N - 1)))
        ),
        Criterion("pred_r2", "predicted R²", True, 1 - ratio(pl.col("press"), _TSS), "press"),
        Criterion("aic", "AIC", False, _DEVIANCE + 2 * _ESTIMATED),
        Criterion(
            "aicc", "AICc", False, pl.when(_SPARE_ROWS > 0).then(_DEVIANCE + ratio(2 * _ESTIMATED * _N, _SPARE_ROWS))
        ),
        Criterion("bic", "BIC", False, _DEVIANCE + _N.log() * _ESTIMATED),
        Criterion(
            "cp",
            "Mallows' Cp",
            False,
            pl.when(_DF > 0).then(
                pl.when(_RSS == 0).then(0).otherwise(ratio(_RSS, pl.col("full_variance"))) - _N + 2 * _K
            ),
        ),
        Criterion(
            "holdout_r2",
            "hold-out R²",
            True,
            pl.when(pl.col("holdout_tss") > 0).then(1 - ratio(pl.col("holdout_sse"), pl.col("holdout_tss"))),
            "holdout_sse",
            in_sample=False,
        ),
    ]
}
