"""Finds rows of a reference by their keys.

A Polars join would build its hash table again for every batch, so this one is built once and kept.
Hashes only say where to look. A row is found when its keys are equal.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import count
from operator import and_

import numpy as np
import polars as pl
from numpy.typing import NDArray

from modelrank.read.formats.table import Rows
from modelrank.scan.runs import BLOCK_ROWS, Ints, Mask

NOT_FOUND = -1
_ODD_MIXER = np.uint64(0x9E3779B97F4A7C15)

Keys = Sequence[pl.Series]
Hashes = NDArray[np.uint64]
Hasher = Callable[[Keys, int], Hashes]


def hashed(keys: Keys, seed: int = 0) -> Hashes:
    hashes = np.zeros(len(keys[0]), dtype=np.uint64)
    for column in keys:
        hashes ^= column.hash(seed).to_numpy()
        hashes *= _ODD_MIXER
        hashes ^= hashes >> np.uint64(32)
    return hashes


def spread(tags: Hashes, starts: Ints) -> Hashes:
    """Mixes each tag with where its reference starts, into the high bits."""
    mixed = starts.astype(np.uint64)
    mixed *= _ODD_MIXER
    mixed += tags
    mixed *= _ODD_MIXER
    return mixed


def tags_of(keys: Keys, seed: int = 0, hasher: Hasher = hashed) -> Hashes:
    """One number for each row: a lone integer key itself, or else a hash."""
    return keys[0].to_numpy().view(np.uint64) if _is_own_tag(keys) else hasher(keys, seed)


def _is_own_tag(keys: Keys) -> bool:
    return len(keys) == 1 and keys[0].dtype == pl.Int64 and not keys[0].has_nulls()


def has_key(keys: Keys) -> Mask:
    present = np.ones(len(keys[0]), dtype=bool)
    for column in keys:
        if column.has_nulls():
            present &= column.is_not_null().to_numpy()
    return present


class NumberIndex:
    """For distinct row numbers with few gaps, the number itself says where to look."""

    def __init__(self, numbers: Ints, lowest: int, span: int) -> None:
        self._lowest = lowest
        self._table = np.full(span + 1, NOT_FOUND, dtype=np.int32)  # the last slot is for any number out of range
        for low in range(0, len(numbers), BLOCK_ROWS):
            block = numbers[low : low + BLOCK_ROWS]
            self._table[block - lowest] = np.arange(low, low + len(block))

    @classmethod
    def if_dense(cls, numbers: Ints) -> "NumberIndex | None":
        lowest, highest = int(numbers.min()), int(numbers.max())
        return cls(numbers, lowest, highest + 1 - lowest) if highest - lowest < 4 * len(numbers) else None

    def find(self, numbers: Ints) -> Ints:
        slots = (numbers - self._lowest).view(np.uint64)
        return self._table.take(np.minimum(slots, len(self._table) - 1).view(np.int64)).astype(np.int64)


class KeyIndex:
    """An open-addressing hash table over references that lie one after another."""

    def __init__(self, keys: Keys, starts: Ints, sizes: Ints, hasher: Hasher = hashed) -> None:
        self._keys, self._hasher = keys, hasher
        n_rows = len(keys[0])
        self._bits = (2 * n_rows).bit_length()
        # Two different keys with one tag are all but impossible. If it happens, another seed parts them.
        for self._seed in count():
            self._tags = self._tagged(keys)
            self._table = np.full(1 << self._bits, NOT_FOUND, dtype=np.int32 if n_rows < 2**31 else np.int64)
            self.holds = has_key(keys)
            """Which rows are in the index: all with a key, but only the first of those that share it."""
            if all(self._insert(low, starts, sizes) for low in range(0, n_rows, BLOCK_ROWS)):
                break

    def find(self, keys: Keys, starts: Ints, stops: Ints) -> Ints:
        """Each row's position in its own reference, which lies from its start to its stop."""
        tags = self._tagged(keys)
        slots = self._slots(tags, starts)
        positions, hit = self._probe(slots, tags, starts, stops)
        rows = np.flatnonzero(~hit & (positions != NOT_FOUND))
        slots = slots[rows]
        while len(rows):
            slots = self._next(slots)
            held, hit = self._probe(slots, tags[rows], starts[rows], stops[rows])
            positions[rows] = held
            again = np.flatnonzero(~hit & (held != NOT_FOUND))
            rows, slots = rows[again], slots[again]
        if not _is_own_tag(keys):
            positions[~self._same(keys, positions.clip(0))] = NOT_FOUND
        return positions

    def _insert(self, low: int, starts: Ints, sizes: Ints) -> bool:
        rows = low + np.flatnonzero(self.holds[low : low + BLOCK_ROWS])
        reference = np.searchsorted(starts, rows, "right") - 1
        starts, stops = starts[reference], (starts + sizes)[reference]
        slots = self._slots(self._tags[rows], starts)
        while len(rows):
            free = np.flatnonzero(self._table[slots] == NOT_FOUND)[::-1]  # reversed, so that the first row wins
            self._table[slots[free]] = rows[free]
            waiting = np.flatnonzero(self._table[slots] != rows)
            rows, slots, starts, stops = rows[waiting], slots[waiting], starts[waiting], stops[waiting]
            held, repeats = self._probe(slots, self._tags[rows], starts, stops)
            if repeats.any() and not self._same([key[rows[repeats]] for key in self._keys], held[repeats]).all():
                return False
            self.holds[rows[repeats]] = False
            new = ~repeats
            rows, slots, starts, stops = rows[new], self._next(slots[new]), starts[new], stops[new]
        return True

    def _tagged(self, keys: Keys) -> Hashes:
        """Tags that do not depend on whether some other row is null."""
        if len(keys) == 1 and keys[0].dtype == pl.Int64 and keys[0].has_nulls():
            keys = [keys[0].fill_null(0)]
        return tags_of(keys, self._seed, self._hasher)

    def _probe(self, slots: Ints, tags: Hashes, starts: Ints, stops: Ints) -> tuple[Ints, Mask]:
        """The rows that the slots hold, and whether each has the tag sought, in the right reference."""
        held = self._table.take(slots).astype(np.int64)
        return held, (self._tags.take(held) == tags) & (held >= starts) & (held < stops)

    def _same(self, keys: Keys, positions: Rows) -> Mask:
        equal = ((key == own[positions]).fill_null(False) for key, own in zip(keys, self._keys, strict=True))
        return reduce(and_, equal).to_numpy()

    def _slots(self, tags: Hashes, starts: Ints) -> Ints:
        slots = spread(tags, starts)
        slots >>= np.uint64(64 - self._bits)
        return slots.view(np.int64)

    def _next(self, slots: Ints) -> Ints:
        return (slots + 1) & (len(self._table) - 1)
