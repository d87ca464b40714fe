"""Makes one tally of the tallies of a candidate's levels, so that a quantile forecast is one row of evidence."""

from functools import reduce

import numpy as np
import polars as pl

from modelrank.core.labels import CANDIDATE
from modelrank.core.ordering import starts_anew
from modelrank.core.positions import Ints
from modelrank.core.ragged import packed, packed_lengths, replaced, unpacked
from modelrank.core.roles import MEDIAN
from modelrank.stats.sums import OF_A_POINT


def merged_levels(by_level: pl.DataFrame) -> pl.DataFrame:
    """The tally of the middle level stands for all, with their mean loss. Its errors count if it is the median."""
    starts = np.flatnonzero(starts_anew(by_level[*CANDIDATE, "split"]))
    n_levels = np.diff(starts, append=by_level.height)
    off_the_middle = np.abs(by_level["level"].to_numpy() - MEDIAN)
    nearest = np.flatnonzero(off_the_middle == np.repeat(np.minimum.reduceat(off_the_middle, starts), n_levels))
    middles = nearest[np.searchsorted(nearest, starts)]
    return by_level[middles].with_columns(
        pl.when(level=MEDIAN).then(pl.col(OF_A_POINT)).name.keep(),
        sum_loss=np.add.reduceat(by_level["sum_loss"].to_numpy(), starts) / n_levels,
        blocks=_mean_blocks(by_level["blocks"], starts, n_levels),
        peak_row=pl.lit(None, pl.String),
    )


def _mean_blocks(bundles: pl.Series, starts: Ints, n_levels: Ints) -> pl.Series:
    """All levels have one reference, and so the same blocks. The mean of their headers is that header."""
    means = bundles[starts]
    lengths = packed_lengths(means)
    for count in np.unique(n_levels[lengths > 0]):
        alike = np.flatnonzero((n_levels == count) & (lengths > 0))
        total = reduce(np.add, (unpacked(bundles[starts[alike] + level]) for level in range(count)))
        means = replaced(means, alike, packed(total / count, lengths[alike]))
    return means
