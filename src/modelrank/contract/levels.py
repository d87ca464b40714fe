"""The rule that all candidates of a segment forecast the same quantiles."""

import polars as pl

from modelrank.contract.declared import with_usual
from modelrank.contract.rules import Breach, Rulebook
from modelrank.core.labels import CANDIDATE
from modelrank.core.tables import PerCandidate

_REMEDY = "An interval score averages over the levels, so keep only those that every model has, or leave this one out."


class _Levels(PerCandidate):
    lacking: pl.String
    extra: pl.String


_LEVELS = Rulebook(
    _Levels,
    [
        Breach("missing_rows", pl.col("lacking") != "", pl.format("lacks the quantiles {}", "lacking"), _REMEDY),
        Breach(
            "extra_rows", pl.col("extra") != "", pl.format("has the quantiles {}, which others lack", "extra"), _REMEDY
        ),
    ],
)


def level_violations(groups: pl.DataFrame) -> pl.DataFrame:
    """In each split, the set of most candidates is taken to be right, and on a draw the larger."""
    groups = groups.select(*CANDIDATE, "split", "level").drop_nulls()
    last = groups.select(pl.struct(*CANDIDATE, "split").rle_id().max()).item() or 0
    if groups.height >= (last + 1) * groups["level"].n_unique():  # each has every level
        return _LEVELS.violations(groups.clear())
    sets = groups.group_by(*CANDIDATE, "split").agg(own=pl.col("level").unique().sort().cast(pl.String))
    larger_first = -pl.col("usual").list.len().cast(pl.Int64)
    of_splits = sets.with_columns(usual="own").sort("split", *CANDIDATE).partition_by("split")
    sets = pl.concat(with_usual(each, "usual", larger_first) for each in of_splits)
    return _LEVELS.violations(
        sets.with_columns(
            lacking=pl.col("usual").list.set_difference("own").list.sort().list.join(", "),
            extra=pl.col("own").list.set_difference("usual").list.sort().list.join(", "),
        )
    )
