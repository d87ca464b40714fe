"""Each candidate's block sums of loss on unseen rows, made ready for the paired test."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from modelrank.core.positions import Floats, Ints, Mask, places_within, starts_of
from modelrank.core.ragged import Bundles, packed, replaced, unpacked

_SUMS_AT_ONCE = 1 << 17


class Blocks:
    """A *cut* has the packed sums of one id column, for each candidate."""

    def __init__(self, bundles: pl.Series, segment: Ints, is_perfect: Mask) -> None:
        parts = Bundles(bundles)
        self._cuts = [parts.part(number) for number in range(1, len(parts.lengths))]
        self._is_perfect = is_perfect
        self.halves = np.full((len(bundles), 2), np.nan)
        self.halves[parts.lengths[0] > 0] = unpacked(parts.part(0)).reshape(-1, 2)
        self.halves[is_perfect[:, None] & np.isfinite(self.halves)] = 0
        self.counts = parts.lengths[1:]
        """How many blocks there are, by cut and candidate."""
        self.loss: Floats = np.where(self.counts.any(axis=0), self.halves[:, 0] + self.halves[:, 1], np.nan)
        """The total over the blocks that are tested. NaN where there is no test."""
        is_affected = np.isin(segment, segment[np.isinf(self.loss)]) & ~np.isnan(self.loss)
        self.is_whole: Mask = ~is_affected
        """Whether no block is left out."""
        if is_affected.any():
            self._leave_out_unit_leverage(np.flatnonzero(is_affected), segment[is_affected])

    def sums(self, cut: int, rows: Ints) -> Floats:
        """With one more axis than `rows`, which must have equally many blocks."""
        sums = unpacked(self._cuts[cut][rows.ravel()]).reshape(*rows.shape, -1)
        is_perfect = self._is_perfect[rows]
        return np.where(is_perfect[..., None], 0, sums) if is_perfect.any() else sums  # their loss is float noise

    def alike(self, rows: Ints) -> Iterator[tuple[int, Ints]]:
        """Each cut, with a few at a time of those rows that have equally many blocks in it."""
        for cut, counts in enumerate(self.counts[:, rows]):
            for n_blocks in np.unique(counts[counts > 0]):
                for few in a_few_at_a_time(rows[counts == n_blocks], _SUMS_AT_ONCE // n_blocks):
                    yield cut, few

    def _leave_out_unit_leverage(self, rows: Ints, segment: Ints) -> None:
        """A row that decides its own fit has an infinite loss. Its block is dropped for all, unless most would be."""
        counts = self.counts[:, rows]
        sums = [unpacked(cut[rows]) for cut in self._cuts]
        owners = [np.repeat(np.arange(len(rows)), count) for count in counts]
        n_hit = [np.bincount(own, np.isinf(each), len(rows)) for own, each in zip(owners, sums, strict=True)]
        is_testable = np.logical_and.reduce(2 * np.array(n_hit) <= counts)
        totals = np.zeros(counts.shape)
        for cut, own in enumerate(owners):
            shared_places = _places_in_first_candidate(counts[cut], segment)
            is_dropped = np.zeros(len(own), dtype=bool)
            is_dropped[shared_places[np.isinf(sums[cut]) & is_testable[own]]] = True
            is_kept = ~is_dropped[shared_places] & is_testable[own]
            self.counts[cut, rows] = np.bincount(own[is_kept], minlength=len(rows))
            totals[cut] = np.bincount(own[is_kept], sums[cut][is_kept], len(rows))
            self._cuts[cut] = replaced(self._cuts[cut], rows, packed(sums[cut][is_kept], self.counts[cut, rows]))
        n_left = self.counts[:, rows]
        is_testable &= ((n_left >= 2) | (counts == 0)).all(axis=0)
        of_finest_cut = totals[n_left.argmax(axis=0), np.arange(len(rows))]
        self.loss[rows] = np.where(is_testable, np.where(self._is_perfect[rows], 0, of_finest_cut), np.nan)


def a_few_at_a_time(segments: Ints, at_most: int) -> list[Ints]:
    """So that the arrays stay small. A segment is never split."""
    step = max(1, at_most)
    return [segments[low : low + step] for low in range(0, len(segments), step)]


def _places_in_first_candidate(counts: Ints, segment: Ints) -> Ints:
    """Where each block is among those of its segment's first candidate.

    Counts [2, 2, 3] in the segments [0, 0, 1] give [0, 1, 0, 1, 4, 5, 6].
    """
    firsts = np.searchsorted(segment, segment)
    return np.repeat(starts_of(counts)[firsts], counts) + places_within(counts)
