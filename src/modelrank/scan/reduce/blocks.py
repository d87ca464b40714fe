"""Sums each member's loss on unseen rows by block, so that any two can be compared without their rows."""

from collections.abc import Collection

import numpy as np
import polars as pl
from numpy.typing import NDArray

from modelrank.core.positions import Floats, Ints, per_row, starts_of, taken
from modelrank.core.ragged import Ragged, bundle, evenly_shared
from modelrank.scan.match.matched import Matched
from modelrank.scan.plan.batches import Batch
from modelrank.scan.plan.tasks import Task
from modelrank.scan.reduce.cuts import Cut, cuts_of
from modelrank.scan.reduce.timing import Timing
from modelrank.scan.reduce.totals import term_of
from modelrank.stats.losses import SQUARED
from modelrank.stats.sums import unseen_loss

_UNSEEN_LOSS = "unseen_loss"
_FEWEST_NEIGHBOURS = 6  # on average


class BlockSums:
    def __init__(self, task: Task, timing: Timing) -> None:
        has_leverage = "leverage" in task.roles and task.loss.kind.pearson is not None
        self._loss = unseen_loss(task.loss == SQUARED, has_leverage)
        self._has_unseen_rows = task.traits.has_unseen_rows
        cuts = cuts_of(timing) if self._has_unseen_rows.any() else []
        self._columns = [_PartSums(cut, task.reference_of) for cut in cuts]

    def terms(self, columns: Collection[str], batch: Batch) -> dict[str, pl.Expr]:
        if not self._has_unseen_rows[batch.members].any():
            return {}
        return {_UNSEEN_LOSS: term_of(self._loss, "sample_weight" in columns)}

    def add_terms(self, terms: pl.DataFrame, matched: Matched) -> None:
        if _UNSEEN_LOSS in terms.columns:
            losses = terms[_UNSEEN_LOSS].to_numpy()
            for column in self._columns:
                column.add(losses, matched)

    def sums(self) -> pl.Series:
        """For each member, the bundle that `Candidates.blocks` describes."""
        if not self._columns:
            return pl.Series(dtype=pl.Binary).clear(len(self._has_unseen_rows))
        halves = np.full((len(self._has_unseen_rows), 2), np.nan)
        for column in self._columns:
            halves[column.gives_halves] = column.joined(2 * column.gives_halves).reshape(-1, 2)
        parts = [Ragged(halves.ravel(), np.full(len(halves), 2))]
        parts += [Ragged(column.joined(column.n_blocks), column.n_blocks) for column in self._columns]
        return bundle(parts).scatter(np.flatnonzero(~self._has_unseen_rows), None)


class _PartSums:
    """The sums of one cut, member after member."""

    def __init__(self, cut: Cut, reference_of: Ints) -> None:
        self.n_blocks = cut.n_blocks[reference_of]
        self.gives_halves = cut.gives_halves[reference_of]
        self._part_of_position = cut.part_of_position
        self._n_parts = cut.n_parts[reference_of]
        self._starts = starts_of(self._n_parts)
        self._sums = np.zeros(self._n_parts.sum())

    def add(self, losses: Floats, matched: Matched) -> None:
        """In the order in which the rows are stored."""
        if self._part_of_position is None:
            return
        batch = matched.batch
        parts = taken(self._part_of_position, matched.positions)
        if matched.is_matched is not None:
            parts = np.where(matched.is_matched, parts, 0)  # or a stray row could land in another member's sums
        n_terms = batch.lengths
        if (firsts := _rows_that_start_a_term(parts, batch.lengths)) is not None:
            n_terms = np.diff(np.searchsorted(firsts, starts_of(batch.lengths)), append=len(firsts))
            losses = np.add.reduceat(losses, firsts)
            parts = parts[firsts]
        np.add.at(self._sums, per_row(self._starts[batch.members], n_terms) + parts, losses)

    def joined(self, counts: Ints) -> Floats:
        """Each member's parts, joined into so many sums. Parts [1, 2, 3] give [3, 3] for a count of 2, and [] for 0."""
        if np.array_equal(counts, self._n_parts):
            return self._sums
        if not counts.any():
            return np.empty(0)
        at_least_one = counts.clip(1)
        sums = np.add.reduceat(self._sums, starts_of(evenly_shared(self._n_parts, at_least_one)))
        return sums[np.repeat(counts > 0, at_least_one)]


def _rows_that_start_a_term(parts: NDArray[np.uint8], lengths: Ints) -> Ints | None:
    """Neighbouring rows of one part are summed first, if their stretch has many such. None if no stretch has.

    Each stretch decides for itself, so that its sums do not depend on the rest of the batch.
    """
    starts = starts_of(lengths)
    is_first = np.empty(len(parts), dtype=bool)
    np.not_equal(parts[1:], parts[:-1], out=is_first[1:])
    is_first[starts] = True
    firsts = np.flatnonzero(is_first)
    n_firsts = np.diff(np.searchsorted(firsts, starts), append=len(firsts))
    is_scattered = n_firsts * _FEWEST_NEIGHBOURS > lengths
    if is_scattered.all():
        return None
    return np.flatnonzero(is_first | np.repeat(is_scattered, lengths)) if is_scattered.any() else firsts
