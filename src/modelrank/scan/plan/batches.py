"""Reads a piece as batches of canonical rows. A *batch* is the rows that are worked on at once, stretch by stretch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from modelrank.core.positions import (
    Floats,
    Ints,
    Rows,
    Scalar,
    Stretches,
    per_row,
    places_within,
    starts_of,
    starts_of_equals,
    taken,
)
from modelrank.core.roles import FIT_ROLES
from modelrank.core.tuning import Tuning
from modelrank.read.binding import Binding, BoundPiece
from modelrank.read.formats.table import Column, Handles
from modelrank.scan.plan.tasks import PieceToRead
from modelrank.stats.arithmetic import FIFTEEN_DIGITS

HELD_BATCH_ROWS = 1 << 18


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
    binding: Binding
    stored: dict[str, Column]
    rows: Rows
    """Which rows of the stored columns these are."""
    members: Ints
    offsets: Ints
    lengths: Ints
    """For each stretch: whose it is, how many of that group's rows come before it, and how many it has."""
    _columns: dict[str, pl.Series] = field(default_factory=dict)

    @cached_property
    def n_rows(self) -> int:
        return int(self.lengths.sum())

    @property
    def keys(self) -> list[pl.Series]:
        return [self.column(name) for name in self.binding.keys]

    @property
    def slice_fields(self) -> list[str]:
        """Those that were read."""
        return [name for name in self.binding.slice_types if name in self.stored]

    def column(self, name: str) -> pl.Series:
        if name not in self._columns:
            self._columns[name] = self.binding.canonical(name, self.stored[name].at(self.rows))
        return self._columns[name]

    @cached_property
    def fit(self) -> dict[str, pl.Series]:
        """Those of y, fitted and residual that were read. A null becomes NaN, unless the other two make up for it."""
        given = {role: self.column(role) for role in FIT_ROLES if role in self.stored}
        if not any(column.has_nulls() for column in given.values()):
            return given
        n_spare = sum(map(self.binding.has, FIT_ROLES)) - 2
        has_too_few = pl.sum_horizontal(pl.all().is_null()) > n_spare
        filled = (pl.when(has_too_few).then(pl.col(role).fill_null(np.nan)).otherwise(role) for role in given)
        return pl.DataFrame(given).select(filled).to_dict()

    def measured(self, role: str) -> Measured:
        """A value that candidates share. Nulls arrive as NaN, and a table without weights has weights of 1."""
        if role == "y":
            return self._response()
        values = self.column(role).to_numpy() if self.binding.has(role) else np.broadcast_to(1.0, self.n_rows)
        return Measured(values, self.binding.precision(role))

    def per_row(self, of_members: NDArray[Scalar]) -> NDArray[Scalar]:
        """Each member's value on each of its rows."""
        return per_row(of_members[self.members], self.lengths)

    def column_of(self, of_members: np.ndarray) -> pl.Series:
        """The same, for Polars."""
        return pl.Series(np.repeat(of_members[self.members], self.lengths))

    def _response(self) -> Measured:
        """Where y is not stored, it is rebuilt from the other two."""
        y = self.fit.get("y")
        if y is not None and not y.has_nulls():
            return Measured(y.to_numpy(), self.binding.precision("y"))
        fitted = self.fit["fitted"].to_numpy()
        residual = self.fit["residual"].to_numpy()
        values = fitted + residual
        size = np.abs(fitted) + np.abs(residual)
        if y is not None:
            is_null = y.is_null().to_numpy()
            values = np.where(is_null, values, y.to_numpy())
            size = np.where(is_null, size, np.abs(y.to_numpy()))
        return Measured(values, self.binding.fit_precision, size)


def read_batches(wanted: PieceToRead, fields: Sequence[str], handles: Handles, tuning: Tuning) -> Iterator[Batch]:
    """Batches are cut at fixed rows of the piece, so the order of a group's additions is the same in any task."""
    piece = wanted.piece
    order = None
    loaded, n_skipped = piece.loaded, 0
    if wanted.reordering is None:
        loaded, n_skipped = loaded.around(int(wanted.starts[0]), int(wanted.starts[-1] + wanted.lengths[-1]))
    else:
        order = wanted.reordering.rows(piece, handles)
    columns = BoundPiece(piece.binding, loaded).read(fields, handles)
    for first_row in range(0, piece.n_rows, tuning.batch_rows):
        starts = np.maximum(wanted.starts, first_row)
        stops = np.minimum(wanted.starts + wanted.lengths, first_row + tuning.batch_rows)
        inside = np.flatnonzero(starts < stops)
        if not len(inside):
            continue
        lengths = (stops - starts)[inside]
        n_cut_off = (starts - wanted.starts)[inside]
        rows = Stretches(starts[inside] - n_skipped, lengths)
        yield Batch(
            binding=piece.binding,
            stored=columns,
            rows=rows.rows if order is None else taken(order, rows),
            members=wanted.members[inside],
            offsets=wanted.offsets[inside] + n_cut_off,
            lengths=lengths,
        )


def held_batches(starts: Ints, sizes: Ints) -> Iterator[tuple[Stretches, Ints]]:
    """Walks groups that are held in memory: each batch's stretches, and which of the groups each is from.

    A long group is cut at fixed offsets of its own, so its sums do not depend on its neighbours. With batches of 4
    rows, the sizes [9, 2] give a stretch of 4 rows, another of 4, and then a batch with stretches of 1 and 2.
    """
    n_stretches = np.ceil(sizes / HELD_BATCH_ROWS).astype(np.int64)
    owners = np.repeat(np.arange(len(sizes)), n_stretches)
    offsets = places_within(n_stretches) * HELD_BATCH_ROWS
    lengths = np.minimum(sizes[owners] - offsets, HELD_BATCH_ROWS)
    batch_numbers = starts_of(lengths) // HELD_BATCH_ROWS
    for own in np.split(np.arange(len(owners)), starts_of_equals(batch_numbers)[1:]):
        yield Stretches(starts[owners[own]] + offsets[own], lengths[own]), owners[own]
