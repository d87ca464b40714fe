"""How surely a candidate's predictions miss the total of y."""

import polars as pl

from modelrank.stats.arithmetic import ratio


def total_miss(prefix: str) -> pl.Expr:
    """The total of y less that of the predictions, in standard errors, were the rows independent."""
    error = pl.col(f"{prefix}sum_e")
    n = pl.col(f"{prefix}n")
    weight = pl.col(f"{prefix}sum_w")
    spread = (pl.col(f"{prefix}sum_e2") - ratio(error * error, weight)).clip(0)
    return pl.when(n > 1).then(ratio(error, ratio(weight * spread, n - 1).sqrt()))
