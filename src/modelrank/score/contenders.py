"""Which candidates the data cannot separate from the best predictor. docs/methods.md gives the method."""

from functools import cache

import numpy as np
import polars as pl

from modelrank.core.ordering import abreast
from modelrank.core.positions import Ints
from modelrank.core.tables import Comparison, DataFrame, Ranks, Scores
from modelrank.score.paired_test import PairedTest
from modelrank.stats.arithmetic import FLOAT_NOISE, SEGMENT_INDEX, floats, ratio

_LEVEL = 0.05
_LEAST_EVIDENCE = 8
_LOSS = pl.col("unseen_loss")
_TESTED_LOSS = pl.col("tested_loss")
_P_WORSE = pl.col("p_worse")
_ON_HOLDOUT = pl.col("compares_holdout")
_N = pl.when(_ON_HOLDOUT).then("n_holdout").otherwise("n")


def _is_clearly_worse(adjusted_p: pl.Expr, loss: pl.Expr, other_loss: pl.Expr) -> pl.Expr:
    """The one definition: surely worse, and by more than a negligible share. Null where the p-value is."""
    matters = _N * ratio(loss, other_loss).log() >= _LEAST_EVIDENCE
    return pl.when(adjusted_p.is_not_null()).then((adjusted_p < _LEVEL) & matters.fill_null(False))


def compare(scores: DataFrame[Scores], ranks: DataFrame[Ranks], test: PairedTest) -> DataFrame[Comparison]:
    tested = floats(
        tested_loss=test.loss,
        p_worse=(test.least_p * test.allowance).clip(0, 1),
        p_behind=test.against(_marked_rows(ranks["rank"] == 1, test.segment)).p_behind,
        margin=test.margin(_LEVEL),
        earlier_loss=test.halves[:, 0],
        later_loss=test.halves[:, 1],
    )
    frame = abreast(scores, ranks[["rank"]], tested)
    for columns in _comparing():
        frame = frame.with_columns_seq(**columns)
    return Comparison.of(frame)


@cache
def _comparing() -> list[dict[str, pl.Expr]]:
    """Each set of columns reads those before it."""
    # Verdicts among the rest would mislead where a row of leverage 1 keeps the top candidate from the test.
    top_is_lost = (pl.col("rank").eq_missing(1) & pl.col("has_unit_leverage") & _TESTED_LOSS.is_null()).any()
    has_rivals = pl.col("has_rivals")
    is_alone = (_TESTED_LOSS.count().over(SEGMENT_INDEX) == 1) & has_rivals
    can_be_left_out = pl.col("has_leverage") & pl.col("loss_dispersion").is_not_null()
    has_unseen_rows = pl.when(_ON_HOLDOUT).then(pl.col("n_holdout").is_not_null()).otherwise(can_be_left_out)
    if_tested = pl.when(_TESTED_LOSS.is_not_null())
    best = pl.col("best")
    best_tested = pl.col("best_tested")
    lacks_a_test = has_unseen_rows.any().over(SEGMENT_INDEX) & _P_WORSE.is_null()
    return [
        {"has_rivals": (~pl.col("excluded")).sum().over(SEGMENT_INDEX) > 1},
        {
            "tested_loss": pl.when((_ON_HOLDOUT | ~top_is_lost.over(SEGMENT_INDEX)) & ~is_alone).then(_TESTED_LOSS),
            "unseen_loss": pl.when(_ON_HOLDOUT).then("holdout_deviance").otherwise("loo_deviance"),
        },
        {"best": _LOSS.min().over(SEGMENT_INDEX), "best_tested": _TESTED_LOSS.min().over(SEGMENT_INDEX)},
        {"p_worse": if_tested.then(pl.when(_is_as_good(_TESTED_LOSS, best_tested)).then(1.0).otherwise(_P_WORSE))},
        {"contender": ~_is_clearly_worse(_P_WORSE, _TESTED_LOSS, best_tested)},
        {
            "is_negligibly_worse": pl.col("contender") & (_P_WORSE < _LEVEL),
            "p_behind": pl.when(_TESTED_LOSS.is_not_null(), pl.col("rank").ne_missing(1)).then("p_behind"),
            "is_untested": lacks_a_test & ~pl.col("excluded") & has_rivals,
            "earlier_loss": pl.when(_LOSS.is_finite()).then("earlier_loss"),
            "later_loss": pl.when(_LOSS.is_finite()).then("later_loss"),
            "gap": pl.when(_is_as_good(_LOSS, best)).then(0.0).otherwise(ratio(_LOSS, best) - 1),
            "gap_margin": pl.when(_TESTED_LOSS.is_not_null(), best_tested > 0).then(
                ratio(pl.col("margin"), best_tested)
            ),
        },
    ]


def _is_as_good(loss: pl.Expr, least: pl.Expr) -> pl.Expr:
    return loss <= least * (1 + FLOAT_NOISE)


def against_marked(is_marked: pl.Series, candidates: pl.DataFrame, test: PairedTest) -> pl.DataFrame:
    """How each candidate stands against the one that is marked in its segment. All is null without a test.

    `p_behind` and `p_ahead` are those of the pair alone. `is_clearly_behind` and `is_clearly_ahead` allow for the
    rivals, so that no contender is clearly behind. `standard_error` is that of the difference in total loss.
    """
    marked_rows = _marked_rows(is_marked, test.segment)
    duels = test.against(marked_rows)
    marked = marked_rows[test.segment]
    tested = floats(
        tested_loss=test.loss,
        marked_loss=test.loss[marked],
        p_behind=duels.p_behind,
        p_ahead=duels.p_ahead,
        standard_error=duels.error,
        behind=duels.p_behind * test.allowance,
        ahead=duels.p_ahead * test.allowance[marked],
        marked_p_worse=candidates["p_worse"].to_numpy()[marked],
    )
    return abreast(candidates["p_worse", "compares_holdout", "n", "n_holdout"], tested).select_seq(_dueling())


@cache
def _dueling() -> list[pl.Expr]:
    marked_loss = pl.col("marked_loss")
    behind = pl.max_horizontal("behind", _P_WORSE)
    ahead = pl.max_horizontal("ahead", "marked_p_worse")
    if_tested = pl.when(_P_WORSE.is_not_null(), pl.col("p_behind").is_not_null())
    return [
        if_tested.then(pl.col("p_behind", "p_ahead", "standard_error")).name.keep(),
        if_tested.then(_is_clearly_worse(behind, _TESTED_LOSS, marked_loss)).alias("is_clearly_behind"),
        if_tested.then(_is_clearly_worse(ahead, marked_loss, _TESTED_LOSS)).alias("is_clearly_ahead"),
    ]


def _marked_rows(is_marked: pl.Series, segment: Ints) -> Ints:
    """For each segment, the row of its marked candidate, or -1."""
    rows = np.full(segment[-1] + 1, -1)
    marked = is_marked.arg_true().to_numpy()
    rows[segment[marked]] = marked
    return rows
