"""What the views and the report need beside the selection table. It is worked out only for a run that is stored."""

import polars as pl

from modelrank.core.tables import DataFrame, Details
from modelrank.score.ranking import placed
from modelrank.stats.arithmetic import SEGMENT_INDEX
from modelrank.stats.families import IS_GAUSSIAN
from modelrank.stats.figures import CRITERIA, Criterion
from modelrank.stats.flags import names_that_hold

_IS_SQUARED = pl.col("loss") == "squared"
_IS_LEAST_SQUARES = pl.col("is_least_squares")


def details(workings: pl.DataFrame) -> DataFrame[Details]:
    """Row for row with the table. Ties are settled here as in a ranking."""
    is_least_squares = (_IS_SQUARED & IS_GAUSSIAN & pl.col("declared_log_lik").is_null()).all().over(SEGMENT_INDEX)
    has_adj_r2 = is_least_squares & (pl.col("adj_r2").count().over(SEGMENT_INDEX) > 0)
    is_by_adj_r2 = has_adj_r2 & ~pl.col("ranks_holdout")
    found = workings.with_columns(
        is_least_squares=is_least_squares,
        size_criterion=pl.when(is_by_adj_r2).then(pl.lit("adj_r2")).otherwise("ranked_by"),
    )
    named = set(found["size_criterion"].unique())
    criteria = [
        each for each in CRITERIA.values() if (found[each.name].count() and not each.orders_as) or each.name in named
    ]
    places = {each.name: pl.lit(placed(found, each)["place"]) for each in criteria}
    wins = {each.name: (places[each.name] == 1) & _is_a_verdict(each) for each in criteria}
    in_squares = _IS_SQUARED & pl.col("squares_add_up").is_not_null() & ~pl.col("has_exposure")
    return Details.of(
        found.with_columns(
            best_on=names_that_hold(found, wins),
            size_order=pl.coalesce(pl.when(size_criterion=name).then(places[name]) for name in named),
            size_score=pl.coalesce(pl.when(size_criterion=name).then(name) for name in named),
            is_about_zero=in_squares & ~pl.col("has_intercept"),
            explained=pl.when(in_squares).then("explained").otherwise(pl.col("null_deviance") - pl.col("deviance")),
            total=pl.when(in_squares).then("total").otherwise("null_deviance"),
        )
    )


def _is_a_verdict(criterion: Criterion) -> pl.Expr:
    holds = pl.col(criterion.name).is_not_null()
    if criterion.judges_squares:
        holds &= _IS_LEAST_SQUARES | (pl.col("ranked_by") == criterion.name)
    if criterion.name == "holdout_mae":  # it favours medians, so it says little of the means of counts or claims
        holds &= pl.col("loss").is_in(["squared", "absolute"]) | (pl.col("ranked_by") == criterion.name)
    if criterion.needs == "likelihood":
        holds &= pl.col("likelihoods_compare")
    return holds
