"""Reads a visit as batches of canonical rows, in which each group's rows are consecutive."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from modelrank.core.roles import FIT_ROLES
from modelrank.read.binding import Binding, BoundPiece
from modelrank.read.formats.table import Column, Handles, Rows
from modelrank.scan.plan import Visit
from modelrank.scan.runs import Floats, Ints, per_row, spanned
from modelrank.scan.stretches import find_stretches
from modelrank.stats.arithmetic import FIFTEEN_DIGITS


@dataclass(frozen=True)
class Measured:
    """Values, and how far each may be off through the way it was stored."""

    values: Floats
    precision: float = FIFTEEN_DIGITS
    rebuilt_from: Floats | None = None
    """For a sum of two stored values, their size, which the precision is relative to."""

    def slack(self) -> Floats:
        return self.precision * (np.abs(self.values) if self.rebuilt_from is None else self.rebuilt_from)


@dataclass(frozen=True)
class Batch:
    piece: BoundPiece
    stored: dict[str, Column]
    rows: Rows
    """Which rows of the stored columns these are."""
    members: Ints
    offsets: Ints
    lengths: Ints
    _columns: dict[str, pl.Series] = field(default_factory=dict)

    @property
    def binding(self) -> Binding:
        return self.piece.binding

    @cached_property
    def n_rows(self) -> int:
        return int(self.lengths.sum())

    @property
    def keys(self) -> list[pl.Series]:
        return [self.column(name) for name in self.binding.keys]

    def column(self, name: str) -> pl.Series:
        if name not in self._columns:
            self._columns[name] = self.piece.canonical(name, self.stored[name].at(self.rows))
        return self._columns[name]

    @cached_property
    def fit(self) -> dict[str, pl.Series]:
        """Those of y, fitted and residual that were read. A null becomes NaN, unless the other two make up for it."""
        given = {role: self.column(role) for role in FIT_ROLES if role in self.stored}
        if not any(column.has_nulls() for column in given.values()):
            return given
        n_spare = sum(map(self.binding.has, FIT_ROLES)) - 2
        too_few = pl.sum_horizontal(pl.all().is_null()) > n_spare
        filled = (pl.when(too_few).then(pl.col(role).fill_null(np.nan)).otherwise(role) for role in given)
        return pl.DataFrame(given).select(filled).to_dict()

    def measured(self, role: str) -> Measured:
        """A value that candidates share. Nulls arrive as NaN, and a table without weights has weights of 1."""
        if role != "y":
            values = self.column(role).to_numpy() if self.binding.has(role) else np.broadcast_to(1.0, self.n_rows)
            return Measured(values, self.binding.precision(role))
        y = self.fit.get("y")
        if y is not None and not y.has_nulls():
            return Measured(y.to_numpy(), self.binding.precision("y"))
        fitted, residual = self.fit["fitted"].to_numpy(), self.fit["residual"].to_numpy()
        values, size = fitted + residual, np.abs(fitted) + np.abs(residual)
        if y is not None:
            is_null = y.is_null().to_numpy()
            values, size = np.where(is_null, values, y.to_numpy()), np.where(is_null, size, np.abs(y.to_numpy()))
        return Measured(values, self.binding.fit_precision, size)

    def of_groups(self, values: np.ndarray) -> pl.Series:
        """Each group's value on each of its rows."""
        return pl.Series(np.repeat(values[self.members], self.lengths))

    def per_row(self, of_members: Ints) -> Ints:
        return per_row(of_members[self.members], self.lengths)


def read_batches(visit: Visit, fields: Sequence[str], handles: Handles) -> Iterator[Batch]:
    piece, step = visit.piece, visit.piece.tuning.batch_rows
    columns = piece.read(fields, handles)
    order = find_stretches(piece, handles).order if visit.interleaved else None
    # Batches are cut at fixed rows of the piece, so the order of a group's additions is the same in any task.
    for low in range(0, piece.n_rows, step):
        starts = np.maximum(visit.starts, low)
        lengths = np.minimum(visit.starts + visit.lengths, low + step) - starts
        inside = lengths > 0
        if inside.any():
            rows = spanned(starts[inside], lengths[inside])
            offsets = (visit.offsets + starts - visit.starts)[inside]
            yield Batch(
                piece, columns, rows if order is None else order[rows], visit.members[inside], offsets, lengths[inside]
            )
