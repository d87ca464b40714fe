"""Reads small Parquet files that are alike as one table, since each costs far more to handle than to decode."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from modelrank.core.files import File
from modelrank.core.roles import LABEL_ROLES, folded
from modelrank.core.tuning import Tuning
from modelrank.read.formats.arrow import as_column
from modelrank.read.formats.parquet import ParquetTable, read_small_files
from modelrank.read.formats.table import Column, Handles, Piece, Table
from modelrank.read.locate.storage import reading
from modelrank.read.partitions import refuse_conflict

_MOST_FILES = 250


def bundled(tables: Iterable[Table], tuning: Tuning) -> Iterator[Table]:
    alike: list[ParquetTable] = []
    n_rows = 0
    for table in tables:
        small = (
            table
            if isinstance(table, ParquetTable) and 0 < table.n_rows < tuning.small_file_rows and table.is_plain
            else None
        )
        is_full = n_rows >= tuning.piece_rows or len(alike) == _MOST_FILES
        if alike and (is_full or small is None or not small.is_like(alike[0])):
            yield from _as_one(alike, tuning)
            alike, n_rows = [], 0
        if small is None:
            yield table
        else:
            alike.append(small)
            n_rows += small.n_rows
    yield from _as_one(alike, tuning)


def _as_one(alike: list[ParquetTable], tuning: Tuning) -> Sequence[Table]:
    return [Bundle(alike)] if len(alike) >= tuning.fewest_bundled else alike


class Bundle(Table):
    """What the files' folders say becomes columns."""

    def __init__(self, tables: list[ParquetTable]) -> None:
        first, self._tables = tables[0], tables
        self.name = _name_of([table.file for table in tables])
        self.headers, self.index_columns = first.headers, first.index_columns
        self.has_range_index = first.has_range_index

    def header_names(self) -> list[str]:
        return self._tables[0].header_names()

    def loadable(self) -> list[str]:
        return self.header_names()

    def load(self, columns: Mapping[str, str]) -> tuple[dict[str, pl.DataType], Sequence[Piece]]:
        first = self._tables[0]
        stored = {name: role for name, role in columns.items() if name in first.headers}
        dtypes, (piece, *_) = first.load(stored)
        self.frequencies = first.frequencies
        folders = {folded(name): name for name in first.folder_columns}
        in_folders = {
            name: [table.folder_columns[folders[folded(name)]] for table in self._tables]
            for name, role in columns.items()
            if folded(name) in folders and (name not in stored or role in LABEL_ROLES)
        }
        files, sizes = zip(*((table.file, table.n_rows) for table in self._tables), strict=True)
        return dict.fromkeys(columns, pl.String()) | dtypes, [
            BundlePiece(sum(sizes), files, sizes, frozenset(stored), piece.as_dictionary, in_folders)
        ]


@dataclass(frozen=True)
class BundlePiece(Piece):
    files: Sequence[File]
    sizes: Sequence[int]
    stored: frozenset[str]
    as_dictionary: tuple[str, ...]
    in_folders: Mapping[str, list[str | None]]

    def read(self, columns: Collection[str], handles: Handles) -> dict[str, Column]:
        found, names = {}, [name for name in columns if name in self.stored]
        if names:
            table = read_small_files(self.files, self.sizes, names, self.as_dictionary)
            with reading(_name_of(self.files), "One of them is damaged."):
                found = {name: as_column(table.column(name), table.field(name)) for name in names}
        owners = np.repeat(np.arange(len(self.files), dtype=np.uint32), self.sizes)
        for name in self.in_folders.keys() & columns:
            said = Column(pl.Series(self.in_folders[name], dtype=pl.String), owners)
            if name in found:
                self._refuse_conflict(name, found[name], said, owners)
            found.setdefault(name, said)
        return found

    def _refuse_conflict(self, name: str, stored: Column, said: Column, owners: np.ndarray) -> None:
        rows = np.flatnonzero(np.append(True, stored.changes() | said.changes()))
        refuse_conflict(stored.at(rows), said.at(rows), name, lambda row: self.files[owners[rows[row]]].path)


def _name_of(files: Sequence[File]) -> str:
    return f"{files[0].path}, or one of the {len(files) - 1:,} files from there to {files[-1].path}"
