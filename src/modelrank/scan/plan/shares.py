"""Decides which groups go into one task, so that the workers are busy, few pieces are read twice, and memory lasts.

The groups are put in an order, and a *cut* is the place in that order at which a task starts.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import polars as pl

from modelrank.core.positions import Ints
from modelrank.core.workers import Workers
from modelrank.read.catalog.layout import Layout

_REFERENCE_ROW_BYTES = 40
_BACKTEST_ROW_BYTES = 160  # several id columns are tried as origins and dates
_ROWS_PER_WASTED_ROW = 8


def shares(
    layout: Layout,
    groups: Ints,
    references: Ints,
    workers: Workers,
    bytes_per_row: int,
    keeps_cells_whole: bool,
    n_workers: int | None = None,
) -> list[Ints]:
    """For each task, its positions in `groups`, which are sorted. `references` has the reference of each."""
    planner = _Planner(layout, groups, references, workers, bytes_per_row, n_workers)
    by_cell = np.argsort(references, kind="stable")
    cuts = planner.cuts(by_cell, planner.largest_reference)
    if keeps_cells_whole:
        in_order = references[by_cell]
        cuts = np.setdiff1d(np.searchsorted(in_order, in_order[cuts]), [0])
    plan = np.split(by_cell, cuts)
    if keeps_cells_whole or (references[1:] >= references[:-1]).all():
        return plan
    # Cell by cell, a task needs few references. But where each file holds all segments, it would read every file.
    as_stored = np.arange(len(groups))
    all_references = int(layout.n_rows[_distinct(references)].sum())
    other_plan = np.split(as_stored, planner.cuts(as_stored, all_references))
    return min(plan, other_plan, key=planner.cost)


@dataclass(frozen=True)
class _Planner:
    layout: Layout
    groups: Ints
    references: Ints
    workers: Workers
    bytes_per_row: int
    n_workers: int | None

    @cached_property
    def largest_reference(self) -> int:
        return int(self.layout.n_rows[self.references].max())

    @property
    def reference_row_bytes(self) -> int:
        return _BACKTEST_ROW_BYTES if len(self.layout.pieces[0].binding.keys) > 1 else _REFERENCE_ROW_BYTES

    def cuts(self, order: Ints, reference_rows: int) -> Ints:
        """`reference_rows` is how many of those a task would have to read in this order."""
        tuning = self.workers.tuning
        task_rows = max(tuning.usual_task, tuning.rows_per_reference_row * reference_rows)
        most_bytes = max(
            tuning.task_bytes, self.largest_reference * (tuning.rows_per_reference_row + self.reference_row_bytes)
        )
        loads = self._bytes_held(order)
        for_balance = self._even_cuts(self.groups[order], task_rows, fewest=loads.sum() / most_bytes)
        return _with_bounded_loads(for_balance, loads, most_bytes)

    def cost(self, plan: list[Ints]) -> int:
        """All rows that a plan decodes, and its longest task once more, since the others wait for that."""
        decoded = 0
        for share in plan:
            decoded += self._rows_decoded(self.groups[share])
            decoded += self._rows_decoded(_distinct(self.references[share]))
        longest = max(int(self.layout.n_rows[self.groups[share]].sum()) for share in plan)
        return decoded + longest

    def _rows_decoded(self, groups: Ints) -> int:
        pieces = _distinct(self.layout.pieces_of(groups))
        return int(self.layout.piece_rows[pieces].sum())

    def _bytes_held(self, order: Ints) -> Ints:
        """For each group. A reference counts with the first group that needs it."""
        references = self.references[order]
        is_first = pl.Series(references).is_first_distinct().to_numpy()
        reference_rows: Ints = np.where(is_first, self.layout.n_rows[references], 0)
        own_bytes: Ints = self.bytes_per_row * self.layout.n_rows[self.groups[order]]
        return own_bytes + self.reference_row_bytes * reference_rows

    def _even_cuts(self, groups: Ints, task_rows: int, fewest: float) -> Ints:
        """As many tasks for each worker, of about `task_rows` rows, cut where few pieces are needed on both sides."""
        rows_before = _totals_before(self.layout.n_rows[groups])
        n_rows = int(rows_before[-1])
        read_twice = self._rows_read_twice(groups)
        n_tasks = self._n_tasks(n_rows, task_rows, int(np.median(read_twice)), fewest)
        size = n_rows / n_tasks
        cuts = []
        for target in size * np.arange(1, n_tasks):
            first, last = np.searchsorted(rows_before, [target - size / 2, target + size / 2])
            near = slice(first, last + 1)
            waste = read_twice[near] + np.abs(rows_before[near] - target)
            cuts.append(first + waste.argmin())
        return np.array(cuts, dtype=np.int64)

    def _n_tasks(self, n_rows: int, task_rows: int, usual_waste: int, fewest: float) -> int:
        """A cut wastes the rows that are then read twice. All cuts together may waste as many as there are."""
        n_workers = self.n_workers or self.workers.count(self.largest_reference)
        n_rounds = math.ceil(max(fewest, n_rows / max(task_rows, _ROWS_PER_WASTED_ROW * usual_waste)) / n_workers)
        affordable = 1 + n_rows // max(1, usual_waste)
        return max(1, min(n_rounds * n_workers, n_rows // self.workers.tuning.smallest_task, affordable))

    def _rows_read_twice(self, groups: Ints) -> Ints:
        """For each possible cut, the rows of the parts that have groups on both sides of it."""
        place = np.repeat(np.arange(len(groups), dtype=np.int32), self.layout.n_stretches[groups])
        parts, part_rows = self.layout.parts_of(groups)
        firsts = np.full(len(part_rows), len(groups) - 1, dtype=np.int32)
        np.minimum.at(firsts, parts, place)
        lasts = firsts.copy()
        np.maximum.at(lasts, parts, place)
        steps = np.zeros(len(groups) + 1, dtype=np.int64)
        np.add.at(steps, firsts + 1, part_rows)
        np.subtract.at(steps, lasts + 1, part_rows)
        return np.cumsum(steps)


def _distinct(numbers: Ints) -> Ints:
    """Sorted. They are small, so counting them is quicker than sorting."""
    return np.flatnonzero(np.bincount(numbers))


def _totals_before(values: Ints) -> Ints:
    """The total before each possible cut. [3, 2, 4] gives [0, 3, 5, 9]."""
    return np.append(0, np.cumsum(values))


def _with_bounded_loads(cuts: Ints, loads: Ints, most: int) -> Ints:
    """Cuts each task evenly whose load is above `most`. Loads [4, 4, 4, 4] with a `most` of 12 are cut at 2."""
    before = _totals_before(loads)
    ends = [0, len(loads)]
    found = [cuts]
    for first, stop in pairwise(np.union1d(cuts, ends)):
        n_tasks = math.ceil((before[stop] - before[first]) / most)
        found.append(np.searchsorted(before, np.linspace(before[first], before[stop], n_tasks + 1)[1:-1]))
    return np.setdiff1d(np.concatenate(found), ends)
