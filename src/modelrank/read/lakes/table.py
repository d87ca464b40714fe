"""A snapshot as one table, whatever the number of its files."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from modelrank.core.errors import InputError
from modelrank.core.text import listed
from modelrank.core.tuning import Tuning
from modelrank.read.formats.arrow import polars_type
from modelrank.read.formats.parquet import ParquetTable, PolarsOnlyError
from modelrank.read.formats.spool import Spool
from modelrank.read.formats.table import ALL_ROWS, Handles, Piece, Table
from modelrank.read.lakes.pieces import LakePiece, LiveRows, plain_type
from modelrank.read.lakes.snapshot import LakeColumn, LiveFile, Snapshot
from modelrank.read.locate.storage import REQUESTS_AT_ONCE

_MOST_FILES_IN_A_PIECE = 250
_FIELD_ID = b"PARQUET:field_id"


class LakeTable(Table):
    def __init__(self, snapshot: Snapshot, spool: Spool) -> None:
        self.name = snapshot.name
        self.headers = list(snapshot.columns)
        self._snapshot = snapshot
        self._spool = spool

    def load(self, columns: Mapping[str, str]) -> tuple[dict[str, pl.DataType], Sequence[Piece]]:
        types = {name: plain_type(self._snapshot.columns[name].type) for name in columns}
        dtypes = {name: polars_type(pa.field(name, dtype)) for name, dtype in types.items()}
        pieces = [
            LakePiece(sum(rows.n_rows for rows in contents), contents, types)
            for contents in _small_ones_together(self._all_live_rows(columns), self._spool.tuning)
        ]
        if self._snapshot.has_own_credentials:
            return dtypes, self._spool.pieces(_frames(pieces, list(columns)))
        return dtypes, pieces

    def _all_live_rows(self, columns: Mapping[str, str]) -> list[LiveRows]:
        files = self._snapshot.files
        n_threads = REQUESTS_AT_ONCE if any(live.file.is_remote for live in files) else 1
        with ThreadPoolExecutor(n_threads) as threads:
            return list(chain.from_iterable(threads.map(partial(self._live_rows, columns), files)))

    def _live_rows(self, columns: Mapping[str, str], live: LiveFile) -> list[LiveRows]:
        try:
            parquet = ParquetTable(live.file, self._spool.tuning, self._snapshot.opener)
        except PolarsOnlyError:
            raise InputError(f"{live.file.path} has a column of a type that {self.name} cannot hold.") from None
        all_names = _stored_names(self._snapshot.columns, parquet)
        if not all_names:
            raise InputError(f"{live.file.path} has none of the columns of {self.name}, by field id or by name.")
        names = {name: all_names[name] for name in columns if name in all_names}
        _, pieces = parquet.load({stored: columns[name] for name, stored in names.items()})
        is_live = _is_live(live, sum(piece.n_rows for piece in pieces))
        found = []
        for piece in pieces:
            is_kept = is_live[: piece.n_rows]
            is_live = is_live[piece.n_rows :]
            n_kept = int(np.count_nonzero(is_kept))
            live_bits = np.packbits(is_kept).tobytes() if n_kept < piece.n_rows else None
            if n_kept:
                found.append(LiveRows(piece, names, live.constants, live_bits, n_kept))
        return found


def _stored_names(columns: Mapping[str, LakeColumn], parquet: ParquetTable) -> dict[str, str]:
    schema = parquet.schema
    by_id = {int(field.metadata[_FIELD_ID]): field.name for field in schema if _FIELD_ID in (field.metadata or {})}
    in_file = set(schema.names)
    found = {}
    for name, column in columns.items():
        if column.field_id is None or not by_id:
            stored = next((each for each in column.stored_names if each in in_file), None)
        else:
            stored = by_id.get(column.field_id)
        if stored is None and column.in_any_case:
            stored = _in_another_case(column.stored_names[0], parquet)
        if stored is not None:
            found[name] = stored
    return found


def _in_another_case(name: str, parquet: ParquetTable) -> str | None:
    alike = [header for header in parquet.headers if header.lower() == name.lower()]
    if len(alike) > 1:
        raise InputError(f"{parquet.name} has {listed(alike)}, which could each be its table's column {name!r}.")
    return next(iter(alike), None)


def _is_live(live: LiveFile, n_stored: int) -> NDArray[np.bool_]:
    if live.n_rows not in (None, n_stored):
        raise InputError(
            f"{live.file.path} holds {n_stored:,} rows, but the log of its table counts {live.n_rows:,}. "
            "It was damaged or replaced: restore it, or write the rows again."
        )
    is_live = np.ones(n_stored, np.bool_)
    if live.is_live is not None:
        if len(live.is_live) > n_stored:
            raise InputError(f"The log deletes rows past the end of {live.file.path}. One of the two is damaged.")
        is_live[: len(live.is_live)] = live.is_live.to_numpy(zero_copy_only=False)
    return is_live


def _small_ones_together(all_rows: Iterable[LiveRows], tuning: Tuning) -> Iterator[list[LiveRows]]:
    """Large ones stay alone, so that their stored bytes can be compared with another candidate's."""
    waiting: list[LiveRows] = []
    n_waiting = 0
    for rows in all_rows:
        if rows.n_rows >= tuning.small_file_rows:
            yield [rows]
            continue
        waiting.append(rows)
        n_waiting += rows.n_rows
        if n_waiting >= tuning.piece_rows or len(waiting) == _MOST_FILES_IN_A_PIECE:
            yield waiting
            waiting = []
            n_waiting = 0
    if waiting:
        yield waiting


def _frames(pieces: Iterable[Piece], columns: list[str]) -> Iterator[pl.DataFrame]:
    with Handles() as handles:
        for piece in pieces:
            yield pl.DataFrame({name: column.at(ALL_ROWS) for name, column in piece.read(columns, handles).items()})
