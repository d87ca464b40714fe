"""Reads small Parquet files that are alike as one table, since each costs far more to handle than to decode."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import polars as pl
import pyarrow as pa

from modelrank.core.files import File
from modelrank.core.tuning import Tuning
from modelrank.read.formats.arrow import as_column
from modelrank.read.formats.parquet import ParquetTable, read_small_files
from modelrank.read.formats.table import Column, Handles, Piece, Table
from modelrank.read.locate.storage import reading

_MOST_FILES = 250


def bundled(tables: Iterable[Table], tuning: Tuning) -> Iterator[Table]:
    alike: list[ParquetTable] = []
    n_rows = 0
    for table in tables:
        small = _if_small(table, tuning)
        is_full = n_rows >= tuning.piece_rows or len(alike) == _MOST_FILES
        if alike and (is_full or small is None or not small.is_like(alike[0])):
            yield from _as_one(alike, tuning)
            alike = []
            n_rows = 0
        if small is None:
            yield table
        else:
            alike.append(small)
            n_rows += small.n_rows
    yield from _as_one(alike, tuning)


def _if_small(table: Table, tuning: Tuning) -> ParquetTable | None:
    if isinstance(table, ParquetTable) and 0 < table.n_rows < tuning.small_file_rows and table.is_plain:
        return table
    return None


def _as_one(alike: list[ParquetTable], tuning: Tuning) -> Sequence[Table]:
    return [Bundle(alike)] if len(alike) >= tuning.fewest_bundled else alike


class Bundle(Table):
    """Its one piece holds the rows of all its `tables`, in turn."""

    def __init__(self, tables: list[ParquetTable]) -> None:
        first = tables[0]
        self.tables = tables
        self.name = _name_of([table.file for table in tables])
        self.headers = first.headers
        self.folder_columns = first.folder_columns
        self.index_columns = first.index_columns
        self.has_range_index = first.has_range_index

    def load(self, columns: Mapping[str, str]) -> tuple[dict[str, pl.DataType], Sequence[Piece]]:
        first = self.tables[0]
        dtypes, pieces = first.load(columns)
        self.frequencies = first.frequencies
        files = [table.file for table in self.tables]
        sizes = [table.n_rows for table in self.tables]
        # A column that is asked for as a dictionary gets wide codes, which the values of all files together may need.
        categories = [name for name in columns if pa.types.is_dictionary(first.schema.field(name).type)]
        return dtypes, [BundlePiece(sum(sizes), files, sizes, (*pieces[0].as_dictionary, *categories))]


@dataclass(frozen=True)
class BundlePiece(Piece):
    files: Sequence[File]
    sizes: Sequence[int]
    as_dictionary: tuple[str, ...]

    def read(self, columns: Collection[str], handles: Handles) -> dict[str, Column]:
        if not columns:
            return {}
        table = read_small_files(self.files, self.sizes, list(columns), self.as_dictionary)
        with reading(_name_of(self.files), "One of them is damaged."):
            table = table.combine_chunks()  # sooner than we would, chunk by chunk
            return {name: as_column(table.column(name), table.field(name)) for name in columns}


def _name_of(files: Sequence[File]) -> str:
    return f"{files[0].path}, or one of the {len(files) - 1:,} files from there to {files[-1].path}"
