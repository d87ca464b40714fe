"""The row ids of a task's references, and the cheapest way to find other rows among them."""

from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from modelrank.core.positions import Ints, Mask, Rows, Stretches, as_array, per_row, starts_of, taken
from modelrank.read.formats.table import Column
from modelrank.read.ids.order import numbers_first
from modelrank.scan.match.index import KeyIndex, Keys, NumberIndex, spread, tags_of
from modelrank.scan.plan.batches import HELD_BATCH_ROWS, Batch, held_batches


class HeldKeys:
    def __init__(self, columns: list[pl.Series], sizes: Ints, shortcuts: bool) -> None:
        self._columns = columns
        self._sizes = sizes
        self._shortcuts = shortcuts
        self.usable: Mask | None = None if shortcuts and self._are_distinct() else self._index.is_indexed
        """Which rows have a key and are no repeat of another. None if all are."""

    def find(self, keys: Keys, starts: Ints, stops: Ints) -> Ints:
        """Each row's position in its own reference, which lies from its start to its stop."""
        if not self._shortcuts or self._by_number is None or keys[0].has_nulls():
            return self._index.find(keys, starts, stops)
        return self._by_number.find(keys[0].to_numpy())

    def are_at(self, batch: Batch, starts: Ints) -> bool:
        """Whether the keys of each of the batch's stretches are exactly those from its start on."""
        if self.usable is not None and not taken(self.usable, Stretches(starts, batch.lengths)).all():
            return False
        held = self._columns if len(starts) == 1 else self._joined()
        return all(_are_equal(batch, column, starts) for column in held)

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
        first = self._columns[0]
        if len(self._sizes) == 1 and first.dtype == pl.Int64 and _rises(first):
            return True
        starts = starts_of(self._sizes)
        hashes = np.empty(len(first), dtype=np.uint64)
        for stretches, owners in held_batches(starts, self._sizes):
            tags = tags_of(self.at(stretches.rows))
            hashes[stretches.rows] = spread(tags, per_row(starts[owners], stretches.lengths))
        hashes.sort()
        return not (hashes[1:] == hashes[:-1]).any()


def _rises(keys: pl.Series) -> bool:
    for first_row in range(0, len(keys), HELD_BATCH_ROWS):
        with_the_next = keys[first_row : first_row + HELD_BATCH_ROWS + 1].to_numpy()
        if not (with_the_next[1:] > with_the_next[:-1]).all():
            return False
    return True


def _are_equal(batch: Batch, held: pl.Series, starts: Ints) -> bool:
    """Whether one id column of the batch is `held`, from each stretch's start on."""
    is_new = ~_repeats_the_stretch_before(batch, batch.stored[held.name], starts)
    if is_new.all():
        keys = batch.column(held.name)
    else:
        rows = Stretches(starts_of(batch.lengths)[is_new], batch.lengths[is_new])
        keys = batch.binding.canonical(held.name, batch.stored[held.name].at(_stored_rows(batch, as_array(rows))))
    expected = held[Stretches(starts[is_new], batch.lengths[is_new]).rows]
    return bool((keys == expected).all(ignore_nulls=False))


def _repeats_the_stretch_before(batch: Batch, ids: Column, starts: Ints) -> Mask:
    """Many candidates repeat the same few rows. A stretch that is stored as the one before needs no look at its ids."""
    lengths = batch.lengths
    is_same_place = np.append(False, (starts[1:] == starts[:-1]) & (lengths[1:] == lengths[:-1]))
    numbers = _as_numbers(ids) if is_same_place.any() else None
    if numbers is None:
        return np.zeros(len(lengths), dtype=bool)
    own = taken(numbers, batch.rows)
    firsts = starts_of(lengths)
    before = taken(own, Stretches(np.where(is_same_place, firsts - lengths, firsts), lengths))
    is_same: Mask = is_same_place & np.logical_and.reduceat(own == before, firsts)
    return is_same


def _as_numbers(ids: Column) -> NDArray[np.integer] | None:
    """Dictionary codes or plain integers, which compare without being decoded."""
    if ids.codes is None and ids.values.dtype in (pl.Int64, pl.Int32) and not ids.values.has_nulls():
        return ids.values.to_numpy()
    return ids.codes


def _stored_rows(batch: Batch, rows: Ints) -> Ints:
    return rows + batch.rows.start if isinstance(batch.rows, slice) else batch.rows[rows]
