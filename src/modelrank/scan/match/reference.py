"""The rows that a task's groups are compared with, held in memory, and each group's rows beside them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from modelrank.core.limits import LARGEST_VALUE, LEAST_VALUES
from modelrank.core.roles import SHARED_VALUES, TOTAL_WORDS
from modelrank.read.formats.table import ALL_ROWS, Handles, Rows
from modelrank.scan.batches import Batch, Measured, read_batches
from modelrank.scan.match.index import NOT_FOUND, has_key
from modelrank.scan.match.keys import HeldKeys
from modelrank.scan.plan import Task, Visit
from modelrank.scan.runs import (
    Floats,
    Ints,
    Mask,
    Positions,
    as_array,
    as_rows,
    blocks,
    per_row,
    spanned,
    spans,
    starts_of,
    taken,
)
from modelrank.stats.arithmetic import FIFTEEN_DIGITS

_TOTALS = [spell(word) for word in TOTAL_WORDS for spell in (str, str.capitalize, str.title, str.upper)]


class _Held:
    """A column of the reference, with the slack that its storage allows."""

    def __init__(self, n_rows: int) -> None:
        self.values = np.empty(n_rows)
        self._slack: Floats | None = None
        self.is_rebuilt = False

    def fill(self, rows: Rows, measured: Measured) -> None:
        self.values[rows] = measured.values
        self.is_rebuilt |= measured.rebuilt_from is not None
        if self.is_rebuilt or measured.precision > FIFTEEN_DIGITS:
            self._slack = np.zeros(len(self.values)) if self._slack is None else self._slack
            self._slack[rows] = measured.slack()

    def slack(self, rows: Rows) -> Floats:
        plain = FIFTEEN_DIGITS * np.abs(self.values[rows])
        return plain if self._slack is None else np.maximum(plain, self._slack[rows])


@dataclass(frozen=True)
class Matched:
    batch: Batch
    frame: pl.DataFrame
    """The reference's values and the batch's own. What is proven equal and valid has no `own_` column."""
    positions: Positions
    """Where the rows are in the reference. Any valid position for a row that it lacks."""
    is_matched: Mask | None
    """None if the reference has them all."""
    is_in_order: bool
    """Whether each group's n-th row is its reference's n-th row."""


class Reference:
    def __init__(self, task: Task, handles: Handles) -> None:
        self._task, self._handles = task, handles
        self.sizes = task.reference_sizes
        self.starts = starts_of(self.sizes)
        self._held = {role: _Held(int(self.sizes.sum())) for role in SHARED_VALUES if role in task.roles}
        self._stored: dict[bytes, list[object]] = {}
        piece = task.reference_visits[0].piece
        self._shared = [*piece.binding.key_types, *self._held]
        ids = self._load(list(piece.binding.key_types))
        self.keys = HeldKeys([column for column in ids if column.name != "cluster"], self.sizes, piece.tuning.shortcuts)
        self.clusters = ids["cluster"].rechunk() if "cluster" in ids.columns else None
        is_called_total = ids.select(pl.any_horizontal(False, pl.col(pl.String).is_in(_TOTALS))).to_series()
        self._is_called_total = is_called_total.fill_null(False).to_numpy() if is_called_total.any() else None
        self._is_sound = (
            self.keys.usable is None
            and not (self.clusters is not None and self.clusters.has_nulls())
            and all(
                np.abs([held.values.min(), held.values.max()]).max() <= LARGEST_VALUE for held in self._held.values()
            )
            and all(
                self._held[role].values.min() >= least for role, least in LEAST_VALUES.items() if role in self._held
            )
        )

    def _load(self, ids: list[str]) -> pl.DataFrame:
        frames, places = [], []
        for visit in self._task.reference_visits:
            binding = visit.piece.binding
            rebuilt_from = ["fitted", "residual"] if binding.has("fitted") and binding.has("residual") else []
            has_own_y = False
            for batch in read_batches(visit, [*self._shared, *rebuilt_from], self._handles):
                rows = spanned(self.starts[batch.members] + batch.offsets, batch.lengths)
                frames.append(pl.DataFrame({field: batch.column(field) for field in ids}))
                places.append(rows)
                has_own_y |= binding.has("y") and batch.column("y").has_nulls()
                for role, held in self._held.items():
                    held.fill(rows, batch.measured(role))
            if not has_own_y and (place := _place(visit, visit.members)):
                self._stored[place] = list(visit.piece.stored_form(self._shared, self._handles))
        return _in_place_order(frames, places)

    @property
    def ids(self) -> list[pl.Series]:
        """Each row id column, and the cluster."""
        return [*self.keys.at(ALL_ROWS), *([] if self.clusters is None else [self.clusters])]

    @property
    def counts(self) -> Mask | None:
        """Which rows have a weight above 0. None if all have."""
        weights = self._held.get("sample_weight")
        return None if weights is None or weights.values.min() > 0 else weights.values > 0

    def responses(self, references: Ints) -> Iterator[tuple[pl.DataFrame, Ints, Ints]]:
        """The shared values of these references, block by block, with whose rows they are and how many."""
        y = self._held["y"]
        for rows, owners, lengths in blocks(self.starts[references], self.sizes[references]):
            error = y.slack(rows) if y.is_rebuilt else np.zeros(int(lengths.sum()))
            totals = {} if self._is_called_total is None else {"is_called_total": taken(self._is_called_total, rows)}
            yield pl.DataFrame({**self._values_at(rows), "rebuilding_error": error, **totals}), owners, lengths

    def matched(self, *, with_ids: bool = False) -> Iterator[Matched]:
        """All rows of the task's groups. Shared fields that are the reference's byte for byte are not decoded."""
        for visit in self._task.visits:
            # A copy of faulty rows must be decoded, so that its faults are counted.
            stored = self._stored.get(_place(visit, self._task.reference_of[visit.members])) if self._is_sound else None
            is_copy = not with_ids and visit.piece.is_stored_as(stored, self._shared, self._handles)
            fields = ["fitted", "residual", "leverage", *([] if is_copy else self._shared)]
            for batch in read_batches(visit, fields, self._handles):
                yield self._beside(batch, is_copy)

    def _beside(self, batch: Batch, is_copy: bool) -> Matched:
        positions, is_in_order = self._positions(batch, is_copy)
        is_matched = None
        if not is_in_order and not (found := as_array(positions) != NOT_FOUND).all():
            positions, is_matched = np.where(found, as_array(positions), 0), found
        shared = self._values_at(positions)
        own: dict[str, object] = {}
        for role, held in self._held.items():
            if not (is_copy and (role != "y" or batch.binding.has("y"))):
                measured = batch.measured(role)
                if not (self._is_sound and np.array_equal(measured.values, shared[role])):
                    own[f"own_{role}"] = measured.values
                    own[f"{role}_slack"] = np.maximum(held.slack(as_rows(positions)), measured.slack())
                if measured.rebuilt_from is not None:
                    own["rebuilt_from"] = measured.rebuilt_from
        if self.clusters is not None and not is_copy:
            own |= {"cluster": self.clusters[as_rows(positions)], "own_cluster": batch.column("cluster")}
        if is_matched is not None:
            own |= {"is_matched": is_matched, "has_id": has_key(batch.keys)}
        elif own.keys() - {"rebuilt_from"}:
            own["is_matched"] = np.ones(batch.n_rows, dtype=bool)
        fit = {role: column for role, column in batch.fit.items() if role != "y"}
        if len(fit) == 2 and batch.binding.has("y"):
            own["given_y"] = batch.fit.get("y", shared["y"])
        if "leverage" in self._task.roles:
            has_column = batch.binding.has("leverage")
            own["leverage"] = (
                batch.column("leverage") if has_column else pl.Series(dtype=pl.Float64).clear(batch.n_rows)
            )
        return Matched(batch, pl.DataFrame({**shared, **fit, **own}), positions, is_matched, is_in_order)

    def _values_at(self, rows: Positions) -> dict[str, Floats]:
        return {role: taken(held.values, rows) for role, held in self._held.items()}

    def _positions(self, batch: Batch, is_copy: bool) -> tuple[Positions, bool]:
        """Where the rows are, and whether that is just where the reference's own order puts them."""
        references = self._task.reference_of[batch.members]
        starts, sizes = self.starts[references], self.sizes[references]
        may_be_in_order = batch.piece.tuning.shortcuts and (batch.offsets + batch.lengths <= sizes).all()
        if may_be_in_order and (is_copy or self.keys.are_at(batch, starts + batch.offsets)):
            return spans(starts + batch.offsets, batch.lengths), True
        bounds = (per_row(bound, batch.lengths) for bound in (starts, starts + sizes))
        return self.keys.find(batch.keys, *bounds), False


def _place(visit: Visit, references: Ints) -> bytes:
    """Equal for two whole pieces whose rows, as stored, would take the same positions. Empty for other visits."""
    if visit.interleaved or visit.lengths.sum() < visit.piece.n_rows:
        return b""
    return np.concatenate([visit.lengths, references, visit.offsets]).tobytes()


def _in_place_order(frames: list[pl.DataFrame], places: list[Rows]) -> pl.DataFrame:
    frame = pl.concat(frames, rechunk=False)
    firsts = [rows.start for rows in places if isinstance(rows, slice)]
    if len(firsts) == len(places) and firsts == sorted(firsts):
        return frame
    order = np.empty(frame.height, dtype=np.int64)
    order[np.concatenate([as_array(rows) for rows in places])] = np.arange(frame.height)
    return frame[order]
