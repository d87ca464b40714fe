"""How much of what a candidate explains in the fit is lost on hold-out rows."""

import polars as pl

from modelrank.stats.arithmetic import ratio

_N = pl.col("n")
_DEVIANCE = pl.col("deviance")


def adjusted_d2() -> pl.Expr:
    df = _N - pl.col("edf")
    return 1 - ratio((1 - pl.col("d2")) * (_N - 1), pl.when(df > 0).then(df))


def loses_most() -> pl.Expr:
    """Over half, and more than chance explains."""
    in_the_fit = pl.coalesce("adjusted_d2", "d2").clip(0)
    lost = in_the_fit - pl.col("holdout_d2")
    # The share that one coefficient explains by luck. Rare events raise it, as far as Pearson's sum tops the deviance.
    for_rare_events = pl.when(_DEVIANCE > 0).then(ratio(pl.col("sum_pearson"), _DEVIANCE)).fill_null(1).clip(1)
    luck = for_rare_events * (1 / _N + 1 / pl.col("n_holdout"))
    standard_error = 2 * (in_the_fit * luck).sqrt()
    return (in_the_fit > 0.01) & (lost > in_the_fit / 2) & (lost > 2.5 * standard_error + 6 * luck)
