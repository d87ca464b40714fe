"""The rows that a task's groups are compared with: one group of each cell, held in memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from modelrank.limits import LARGEST_VALUE
from modelrank.read.convert import FIFTEEN_DIGITS
from modelrank.read.table import Handles, Rows
from modelrank.scan.batches import Batch, Measured, read_batches
from modelrank.scan.index import NOT_FOUND
from modelrank.scan.keys import HeldKeys
from modelrank.scan.plan import Task, Visit
from modelrank.scan.runs import Floats, Ints, Mask, as_array, per_row, spanned, starts_of, taken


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

    def rebuilding_error(self, rows: Rows) -> Floats | None:
        """How far each value may be off because it is a sum of two others."""
        return None if self._slack is None or self._is_rebuilt is None else self._slack[rows] * self._is_rebuilt[rows]

    def at(self, rows: Rows) -> Floats:
        return taken(self.values, rows)

    def differs(self, rows: Rows, held: Floats, measured: Measured) -> Mask | None:
        """`held` are the values at these rows."""
        if np.array_equal(held, measured.values):
            return None
        gap = np.abs(held - measured.values)
        # An infinite value has infinite slack, and must not pass for equal to everything.
        return ~((gap <= np.maximum(self.slack(rows), measured.slack())) & np.isfinite(gap))


@dataclass(frozen=True)
class Aligned:
    """A batch, and where its rows are in the reference."""

    batch: Batch
    positions: Rows
    """Any valid position for a row that the reference lacks."""
    y: Floats
    weights: Floats | None
    """The reference's response and weights on these rows. No weights means 1."""
    lacking: Mask | None = None
    is_in_order: bool = False
    """Whether each group's n-th row is its reference's n-th row."""
    is_copy: bool = False
    """Whether the shared fields are stored byte for byte as the reference's are, and so were not decoded."""

    def weighted(self, values: Floats) -> Floats:
        return values if self.weights is None else values * self.weights

    @property
    def counts(self) -> Mask | None:
        """Which rows have a weight above 0, or None where there are no weights."""
        return None if self.weights is None else self.weights > 0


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
                frames.append(pl.DataFrame({field: batch.column(field) for field in ids}))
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
        self.keys = HeldKeys([column for column in held if column.name != "cluster"], self.sizes)
        self.clusters = held["cluster"].rechunk() if "cluster" in ids else None
        has_nulls = self.clusters is not None and self.clusters.has_nulls()
        bad_weights = self.weights and outside(self.weights.values, low=0) is not None
        self.has_valid_y = outside(self.y.values) is None
        if self.keys.usable is not None or has_nulls or bad_weights or not self.has_valid_y:
            self._stored.clear()  # a copy of faulty rows must be decoded, so that its faults are counted

    def aligned(self, visit: Visit, fields: Sequence[str], *, compare: bool) -> Iterator[Aligned]:
        """The visit's `fields` with their rows' positions. To `compare`, all shared fields are read as well."""
        stored = self._stored.get(_place(visit, self._task.reference_of[visit.members]))
        is_copy = visit.piece.is_stored_as(stored, self._shared, self._handles)
        shared = [] if is_copy else self._shared if compare else visit.piece.binding.keys
        for batch in read_batches(visit, [*shared, *fields], self._handles):
            positions, is_in_order = self._positions(batch, is_copy)
            lacking = None
            if not is_in_order and (not_found := as_array(positions) == NOT_FOUND).any():
                positions, lacking = np.where(not_found, 0, as_array(positions)), not_found
            weights = self.weights.at(positions) if self.weights else None
            yield Aligned(batch, positions, self.y.at(positions), weights, lacking, is_in_order, is_copy)

    def _positions(self, batch: Batch, is_copy: bool) -> tuple[Rows, bool]:
        """Where the rows are, and whether that is just where the reference's own order puts them."""
        references = self._task.reference_of[batch.members]
        starts, sizes = self.starts[references], self.sizes[references]
        if (batch.offsets + batch.lengths <= sizes).all():
            in_order = spanned(starts + batch.offsets, batch.lengths)
            if is_copy or self.keys.are_at(batch, in_order):
                return in_order, True
        bounds = (per_row(bound, batch.lengths) for bound in (starts, starts + sizes))
        return self.keys.find(batch.keys, *bounds), False


def _place(visit: Visit, references: Ints) -> bytes:
    """Equal for two whole pieces whose rows, as stored, would take the same positions. Empty for other visits."""
    if visit.interleaved or visit.lengths.sum() < visit.piece.part.n_rows:
        return b""
    return np.concatenate([visit.lengths, references, visit.offsets]).tobytes()


def _in_place_order(frames: list[pl.DataFrame], places: list[Rows]) -> pl.DataFrame:
    frame = pl.concat(frames, rechunk=False)
    if all(isinstance(rows, slice) for rows in places):
        firsts = [rows.start for rows in places if isinstance(rows, slice)]
        if firsts == sorted(firsts):
            return frame
    order = np.empty(frame.height, dtype=np.int64)
    order[np.concatenate([as_array(rows) for rows in places])] = np.arange(frame.height)
    return frame[order]
