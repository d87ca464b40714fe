"""Reads the tables of earlier stored formats as today's."""

from collections.abc import Callable, Sequence

import polars as pl

from modelrank.core.labels import free_name
from modelrank.core.result import BINS

# Format 1 knew least squares alone, and always chose rank 1.
_ADDED_IN_2 = {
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
# What each format added to the selection table. In SQL, since DuckDB reads the history of selections by itself.
_ADDED = {2: _ADDED_IN_2}
FORMAT_VERSION = max(_ADDED)
_WINNERS = {
    **dict.fromkeys(("run_id", "segment", "model_id", "reason", "previous_model_id"), pl.String),
    "previous_may_stay": pl.Boolean,
    "previous_margin": pl.Float64,
    "previous_p_behind": pl.Float64,
    "previous_p_ahead": pl.Float64,
}


def added_since(version: int) -> dict[str, str]:
    return {name: sql for later, columns in _ADDED.items() if later > version for name, sql in columns.items()}


def renamed_segment_columns(version: int, by: Sequence[str]) -> dict[str, str]:
    """Those whose names the table now uses itself."""
    added = list(added_since(version))
    return {name: free_name(name, by, added) for name in by if name.lower() in added}


def upgraded(table: str, version: int, read: Callable[[str], pl.DataFrame], by: Sequence[str]) -> pl.DataFrame:
    if table == "selection" and version < FORMAT_VERSION:
        stored = read(table).rename(renamed_segment_columns(version, by))
        added = stored.with_columns(pl.sql_expr(sql).alias(name) for name, sql in added_since(version).items())
        return added.drop("run_id", "as_of").hstack(added["run_id", "as_of"])
    if version > 1:
        return read(table)
    if table == "winners":
        return pl.concat(
            [pl.DataFrame(schema=_WINNERS), read(table).with_columns(reason=pl.lit("best"))], how="diagonal"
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
