"""Keeps the rows of tables that can be read only once, or only slowly: text, Arrow streams and lazy queries."""

import os
import tempfile
import weakref
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from threading import Lock
from typing import IO

import polars as pl

from modelrank.core.errors import InputError
from modelrank.core.tuning import Tuning
from modelrank.read.formats.packing import Unpacker, packed
from modelrank.read.formats.table import Column, Handles, Piece


class Spool:
    """The first rows stay in memory. The rest go to a temporary file without a name, which no crash leaves behind."""

    def __init__(self, tuning: Tuning) -> None:
        self.tuning = tuning
        self._room = tuning.spool_bytes
        self._lock = Lock()  # the file has one position for all threads

    def pieces(self, frames: Iterable[pl.DataFrame]) -> list[Piece]:
        writer = SpoolWriter(self)
        for frame in frames:
            writer.add(frame)
        return writer.finish()

    def keep(self, frame: pl.DataFrame) -> Piece:
        """Each column is kept apart, since most passes over the rows need only some."""
        return SpooledPiece(frame.height, {values.name: self._keep_column(values) for values in frame})

    def read(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(size)

    def _keep_column(self, values: pl.Series) -> "_Kept":
        content, unpack = packed(values)
        with self._lock:
            if len(content) <= self._room:
                self._room -= len(content)
                return _Kept(bytes(content), unpack)
            return _Kept(_OnDisk(self, self._append(content), len(content)), unpack)

    def _append(self, content: memoryview) -> int:
        """Where in the file it starts."""
        try:
            offset = self._file.seek(0, os.SEEK_END)
            self._file.write(content)
            self._file.flush()
        except OSError as error:
            raise InputError(f"Cannot keep rows in {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR.") from None
        return offset

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115 - it lives as long as the spool
        weakref.finalize(self, file.close)
        return file


class SpoolWriter:
    """Makes pieces of one size, however the rows arrive, so that the sums do not depend on that."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._pieces: list[Piece] = []
        self._waiting: list[pl.DataFrame] = []
        self._n_waiting = 0

    def add(self, frame: pl.DataFrame) -> None:
        piece_rows = self._spool.tuning.piece_rows
        self._waiting.append(frame)
        self._n_waiting += frame.height
        if self._n_waiting < piece_rows:
            return
        rows = pl.concat(self._waiting, how="vertical_relaxed")
        while rows.height >= piece_rows:
            self._pieces.append(self._spool.keep(rows.head(piece_rows)))
            rows = rows.slice(piece_rows)
        self._waiting = [rows]
        self._n_waiting = rows.height

    def finish(self) -> list[Piece]:
        if not self._n_waiting:
            return self._pieces
        rest = pl.concat(self._waiting, how="vertical_relaxed")
        return [*self._pieces, self._spool.keep(rest)]


@dataclass(frozen=True)
class _OnDisk:
    spool: Spool
    offset: int
    size: int


@dataclass(frozen=True)
class _Kept:
    """One column of a piece."""

    stored: bytes | _OnDisk
    unpack: Unpacker

    def column(self) -> Column:
        return self.unpack(self._content())

    def _content(self) -> bytes:
        if isinstance(self.stored, bytes):
            return self.stored
        return self.stored.spool.read(self.stored.offset, self.stored.size)

    def __reduce__(self) -> tuple[type["_Kept"], tuple[bytes, Unpacker]]:
        """Another process cannot see the file, so it gets the rows."""
        return _Kept, (self._content(), self.unpack)


@dataclass(frozen=True)
class SpooledPiece(Piece):
    kept: Mapping[str, _Kept]

    def read(self, columns: Collection[str], handles: Handles) -> dict[str, Column]:
        return {name: self.kept[name].column() for name in columns}
