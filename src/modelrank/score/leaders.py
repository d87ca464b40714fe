"""Names each segment's *leaders*, the few candidates that a review looks at, and gives a result their diagnostics."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeVar

import polars as pl

from modelrank.core.labels import CANDIDATE
from modelrank.core.result import Result
from modelrank.stats.arithmetic import SEGMENT_INDEX

AnyResult = TypeVar("AnyResult", bound=Result)


def leaders_of(result: Result) -> pl.DataFrame:
    """A row for each leader: the `split` to look at, its `place` from 0, and the `first_id`, which has place 0.

    The choice comes first, then the incumbent, the baseline and the best-ranked other. So its rival has place 1.
    """
    has_holdout = pl.col("n_holdout").fill_null(0) > 0
    is_chosen = pl.col("selected")
    # A choice without hold-out rows beside rivals that have some is looked at on its training rows.
    uses_holdout = (is_chosen & has_holdout).any().over(SEGMENT_INDEX)
    precedence = (
        pl.when(is_chosen)
        .then(0)
        .when("is_incumbent")
        .then(1)
        .when(pl.col("model_id") == pl.lit(result.settings.baseline, pl.String))
        .then(2)
        .when(pl.col("rank") == pl.when(~is_chosen).then("rank").min().over(SEGMENT_INDEX))
        .then(3)
    )
    return (
        result.workings.lazy()
        .filter(~pl.col("excluded"), is_chosen.any().over(SEGMENT_INDEX))
        .filter(has_holdout | ~uses_holdout)
        .select(
            *CANDIDATE,
            SEGMENT_INDEX,
            precedence=precedence,
            split=pl.when(uses_holdout).then(pl.lit("holdout")).fill_null("train"),
        )
        .drop_nulls("precedence")
        .sort(SEGMENT_INDEX, "precedence")
        .with_columns(
            place=pl.int_range(pl.len()).over(SEGMENT_INDEX), first_id=pl.first("model_id").over(SEGMENT_INDEX)
        )
        .collect(engine="in-memory")
    )


def with_diagnostics(result: AnyResult, tables: Mapping[str, pl.DataFrame]) -> AnyResult:
    """`gini` becomes a column of the selection table."""
    if "gini" not in tables:
        return replace(result, diagnostics=tables)
    gini = result.workings.select(CANDIDATE).join(tables["gini"], on=CANDIDATE, how="left", maintain_order="left")
    return replace(
        result,
        table=result.table.with_columns(gini["gini"]),
        workings=result.workings.with_columns(gini["gini"]),
        diagnostics={name: table for name, table in tables.items() if name != "gini"},
    )


def still_fitting(earlier: Result, leaders: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """Those diagnostics of an earlier choice that are about these leaders too."""
    if not earlier.diagnostics:
        return {}
    pair = {"segment": "segment", "model_id": "first_id", "rival_id": "model_id"}
    due = {
        "double_lift": leaders.filter(place=1).select(**pair),
        "challenger_lift": leaders.filter(pl.col("place") > 1).select(**pair),
        **dict.fromkeys(("residual_bins", "series"), leaders.filter(place=0).select(CANDIDATE)),
    }
    tables = {**earlier.diagnostics, "gini": earlier.workings.select(*CANDIDATE, "gini")}
    duels = [name for name in ("double_lift", "challenger_lift") if name in tables]
    if duels:  # a challenger may have become the rival
        tables |= dict.fromkeys(duels, pl.concat(tables[name] for name in duels).sort("segment", maintain_order=True))
    fitting = {}
    for name, table in tables.items():
        keys = due.get(name, leaders.select(CANDIDATE))
        fitting[name] = table.join(keys, on=keys.columns, how="semi", maintain_order="left")
    return fitting
