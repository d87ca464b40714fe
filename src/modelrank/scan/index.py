"""Finds rows of a reference by their keys.

A Polars join would build its hash table again for every batch, so this one is built once and kept.
Hashes only say where to look. A row is found when its keys are equal.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from modelrank.read.table import Rows, pick
from modelrank.scan.batches import BATCH_ROWS
from modelrank.scan.runs import Ints, Mask

NOT_FOUND = -1
_ODD_MIXER = np.uint64(0x9E3779B97F4A7C15)


def hashed(keys: pl.DataFrame, starts: Ints | None = None) -> NDArray[np.uint64]:
    """A hash of each row's keys, and of where its reference starts."""
    hashes = np.zeros(keys.height, dtype=np.uint64) if starts is None else starts.astype(np.uint64)
    for column in keys:
        hashes ^= column.hash().to_numpy()
        hashes *= _ODD_MIXER
        hashes ^= hashes >> np.uint64(32)
    return hashes


def same_keys(keys: pl.DataFrame, reference: pl.DataFrame, positions: Rows) -> pl.Series:
    first, *rest = ((column == pick(reference[column.name], positions)).fill_null(False) for column in keys)
    for same in rest:
        first &= same
    return first


def has_key(keys: pl.DataFrame) -> Mask:
    return np.logical_and.reduce([column.is_not_null().to_numpy() for column in keys], dtype=bool)


def _gathered(keys: pl.DataFrame, rows: Ints) -> pl.DataFrame:
    return pl.DataFrame({column.name: column.gather(rows) for column in keys})


class KeyIndex:
    """An open-addressing hash table over references that lie one after another."""

    def __init__(self, keys: pl.DataFrame, starts: Ints, sizes: Ints) -> None:
        self._keys = keys
        self._mask = (1 << (2 * keys.height).bit_length()) - 1
        self._table = np.full(self._mask + 1, NOT_FOUND, dtype=np.int32 if keys.height < 2**31 else np.int64)
        self.holds = has_key(keys)
        """Which rows are in the index: all with a key, but only the first of those that share it."""
        for low in range(0, keys.height, BATCH_ROWS):
            rows = low + np.flatnonzero(self.holds[low : low + BATCH_ROWS])
            reference = np.searchsorted(starts, rows, "right") - 1
            self._insert(rows, starts[reference], (starts + sizes)[reference])

    def find(self, keys: pl.DataFrame, starts: Ints, stops: Ints) -> Ints:
        """Each row's position in its own reference, which lies from its start to its stop."""
        positions = np.full(keys.height, NOT_FOUND)
        rows, slots = np.arange(keys.height), self._slots(keys, starts)
        while len(rows):
            held, hit = self._probe(slots, keys, starts, stops)
            positions[rows] = np.where(hit, held, NOT_FOUND)
            again = np.flatnonzero(~hit & (held != NOT_FOUND))
            rows, slots, starts, stops = rows[again], (slots[again] + 1) & self._mask, starts[again], stops[again]
            keys = _gathered(keys, again)
        return positions

    def _insert(self, rows: Ints, starts: Ints, stops: Ints) -> None:
        slots = self._slots(_gathered(self._keys, rows), starts)
        while len(rows):
            free = np.flatnonzero(self._table[slots] == NOT_FOUND)[::-1]  # reversed, so that the first row wins
            self._table[slots[free]] = rows[free]
            waiting = np.flatnonzero(self._table[slots] != rows)
            rows, slots, starts, stops = rows[waiting], slots[waiting], starts[waiting], stops[waiting]
            _, repeats = self._probe(slots, _gathered(self._keys, rows), starts, stops)
            self.holds[rows[repeats]] = False
            new = ~repeats
            rows, slots, starts, stops = rows[new], (slots[new] + 1) & self._mask, starts[new], stops[new]

    def _probe(self, slots: Ints, keys: pl.DataFrame, starts: Ints, stops: Ints) -> tuple[Ints, Mask]:
        """The rows that the slots hold, and whether each is the one sought."""
        held = self._table.take(slots).astype(np.int64)
        return held, same_keys(keys, self._keys, held.clip(0)).to_numpy() & (held >= starts) & (held < stops)

    def _slots(self, keys: pl.DataFrame, starts: Ints) -> Ints:
        return hashed(keys, starts).view(np.int64) & self._mask
