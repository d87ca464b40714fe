"""Orders each segment's candidates on a criterion."""

import polars as pl

from modelrank.core.tables import DataFrame, Ranks, Scores
from modelrank.stats.arithmetic import FLOAT_NOISE
from modelrank.stats.figures import CRITERIA, Criterion

_LAST_BITS = 4e-16
_PENALTY = pl.col("penalty")
"""The score, turned so that less is better."""
_IS_IMPERFECT = pl.col("is_imperfect")


def rank_on(scores: DataFrame[Scores]) -> DataFrame[Ranks]:
    """Each segment on the criterion that its `ranked_by` names."""
    criteria = [CRITERIA[name] for name in scores["ranked_by"].unique()]
    of_each = {each.name: _scored_on(each) for each in criteria}
    columns = {
        column: pl.coalesce(pl.when(ranked_by=name).then(found[column]) for name, found in of_each.items())
        for column in ("penalty", "noise", "is_imperfect")
    }
    needs = scores["ranked_by"].replace_strict({each.name: each.needs for each in criteria})
    return Ranks.of(
        _placed(scores, columns).with_columns(
            rank=pl.when(_PENALTY.is_not_null()).then("place"),
            lacks=pl.when(_PENALTY.is_null() & ~scores["excluded"]).then(needs),
        )
    )


def placed(scores: pl.DataFrame, criterion: Criterion) -> pl.DataFrame:
    """For each candidate, in the order given: its `place` in its segment, `delta` and `is_tied`."""
    return _placed(scores, _scored_on(criterion))


def _scored_on(criterion: Criterion) -> dict[str, pl.Expr]:
    value = pl.col(criterion.name)
    has_error = pl.col(criterion.error).ne_missing(0) if criterion.error else pl.lit(True)
    return {
        "penalty": -value if criterion.higher_is_better else value,
        "noise": FLOAT_NOISE * criterion.sensitivity.abs() + _LAST_BITS * value.abs(),
        "is_imperfect": value.is_null() | has_error,
    }


def _placed(scores: pl.DataFrame, scored: dict[str, pl.Expr]) -> pl.DataFrame:
    rows = scores.lazy().select("segment", "model_id", size="n_parameters", row=pl.int_range(pl.len()), **scored)
    in_order = rows.sort("segment", _IS_IMPERFECT, _PENALTY, nulls_last=True)
    with_ties = in_order.with_columns(penalty=_of_the_first_in_a_tie(_PENALTY))
    best = _PENALTY.first().over("segment")
    return (
        with_ties.sort("segment", _IS_IMPERFECT, _PENALTY, "size", "model_id", nulls_last=True)
        .with_columns(
            place=pl.int_range(1, pl.len() + 1).over("segment"),
            delta=pl.when(best == _PENALTY).then(0.0).otherwise((_PENALTY - best).clip(0)),
            is_tied=_PENALTY.is_not_null() & (pl.len().over("segment", _IS_IMPERFECT, _PENALTY) > 1),
        )
        .sort("row")
        .collect(engine="in-memory")
    )


def _of_the_first_in_a_tie(value: pl.Expr) -> pl.Expr:
    """On sorted rows. A candidate is tied with the one before if noise explains the gap."""
    joins_previous = pl.all_horizontal(
        *(pl.col(name) == pl.col(name).shift() for name in ("segment", "is_imperfect")),
        _PENALTY.is_finite() & (_PENALTY - _PENALTY.shift() <= pl.col("noise")),
    )
    first_row = pl.when(~joins_previous.fill_null(False)).then(pl.int_range(pl.len())).forward_fill()
    return value.gather(first_row)
