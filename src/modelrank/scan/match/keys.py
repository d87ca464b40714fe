"""The row ids of a task's references."""

from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from modelrank.read.convert import natural_order
from modelrank.read.table import Column, Rows
from modelrank.scan.batches import Batch
from modelrank.scan.match.index import KeyIndex, Keys, NumberIndex, spread, tags_of
from modelrank.scan.runs import BLOCK_ROWS, Ints, blocks, per_row, starts_of, taken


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

    def at(self, positions: Rows) -> list[pl.Series]:
        return [column[positions] for column in (self._columns if isinstance(positions, slice) else self._joined())]

    def by_id(self) -> NDArray[np.uint32]:
        """The positions, reference by reference, in the order of their ids. Rows that are not usable come last."""
        ids = pl.DataFrame(self._columns)
        order = [pl.lit(pl.Series(np.repeat(np.arange(len(self._sizes), dtype=np.uint32), self._sizes)))]
        order += [] if self.usable is None else [pl.lit(pl.Series(~self.usable))]
        return ids.select(pl.arg_sort_by(*order, *natural_order(ids), nulls_last=True)).to_series().to_numpy()

    def are_at(self, batch: Batch, positions: Rows) -> bool:
        """Whether the batch's keys are exactly those at these positions."""
        if self.usable is not None and not self.usable[positions].all():
            return False
        held = self._columns if isinstance(positions, slice) else self._joined()
        return all(_are_equal(batch, column, positions) for column in held)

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


def _are_equal(batch: Batch, held: pl.Series, positions: Rows) -> bool:
    stored = batch.stored[held.name]
    if stored.codes is not None and not isinstance(positions, slice):
        # Many candidates repeat the same few rows. If each position has one code, one comparison serves them all.
        codes, first = taken(stored.codes, batch.rows), int(positions.min())
        if (span := int(positions.max()) + 1 - first) < batch.n_rows // 2:
            code_at = np.full(span, -1, dtype=np.int32)
            offsets = positions - first
            code_at[offsets] = codes
            if np.array_equal(code_at.take(offsets), codes):
                used = np.flatnonzero(code_at >= 0)
                keys = batch.piece.canonical(held.name, Column(stored.values, code_at).at(used))
                return bool((keys == held[used + first]).all(ignore_nulls=False))
    keys = batch.column(held.name)
    if keys.dtype == pl.Int64 and not (isinstance(positions, slice) or keys.has_nulls() or held.has_nulls()):
        return np.array_equal(keys.to_numpy(), held.to_numpy().take(positions))
    return bool((keys == held[positions]).all(ignore_nulls=False))
