"""The rules on whole segments, once their candidates are ranked."""

import polars as pl

from modelrank.contract.rules import Rule, Rulebook
from modelrank.model.tables import DataFrame, Published, Table, optional


class _Outcome(Table):
    segment: pl.String
    model_id: pl.String = optional()
    ranked_by: pl.String
    n_ranked: pl.Int64
    flags: pl.String


_SEGMENTS = Rulebook(
    _Outcome,
    [
        Rule(
            "nothing_to_rank",
            pl.col("n_ranked") == 0,
            pl.format("no candidate has a value for {} ({})", "ranked_by", "flags"),
            "Supply what the criterion needs, or rank by another. Test rows alone are ranked by holdout_r2.",
        )
    ],
)


def segment_violations(table: DataFrame[Published]) -> pl.DataFrame:
    """A segment whose candidates are all excluded has been reported already."""
    flags = pl.col("flags").explode().drop_nulls().unique().sort().str.join(", ")
    admitted = table.filter(~pl.col("flags").list.contains("excluded"))
    segments = admitted.group_by("segment").agg(pl.first("ranked_by"), n_ranked=pl.col("rank").count(), flags=flags)
    return _SEGMENTS.violations(segments.with_columns(model_id=None))
