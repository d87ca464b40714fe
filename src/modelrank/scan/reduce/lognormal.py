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
}


def log_errors(task: Task) -> pl.DataFrame:
    """For each member, the sums of its errors on the log scale."""
    totals = Totals(_SUMS, len(task.members))
    with np.errstate(all="ignore"):
        for rows, batch in unmatched_rows(task):
            totals.add(rows, batch.members, batch.lengths)
    return pl.DataFrame({"group": task.members.groups, **totals.values})


def lognormal_traits(groups: pl.DataFrame) -> pl.DataFrame:
    """From groups with their `log_errors`, for each candidate: its training rows tell, or else its test rows.

    The median is `to_median` times the given value. The mean is the given value times exp(`log_variance` / 2w).
    """
    n = pl.col("n_logs")
    bias = ratio(pl.col("sum_log_error"), pl.col("weight_of_logs"))
    variance = ratio(pl.col("sum_log_error2") - bias * pl.col("sum_log_error"), n).clip(0)
    # Medians have errors that average 0 on the log scale, and means have errors that average -σ²/2.
    bias_of_means = -ratio(variance * n, 2 * pl.col("weight_of_logs"))
    # A fit makes that average exact on its training rows. On test rows it varies by chance.
    chance = pl.when("is_test").then(2 * ratio(variance, pl.col("weight_of_logs")).sqrt()).otherwise(1e-9)
    are_means = (bias < bias_of_means / 2) & (bias < -chance) & (bias > 2 * bias_of_means - chance)
    to_median = pl.when("is_test").then(bias_of_means).otherwise(bias).exp()
    telling = groups.sort("is_test", pl.col("split") == "final").unique(CANDIDATE, keep="first")
    return telling.filter(variance.is_finite()).select(
        *CANDIDATE,
        to_median=pl.when(are_means).then(to_median).otherwise(1.0),
        log_variance=pl.when(are_means).then(0.0).otherwise(variance),
    )
