"""The row ids of a task's references, and the cheapest way to find other rows among them."""

from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from modelrank.core.positions import Ints, Mask, Rows, Stretches, as_array, per_row, starts_of, taken
from modelrank.read.ids.order import numbers_first
from modelrank.scan.match.index import KeyIndex, Keys, NumberIndex, spread, tags_of
from modelrank.scan.plan.batches import HELD_BATCH_ROWS, Batch, held_batches


class HeldKeys:
    def __init__(self, columns: list[pl.Series], sizes: Ints, fast_paths: bool) -> None:
        self._columns = columns
        self._sizes = sizes
        self._fast_paths = fast_paths
        self.rising = next((column.name for column in columns if fast_paths and _rises(column, sizes)), None)
        """A column that rises from row to row of each reference, if there is one."""
        self.usable: Mask | None = None if fast_paths and self._are_distinct() else self._index.is_indexed
        """Which rows have a key and are no repeat of another. None if all are."""

    def find(self, keys: Keys, starts: Ints, stops: Ints) -> Ints:
        """Each row's position in its own reference, which lies from its start to its stop."""
        if not self._fast_paths or self._by_number is None or keys[0].has_nulls():
            return self._index.find(keys, starts, stops)
        return self._by_number.find(keys[0].to_numpy())

    def are_at(self, batch: Batch, positions: Stretches) -> bool:
        """Whether the keys of the batch's stretches are exactly those at these positions."""
        if self.usable is not None and not taken(self.usable, positions).all():
            return False
        held = self._columns if len(positions.starts) == 1 else self._joined()
        return all(_are_equal(batch, column, positions) for column in held)

    def at(self, positions: Rows) -> list[pl.Series]:
        held = self._columns if isinstance(positions, slice) else self._joined()
        return [column[positions] for column in held]

    def by_id(self) -> NDArray[np.uint32]:
        """The positions, reference by reference, in the order of their ids. Rows that are not usable come last."""
        ids = pl.DataFrame(self._columns)
        owners = np.repeat(np.arange(len(self._sizes), dtype=np.uint32), self._sizes)
        order = [pl.lit(pl.Series(owners))]
        if self.usable is not None:
            order.append(pl.lit(pl.Series(~self.usable)))
        return ids.select(pl.arg_sort_by(*order, *numbers_first(ids), nulls_last=True)).to_series().to_numpy()

    def is_whole_key(self, column: pl.Series) -> bool:
        """Whether this column is known to tell all rows of a reference apart."""
        return self.usable is None and [own.name for own in self._columns] == [column.name]

    @cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(self._joined(), starts_of(self._sizes), self._sizes)

    @cached_property
    def _by_number(self) -> NumberIndex | None:
        if len(self._sizes) == len(self._columns) == 1 and self._columns[0].dtype == pl.Int64 and self.usable is None:
            return NumberIndex.if_dense(self._joined()[0].to_numpy())
        return None

    def _joined(self) -> Keys:
        """The columns, each contiguous in memory. Rows that all come in order never need that copy."""
        if self._columns[0].n_chunks() > 1:
            self._columns = [column.rechunk() for column in self._columns]
        return self._columns

    def _are_distinct(self) -> bool:
        """Rising keys prove it, and so do distinct hashes. Both are quicker than building the index."""
        if any(column.has_nulls() for column in self._columns):
            return False
        if self.rising:
            return True
        starts = starts_of(self._sizes)
        hashes = np.empty(self._sizes.sum(), dtype=np.uint64)
        for stretches, owners in held_batches(starts, self._sizes):
            tags = tags_of(self.at(stretches.rows))
            hashes[stretches.rows] = spread(tags, per_row(starts[owners], stretches.lengths))
        hashes.sort()
        return not (hashes[1:] == hashes[:-1]).any()


def _rises(keys: pl.Series, sizes: Ints) -> bool:
    """Within each reference."""
    if not _is_whole_number(keys):
        return False
    starts = starts_of(sizes)
    for first_row in range(0, len(keys), HELD_BATCH_ROWS):
        with_the_next = keys[first_row : first_row + HELD_BATCH_ROWS + 1].to_physical().to_numpy()
        falls = first_row + 1 + np.flatnonzero(with_the_next[1:] <= with_the_next[:-1])
        if len(falls) >= len(starts) or (starts[np.searchsorted(starts, falls, "right") - 1] != falls).any():
            return False
    return True


def _is_whole_number(keys: pl.Series) -> bool:
    """As times are too, underneath."""
    return (keys.dtype in (pl.Int64, pl.Int32) or keys.dtype.is_temporal()) and not keys.has_nulls()


def _are_equal(batch: Batch, held: pl.Series, positions: Stretches) -> bool:
    """Whether one id column of the batch is `held` at these positions."""
    stored = batch.stored[held.name]
    if stored.codes is None:
        keys = batch.column(held.name)
        if held.n_chunks() == 1 and _is_whole_number(keys) and _is_whole_number(held):
            return np.array_equal(keys.to_physical().to_numpy(), taken(held.to_physical().to_numpy(), positions))
        return bool((keys == held[positions.rows]).all(ignore_nulls=False))
    is_new = ~_repeats_the_stretch_before(batch, stored.codes, positions.starts)
    rows = Stretches(starts_of(batch.lengths)[is_new], batch.lengths[is_new])
    keys = batch.binding.canonical(held.name, stored.at(_stored_rows(batch, as_array(rows))))
    expected = held[Stretches(positions.starts[is_new], batch.lengths[is_new]).rows]
    return bool((keys == expected).all(ignore_nulls=False))


def _repeats_the_stretch_before(batch: Batch, codes: NDArray[np.integer], starts: Ints) -> Mask:
    """Many candidates repeat the same few rows. A stretch coded as the one before needs no look at its text."""
    lengths = batch.lengths
    is_same_place: Mask = np.append(False, (starts[1:] == starts[:-1]) & (lengths[1:] == lengths[:-1]))
    if not is_same_place.any():
        return is_same_place
    own = taken(codes, batch.rows)
    firsts = starts_of(lengths)
    before = taken(own, Stretches(np.where(is_same_place, firsts - lengths, firsts), lengths))
    is_same: Mask = is_same_place & np.logical_and.reduceat(own == before, firsts)
    return is_same


def _stored_rows(batch: Batch, rows: Ints) -> Ints:
    return rows + batch.rows.start if isinstance(batch.rows, slice) else batch.rows[rows]
