"""The rows that a task's groups are compared with: one group of each cell, held in memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import starmap, zip_longest
from operator import eq

import numpy as np
import polars as pl

from modelrank.limits import LARGEST_VALUE
from modelrank.read.convert import FIFTEEN_DIGITS
from modelrank.read.table import Handles, Rows
from modelrank.scan.batches import BATCH_ROWS, Batch, Measured, read_batches
from modelrank.scan.index import NOT_FOUND, KeyIndex, hashed, same_keys
from modelrank.scan.plan import Task, Visit
from modelrank.scan.runs import Floats, Ints, Mask, as_array, spanned, starts_of


def outside(values: Floats, low: float = -LARGEST_VALUE, high: float = LARGEST_VALUE) -> Mask | None:
    """Which values are NaN or out of range, or None if none is."""
    if low <= values.min() and values.max() <= high:
        return None
    return ~((values >= low) & (values <= high))


class Held:
    """A column of the reference, with the slack that its storage allows."""

    def __init__(self, values: Floats) -> None:
        self.values = values
        self._slack: Floats | None = None
        self._is_rebuilt: Mask | None = None

    def fill(self, rows: Rows, measured: Measured) -> None:
        self.values[rows] = measured.values
        if not measured.is_plain:
            if self._slack is None or self._is_rebuilt is None:
                self._slack, self._is_rebuilt = np.zeros(len(self.values)), np.zeros(len(self.values), dtype=bool)
            self._slack[rows], self._is_rebuilt[rows] = measured.slack(), measured.scale is not None

    def slack(self, rows: Rows) -> Floats:
        plain = FIFTEEN_DIGITS * np.abs(self.values[rows])
        return plain if self._slack is None else np.maximum(plain, self._slack[rows])

    def rebuilding_error(self, rows: Rows) -> Floats | float:
        """How far each value may be off because it is a sum of two others."""
        return 0.0 if self._slack is None or self._is_rebuilt is None else self._slack[rows] * self._is_rebuilt[rows]

    def differs(self, rows: Rows, measured: Measured) -> Mask | None:
        held = self.values[rows]
        if np.array_equal(held, measured.values):
            return None
        return ~(np.abs(held - measured.values) <= np.maximum(self.slack(rows), measured.slack()))


@dataclass(frozen=True)
class Aligned:
    """A batch, and where its rows are in the reference."""

    batch: Batch
    positions: Rows
    """Any valid position for a row that the reference lacks."""
    lacking: Mask | None = None
    is_in_order: bool = False
    """Whether each group's n-th row is its reference's n-th row."""
    is_copy: bool = False
    """Whether the shared fields are stored byte for byte as the reference's are, and so were not decoded."""


