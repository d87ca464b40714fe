"""Orders each segment's candidates on a criterion."""

from functools import cache

import numpy as np
import polars as pl

from modelrank.core.ordering import abreast, in_order_of
from modelrank.core.positions import Ints, Mask
from modelrank.core.tables import DataFrame, Ranks, Scores
from modelrank.stats.arithmetic import FLOAT_NOISE, SEGMENT_INDEX
from modelrank.stats.figures import CRITERIA, Criterion

_LAST_BITS = 4e-16
_PENALTY = pl.col("penalty")
"""The score, turned so that less is better."""
_DELTA = pl.when(pl.col("best") == _PENALTY).then(0.0).otherwise((_PENALTY - pl.col("best")).clip(0))


def _is_as_before(name: str) -> pl.Expr:
    return pl.col(name).eq_missing(pl.col(name).shift())


# On sorted rows. A candidate is tied with the one before if noise explains the gap.
_IS_NEAR = (_PENALTY.is_finite() & (_PENALTY - _PENALTY.shift() <= pl.col("noise"))).fill_null(False)
_JOINS_A_TIE = (_IS_NEAR | _is_as_before("penalty")) & _is_as_before(SEGMENT_INDEX) & _is_as_before("is_imperfect")


def rank_on(scores: DataFrame[Scores]) -> DataFrame[Ranks]:
    """Each segment on the criterion that its `ranked_by` names."""
    names = scores["ranked_by"].unique()
    scored = scores.select_seq(_scored_by_segment(frozenset(names)))
    found = abreast(_placed(scores, scored), scores["excluded", "ranked_by"])
    needs = pl.coalesce(pl.when(ranked_by=name).then(pl.lit(CRITERIA[name].needs)) for name in names)
    return Ranks.of(
        found.with_columns_seq(
            rank=pl.when(_PENALTY.is_not_null()).then("place"),
            lacks=pl.when(_PENALTY.is_null() & ~pl.col("excluded")).then(needs),
        )
    )


def placed(scores: pl.DataFrame, criterion: Criterion) -> pl.DataFrame:
    """For each candidate, in the order given: its `place` in its segment, `delta` and `is_tied`."""
    return _placed(scores, scores.select_seq(**_scored_on(criterion)))


@cache
def _scored_by_segment(names: frozenset[str]) -> list[pl.Expr]:
    of_each = {name: _scored_on(CRITERIA[name]) for name in names}
    return [
        pl.coalesce(pl.when(ranked_by=name).then(found[column]) for name, found in of_each.items()).alias(column)
        for column in ("penalty", "noise", "is_imperfect")
    ]


def _scored_on(criterion: Criterion) -> dict[str, pl.Expr]:
    value = pl.coalesce(criterion.name, criterion.orders_as or criterion.name)
    has_error = pl.col(criterion.error).ne_missing(0) if criterion.error else pl.lit(True)
    return {
        "penalty": -value if criterion.higher_is_better else value,
        "noise": FLOAT_NOISE * criterion.sensitivity.abs() + _LAST_BITS * value.abs(),
        "is_imperfect": value.is_null() | has_error,
    }


def _placed(scores: pl.DataFrame, scored: pl.DataFrame) -> pl.DataFrame:
    rows = abreast(scores[[SEGMENT_INDEX]], scored).with_row_index("row")
    in_order = in_order_of(rows, [SEGMENT_INDEX, "is_imperfect", "penalty"])
    order = in_order["row"].to_numpy()
    joins_a_tie, joins_a_segment = in_order.select_seq(_JOINS_A_TIE, _is_as_before(SEGMENT_INDEX))
    tie = _first_rows(joins_a_tie.to_numpy())
    top = _first_rows(joins_a_segment.to_numpy())
    is_tied = np.bincount(tie)[tie] > 1
    if is_tied.any():  # fewer parameters come first, and then the id decides
        tied = scores["n_parameters", "model_id"][order[is_tied]].with_columns(tie=tie[is_tied], row=order[is_tied])
        order = order.copy()
        order[is_tied] = in_order_of(tied, ["tie", "n_parameters", "model_id"])["row"].to_numpy()

    turn = np.empty(len(order), dtype=np.int64)  # where each candidate stands in that order
    turn[order] = np.arange(len(order))
    # All of a tie get the score of its first.
    penalties = in_order["penalty"]
    found = {
        "penalty": penalties[tie[turn]],
        "best": penalties[top[turn]],
        "place": turn - top[turn] + 1,
        "is_tied": is_tied[turn],
    }
    return pl.DataFrame(found).with_columns_seq(delta=_DELTA, is_tied=_PENALTY.is_not_null() & pl.col("is_tied"))


def _first_rows(joins_previous: Mask) -> Ints:
    """False, True, False, True, True gives 0, 0, 2, 2, 2."""
    return np.maximum.accumulate(np.where(joins_previous, 0, np.arange(len(joins_previous))))
