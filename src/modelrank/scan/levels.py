"""Makes one tally of the tallies of a candidate's levels, so that a quantile forecast is one row of evidence."""

import numpy as np
import polars as pl

from modelrank.core.labels import CANDIDATE
from modelrank.core.positions import Ints, places_within, starts_of, starts_of_equals
from modelrank.core.ragged import packed, packed_lengths, unpacked
from modelrank.core.roles import MEDIAN
from modelrank.stats.sums import OF_A_POINT


def merged_levels(by_level: pl.DataFrame) -> pl.DataFrame:
    """The tally of the middle level stands for all, with their mean loss. Its errors count if it is the median."""
    forecaster = by_level.select(pl.struct(*CANDIDATE, "split").rle_id()).to_series().to_numpy().astype(np.int64)
    starts = starts_of_equals(forecaster)
    n_levels = np.diff(starts, append=len(forecaster))
    off_the_middle = np.abs(by_level["level"].to_numpy() - MEDIAN)
    middles = np.lexsort((off_the_middle, forecaster))[starts]

    return by_level[middles].with_columns(
        pl.when(level=MEDIAN).then(pl.col(OF_A_POINT)).name.keep(),
        sum_loss=np.add.reduceat(by_level["sum_loss"].to_numpy(), starts) / n_levels,
        blocks=_mean_blocks(by_level["blocks"], forecaster, starts, n_levels),
        peak_row=pl.lit(None, pl.String),
    )


def _mean_blocks(bundles: pl.Series, forecaster: Ints, starts: Ints, n_levels: Ints) -> pl.Expr:
    """All levels have one reference, and so the same blocks. The mean of their headers is that header."""
    lengths = packed_lengths(bundles)
    n_values = lengths[starts]
    slots = np.repeat(starts_of(n_values)[forecaster], lengths) + places_within(lengths)
    totals = np.bincount(slots, unpacked(bundles), n_values.sum())
    return pl.when(pl.Series(n_values > 0)).then(packed(totals / np.repeat(n_levels, n_values), n_values))
