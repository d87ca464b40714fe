"""Keeps the rows of tables that can be read only once, or only slowly: text, Arrow streams and lazy queries."""

import io
import os
import tempfile
import weakref
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from threading import Lock

import polars as pl

from modelrank.core.errors import InputError
from modelrank.core.tuning import Tuning
from modelrank.read.formats.table import Column, FramePiece, Handles, Piece


class Spool:
    """The first rows stay in memory. The rest go to a temporary file without a name, which no crash leaves behind."""

    def __init__(self, tuning: Tuning) -> None:
        self.tuning = tuning
        self._room, self._end, self._lock = tuning.spool_bytes, 0, Lock()

    def pieces(self, frames: Iterable[pl.DataFrame]) -> list[Piece]:
        """Pieces of one size, however the rows arrive, so that the sums do not depend on that."""
        return [self._kept(frame) for frame in _evenly(frames, self.tuning.piece_rows)]

    def read(self, offset: int, size: int) -> bytes:
        return os.pread(self._descriptor, size, offset)

    @cached_property
    def _descriptor(self) -> int:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, descriptor)
        return descriptor

    def _kept(self, frame: pl.DataFrame) -> Piece:
        names, content = frame.columns, io.BytesIO()
        frame.write_ipc(content, compression="lz4")
        size = content.tell()
        with self._lock:
            if size <= self._room:
                self._room -= size
                return SpooledPiece(frame.height, names, content.getvalue())
            try:
                with open(self._descriptor, "wb", closefd=False) as file:
                    file.write(content.getbuffer())
            except OSError as error:
                raise InputError(
                    f"Cannot keep rows in {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR."
                ) from None
            self._end += size
            return SpooledPiece(frame.height, names, (self, self._end - size, size))


@dataclass(frozen=True)
class SpooledPiece(Piece):
    names: Sequence[str]
    stored: bytes | tuple[Spool, int, int]

    def read(self, columns: Collection[str], handles: Handles) -> dict[str, Column]:
        if not columns:
            return {}
        frame = pl.read_ipc(self._content(), columns=sorted(map(self.names.index, columns)))
        return FramePiece(self.n_rows, frame).read(columns, handles)

    def _content(self) -> bytes:
        return self.stored if isinstance(self.stored, bytes) else self.stored[0].read(*self.stored[1:])

    def __reduce__(self) -> tuple[type["SpooledPiece"], tuple[int, Sequence[str], bytes]]:
        """Another process cannot see the file, so it gets the rows."""
        return SpooledPiece, (self.n_rows, self.names, self._content())


def _evenly(frames: Iterable[pl.DataFrame], n_rows: int) -> Iterator[pl.DataFrame]:
    waiting: list[pl.DataFrame] = []
    n_waiting = 0
    for frame in frames:
        waiting.append(frame)
        n_waiting += frame.height
        if n_waiting >= n_rows:
            whole, n_waiting = pl.concat(waiting, how="vertical_relaxed"), n_waiting % n_rows
            yield from (piece.rechunk() for piece in whole.head(whole.height - n_waiting).iter_slices(n_rows))
            waiting = [whole.tail(n_waiting)]
    if n_waiting:
        yield pl.concat(waiting, how="vertical_relaxed", rechunk=True)
