"""Which candidates the data cannot separate from the best predictor. docs/comparison.md gives the method."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from modelrank.core.tables import Comparison, DataFrame, Ranks, Scores
from modelrank.score.blocks import PairedTest
from modelrank.stats.arithmetic import FLOAT_NOISE, ratio

LEVEL = 0.05
_LEAST_EVIDENCE = 8
_MOST_RIVALS = 16
_LOSS = pl.col("unseen_loss")
_TESTED_LOSS = pl.col("tested_loss")
_P = pl.col("p")


def compare(scores: DataFrame[Scores], ranks: DataFrame[Ranks], test: PairedTest) -> DataFrame[Comparison]:
    on_test_rows = pl.col("holdout_deviance").is_not_null().any().over("segment")
    everyone = np.arange(scores.height)
    # Verdicts among the rest would mislead where a row of leverage 1 keeps the top candidate from the test.
    top_is_lost = (
        (pl.col("rank").eq_missing(1) & pl.col("has_unit_leverage") & _TESTED_LOSS.is_null()).any().over("segment")
    )
    n_admitted = (~pl.col("excluded")).sum().over("segment")
    is_alone = (_TESTED_LOSS.count().over("segment") == 1) & (n_admitted > 1)
    frame = scores.with_columns(ranks["rank"], tested_loss=pl.Series(test.loss, nan_to_null=True)).select(
        "segment",
        "rank",
        is_one_of_several=~pl.col("excluded") & (n_admitted > 1),
        tested_loss=pl.when((on_test_rows | ~top_is_lost) & ~is_alone).then(_TESTED_LOSS),
        unseen_loss=pl.when(on_test_rows).then("holdout_deviance").otherwise("loo_deviance"),
        has_unseen_rows=pl.when(on_test_rows)
        .then(pl.col("n_holdout").is_not_null())
        .otherwise(pl.col("has_leverage") & pl.col("loss_dispersion").is_not_null()),
        n=pl.when(on_test_rows).then("n_holdout").otherwise("n"),
    )
    rivals = _best_predictors(frame, test.segment)
    is_tested = frame["tested_loss"].is_not_null().to_numpy()
    frame = frame.with_columns(
        pl.Series(name, np.where(is_tested, values, np.nan), nan_to_null=True)
        for name, values in {
            "p": test.p_worse(everyone, rivals),
            "p_behind": test.p_worse(everyone, row_of(frame["rank"] == 1, test.segment)[:, None]),
            "margin": test.margin(everyone, rivals[:, 0], LEVEL),
        }.items()
    )
    best = _LOSS.min().over("segment")
    best_tested = _TESTED_LOSS.min().over("segment")
    # Holm's steps: each candidate that is ruled out leaves one comparison fewer to allow for.
    n_left = (_P.count() - 1 - pl.int_range(pl.len())).clip(1)
    holm = (_P * n_left).cum_max().over("segment", order_by=_P.fill_null(2)).clip(None, 1)
    frame = frame.with_columns(
        p_worse=pl.when(_TESTED_LOSS <= best_tested * (1 + FLOAT_NOISE)).then(1.0).otherwise(holm)
    )
    is_out = (pl.col("p_worse") < LEVEL) & (pl.col("n") * ratio(_TESTED_LOSS, best_tested).log() >= _LEAST_EVIDENCE)
    return Comparison.of(
        frame.with_columns(
            contender=pl.when(_P.is_not_null()).then(~is_out.fill_null(False)),
            p_behind=pl.when(pl.col("rank").ne_missing(1)).then("p_behind"),
            is_untested=pl.col("has_unseen_rows").any().over("segment") & _P.is_null() & pl.col("is_one_of_several"),
            earlier_loss=pl.when(_LOSS.is_finite()).then(pl.Series(test.halves[:, 0], nan_to_null=True)),
            later_loss=pl.when(_LOSS.is_finite()).then(pl.Series(test.halves[:, 1], nan_to_null=True)),
            gap=pl.when(_LOSS <= best * (1 + FLOAT_NOISE)).then(0.0).otherwise(ratio(_LOSS, best) - 1),
            gap_margin=pl.when(best_tested > 0).then(ratio(pl.col("margin"), best_tested)),
        )
    )


def against_marked(is_marked: pl.Series, candidates: pl.DataFrame, test: PairedTest) -> pl.DataFrame:
    """How each candidate stands against the one that is marked in its segment.

    The columns are `p_behind`, `p_ahead`, `is_clearly_behind` and `standard_error`, all null without a test.
    """
    everyone = np.arange(candidates.height)
    marked = row_of(is_marked, test.segment)
    tests = {"p_behind": test.p_worse(everyone, marked[:, None]), "p_ahead": test.p_worse(marked, everyone[:, None])}
    is_tested = candidates["contender"].is_not_null()
    tests["standard_error"] = test.standard_error(everyone, marked)
    n_rivals = np.bincount(test.segment, is_tested.to_numpy())[test.segment] - 1
    n = candidates.select(pl.coalesce("n_holdout", "n")).to_series().to_numpy()
    with np.errstate(all="ignore"):
        matters = n * np.log(test.loss / test.loss[marked]) >= _LEAST_EVIDENCE
    is_clear = (pl.col("p_behind") * pl.Series(n_rivals.clip(1)) < LEVEL) & pl.Series(matters)
    found = pl.DataFrame(tests, nan_to_null=True)
    found = found.with_columns(is_clearly_behind=pl.when(pl.col("p_behind").is_not_null()).then(is_clear))
    return found.select(pl.when(is_tested).then(pl.all()).name.keep())


def row_of(is_it: pl.Series, segment: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each candidate, the row of the one that is marked in its segment, or else its own."""
    rows = np.full(segment[-1] + 1, -1)
    marked = is_it.fill_null(False).arg_true().to_numpy()
    rows[segment[marked]] = marked
    return np.where(rows[segment] < 0, np.arange(len(segment)), rows[segment])


def _best_predictors(frame: pl.DataFrame, segment: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each candidate, the rows of its segment's best few, in order. Where there are fewer, the last repeats."""
    loss = frame["tested_loss"].to_numpy()
    order = np.lexsort((loss, segment))
    starts = np.flatnonzero(np.diff(segment, prepend=-1))
    n_tested = np.add.reduceat(~np.isnan(loss), starts, dtype=np.int64).clip(1)
    places = np.minimum(np.arange(min(_MOST_RIVALS, n_tested.max())), n_tested[:, None] - 1)
    rows: NDArray[np.int64] = order[starts[:, None] + places][segment]
    return rows
