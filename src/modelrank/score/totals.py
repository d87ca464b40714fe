"""How surely each candidate misses the total of y, where neighbouring rows may share their errors."""

import numpy as np
import polars as pl

from modelrank.core.limits import MOST_BLOCKS
from modelrank.core.positions import Floats, Ints
from modelrank.core.tables import Candidates, DataFrame, Scores
from modelrank.score.blocks import Blocks
from modelrank.stats.arithmetic import FLOAT_NOISE, ratio
from modelrank.stats.bias import total_miss

_LEAST_TAIL = 1e-300


def total_misses(candidates: DataFrame[Candidates], scores: DataFrame[Scores], blocks: Blocks) -> pl.DataFrame:
    """Row for row, as normal scores: `total_miss` on hold-out rows or else training rows, and `final_total_miss`.

    Errors are not summed by block. So where an id column has few blocks, as a backtest's origins do, each block counts
    as one row at most. Hold-out rows that allow no paired test allow no verdict here either,
    and nor does one stretch of time, over which errors drift.
    """
    on_holdout = pl.col("compares_holdout")
    is_one_stretch_of_time = pl.col("has_few_series") & ~pl.col("is_backtest")
    in_the_fit = candidates.select_seq(total_miss("")).to_series() if candidates["n"].count() else None
    rows = scores.select_seq(
        "n_final",
        "final_total_miss",
        n=pl.when(on_holdout).then("n_holdout").otherwise("n"),
        total_miss=pl.when(on_holdout).then("total_miss").otherwise(in_the_fit),
        may_be_judged=~on_holdout | (~is_one_stretch_of_time & pl.Series(blocks.counts.sum(axis=0) > 0)),
    )
    misses = rows.select(pl.any_horizontal(pl.col("total_miss", "final_total_miss") != 0)).to_series()
    n_independent = pl.Series(_n_independent(blocks, misses.arg_true().to_numpy()), nan_to_null=True)
    share = pl.when("may_be_judged").then(ratio(pl.lit(n_independent), pl.col("n")).fill_null(1))
    rows = rows.with_columns(share=share)
    return pl.DataFrame([_normal_scores(rows, "total_miss", "n"), _normal_scores(rows, "final_total_miss", "n_final")])


def _n_independent(blocks: Blocks, rows: Ints) -> Floats:
    """For these rows, how many independent blocks the least sure id column is worth. NaN if each has all it may."""
    found = np.full(blocks.counts.shape[1], np.nan)
    for cut, few in blocks.alike(rows[blocks.is_whole[rows]]):
        n_blocks = blocks.counts[cut, few[0]]
        if n_blocks < MOST_BLOCKS:
            correlation = _correlation_of_neighbours(blocks.sums(cut, few))
            found[few] = np.fmin(found[few], n_blocks * (1 - correlation) / (1 + correlation))
    return found


def _correlation_of_neighbours(losses: Floats) -> Floats:
    """At least 0. Where errors keep to one side, it is about that of the errors themselves."""
    centred = losses - losses.mean(axis=1, keepdims=True)
    squares = (centred * centred).sum(axis=1) + FLOAT_NOISE * (losses * losses).sum(axis=1)
    shared = (centred[:, 1:] * centred[:, :-1]).sum(axis=1)
    correlation: Floats = np.divide(shared, squares, out=np.zeros(len(losses)), where=shared > 0)
    return correlation


def _normal_scores(rows: pl.DataFrame, t_of_rows: str, n_rows: str) -> pl.Series:
    """The t of the blocks is at least this large, since their means vary no more than the rows do."""
    from scipy import special

    t, n, share = (column.to_numpy() for column in rows[t_of_rows, n_rows, "share"])
    df = n * share - 1
    scores = np.where(df > 0, t, np.nan)
    far = np.abs(scores) > 0
    tails = special.stdtr(df[far], -np.abs(t[far]) * np.sqrt(df[far] / (n[far] - 1)))
    scores[far] = -np.sign(t[far]) * special.ndtri(tails.clip(_LEAST_TAIL))
    return pl.Series(t_of_rows, scores, nan_to_null=True)
