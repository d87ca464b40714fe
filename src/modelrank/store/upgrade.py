"""Reads the tables of stored format 1 as format 2. Format 1 knew least squares alone, and always chose rank 1."""

from collections.abc import Callable, Sequence

import polars as pl

from modelrank.model.labels import free_name
from modelrank.model.result import BINS

# In SQL, since DuckDB reads the history of selections by itself.
ADDED_COLUMNS = {
    "hqic": "cast(null as double)",
    "edf": "cast(n_predictors + cast(has_intercept as bigint) as double)",
    "n_parameters": "cast(n_predictors + cast(has_intercept as bigint) + 1 as double)",
    "deviance": "rss",
    "null_deviance": "tss",
    "d2": "r2",
    "loo_deviance": "press",
    "holdout_deviance": "cast(null as double)",
    "holdout_d2": "holdout_r2",
    "dispersion": "sigma * sigma",
    "actual_to_expected": "cast(null as double)",
    "p_behind": "cast(null as double)",
    "reason": "case when selected then 'best' end",
    "family": "cast(null as varchar)",
    "loss": "'squared'",
    "terms": "cast(null as varchar[])",
}
WINNERS = {
    **dict.fromkeys(("run_id", "segment", "model_id", "reason", "previous_model_id"), pl.String),
    "previous_may_stay": pl.Boolean,
    "previous_margin": pl.Float64,
    "previous_p_behind": pl.Float64,
    "previous_p_ahead": pl.Float64,
}


def renamed_segment_columns(by: Sequence[str]) -> dict[str, str]:
    """Those whose names the table now uses itself."""
    return {name: free_name(name, by, list(ADDED_COLUMNS)) for name in by if name.lower() in ADDED_COLUMNS}


def upgraded(table: str, read: Callable[[str], pl.DataFrame], by: Sequence[str]) -> pl.DataFrame:
    if table == "selection":
        added = (
            read(table)
            .rename(renamed_segment_columns(by))
            .with_columns(pl.sql_expr(sql).alias(name) for name, sql in ADDED_COLUMNS.items())
        )
        return added.drop("run_id", "as_of").hstack(added["run_id", "as_of"])
    if table == "winners":
        return pl.concat(
            [pl.DataFrame(schema=WINNERS), read(table).with_columns(reason=pl.lit("best"))], how="diagonal"
        )
    if table == "details":
        unknown = dict.fromkeys(("p_behind_selected", "p_ahead_of_selected", "null_pvalue"), pl.lit(None, pl.Float64))
        return (
            read(table)
            .rename({"adj_r2_order": "size_order"})
            .with_columns(
                **unknown,
                size_criterion=pl.lit("adj_r2"),
                size_score=read("selection")["adj_r2"],
                is_about_zero=~read("selection")["has_intercept"],
            )
        )
    return pl.DataFrame(schema=BINS[table]) if table == "bands" else read(table)
