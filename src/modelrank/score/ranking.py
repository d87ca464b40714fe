"""Orders each segment's candidates on a criterion."""

import polars as pl

from modelrank.core.tables import DataFrame, Ranks, Scores
from modelrank.core.validation import collected
from modelrank.stats.arithmetic import FLOAT_NOISE, SEGMENT_INDEX
from modelrank.stats.figures import CRITERIA, Criterion

_LAST_BITS = 4e-16
_PENALTY = pl.col("penalty")
"""The score, turned so that less is better."""
_IS_IMPERFECT = pl.col("is_imperfect")
_ROW = pl.int_range(pl.len())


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
    value = pl.coalesce(criterion.name, criterion.orders_as or criterion.name)
    has_error = pl.col(criterion.error).ne_missing(0) if criterion.error else pl.lit(True)
    return {
        "penalty": -value if criterion.higher_is_better else value,
        "noise": FLOAT_NOISE * criterion.sensitivity.abs() + _LAST_BITS * value.abs(),
        "is_imperfect": value.is_null() | has_error,
    }


def _placed(scores: pl.DataFrame, scored: dict[str, pl.Expr]) -> pl.DataFrame:
    rows = scores.lazy().select(SEGMENT_INDEX, "model_id", size="n_parameters", row=_ROW, **scored)
    in_order = rows.sort(SEGMENT_INDEX, _IS_IMPERFECT, _PENALTY, nulls_last=True)
    # A candidate is tied with the one before if noise explains the gap. All of a tie get the score of its first.
    is_near = _PENALTY.is_finite() & (_PENALTY - _PENALTY.shift() <= pl.col("noise"))
    is_same_kind = _is_as_before(pl.col(SEGMENT_INDEX)) & _is_as_before(_IS_IMPERFECT)
    tie = _first_row(is_same_kind & (is_near.fill_null(False) | _is_as_before(_PENALTY)))
    with_ties = in_order.with_columns(tie=tie, top=_first_row(_is_as_before(pl.col(SEGMENT_INDEX))))
    with_ties = with_ties.with_columns(penalty=_PENALTY.gather("tie"))
    best = _PENALTY.gather("top")
    shares_its_tie = _is_as_before(pl.col("tie")) | pl.col("tie").eq_missing(pl.col("tie").shift(-1))
    ranked = with_ties.sort("tie", "size", "model_id", nulls_last=True).select(
        "row",
        _PENALTY,
        place=_ROW - pl.col("top") + 1,
        delta=pl.when(best == _PENALTY).then(0.0).otherwise((_PENALTY - best).clip(0)),
        is_tied=_PENALTY.is_not_null() & shares_its_tie,
    )
    return collected(ranked.sort("row"))


def _is_as_before(value: pl.Expr) -> pl.Expr:
    return value.eq_missing(value.shift())


def _first_row(joins_previous: pl.Expr) -> pl.Expr:
    """On sorted rows. False, True, False, True, True gives 0, 0, 2, 2, 2."""
    return pl.when(~joins_previous).then(_ROW).forward_fill()
