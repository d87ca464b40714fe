"""Whether each group has every row of its reference exactly once, and if not, which rows it lacks or repeats."""

import numpy as np

from modelrank.scan.faults import EXAMPLES, Faults
from modelrank.scan.match.reference import Matched, Reference
from modelrank.scan.plan import Task
from modelrank.scan.runs import Ints, Mask, as_array, spanned, starts_of, taken


class Coverage:
    """A mark for each reference row, for the groups that have as many rows. With every mark set, the sets are equal."""

    def __init__(self, task: Task, reference: Reference) -> None:
        self._is_same_size: Mask = task.sizes == reference.sizes[task.reference_of]
        self._sizes = task.sizes * self._is_same_size
        self._starts = starts_of(self._sizes)
        self._shifts = self._starts - reference.starts[task.reference_of]
        self._marks: Mask | None = None
        self._in_order: list[tuple[Ints, Ints]] = []

    def mark(self, matched: Matched) -> None:
        batch = matched.batch
        counts = self._is_same_size[batch.members]
        if matched.is_in_order:
            self._in_order.append(((self._starts[batch.members] + batch.offsets)[counts], batch.lengths[counts]))
            return
        slots = batch.per_row(self._shifts) + as_array(matched.positions)
        if matched.is_matched is not None or not counts.all():
            slots = slots[
                np.repeat(counts, batch.lengths) & (True if matched.is_matched is None else matched.is_matched)
            ]
        self._marks = np.zeros(int(self._sizes.sum()), dtype=bool) if self._marks is None else self._marks
        self._marks[slots] = True

    def is_complete(self) -> Mask:
        # Stretches in order follow one another, so the right number of rows leaves no gap and no overlap.
        complete = self._is_same_size.copy()
        if self._marks is not None and complete.any():
            for starts, lengths in self._in_order:
                if len(starts):
                    self._marks[spanned(starts, lengths)] = True
            complete[self._is_same_size] = np.logical_and.reduceat(self._marks, self._starts[self._is_same_size])
        return complete


class Gaps:
    """Numbers the reference's rows for each group in the order of their ids, and keeps the numbers that it finds.

    The work follows a group's own rows, however many more its reference has.
    """

    def __init__(self, task: Task, reference: Reference) -> None:
        self._keys, self._by_id = reference.keys, reference.keys.by_id()
        self._places = np.empty_like(self._by_id)
        self._places[self._by_id] = np.arange(len(self._by_id), dtype=self._by_id.dtype)
        usable = self._keys.usable
        n_due = reference.sizes if usable is None else np.add.reduceat(usable, reference.starts, dtype=np.int64)
        self._n_due, self._starts = n_due[task.reference_of], starts_of(reference.sizes[task.reference_of])
        self._shifts = self._starts - reference.starts[task.reference_of]
        self._found = np.empty(int(task.sizes.sum()), dtype=np.int64)
        self._n_found = 0

    def mark(self, matched: Matched) -> None:
        numbers = matched.batch.per_row(self._shifts) + taken(self._places, matched.positions)
        numbers = numbers if matched.is_matched is None else numbers[matched.is_matched]
        self._found[self._n_found : self._n_found + len(numbers)] = numbers
        self._n_found += len(numbers)

    def report(self, faults: Faults) -> None:
        found = self._found[: self._n_found]
        found.sort()
        again = np.flatnonzero(found[1:] == found[:-1])
        faults.counts["repeated"] = np.diff(np.searchsorted(found[again], self._starts), append=len(again))
        self._show(faults, "repeated", found[again])
        found = np.delete(found, again) if len(again) else found
        before = np.searchsorted(found, self._starts)
        faults.counts["missing"] = missing = self._n_due - np.diff(before, append=len(found))
        # A found number less its index counts the absent numbers below it, which locates the n-th absent one.
        nth = as_array(spanned(self._starts - before, missing.clip(max=EXAMPLES)))
        found -= np.arange(len(found))
        self._show(faults, "missing", nth + np.searchsorted(found, nth, "right"))

    def _show(self, faults: Faults, fault: str, numbers: Ints) -> None:
        members = np.searchsorted(self._starts, numbers, "right") - 1
        faults.show(fault, members, self._keys.at(self._by_id[numbers - self._shifts[members]].astype(np.int64)))
