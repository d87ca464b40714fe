"""Finds, in one piece, the stretches of rows that have the same labels."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from modelrank.core.positions import Ints
from modelrank.core.tuning import Tuning
from modelrank.read.binding import BoundPiece
from modelrank.read.formats.table import Column, Handles

_FEW_STRETCHES = 16  # each row group of a piece has its own dictionary, and so starts a stretch


@dataclass(frozen=True)
class Labelled:
    """The stretches of a piece, in turn."""

    labels: dict[str, pl.Series]
    """Each stretch's labels, in their stored types."""
    lengths: Ints
    is_interleaved: bool = False
    """Whether the stretches are consecutive only in the `order_by_label`."""


def labelled_pieces(pieces: Iterable[BoundPiece], tuning: Tuning) -> Iterator[Labelled]:
    """Labels that are those of the piece before are not decoded again, as in a file of one candidate."""
    last: tuple[BoundPiece, Labelled] | None = None
    form: list[object] = []
    with Handles() as handles:
        for piece in pieces:
            if last is None or not _has_same_labels(piece, last[0], form, handles):
                last = piece, find_stretches(piece, handles, tuning)
                may_repeat = len(last[1].lengths) <= _FEW_STRETCHES and tuning.compares_bytes(piece.n_rows)
                form = list(piece.stored_form(piece.binding.labels, handles)) if may_repeat else []
            yield last[1]


def _has_same_labels(piece: BoundPiece, other: BoundPiece, form: list[object], handles: Handles) -> bool:
    fields = piece.binding.labels
    if piece.has_same_columns(other, fields):
        return True
    return piece.loaded.origins == other.loaded.origins and piece.is_stored_as(form, fields, handles)


def find_stretches(piece: BoundPiece, handles: Handles, tuning: Tuning) -> Labelled:
    columns = piece.read(piece.binding.labels, handles)
    is_first = np.zeros(piece.n_rows, dtype=bool)
    is_first[0] = True
    for column in columns.values():
        is_first[1:] |= column.changes()
    n_starts = np.count_nonzero(is_first)
    if n_starts > max(1, piece.n_rows // tuning.short_stretch):
        rows = _rows_by_label(columns)
        if len(rows) < n_starts:
            firsts = _as_ints(rows.list.first())
            return Labelled(_labels_at(columns, firsts), _as_ints(rows.list.len()), is_interleaved=True)
    starts = np.flatnonzero(is_first)
    return Labelled(_labels_at(columns, starts), np.diff(starts, append=piece.n_rows))


def order_by_label(piece: BoundPiece, handles: Handles) -> Ints:
    """The order of rows that makes the stretches of an interleaved piece consecutive."""
    rows = _rows_by_label(piece.read(piece.binding.labels, handles))
    return _as_ints(rows.explode(empty_as_null=False))


def _rows_by_label(columns: dict[str, Column]) -> pl.Series:
    """For each distinct set of labels, the list of its rows."""
    frame = pl.DataFrame({field: each.values if each.codes is None else each.codes for field, each in columns.items()})
    return frame.with_row_index("row").group_by(list(columns), maintain_order=True).agg("row")["row"]


def _labels_at(columns: dict[str, Column], rows: Ints) -> dict[str, pl.Series]:
    return {field: column.at(rows) for field, column in columns.items()}


def _as_ints(numbers: pl.Series) -> Ints:
    return numbers.to_numpy().astype(np.int64)
