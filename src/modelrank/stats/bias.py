"""How surely a candidate's predictions miss the total of y. docs/methods.md gives the method."""

from functools import cache

import polars as pl

from modelrank.stats.arithmetic import ratio

LEAST_MISS = 0.05
"""As a share of the predictions' total. Enough rows would prove any miss, however small."""

_LOSS = pl.col("loss")


@cache
def total_miss(prefix: str) -> pl.Expr:
    """The total of y less that of the predictions, in standard errors, were the rows independent."""
    error = pl.col(f"{prefix}sum_e")
    n = pl.col(f"{prefix}n")
    weight = pl.col(f"{prefix}sum_w")
    actual = pl.col(f"{prefix}sum_y")
    expected = actual - error
    spread = (pl.col(f"{prefix}sum_e2") - ratio(error * error, weight)).clip(0)
    of_counts = _variance_of_counts(expected, weight)
    # Rows that happen to hold few claims also vary little, so their own variance would make a miss of bad luck.
    is_short = (pl.col(f"{prefix}negated_ceiling") <= 0) & (actual < expected)
    power = pl.when(of_counts.is_not_null() | (_LOSS == "squared")).then(1).otherwise(2)
    growth = pl.when(~is_short).then(1.0).when(actual > 0).then(ratio(expected, actual).pow(power))
    variance = pl.max_horizontal(ratio(weight * spread, n - 1) * growth, of_counts)
    return ratio(error, variance.sqrt())


@cache
def miss_matters(prefix: str) -> pl.Expr:
    error = pl.col(f"{prefix}sum_e")
    return (error.abs() > LEAST_MISS * (pl.col(f"{prefix}sum_y") - error).abs()).fill_null(False)


def _variance_of_counts(expected: pl.Expr, weight: pl.Expr) -> pl.Expr:
    """Of the total, were each row's mean the same. Null unless the loss or the candidate's family is one of counts."""
    kind = pl.when(_LOSS == "squared").then("family").otherwise(_LOSS)
    theta = kind.str.extract(r"^negative_binomial\((.+)\)$").cast(pl.Float64, strict=False)
    mean = ratio(expected, weight)
    return (
        pl.when(kind == "poisson")
        .then(expected)
        .when(kind == "binomial")
        .then(expected * (1 - mean))
        .otherwise(expected * (1 + ratio(mean, theta)))
    )
