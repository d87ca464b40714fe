"""The row ids of a task's references."""

from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from modelrank.read.formats.table import Rows
from modelrank.read.ids.convert import natural_order
from modelrank.scan.batches import Batch
from modelrank.scan.match.index import KeyIndex, Keys, NumberIndex, spread, tags_of
from modelrank.scan.runs import BLOCK_ROWS, Ints, as_array, blocks, per_row, spanned, spans, starts_of, taken


class HeldKeys:
    def __init__(self, columns: list[pl.Series], sizes: Ints, shortcuts: bool) -> None:
        self._columns, self._sizes, self._shortcuts = columns, sizes, shortcuts
        self.usable = None if shortcuts and self._are_distinct() else self._index.holds
        """Which rows have a key and are no repeat of another. None if all are."""

    @cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(self._joined(), starts_of(self._sizes), self._sizes)

    def find(self, keys: Keys, starts: Ints, stops: Ints) -> Ints:
        """Each row's position in its own reference, which lies from its start to its stop."""
        if not self._shortcuts or self._by_number is None or keys[0].has_nulls():
            return self._index.find(keys, starts, stops)
        return self._by_number.find(keys[0].to_numpy())

    @cached_property
    def _by_number(self) -> NumberIndex | None:
        if len(self._sizes) == len(self._columns) == 1 and self._columns[0].dtype == pl.Int64 and self.usable is None:
            return NumberIndex.if_dense(self._joined()[0].to_numpy())
        return None

    def is_whole_key(self, column: pl.Series) -> bool:
        """Whether this column is known to tell all rows of a reference apart."""
        return self.usable is None and [own.name for own in self._columns] == [column.name]

    def at(self, positions: Rows) -> list[pl.Series]:
        return [column[positions] for column in (self._columns if isinstance(positions, slice) else self._joined())]

    def by_id(self) -> NDArray[np.uint32]:
        """The positions, reference by reference, in the order of their ids. Rows that are not usable come last."""
        ids = pl.DataFrame(self._columns)
        order = [pl.lit(pl.Series(np.repeat(np.arange(len(self._sizes), dtype=np.uint32), self._sizes)))]
        order += [] if self.usable is None else [pl.lit(pl.Series(~self.usable))]
        return ids.select(pl.arg_sort_by(*order, *natural_order(ids), nulls_last=True)).to_series().to_numpy()

    def are_at(self, batch: Batch, starts: Ints) -> bool:
        """Whether the keys of each of the batch's runs are exactly those from its start on."""
        if self.usable is not None and not taken(self.usable, spans(starts, batch.lengths)).all():
            return False
        held = self._columns if len(starts) == 1 else self._joined()
        return all(_are_equal(batch, column, starts) for column in held)

    def _joined(self) -> Keys:
        """The columns in one block of memory each. Rows that all come in order never need that copy."""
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
        starts, hashes = starts_of(self._sizes), np.empty(len(first), dtype=np.uint64)
        for rows, references, lengths in blocks(starts, self._sizes):
            hashes[rows] = spread(tags_of(self.at(rows)), per_row(starts[references], lengths))
        hashes.sort()
        return not (hashes[1:] == hashes[:-1]).any()


def _rises(keys: pl.Series) -> bool:
    overlapping = (keys[low : low + BLOCK_ROWS + 1].to_numpy() for low in range(0, len(keys), BLOCK_ROWS))
    return all((block[1:] > block[:-1]).all() for block in overlapping)


def _are_equal(batch: Batch, held: pl.Series, starts: Ints) -> bool:
    stored, lengths, firsts = batch.stored[held.name], batch.lengths, starts_of(batch.lengths)
    is_new = np.append(True, (starts[1:] != starts[:-1]) | (lengths[1:] != lengths[:-1]))
    numbers = stored.codes
    if (
        numbers is None
        and not is_new.all()
        and stored.values.dtype in (pl.Int64, pl.Int32)
        and not stored.values.has_nulls()
    ):
        numbers = stored.values.to_numpy()
    if numbers is None or is_new.all():
        return bool((batch.column(held.name) == held[spanned(starts, lengths)]).all(ignore_nulls=False))
    # Many candidates repeat the same few rows. A run that is stored as the one before it needs no look at its ids.
    numbers = taken(numbers, batch.rows)
    before = taken(numbers, spans(np.where(is_new, firsts, firsts - lengths), lengths))
    is_new |= ~np.logical_and.reduceat(numbers == before, firsts)
    rows = as_array(spans(firsts[is_new], lengths[is_new]))
    keys = batch.piece.canonical(
        held.name, stored.at(rows + batch.rows.start if isinstance(batch.rows, slice) else batch.rows[rows])
    )
    return bool((keys == held[spanned(starts[is_new], lengths[is_new])]).all(ignore_nulls=False))
