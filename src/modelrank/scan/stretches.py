"""Finds, in one piece, the stretches of rows that belong to one candidate."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from modelrank.read.binding import BoundPiece
from modelrank.read.formats.table import Column, Handles
from modelrank.scan.runs import Ints

_FEW_STRETCHES = 16  # each row group of a piece has its own dictionary, and so starts a stretch


@dataclass(frozen=True)
class Stretches:
    labels: dict[str, pl.Series]
    """The stored labels of each stretch."""
    lengths: Ints
    order: Ints | None = None
    """Where candidates are interleaved: the order of rows that makes the stretches consecutive."""


def stretches_of(pieces: Iterable[BoundPiece], handles: Handles) -> Iterator[Stretches]:
    """For pieces of one table. Where that holds one candidate, most have the same labels, and are not decoded."""
    form, stretches = None, None
    for piece in pieces:
        if stretches is None or not piece.is_stored_as(form, piece.binding.labels, handles):
            stretches = find_stretches(piece, handles)
            may_repeat = len(stretches.lengths) <= _FEW_STRETCHES
            form = list(piece.stored_form(piece.binding.labels, handles)) if may_repeat else None
        yield stretches


def find_stretches(piece: BoundPiece, handles: Handles) -> Stretches:
    n_rows = piece.n_rows
    columns = piece.read(piece.binding.labels, handles)
    changes = np.zeros(n_rows, dtype=bool)
    changes[0] = True
    for column in columns.values():
        changes[1:] |= column.changes()
    starts = np.flatnonzero(changes)
    lengths, order = np.diff(starts, append=n_rows), None
    if len(starts) > max(1, n_rows // piece.tuning.short_stretch):
        frame = pl.DataFrame({field: _comparable(column) for field, column in columns.items()}).with_row_index("row")
        rows = frame.group_by(list(columns), maintain_order=True).agg("row")["row"]
        if len(rows) < len(starts):
            order = rows.explode(empty_as_null=False).to_numpy().astype(np.int64)
            starts, lengths = (part.to_numpy().astype(np.int64) for part in (rows.list.first(), rows.list.len()))
    return Stretches({field: column.at(starts) for field, column in columns.items()}, lengths, order)


def _comparable(column: Column) -> pl.Series:
    return column.values if column.codes is None else pl.Series(column.codes)
