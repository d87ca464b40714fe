"""Joins what the steps found into the tables that are published."""

import polars as pl

from modelrank.core.labels import CANDIDATE
from modelrank.core.tables import Choice, Comparison, DataFrame, Details, NestedTests, Published, Ranks, Scores
from modelrank.score.ranking import placed
from modelrank.stats.families import IS_GAUSSIAN
from modelrank.stats.figures import CRITERIA
from modelrank.stats.flags import FLAGS

_FLAGS = pl.concat_list(pl.when(FLAGS[name].holds).then(pl.lit(name)) for name in sorted(FLAGS)).list.drop_nulls()


def before_the_choice(
    scores: DataFrame[Scores], ranks: DataFrame[Ranks], comparison: DataFrame[Comparison]
) -> pl.DataFrame:
    """The published columns that `require` may read."""
    found = scores.hstack([*ranks, *comparison]).with_columns(is_eligible=True).with_columns(flags=_FLAGS)
    return found.select(name for name in Published.types() if name in found.columns)


def selection_table(
    scores: DataFrame[Scores],
    ranks: DataFrame[Ranks],
    comparison: DataFrame[Comparison],
    is_eligible: pl.Series,
    choice: DataFrame[Choice],
    nested: DataFrame[NestedTests],
) -> DataFrame[Published]:
    found = scores.hstack([*ranks, *comparison, is_eligible.alias("is_eligible"), *choice, *nested])
    ordered = (
        found.lazy().with_columns(flags=_FLAGS).sort("segment", "rank", "n_parameters", "model_id", nulls_last=True)
    )
    return Published.of(ordered)


def details(
    scores: DataFrame[Scores],
    comparison: DataFrame[Comparison],
    choice: DataFrame[Choice],
    ranked_by: str,
    table: pl.DataFrame,
) -> DataFrame[Details]:
    """Row for row with the table. Ties are settled here as in a ranking."""
    criterion = CRITERIA[ranked_by]
    is_least_squares = scores.select(
        ((pl.col("loss") == "squared") & IS_GAUSSIAN & pl.col("declared_log_lik").is_null()).all()
    ).item()
    on_training_rows = scores["adj_r2"].count() > 0
    size_criterion = CRITERIA["adj_r2"] if is_least_squares and on_training_rows else criterion
    verdicts = [
        each
        for each in CRITERIA.values()
        if each in (criterion, size_criterion)
        or (scores[each.name].count() and (is_least_squares or not each.judges_squares))
    ]
    places = [placed(scores, each).select("place").collect(engine="in-memory") for each in verdicts]
    wins = (
        pl.when(
            pl.col(each.name).is_not_null()
            & (place["place"] == 1)
            & (pl.col("likelihoods_compare") | (each.needs != "likelihood"))
        ).then(pl.lit(each.name))
        for each, place in zip(verdicts, places, strict=True)
    )
    in_squares = (pl.col("loss") == "squared") & pl.col("squares_add_up").is_not_null() & ~pl.col("has_exposure")
    found = scores.hstack([*comparison, *choice]).with_columns(
        best_on=pl.concat_list(wins).list.drop_nulls(),
        size_order=places[verdicts.index(size_criterion)]["place"],
        size_criterion=pl.lit(size_criterion.name),
        size_score=size_criterion.name,
        is_about_zero=in_squares & ~pl.col("has_intercept"),
        explained=pl.when(in_squares).then("explained").otherwise(pl.col("null_deviance") - pl.col("deviance")),
        total=pl.when(in_squares).then("total").otherwise("null_deviance"),
    )
    return Details.of(table.select(CANDIDATE).join(found, on=CANDIDATE, maintain_order="left"))
