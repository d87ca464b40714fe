"""Finds, in one piece, the stretches of rows that have the same labels."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from modelrank.core.positions import Ints, Mask, starts_of, starts_of_equals
from modelrank.core.tuning import Tuning
from modelrank.read.binding import BoundPiece
from modelrank.read.formats.table import Column, Handles

_FEW_STRETCHES = 16  # each row group of a piece has its own dictionary, and so starts a stretch


@dataclass(frozen=True, slots=True)
class Reordering:
    """The order of rows that makes the stretches of an *interleaved* piece consecutive.

    Candidates or windows that take turns give a regular order, whose steps compress so well that it is kept. Any other
    would fill the memory, so it is found again from the labels.
    """

    compressed_steps: bytes | None = None

    @classmethod
    def of(cls, order: Ints, tuning: Tuning) -> Self:
        steps = np.ediff1d(order, to_begin=order[:1]).astype(np.int32)
        compressed = pa.compress(steps, "zstd", asbytes=True)
        is_small = len(compressed) <= tuning.bytes_per_kept_row * len(order)
        return cls(compressed if tuning.fast_paths and is_small else None)

    def rows(self, piece: BoundPiece, handles: Handles) -> Ints:
        if self.compressed_steps is None:
            _, varying = _changes(piece.read(piece.binding.labels, handles), piece.n_rows)
            order, _ = _grouped(varying)
            return order
        steps = pa.decompress(self.compressed_steps, np.int32().itemsize * piece.n_rows, "zstd")
        return np.cumsum(np.frombuffer(steps, np.int32), dtype=np.int64)


@dataclass(frozen=True)
class Labelled:
    """The stretches of a piece, in turn."""

    labels: dict[str, pl.Series]
    """Each stretch's labels, in their stored types."""
    lengths: Ints
    reordering: Reordering | None = None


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
    return piece.loaded.table_names == other.loaded.table_names and piece.is_stored_as(form, fields, handles)


def find_stretches(piece: BoundPiece, handles: Handles, tuning: Tuning) -> Labelled:
    columns = piece.read(piece.binding.labels, handles)
    is_first, varying = _changes(columns, piece.n_rows)
    n_starts = np.count_nonzero(is_first)
    if n_starts > max(1, piece.n_rows // tuning.short_stretch):
        order, lengths = _grouped(varying)
        if len(lengths) < n_starts:
            return Labelled(_labels_at(columns, order[starts_of(lengths)]), lengths, Reordering.of(order, tuning))
    starts = np.flatnonzero(is_first)
    return Labelled(_labels_at(columns, starts), np.diff(starts, append=piece.n_rows))


def _changes(columns: dict[str, Column], n_rows: int) -> tuple[Mask, list[Column]]:
    """The rows that start a stretch as they are stored, and the columns that have more than one value."""
    is_first = np.zeros(n_rows, dtype=bool)
    is_first[0] = True
    varying = []
    for column in columns.values():
        if (changes := column.changes()).any():
            is_first[1:] |= changes
            varying.append(column)
    return is_first, varying


def _grouped(columns: list[Column]) -> tuple[Ints, Ints]:
    """The rows of each distinct set of labels in turn, and how many each has."""
    if (codes := _as_one_short_code(columns)) is not None:
        order = np.argsort(codes, kind="stable")
        return order, np.diff(starts_of_equals(codes.take(order)), append=len(order))
    frame = pl.DataFrame(
        {str(at): each.values if each.codes is None else each.codes for at, each in enumerate(columns)}
    )
    rows = frame.with_row_index("row").group_by(frame.columns, maintain_order=True).agg("row")["row"]
    return _as_ints(rows.explode(empty_as_null=False)), _as_ints(rows.list.len())


def _as_one_short_code(columns: list[Column]) -> NDArray[np.uint16] | None:
    """If there are few enough. NumPy sorts such numbers without comparing them, which beats any hash table."""
    if math.prod(len(column.values) for column in columns) > np.iinfo(np.uint16).max:
        return None
    combined = None
    for column in columns:
        if column.codes is None:
            return None
        codes = column.codes.astype(np.uint16)
        combined = codes if combined is None else combined * np.uint16(len(column.values)) + codes
    return combined


def _labels_at(columns: dict[str, Column], rows: Ints) -> dict[str, pl.Series]:
    return {field: column.at(rows) for field, column in columns.items()}


def _as_ints(numbers: pl.Series) -> Ints:
    return numbers.to_numpy().astype(np.int64)
