"""Each row's prediction and error, from whichever of y, fitted and residual its table stores."""

from collections.abc import Collection

import polars as pl

from modelrank.scan.plan.batches import Batch
from modelrank.scan.plan.tasks import Task
from modelrank.stats.families import mean_over_median


def errors_from(columns: Collection[str]) -> dict[str, pl.Expr]:
    """`error`, and `fitted` where it is not stored. Without a stored y, the residual has the more digits."""
    y = pl.col("y")
    fitted = pl.col("fitted")
    residual = pl.col("residual")
    if "residual" not in columns:
        return {"error": y - fitted}
    if "fitted" not in columns:
        return {"error": residual, "fitted": y - residual}
    if "given_y" not in columns:
        return {"error": residual}
    return {
        "error": pl.when(pl.col("given_y").is_not_null()).then(y - fitted).fill_null(residual),
        "fitted": fitted.fill_null(y - residual),
    }


def medians_and_means(columns: Collection[str], batch: Batch, task: Task) -> dict[str, pl.Expr]:
    """Follows `errors_from`. For a lognormal fit, `fitted` and `error` become its mean's, and `median` is added."""
    if not (task.traits.is_lognormal[batch.members]).any():
        return {}
    weight = pl.col("sample_weight") if "sample_weight" in columns else 1.0
    fitted, error = _scaled(mean_over_median(batch.column_of(task.traits.log_variance), weight))
    as_given = mean_over_median(batch.column_of(task.traits.given_variance), weight)
    median, median_error = _scaled(pl.lit(batch.column_of(task.traits.to_median)) / as_given)
    return {"fitted": fitted, "error": error, "median": median, "median_error": median_error}


def with_predictions(rows: pl.DataFrame, batch: Batch, task: Task) -> pl.DataFrame:
    """With `fitted` and `error` as the sums see them."""
    rows = rows.with_columns(**errors_from(rows.columns))
    return rows.with_columns(**medians_and_means(rows.columns, batch, task))


def _scaled(factor: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
    """A prediction and its error. A factor of 1 changes no bit of either."""
    fitted = pl.col("fitted")
    return fitted * factor, pl.col("error") - fitted * (factor - 1)
