"""How surely each choice misses the total of y, where neighbouring rows may share their errors."""

import numpy as np
import polars as pl

from modelrank.core.limits import MOST_BLOCKS
from modelrank.core.positions import Floats, Ints
from modelrank.core.tables import DataFrame, TotalMisses
from modelrank.score.blocks import Blocks
from modelrank.stats.arithmetic import FLOAT_NOISE, floats
from modelrank.stats.bias import miss_matters, total_miss

SUMS_OF_MISSES = sorted(
    {name for prefix in ("", "holdout_", "final_") for name in total_miss(prefix).meta.root_names()}
)
_LEAST_TAIL = 1e-300


def total_misses(chosen: pl.DataFrame, sums: pl.DataFrame, blocks: Blocks) -> DataFrame[TotalMisses]:
    """Row for row, and null but for the choices. `sums` has the SUMS_OF_MISSES of each candidate.

    Errors are not summed by block. So where an id column has few blocks, as a backtest's origins do, each block counts
    as one row at most. Hold-out rows that allow no paired test allow no verdict here either,
    and nor does one stretch of time, over which errors drift.
    """
    rows = np.flatnonzero(chosen["selected"].to_numpy())
    choices = chosen["compares_holdout", "is_backtest", "has_few_series"][rows]
    on_holdout = choices["compares_holdout"].to_numpy()
    is_one_stretch_of_time = (choices["has_few_series"] & ~choices["is_backtest"]).to_numpy()
    has_no_test = ~blocks.counts[:, rows].any(axis=0)

    sums = sums[rows]
    t, n = np.where(on_holdout, _t_and_n(sums, "holdout_"), _t_and_n(sums, ""))
    final_t, final_n = _t_and_n(sums, "final_")
    misses = (np.abs(t) > 0) | (np.abs(final_t) > 0)
    share = _n_independent(blocks, rows[misses])[rows] / n
    share[np.isnan(share)] = 1  # no id column has few blocks
    share[on_holdout & (is_one_stretch_of_time | has_no_test)] = np.nan

    scores, final_scores = np.full((2, chosen.height), np.nan)
    scores[rows] = _normal_scores(t, n, share)
    final_scores[rows] = _normal_scores(final_t, final_n, share)
    return TotalMisses.of(floats(total_miss=scores, final_total_miss=final_scores))


def _t_and_n(sums: pl.DataFrame, prefix: str) -> Floats:
    """Were the rows independent. t is 0 for a miss too small to matter, and NaN without two rows."""
    n = sums[f"{prefix}n"].to_numpy()
    t = np.where(n > 1, 0, np.nan)
    if (n > 1).any():
        matters = (n > 1) & sums.select_seq(miss_matters(prefix)).to_series().to_numpy()
        if matters.any():
            t[matters] = sums.filter(matters).select_seq(total_miss(prefix)).to_series().to_numpy()
    return np.array([t, n])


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


def _normal_scores(t: Floats, n: Floats, share: Floats) -> Floats:
    """The t of the blocks is at least this large, since their means vary no more than the rows do."""
    from scipy import special

    df = n * share - 1
    scores = np.where(df > 0, t, np.nan)
    far = np.abs(scores) > 0
    tails = special.stdtr(df[far], -np.abs(t[far]) * np.sqrt(df[far] / (n[far] - 1)))
    scores[far] = -np.sign(t[far]) * special.ndtri(tails.clip(_LEAST_TAIL))
    return scores
