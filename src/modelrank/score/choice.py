"""Chooses each segment's candidate. Every later step reads `selected`, and none assumes that it is rank 1."""

import polars as pl

from modelrank.model.tables import Choice, DataFrame, Ranks


def choose(ranks: DataFrame[Ranks]) -> DataFrame[Choice]:
    return Choice.of(ranks.select(selected=pl.col("rank").eq_missing(1)))
