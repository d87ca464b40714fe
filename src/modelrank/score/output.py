"""Joins what the steps found into the tables that are published."""

import polars as pl

from modelrank.model.figures import CRITERIA
from modelrank.model.flags import FLAGS
from modelrank.model.labels import CANDIDATE
from modelrank.model.tables import Choice, Comparison, DataFrame, Details, NestedTests, Published, Ranks, Scores
from modelrank.score.ranking import placed


def selection_table(
    scores: DataFrame[Scores],
    ranks: DataFrame[Ranks],
    comparison: DataFrame[Comparison],
    choice: DataFrame[Choice],
    nested: DataFrame[NestedTests],
) -> DataFrame[Published]:
    flags = pl.concat_list(pl.when(FLAGS[name].holds).then(pl.lit(name)) for name in sorted(FLAGS)).list.drop_nulls()
    found = scores.hstack([*ranks, *comparison, *choice, *nested]).with_columns(flags=flags)
    return Published.of(found.sort("segment", "rank", "n_parameters", "model_id", nulls_last=True))


def details(scores: DataFrame[Scores], comparison: DataFrame[Comparison], table: pl.DataFrame) -> DataFrame[Details]:
    """Row for row with the table. Ties are settled here as in a ranking."""
    scored = [name for name in CRITERIA if name == "adj_r2" or scores[name].count()]
    places = dict(
        zip(scored, pl.collect_all(placed(scores, CRITERIA[name]).select("place") for name in scored), strict=True)
    )
    wins = (pl.when(pl.col(name).is_not_null() & (places[name]["place"] == 1)).then(pl.lit(name)) for name in scored)
    found = scores.with_columns(
        *comparison, best_on=pl.concat_list(wins).list.drop_nulls(), adj_r2_order=places["adj_r2"]["place"]
    )
    return Details.of(table.select(CANDIDATE).join(found, on=CANDIDATE, maintain_order="left"))
