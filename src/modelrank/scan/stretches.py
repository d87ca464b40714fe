"""Finds, in one piece, the stretches of rows that belong to one candidate."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from modelrank.read.pieces import Piece
from modelrank.read.table import ALL_ROWS, Column, Handles
from modelrank.scan.runs import Ints

_SHORT_STRETCH = 64


@dataclass(frozen=True)
class Stretches:
    labels: dict[str, pl.Series]
    """The stored labels of each stretch."""
    lengths: Ints
    order: Ints | None = None
    """Where candidates are interleaved: the order of rows that makes the stretches consecutive."""


def find_stretches(piece: Piece, handles: Handles) -> Stretches:
    n_rows = piece.part.n_rows
    columns = piece.read(piece.binding.labels, handles)
    changes = pl.repeat(False, n_rows - 1, eager=True)
    for column in columns.values():
        values = _comparable(column)
        changes |= values[1:].ne_missing(values[:-1])
    starts = np.append(0, changes.arg_true().to_numpy().astype(np.int64) + 1)
    lengths, order = np.diff(starts, append=n_rows), None
    if len(starts) > max(1, n_rows // _SHORT_STRETCH):
        frame = pl.DataFrame({field: _comparable(column) for field, column in columns.items()}).with_row_index("row")
        rows = frame.group_by(list(columns), maintain_order=True).agg("row")["row"]
        if len(rows) < len(starts):
            order = rows.explode().to_numpy().astype(np.int64)
            starts, lengths = (part.to_numpy().astype(np.int64) for part in (rows.list.first(), rows.list.len()))
    return Stretches({field: column.at(starts) for field, column in columns.items()}, lengths, order)


def _comparable(column: Column) -> pl.Series:
    return column.at(ALL_ROWS) if column.codes is None else column.codes
