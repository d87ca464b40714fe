"""Decides how each id column cuts a reference's rows into blocks.

Rows that share an id, or lie close in its order, may share their noise. So the distinct values of each id column are
cut, in their natural order, into *blocks*. The paired test joins neighbouring blocks until they are independent.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from modelrank.core.limits import MOST_BLOCKS
from modelrank.core.positions import Ints, Mask, places_within
from modelrank.core.ragged import evenly_shared
from modelrank.scan.reduce.backtests import Backtests
from modelrank.scan.reduce.id_columns import IdColumn
from modelrank.scan.reduce.timing import Timing

_FEWEST_IDS = 8
_FEWEST_TIMES = 4
_FEWEST_BLOCKS = 2


@dataclass(frozen=True)
class Cut:
    """How one id column cuts the references. Rows are summed in *parts*, which make up both blocks and halves."""

    part_of_position: NDArray[np.uint8] | None
    """None if no reference has a use for this column."""
    n_parts: Ints
    n_blocks: Ints
    """For each reference. 0 where the column has no say in the test."""
    gives_halves: Mask


def cuts_of(timing: Timing) -> list[Cut]:
    columns = timing.columns
    backtests = timing.backtests
    is_wanted = timing.has_unseen_rows
    can_be_tested = is_wanted & _can_be_tested(columns, backtests)
    halving_column = _halving_column(columns, backtests)
    cuts = []
    for place, column in enumerate(columns):
        n_blocks = np.zeros_like(column.n_values)
        if can_be_tested.any():
            n_blocks = np.where(can_be_tested, _n_blocks(place, timing), 0)
        gives_halves = is_wanted & (halving_column == place) & (column.n_values >= 2)
        n_parts = np.select([n_blocks > 0, gives_halves], [np.minimum(column.n_values, MOST_BLOCKS), 2], 1)
        parts = _part_of_rows(column, n_parts) if (n_parts > 1).any() else None
        cuts.append(Cut(parts, n_parts, n_blocks, gives_halves))
    return cuts


def _can_be_tested(columns: Sequence[IdColumn], backtests: Backtests) -> Mask:
    """One cluster, or one block of origins, rules a test out. An id column with few values merely adds none."""
    n_values = np.array([column.n_values for column in columns])
    is_backtest = backtests.width > 0
    n_origins = n_values[backtests.windows, np.arange(n_values.shape[1])]
    has_origins = n_origins >= _FEWEST_BLOCKS * backtests.width
    if columns[-1].is_cluster:
        return (columns[-1].n_values >= _FEWEST_BLOCKS) & (has_origins | ~is_backtest)
    return np.where(is_backtest, has_origins, (n_values >= _FEWEST_IDS).any(axis=0))


def _n_blocks(place: int, timing: Timing) -> Ints:
    column = timing.columns[place]
    backtests = timing.backtests
    has_a_say = column.n_values >= (_FEWEST_BLOCKS if column.is_cluster else _FEWEST_IDS)
    # Shocks are shared by date, so on hold-out rows even a few dates have a say beside another column.
    is_short = timing.is_holdout & ~has_a_say & (column.n_values >= _FEWEST_TIMES)
    if is_short.any():
        has_a_say |= is_short & column.reads_as_times
    # Blocks of origins already keep the rows of a date together.
    has_a_say &= timing.tells_series_apart(place) | (column.is_cluster & (backtests.windows != place))
    n_blocks: Ints = np.select(
        [backtests.windows == place, has_a_say], [column.n_values // backtests.width.clip(1), column.n_values], 0
    )
    n_blocks[n_blocks > MOST_BLOCKS] = MOST_BLOCKS
    return n_blocks


def _halving_column(columns: Sequence[IdColumn], backtests: Backtests) -> Ints:
    """For each reference, the place of its origin, else of its time column, else of the id with the most values."""
    if len(columns) == 1:
        return np.zeros_like(backtests.windows)
    n_values = np.array([column.n_values for column in columns])
    is_origin = backtests.windows == np.arange(len(columns))[:, None]
    is_origin &= n_values >= 2
    if is_origin.any(axis=0).all():
        return backtests.windows
    is_time = np.array([column.reads_as_times for column in columns]) & (n_values >= 2)
    by_preference: Ints = np.lexsort((n_values, is_time, is_origin), axis=0)[-1]
    return by_preference


def _part_of_rows(column: IdColumn, n_parts: Ints) -> NDArray[np.uint8]:
    parts = places_within(n_parts).astype(np.uint8)
    return column.ranks.on_rows(np.repeat(parts, evenly_shared(column.n_values, n_parts)))
