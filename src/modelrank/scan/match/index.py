"""Finds rows of a reference by their keys.

A Polars join would build its hash table again for every batch, so this one is built once and kept.
Hashes only say where to look. A row is found when its keys are equal.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from operator import and_

import numpy as np
import polars as pl
from numpy.typing import NDArray

from modelrank.core.positions import Ints, Mask, Rows
from modelrank.scan.plan.batches import HELD_BATCH_ROWS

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

    def __init__(self, numbers: Ints, lowest: int, highest: int) -> None:
        self._lowest = lowest
        self._positions = np.full(highest - lowest + 2, NOT_FOUND, dtype=np.int32)  # the last is for any other number
        self._positions[numbers - lowest] = np.arange(len(numbers), dtype=np.int32)

    @classmethod
    def if_dense(cls, numbers: Ints) -> "NumberIndex | None":
        lowest = int(numbers.min())
        highest = int(numbers.max())
        return cls(numbers, lowest, highest) if highest - lowest < 4 * len(numbers) else None

    def find(self, numbers: Ints) -> Ints:
        distances = (numbers - self._lowest).view(np.uint64)  # unsigned, so that a lower number is far above
        buckets = np.minimum(distances, len(self._positions) - 1).view(np.int64)
        return self._positions.take(buckets).astype(np.int64)


class KeyIndex:
    """An open-addressing hash table over references that lie one after another. Each bucket holds a row's position."""

    def __init__(self, keys: Keys, starts: Ints, sizes: Ints, hasher: Hasher = hashed) -> None:
        self._keys = keys
        self._hasher = hasher
        self._bits = (2 * len(keys[0])).bit_length()
        self._seed = 0
        # Two different keys with one tag are all but impossible. If it happens, another seed parts them.
        while not self._try_to_fill(starts, sizes):
            self._seed += 1

    def find(self, keys: Keys, starts: Ints, stops: Ints) -> Ints:
        """Each row's position in its own reference, which lies from its start to its stop."""
        tags = self._tagged(keys)
        buckets = self._buckets(tags, starts)
        positions, is_hit = self._probe(buckets, tags, starts, stops)
        # A row whose bucket holds another one tries the next, until it finds its own or an empty one.
        searching = np.flatnonzero(~is_hit & (positions != NOT_FOUND))
        buckets = buckets[searching]
        while len(searching):
            buckets = self._next(buckets)
            held, is_hit = self._probe(buckets, tags[searching], starts[searching], stops[searching])
            positions[searching] = held
            goes_on = np.flatnonzero(~is_hit & (held != NOT_FOUND))
            searching = searching[goes_on]
            buckets = buckets[goes_on]
        if not _is_own_tag(keys):
            positions[~self._same(keys, positions.clip(0))] = NOT_FOUND
        return positions

    def _try_to_fill(self, starts: Ints, sizes: Ints) -> bool:
        n_rows = len(self._keys[0])
        self._tags = self._tagged(self._keys)
        self._table = np.full(1 << self._bits, NOT_FOUND, dtype=np.int32 if n_rows < 2**31 else np.int64)
        self.is_indexed = has_key(self._keys)
        """All rows with a key, but only the first of those that share it."""
        were_inserted = [self._insert(first_row, starts, sizes) for first_row in range(0, n_rows, HELD_BATCH_ROWS)]
        return all(were_inserted)

    def _insert(self, first_row: int, starts: Ints, sizes: Ints) -> bool:
        """Adds a batch of rows. False if two different keys have one tag."""
        rows = first_row + np.flatnonzero(self.is_indexed[first_row : first_row + HELD_BATCH_ROWS])
        owners = np.searchsorted(starts, rows, "right") - 1
        stops = starts + sizes
        buckets = self._buckets(self._tags[rows], starts[owners])
        while len(rows):
            # NumPy assigns the last value to a repeated index, and the first row must win.
            free = np.flatnonzero(self._table[buckets] == NOT_FOUND)[::-1]
            self._table[buckets[free]] = rows[free]
            waiting = np.flatnonzero(self._table[buckets] != rows)
            rows, buckets, owners = (values[waiting] for values in (rows, buckets, owners))
            held, is_repeat = self._probe(buckets, self._tags[rows], starts[owners], stops[owners])
            repeats = rows[is_repeat]
            if len(repeats) and not self._same([key[repeats] for key in self._keys], held[is_repeat]).all():
                return False
            self.is_indexed[repeats] = False
            rows, buckets, owners = (values[~is_repeat] for values in (rows, self._next(buckets), owners))
        return True

    def _tagged(self, keys: Keys) -> Hashes:
        """Tags that do not depend on whether some other row is null."""
        if len(keys) == 1 and keys[0].dtype == pl.Int64 and keys[0].has_nulls():
            keys = [keys[0].fill_null(0)]
        return tags_of(keys, self._seed, self._hasher)

    def _probe(self, buckets: Ints, tags: Hashes, starts: Ints, stops: Ints) -> tuple[Ints, Mask]:
        """The rows that the buckets hold, and whether each has the tag sought, in the right reference."""
        held = self._table.take(buckets).astype(np.int64)
        is_in_reference = (held >= starts) & (held < stops)  # never so for an empty bucket, whose tag is any
        return held, is_in_reference & (self._tags.take(held) == tags)

    def _same(self, keys: Keys, positions: Rows) -> Mask:
        equal = ((key == own[positions]).fill_null(False) for key, own in zip(keys, self._keys, strict=True))
        return reduce(and_, equal).to_numpy()

    def _buckets(self, tags: Hashes, starts: Ints) -> Ints:
        buckets = spread(tags, starts)
        buckets >>= np.uint64(64 - self._bits)
        return buckets.view(np.int64)

    def _next(self, buckets: Ints) -> Ints:
        return (buckets + 1) & (len(self._table) - 1)
