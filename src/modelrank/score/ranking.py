"""Orders each segment's candidates on a criterion, and flags them."""

import polars as pl

from modelrank.score.criteria import CRITERIA, Criterion
from modelrank.score.division import ratio

_FLOAT_NOISE = 1e-12
_OVERFIT = 0.2
_PENALTY, _NOT_PERFECT = pl.col("penalty"), pl.col("not_perfect")


def ordered(candidates: pl.DataFrame, criterion: Criterion) -> pl.DataFrame:
    """Sorted by segment, best first. Adds `penalty`: the score, lower being better, the same for tied candidates."""
    score, squares = pl.col(criterion.name), pl.col(criterion.sum_of_squares)
    # Only scores made from rss depend on the number of parameters.
    peers = ["segment", "k"] if criterion.sum_of_squares == "rss" else ["segment"]
    joins_previous = pl.all_horizontal(
        *(pl.col(name).eq_missing(pl.col(name).shift()) for name in peers),
        squares - squares.shift() <= _FLOAT_NOISE * squares,
        score.is_not_null() & score.shift().is_not_null(),
    ).fill_null(False)
    penalty = -score if criterion.higher_is_better else score
    return (
        candidates.sort(*peers, score.is_null(), squares, "model_id")
        .with_columns(
            penalty=penalty.gather(pl.when(~joins_previous).then(pl.int_range(pl.len())).forward_fill()),
            not_perfect=score.is_null() | (squares != 0),
        )
        .sort("segment", _NOT_PERFECT, _PENALTY, "k", "model_id", nulls_last=True)
    )


def with_ranks(candidates: pl.DataFrame, criterion: Criterion) -> pl.DataFrame:
    is_ranked, best = _PENALTY.is_not_null(), _PENALTY.first().over("segment")
    ranked = ordered(candidates, criterion).with_columns(
        rank=pl.when(is_ranked).then(pl.int_range(1, pl.len() + 1).over("segment")),
        ranked_by=pl.lit(criterion.name),
        delta=pl.when(best == _PENALTY).then(0.0).otherwise((_PENALTY - best).clip(0)),
        is_tied=is_ranked & (pl.len().over("segment", _NOT_PERFECT, _PENALTY) > 1),
    )
    return ranked.with_columns(
        selected=pl.col("rank").eq_missing(1),
        akaike_weight=_akaike_weight("aicc" if criterion.name == "aicc" else "aic"),
        flags=_flags(criterion),
    )


def view_details(candidates: pl.DataFrame) -> pl.DataFrame:
    """What the views and the report need beside the table, row for row. Ties are settled here as in a ranking."""
    sums = {criterion.sum_of_squares for criterion in CRITERIA.values()}
    narrow = candidates.select("segment", "model_id", "k", *CRITERIA, *sums)
    wins = pl.concat(
        ordered(narrow.drop_nulls(name), criterion)
        .filter(pl.col("segment").is_first_distinct())
        .select("segment", "model_id", best_on=pl.lit(name))
        for name, criterion in CRITERIA.items()
    )
    places = ordered(narrow, CRITERIA["adj_r2"]).select(
        "segment", "model_id", adj_r2_order=pl.int_range(1, pl.len() + 1).over("segment")
    )
    best_on = wins.group_by("segment", "model_id").agg("best_on")
    details = candidates.select("segment", "model_id", "explained", "total", "gap", "gap_margin")
    for more in (best_on, places):
        details = details.join(more, on=["segment", "model_id"], how="left", maintain_order="left")
    return details


def _akaike_weight(name: str) -> pl.Expr:
    value = pl.col(name)
    lowest = value.min().over("segment")
    # Perfect fits all have a likelihood of infinity, so only their numbers of parameters tell them apart.
    extra = pl.col("k") - pl.when(value == lowest).then("k").min().over("segment")
    among_perfect = pl.when(value == lowest).then((-extra).exp()).when(value.is_not_null()).then(0.0)
    likelihood = pl.when(lowest.is_infinite()).then(among_perfect).otherwise((0.5 * (lowest - value)).exp())
    # A running sum adds in a fixed order.
    return ratio(likelihood, likelihood.cum_sum().max().over("segment"))


def _flags(criterion: Criterion) -> pl.Expr:
    is_in = ~pl.col("excluded")
    has_no_score = is_in & pl.col(criterion.name).is_null()
    has_no_training_rows = pl.col("n").is_null()
    conditions = {
        "excluded": ~is_in,
        "no_holdout": has_no_score & (not criterion.in_sample),
        "no_leverage": is_in & (criterion.name == "pred_r2") & pl.col("leverage_sum").is_null(),
        "no_residual_df": (pl.col("df_resid") <= 0)
        | (has_no_score & ((criterion.name == "aicc") & pl.col("aic").is_not_null()))
        | (has_no_score & criterion.in_sample & has_no_training_rows),
        "not_least_squares": ~pl.col("is_least_squares"),
        "overfit": pl.col("adj_r2") - pl.min_horizontal("pred_r2", "holdout_r2") > _OVERFIT,
        "perfect_fit": pl.col("is_perfect"),
        "rows_unverified": pl.col("rows_unverified"),
        "tied": pl.col("is_tied"),
        "unit_leverage": pl.col("has_unit_leverage"),
    }
    return pl.concat_list(pl.when(holds).then(pl.lit(flag)) for flag, holds in conditions.items()).list.drop_nulls()
