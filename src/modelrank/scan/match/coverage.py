"""Whether each member has every row of its reference exactly once, and if not, which rows it lacks or repeats.

Each member gets a *slot* for each row of its reference. With references of 3 and 2 rows, the first member has the
slots 0 to 2, and the second 3 and 4.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from modelrank.core.positions import Ints, Mask, Stretches, as_array, counts_in, places_within, starts_of, taken
from modelrank.scan.match.matched import Matched
from modelrank.scan.match.reference import References
from modelrank.scan.plan.tasks import Task


class Coverage:
    """Marks the slot of each row. A member with as many rows as slots, and every slot marked, is complete."""

    def __init__(self, task: Task, references: References) -> None:
        self._has_right_size: Mask = task.members.sizes == references.sizes[task.reference_of]
        self._n_slots = np.where(self._has_right_size, task.members.sizes, 0)
        self._first_slots = starts_of(self._n_slots)
        self._position_to_slot = self._first_slots - references.starts[task.reference_of]
        self._marks: Mask | None = None
        self._in_order: list[Stretches] = []

    def mark(self, matched: Matched) -> None:
        batch = matched.batch
        has_slots = self._has_right_size[batch.members]
        if not has_slots.any():
            return
        if matched.is_in_order:
            first_slots = self._first_slots[batch.members] + batch.offsets
            self._in_order.append(Stretches(first_slots[has_slots], batch.lengths[has_slots]))
            return
        slots = batch.per_row(self._position_to_slot) + as_array(matched.positions)
        if matched.is_matched is not None:
            slots = slots[batch.per_row(self._has_right_size) & matched.is_matched]
        elif not has_slots.all():
            slots = slots[batch.per_row(self._has_right_size)]
        if self._marks is None:
            self._marks = np.zeros(int(self._n_slots.sum()), dtype=bool)
        self._marks[slots] = True

    def is_complete(self) -> Mask:
        # Stretches in order follow one another, so the right number of rows leaves no gap and no overlap.
        if self._marks is None:
            return self._has_right_size
        for stretches in self._in_order:
            self._marks[stretches.rows] = True
        is_complete = self._has_right_size.copy()
        is_complete[self._has_right_size] = np.logical_and.reduceat(
            self._marks, self._first_slots[self._has_right_size]
        )
        return is_complete


@dataclass(frozen=True)
class FaultyRows:
    counts: Ints
    """For each member."""
    members: Ints
    keys: list[pl.Series]
    """Whose some of the rows are, and their ids. Each member's smallest ids are among them."""


class Gaps:
    """Keeps the slot of each row. Here the slots go in the order of the ids, so that the first gaps are the examples.

    A row's *rank* is its position, were each reference sorted by id with its unusable rows last. So a member is due
    the first of its slots, one for each usable row. The work follows its own rows, however many are due.
    """

    def __init__(self, task: Task, references: References) -> None:
        self._keys = references.keys
        self._position_of_rank = references.keys.by_id()
        self._rank_of_position = np.empty_like(self._position_of_rank)
        self._rank_of_position[self._position_of_rank] = np.arange(len(self._position_of_rank))
        usable = references.keys.usable
        n_usable = references.sizes if usable is None else counts_in(usable, references.sizes)
        self._n_due = n_usable[task.reference_of]
        self._sizes = task.members.sizes
        self._first_slots = starts_of(references.sizes[task.reference_of])
        self._rank_to_slot = self._first_slots - references.starts[task.reference_of]
        self._marked: list[Ints] = []

    def mark(self, matched: Matched) -> None:
        slots = matched.batch.per_row(self._rank_to_slot) + taken(self._rank_of_position, matched.positions)
        self._marked.append(slots if matched.is_matched is None else slots[matched.is_matched])

    def found(self, n_examples: int) -> dict[str, FaultyRows]:
        """The rows that are `repeated`, and those that are `missing`."""
        marked = np.concatenate(self._marked)
        marked.sort()
        repeats = marked[1:][marked[1:] == marked[:-1]]
        n_repeated = self._count_by_member(repeats)
        n_missing = self._n_due - (self._count_by_member(marked) - n_repeated)
        return {
            "repeated": self._rows_at(repeats, n_repeated),
            "missing": self._rows_at(self._first_gaps(marked, n_missing, n_examples), n_missing),
        }

    def _first_gaps(self, marked: Ints, n_missing: Ints, n_examples: int) -> Ints:
        """A member of 100 rows has its first 5 gaps among its first 105 slots."""
        n_tried = np.where(n_missing > 0, np.minimum(self._sizes + n_examples, self._n_due), 0)
        tried = as_array(Stretches(self._first_slots, n_tried))
        gaps = tried[~np.isin(tried, marked)]
        return gaps[places_within(self._count_by_member(gaps)) < n_examples]

    def _count_by_member(self, sorted_slots: Ints) -> Ints:
        return np.diff(np.searchsorted(sorted_slots, self._first_slots), append=len(sorted_slots))

    def _rows_at(self, slots: Ints, counts: Ints) -> FaultyRows:
        members = np.searchsorted(self._first_slots, slots, "right") - 1
        positions = self._position_of_rank[slots - self._rank_to_slot[members]]
        return FaultyRows(counts, members, self._keys.at(positions.astype(np.int64)))
