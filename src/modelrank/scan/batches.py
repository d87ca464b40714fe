"""Reads a visit as batches of canonical rows, in which each group's rows are consecutive."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl

from modelrank.read.convert import FIFTEEN_DIGITS
from modelrank.read.pieces import Binding, Piece
from modelrank.read.table import Column, Handles, Rows
from modelrank.scan.plan import Visit
from modelrank.scan.runs import BATCH_ROWS, Floats, Ints, per_row, run_sums, spanned
from modelrank.scan.stretches import find_stretches


@dataclass(frozen=True)
class Measured:
    """Values, and how far each may be off through the way it was stored."""

    values: Floats
    precision: float = FIFTEEN_DIGITS
    scale: Floats | None = None
    """What the precision is relative to, where that is not the value itself."""

    @property
    def is_plain(self) -> bool:
        return self.precision == FIFTEEN_DIGITS and self.scale is None

    def slack(self) -> Floats:
        return self.precision * (np.abs(self.values) if self.scale is None else self.scale)


@dataclass(frozen=True)
class Batch:
    piece: Piece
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

    def numbers(self, name: str) -> Floats:
        """Nulls arrive as NaN."""
        return self.column(name).to_numpy()

    def response(self) -> Measured:
        if self.binding.has("y"):
            return Measured(self.numbers("y"), self.binding.precision("y"))
        fitted, residual = self.numbers("fitted"), self.numbers("residual")
        precision = max(self.binding.precision("fitted"), self.binding.precision("residual"))
        return Measured(fitted + residual, precision, np.abs(fitted) + np.abs(residual))

    def weights(self) -> Measured:
        if self.binding.has("sample_weight"):
            return Measured(self.numbers("sample_weight"), self.binding.precision("sample_weight"))
        return Measured(np.ones(self.n_rows))

    def errors(self, y: Floats) -> Floats:
        if self.binding.has("y") and self.binding.has("fitted"):
            return y - self.numbers("fitted")
        return self.numbers("residual")

    def add_sums(self, totals: Floats, values: Floats) -> None:
        """Add each group's sum of the values to its total."""
        np.add.at(totals, self.members, run_sums(values, self.lengths))

    def per_row(self, of_members: Ints) -> Ints:
        return per_row(of_members[self.members], self.lengths)


def read_batches(visit: Visit, fields: Sequence[str], handles: Handles) -> Iterator[Batch]:
    piece = visit.piece
    columns = piece.read(fields, handles)
    order = find_stretches(piece, handles).order if visit.interleaved else None
    # Batches are cut at fixed rows of the piece, so the order of a group's additions is the same in any task.
    for low in range(0, piece.part.n_rows, BATCH_ROWS):
        starts = np.maximum(visit.starts, low)
        lengths = np.minimum(visit.starts + visit.lengths, low + BATCH_ROWS) - starts
        inside = lengths > 0
        if inside.any():
            rows = spanned(starts[inside], lengths[inside])
            rows = rows if order is None else order[rows]
            yield Batch(
                piece,
                columns,
                rows,
                visit.members[inside],
                (visit.offsets + starts - visit.starts)[inside],
                lengths[inside],
            )