class Reference:
    def __init__(
        self,
        task: Task,
        handles: Handles,
        keep: Callable[[Batch], Floats] | None = None,
        keep_from: Sequence[str] = (),
    ) -> None:
        """`keep` computes one more column to hold, from the fields `keep_from` and the shared ones."""
        self._task, self._handles = task, handles
        self.sizes = task.reference_sizes
        self.starts = starts_of(self.sizes)
        n_rows = int(self.sizes.sum())
        ids = list(task.reference_visits[0].piece.binding.key_types)
        self._shared = [*ids, "y", "sample_weight"]
        self.y = Held(np.empty(n_rows))
        is_weighted = any(visit.piece.binding.has("sample_weight") for visit in task.reference_visits)
        self.weights = Held(np.empty(n_rows)) if is_weighted else None
        self.kept = np.empty(n_rows if keep else 0)
        self._stored: dict[bytes, list[object]] = {}
        frames, places = [], []
        for visit in task.reference_visits:
            rebuilt_from = [] if visit.piece.binding.has("y") else ["fitted", "residual"]
            for batch in read_batches(visit, [*self._shared, *rebuilt_from, *keep_from], handles):
                rows = spanned(self.starts[batch.members] + batch.offsets, batch.lengths)
                frames.append(pl.DataFrame({field: batch.columns[field] for field in ids}))
                places.append(rows)
                self.y.fill(rows, batch.response())
                if self.weights:
                    self.weights.fill(rows, batch.weights())
                if keep:
                    self.kept[rows] = keep(batch)
            if place := _place(visit, visit.members):
                self._stored[place] = list(visit.piece.stored_form(self._shared, handles))
        held = _in_place_order(frames, places)
        del frames
        self.keys = held.drop("cluster", strict=False)
        self.clusters = held.get_column("cluster", default=None)
        self.usable = None if self._has_distinct_keys() else self._index.holds
        """Which rows have a key and are no repeat of another. None if all are."""
        has_nulls = self.clusters is not None and self.clusters.has_nulls()
        bad_weights = self.weights and outside(self.weights.values, low=0) is not None
        if self.usable is not None or has_nulls or bad_weights or outside(self.y.values) is not None:
            self._stored.clear()  # a copy of faulty rows must be decoded, so that its faults are counted

    def aligned(self, visit: Visit, fields: Sequence[str], *, compare: bool) -> Iterator[Aligned]:
        """The visit's `fields` with their rows' positions. To `compare`, all shared fields are read as well."""
        stored = self._stored.get(_place(visit, self._task.reference_of[visit.members]))
        is_copy = stored is not None and all(
            starmap(eq, zip_longest(stored, visit.piece.stored_form(self._shared, self._handles)))
        )
        shared = [] if is_copy else self._shared if compare else visit.piece.binding.keys
        for batch in read_batches(visit, [*shared, *fields], self._handles):
            references = self._task.reference_of[batch.members]
            if (batch.offsets + batch.lengths <= self.sizes[references]).all():
                in_order = spanned(self.starts[references] + batch.offsets, batch.lengths)
                if is_copy or self._is_at(batch, in_order):
                    yield Aligned(batch, in_order, is_in_order=True, is_copy=is_copy)
                    continue
            starts = np.repeat(self.starts[references], batch.lengths)
            positions = self._index.find(batch.keys, starts, starts + np.repeat(self.sizes[references], batch.lengths))
            lacking = positions == NOT_FOUND
            if lacking.any():
                yield Aligned(batch, np.where(lacking, starts, positions), lacking)
            else:
                yield Aligned(batch, positions)

    def weighted(self, values: Floats, rows: Rows) -> Floats:
        return values if self.weights is None else values * self.weights.values[rows]

    def counts(self, rows: Rows) -> Mask | None:
        """Which rows have a weight above 0, or None where there are no weights."""
        return None if self.weights is None else self.weights.values[rows] > 0

    def blocks(self) -> Iterator[tuple[Rows, Ints, Ints]]:
        """Rows, references and lengths, in blocks that cut each reference at fixed offsets of its own."""
        n_runs = -(-self.sizes // BATCH_ROWS)
        references = np.repeat(np.arange(len(self.sizes)), n_runs)
        offsets = (np.arange(len(references)) - starts_of(n_runs)[references]) * BATCH_ROWS
        starts = self.starts[references] + offsets
        lengths = np.minimum(self.sizes[references] - offsets, BATCH_ROWS)
        for runs in np.split(np.arange(len(starts)), np.flatnonzero(np.diff(starts // BATCH_ROWS)) + 1):
            yield spanned(starts[runs], lengths[runs]), references[runs], lengths[runs]

    def _is_at(self, batch: Batch, positions: Rows) -> bool:
        is_usable = self.usable is None or self.usable[positions].all()
        return bool(is_usable and same_keys(batch.keys, self.keys, positions).all())

    @cached_property
    def _index(self) -> KeyIndex:
        return KeyIndex(self.keys, self.starts, self.sizes)

    def _has_distinct_keys(self) -> bool:
        """Distinct hashes prove it, and sorting them is quicker than building the index."""
        if any(column.has_nulls() for column in self.keys):
            return False
        hashes = np.empty(self.keys.height, dtype=np.uint64)
        for rows, references, lengths in self.blocks():
            hashes[rows] = hashed(self.keys[rows], np.repeat(self.starts[references], lengths))
        hashes.sort()
        return not (hashes[1:] == hashes[:-1]).any()


def _place(visit: Visit, references: Ints) -> bytes:
    """Equal for two whole pieces whose rows, as stored, would take the same positions. Empty for other visits."""
    if visit.interleaved or visit.lengths.sum() < visit.piece.part.n_rows:
        return b""
    return np.concatenate([visit.lengths, references, visit.offsets]).tobytes()


def _in_place_order(frames: list[pl.DataFrame], places: list[Rows]) -> pl.DataFrame:
    frame = pl.concat(frames, rechunk=True)
    if all(isinstance(rows, slice) for rows in places):
        firsts = [rows.start for rows in places if isinstance(rows, slice)]
        if firsts == sorted(firsts):
            return frame
    order = np.empty(frame.height, dtype=np.int64)
    order[np.concatenate([as_array(rows) for rows in places])] = np.arange(frame.height)
    return frame[order]
