"""Which candidates the data cannot separate from the best predictor. docs/methods.md gives the method."""

import numpy as np
import polars as pl

from modelrank.core.positions import Floats, Ints
from modelrank.core.tables import Comparison, DataFrame, Ranks, Scores
from modelrank.score.paired_test import PairedTest
from modelrank.stats.arithmetic import FLOAT_NOISE, SEGMENT_INDEX, ratio

_LEVEL = 0.05
_LEAST_EVIDENCE = 8
_LOSS = pl.col("unseen_loss")
_TESTED_LOSS = pl.col("tested_loss")
_P_WORSE = pl.col("p_worse")
_ON_HOLDOUT = pl.col("compares_holdout")
_N = pl.when(_ON_HOLDOUT).then("n_holdout").otherwise("n")


def _is_clearly_worse(adjusted_p: pl.Expr, loss: pl.Expr, other_loss: pl.Expr) -> pl.Expr:
    """The one definition: surely worse, and by more than a negligible share. Null where the p-value is."""
    matters = pl.col("n") * ratio(loss, other_loss).log() >= _LEAST_EVIDENCE
    return pl.when(adjusted_p.is_not_null()).then((adjusted_p < _LEVEL) & matters.fill_null(False))


def compare(scores: DataFrame[Scores], ranks: DataFrame[Ranks], test: PairedTest) -> DataFrame[Comparison]:
    # Verdicts among the rest would mislead where a row of leverage 1 keeps the top candidate from the test.
    top_is_lost = (
        (pl.col("rank").eq_missing(1) & pl.col("has_unit_leverage") & _TESTED_LOSS.is_null()).any().over(SEGMENT_INDEX)
    )
    n_admitted = pl.col("n_admitted")
    is_alone = (_TESTED_LOSS.count().over(SEGMENT_INDEX) == 1) & (n_admitted > 1)
    frame = scores.with_columns(
        ranks["rank"],
        tested_loss=_column(test.loss),
        n_admitted=(~pl.col("excluded")).sum().over(SEGMENT_INDEX),
    )
    frame = frame.select(
        SEGMENT_INDEX,
        "rank",
        is_one_of_several=~pl.col("excluded") & (n_admitted > 1),
        tested_loss=pl.when((_ON_HOLDOUT | ~top_is_lost) & ~is_alone).then(_TESTED_LOSS),
        unseen_loss=pl.when(_ON_HOLDOUT).then("holdout_deviance").otherwise("loo_deviance"),
        has_unseen_rows=pl.when(_ON_HOLDOUT)
        .then(pl.col("n_holdout").is_not_null())
        .otherwise(pl.col("has_leverage") & pl.col("loss_dispersion").is_not_null()),
        n=_N,
    )
    if_tested = pl.when(_TESTED_LOSS.is_not_null())
    frame = frame.with_columns(best=_LOSS.min().over(SEGMENT_INDEX), best_tested=_TESTED_LOSS.min().over(SEGMENT_INDEX))
    best = pl.col("best")
    best_tested = pl.col("best_tested")
    is_best = _TESTED_LOSS <= best_tested * (1 + FLOAT_NOISE)
    frame = frame.with_columns(
        p_worse=pl.when(is_best).then(1.0).otherwise(if_tested.then(_column(test.least_p * test.allowance).clip(0, 1))),
        p_behind=if_tested.then(_column(test.against(_marked_rows(frame["rank"] == 1, test.segment)).p_behind)),
        margin=if_tested.then(_column(test.margin(_LEVEL))),
    )
    contender = ~_is_clearly_worse(_P_WORSE, _TESTED_LOSS, best_tested)
    lacks_a_test = pl.col("has_unseen_rows").any().over(SEGMENT_INDEX) & _P_WORSE.is_null()
    return Comparison.of(
        frame.with_columns(
            contender=contender,
            is_negligibly_worse=contender & (_P_WORSE < _LEVEL),
            p_behind=pl.when(pl.col("rank").ne_missing(1)).then("p_behind"),
            is_untested=lacks_a_test & pl.col("is_one_of_several"),
            earlier_loss=pl.when(_LOSS.is_finite()).then(_column(test.halves[:, 0])),
            later_loss=pl.when(_LOSS.is_finite()).then(_column(test.halves[:, 1])),
            gap=pl.when(_LOSS <= best * (1 + FLOAT_NOISE)).then(0.0).otherwise(ratio(_LOSS, best) - 1),
            gap_margin=pl.when(best_tested > 0).then(ratio(pl.col("margin"), best_tested)),
        )
    )


def against_marked(is_marked: pl.Series, candidates: pl.DataFrame, test: PairedTest) -> pl.DataFrame:
    """How each candidate stands against the one that is marked in its segment. All is null without a test.

    `p_behind` and `p_ahead` are those of the pair alone. `is_clearly_behind` and `is_clearly_ahead` allow for the
    rivals, so that no contender is clearly behind. `standard_error` is that of the difference in total loss.
    """
    marked_rows = _marked_rows(is_marked, test.segment)
    duels = test.against(marked_rows)
    frame = candidates.select(
        "p_worse",
        n=_N,
        tested_loss=_column(test.loss),
        allowance=_column(test.allowance),
        p_behind=_column(duels.p_behind),
        p_ahead=_column(duels.p_ahead),
        standard_error=_column(duels.error),
    )
    marked = frame["p_worse", "tested_loss", "allowance"][marked_rows[test.segment]]
    frame = frame.hstack(marked.select(pl.all().name.prefix("marked_")))
    marked_loss = pl.col("marked_tested_loss")
    behind = pl.max_horizontal(pl.col("p_behind") * pl.col("allowance"), _P_WORSE)
    ahead = pl.max_horizontal(pl.col("p_ahead") * pl.col("marked_allowance"), "marked_p_worse")
    if_tested = pl.when(_P_WORSE.is_not_null(), pl.col("p_behind").is_not_null())
    return frame.select(
        if_tested.then(pl.col("p_behind", "p_ahead", "standard_error")).name.keep(),
        is_clearly_behind=if_tested.then(_is_clearly_worse(behind, _TESTED_LOSS, marked_loss)),
        is_clearly_ahead=if_tested.then(_is_clearly_worse(ahead, marked_loss, _TESTED_LOSS)),
    )


def _marked_rows(is_marked: pl.Series, segment: Ints) -> Ints:
    """For each segment, the row of its marked candidate, or -1."""
    rows = np.full(segment[-1] + 1, -1)
    marked = is_marked.fill_null(False).arg_true().to_numpy()
    rows[segment[marked]] = marked
    return rows


def _column(values: Floats) -> pl.Expr:
    return pl.lit(pl.Series(values, nan_to_null=True))
