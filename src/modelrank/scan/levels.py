"""Makes one tally of the tallies of a candidate's levels, so that a quantile forecast is one row of evidence."""

import numpy as np
import polars as pl

from modelrank.core.labels import CANDIDATE
from modelrank.core.positions import Ints, places_within, starts_of, starts_of_equals
from modelrank.core.ragged import packed, packed_lengths, unpacked
from modelrank.core.roles import MEDIAN

_OF_A_POINT = ("sum_e", "sum_e2", "sum_abs_e", "sum_centred_fit2")


def merged_levels(by_level: pl.DataFrame) -> pl.DataFrame:
    """The tally of the middle level stands for all, with their mean loss. Its errors count if it is the median."""
    forecaster = by_level.select(pl.struct(*CANDIDATE, "split").rle_id()).to_series().to_numpy().astype(np.int64)
    starts = starts_of_equals(forecaster)
    n_levels = np.diff(starts, append=len(forecaster))
    off_the_middle = np.abs(by_level["level"].to_numpy() - MEDIAN)
    middles = np.lexsort((off_the_middle, forecaster))[starts]

    return by_level[middles].with_columns(
        pl.when(level=MEDIAN).then(pl.col(_OF_A_POINT)).name.keep(),
        sum_loss=np.add.reduceat(by_level["sum_loss"].to_numpy(), starts) / n_levels,
        blocks=_mean_blocks(by_level["blocks"], forecaster, starts, n_levels),
        peak_row=pl.lit(None, pl.String),
    )


def _mean_blocks(lists: pl.Series, forecaster: Ints, starts: Ints, n_levels: Ints) -> pl.Series:
    """All levels have one reference, and so the same blocks."""
    means = {}
    for place in range(lists.list.len().fill_null(1).to_numpy().max()):
        items = lists.list.get(place, null_on_oob=True)
        lengths = packed_lengths(items)
        n_blocks = lengths[starts]
        slots = np.repeat(starts_of(n_blocks)[forecaster], lengths) + places_within(lengths)
        totals = np.bincount(slots, unpacked(items), n_blocks.sum())
        means[str(place)] = packed(totals / np.repeat(n_levels, n_blocks), n_blocks)
    return pl.DataFrame(means).select(pl.when(lists.is_not_null()[starts]).then(pl.concat_list(pl.all()))).to_series()
