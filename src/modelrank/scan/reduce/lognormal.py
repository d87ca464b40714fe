"""A lognormal fit has a median and a mean. A pass of its own finds how far apart they are, and which one is given."""

import numpy as np
import polars as pl

from modelrank.core.labels import CANDIDATE
from modelrank.scan.plan.tasks import Task
from modelrank.scan.reduce.totals import Totals
from modelrank.scan.reduce.unmatched import unmatched_rows
from modelrank.stats.arithmetic import ratio
from modelrank.stats.sums import Sum

_LOG_ERROR = (pl.col("y") / pl.col("fitted")).log()
_SUMS = {
    "n_logs": Sum(pl.col("y").is_not_null(), is_count=True),
    "weight_of_logs": Sum(pl.col("y").is_not_null()),
    "sum_log_error": Sum(_LOG_ERROR),
    "sum_log_error2": Sum(_LOG_ERROR * _LOG_ERROR),
    "unweighted_log_error": Sum(_LOG_ERROR, is_weighted=False),
    "sum_inverse_weight": Sum(1 / pl.col("sample_weight"), is_weighted=False),
}


def log_errors(task: Task) -> pl.DataFrame:
    """For each member, the sums of its errors on the log scale."""
    totals = Totals(_SUMS, len(task.members))
    with np.errstate(all="ignore"):
        for rows, batch in unmatched_rows(task):
            totals.add(rows, batch.members, batch.lengths)
    return pl.DataFrame({"group": task.members.groups, **totals.values})


def lognormal_traits(groups: pl.DataFrame) -> pl.DataFrame:
    """From groups with their `log_errors`, for each candidate: its training rows tell, or else its hold-out rows.

    The median is the given value times `to_median`, over exp(`given_variance` / 2w).
    The mean is the given value times exp(`log_variance` / 2w).
    """
    n = pl.col("n_logs")
    weight = pl.col("weight_of_logs")
    is_holdout = pl.col("is_holdout")
    bias = ratio(pl.col("sum_log_error"), weight)
    variance = ratio(pl.col("sum_log_error2") - bias * pl.col("sum_log_error"), n).clip(0)
    # Medians have log errors that average 0. Means were raised by σ²/2 on all rows alike, or by σ²/2w on each.
    if_alike = -2 * bias
    if_by_weight = -2 * ratio(pl.col("sum_log_error"), n)
    # A fit makes that average exact on its training rows. On hold-out rows it varies by chance.
    chance = pl.when(is_holdout).then(3 * ratio(variance, weight).sqrt()).otherwise(1e-9)
    are_raised_alike = _is_near(if_alike, variance, 2 * chance)
    are_raised_by_weight = _is_near(if_by_weight, variance, 2 * chance * ratio(weight, n))
    are_means = (bias < -chance) & (are_raised_alike | are_raised_by_weight)
    misses_if_alike = (if_alike - variance).abs()
    misses_if_by_weight = (if_by_weight - _variance_without(if_by_weight)).abs()
    is_by_weight = misses_if_by_weight < misses_if_alike
    telling = groups.sort("is_holdout", pl.col("split") == "final").unique(CANDIDATE, keep="first")
    raised_by = pl.when(is_holdout).then(variance).when(is_by_weight).then(if_by_weight).otherwise(if_alike)
    return telling.filter(variance.is_finite()).select(
        *CANDIDATE,
        to_median=pl.when(are_means, ~is_by_weight).then((-raised_by / 2).exp()).otherwise(1.0),
        given_variance=pl.when(are_means, is_by_weight).then(raised_by).otherwise(0.0),
        log_variance=pl.when(are_means).then(0.0).otherwise(variance),
    )


def _is_near(implied: pl.Expr, variance: pl.Expr, slack: pl.Expr) -> pl.Expr:
    return implied.is_between(variance / 2, 2 * variance + slack)


def _variance_without(raised_by: pl.Expr) -> pl.Expr:
    """Σ w (e + raised_by / 2w)² / n."""
    cross_term = raised_by * pl.col("unweighted_log_error")
    squares = pl.col("sum_log_error2") + cross_term + raised_by**2 / 4 * pl.col("sum_inverse_weight")
    return ratio(squares, pl.col("n_logs"))
