"""Proves that each group has every row of its reference exactly once."""

import numpy as np
import polars as pl

from modelrank.scan.faults import Faults
from modelrank.scan.plan import Task
from modelrank.scan.reference import Aligned, Reference
from modelrank.scan.runs import BATCH_ROWS, Ints, as_array, spanned, starts_of


class Coverage:
    """A mark for each group and reference row. With as many rows as marks, and every mark set, the sets are equal."""

    def __init__(self, task: Task, reference: Reference, faults: Faults, with_examples: bool) -> None:
        self._reference, self._faults, self._with_examples = reference, faults, with_examples
        self._sizes = reference.sizes[task.reference_of]
        self._starts = starts_of(self._sizes)
        self._shifts = self._starts - reference.starts[task.reference_of]
        self._marks = np.zeros(int(self._sizes.sum()), dtype=bool)
        self._n_found = np.zeros(len(task.groups), dtype=np.int64)
        self._in_order: list[tuple[Ints, Ints]] = []
        self._is_all_in_order = True

    def mark(self, aligned: Aligned) -> None:
        batch = aligned.batch
        np.add.at(self._n_found, batch.members, batch.lengths)
        if aligned.is_in_order and not self._with_examples:
            self._in_order.append((self._starts[batch.members] + batch.offsets, batch.lengths))
            return
        self._is_all_in_order = False
        slots = batch.per_row(self._shifts) + as_array(aligned.positions)
        if aligned.lacking is not None:
            np.subtract.at(self._n_found, np.repeat(batch.members, batch.lengths)[aligned.lacking], 1)
            slots = slots[~aligned.lacking]
        if self._with_examples:
            self._show("repeated", slots[self._marks[slots] | pl.Series(slots).is_duplicated().to_numpy()])
        self._marks[slots] = True

    def settle(self) -> None:
        # Stretches in order follow one another, so the right number of rows leaves no gap and no overlap.
        if self._is_all_in_order and np.array_equal(self._n_found, self._sizes):
            return
        for starts, lengths in self._in_order:
            self._marks[spanned(starts, lengths)] = True
        usable, n_unmarked = self._reference.keys.usable, np.zeros(len(self._sizes), dtype=np.int64)
        for low in range(0, len(self._marks), BATCH_ROWS):
            if not (marks := self._marks[low : low + BATCH_ROWS]).all():
                slots = low + np.flatnonzero(~marks)
                members, positions = self._located(slots)
                np.add.at(n_unmarked, members, 1)
                due = slice(None) if usable is None else usable[positions]
                np.add.at(self._faults.counts["missing"], members[due], 1)
                self._show("missing", slots[due])
        self._faults.counts["repeated"] = self._n_found - (self._sizes - n_unmarked)

    def _located(self, slots: Ints) -> tuple[Ints, Ints]:
        members = np.searchsorted(self._starts, slots, "right") - 1
        return members, slots - self._shifts[members]

    def _show(self, fault: str, slots: Ints) -> None:
        if self._with_examples and len(slots):
            members, positions = self._located(slots)
            self._faults.add_examples(fault, members, self._reference.keys.at(positions))
