"""How often y falls at or below a predicted quantile, from the tally of one level."""

import polars as pl

from modelrank.stats.arithmetic import ratio

_WEIGHT = pl.col("sum_w")


def coverage() -> pl.Expr:
    return ratio(_WEIGHT - pl.col("sum_above"), _WEIGHT).clip(0, 1)


def coverage_miss() -> pl.Expr:
    """How far the level lies outside the shares with y < and y <= the prediction. So ties at 0 are no miss."""
    level = pl.col("level")
    return pl.max_horizontal(ratio(pl.col("sum_below"), _WEIGHT) - level, level - coverage(), 0.0)
