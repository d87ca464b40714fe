"""Parquet files, a few row groups at a time.

PyArrow decodes the pages, because Polars ignores page checksums and refuses or misreads some valid files.
"""

import os
import re
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, product
from typing import Self

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from modelrank.core import limits
from modelrank.core.errors import InputError
from modelrank.core.files import File
from modelrank.core.roles import ID_ROLES
from modelrank.core.tuning import Tuning
from modelrank.read.formats.arrow import as_column, pandas_indexes, polars_type
from modelrank.read.formats.pages import pages_hold
from modelrank.read.formats.periods import frequency_of
from modelrank.read.formats.table import Column, Handles, Piece, Table
from modelrank.read.locate.file_kinds import foreign_format
from modelrank.read.locate.storage import Opener, open_file, reading

_SMALL_BYTES = 1 << 22
_ADVICE = "It is damaged, still being written, or not Parquet (text tables must end in .csv, .tsv or .txt)."
# These writers understate a chunk's length, so the stated bytes are not the whole chunk.
_SHORT_CHUNK_WRITERS = re.compile(r"parquet-mr( version (0\.|1\.[0-2]\.)|$)")
_MOST_UNDERSTATED_BYTES = 100


# In nanoseconds, PyArrow's default, the times of Spark and Hive wrap around past the year 2262.
_AS_STORED = {"arrow_extensions_enabled": False, "coerce_int96_timestamp_unit": "us"}


class PolarsOnlyError(Exception):
    """PyArrow cannot open a file in which Polars stored 128-bit integers, whichever columns are asked for."""


class ParquetTable(Table):
    def __init__(self, file: File, tuning: Tuning, opener: Opener = open_file) -> None:
        self.name = file.path
        self.file = file
        self._tuning = tuning
        self._opener = opener
        with reading(file.path, _ADVICE), opener(file) as stream:
            try:
                parquet = pq.ParquetReader()
                parquet.open(stream, **_AS_STORED)
            except pa.ArrowNotImplementedError as error:
                raise PolarsOnlyError from error
            except (pa.ArrowInvalid, OSError):
                if name := foreign_format(stream.read_at(min(8, file.size), 0)):
                    raise InputError(
                        f"{file.path} is {name}, which modelrank does not read. Save it as Parquet or CSV."
                    ) from None
                raise
            self._footer = parquet.metadata
            self.schema = parquet.schema_arrow
            self.headers = self.schema.names
            self.n_rows = self._footer.num_rows
        self.index_columns, self.has_range_index = pandas_indexes(self.schema)

    @property
    def is_plain(self) -> bool:
        """Whether it is a local file of one row group, whose counts need no closer look."""
        footer = self._footer
        return (
            not self.file.is_remote
            and footer.num_row_groups == 1
            and self._has_one_count()
            and self.file.size < _SMALL_BYTES
        )

    def _has_one_count(self) -> bool:
        group = self._footer.row_group(0)
        return bool(self.n_rows == group.num_rows == group.column(0).num_values)

    def is_like(self, other: "ParquetTable") -> bool:
        return (
            self.schema.equals(other.schema, check_metadata=True)
            and self.folder_columns.keys() == other.folder_columns.keys()
        )

    def load(self, columns: Mapping[str, str]) -> tuple[dict[str, pl.DataType], list["ParquetPiece"]]:
        dtypes = {name: polars_type(self.schema.field(name)) for name in columns}
        self.frequencies = {name: frequency_of(self.schema.field(name)) for name in columns}
        sizes = self._row_group_sizes([name for name, dtype in dtypes.items() if not dtype.is_nested()])
        limits.ROW_GROUP_ROWS.enforce(max(sizes, default=0), self.name)
        as_dictionary = self._coded(
            {name: role for name, role in columns.items() if dtypes[name] in (pl.String, pl.Binary)}
        )
        pieces = []
        for groups in _in_pieces(sizes, self._tuning.piece_rows):
            own = sizes[groups.start : groups.stop]
            pieces.append(ParquetPiece(sum(own), self.file, groups, own, as_dictionary, self._opener))
        return dtypes, pieces

    def _row_group_sizes(self, flat_columns: list[str]) -> list[int]:
        """The footer counts rows three times: for the file, for each row group and for each column chunk."""
        groups = [self._footer.row_group(group) for group in range(self._footer.num_row_groups)]
        sizes = [group.num_rows for group in groups]
        leaves = (
            leaf for leaf in range(self._footer.num_columns) if self._footer.schema.column(leaf).path in flat_columns
        )
        leaf = next(leaves, None)
        stored = sizes if leaf is None else [group.column(leaf).num_values for group in groups]
        # Some valid writers leave the file's own count at 0.
        if self._footer.num_rows not in (0, sum(sizes)) or sizes != stored or min(sizes, default=0) < 0:
            raise InputError(
                f"{self.name} is damaged: its footer counts {self._footer.num_rows:,} rows, its row groups "
                f"{sum(sizes):,} and its columns {sum(stored):,}. Write it again."
            )
        return sizes

    def _coded(self, text_columns: Mapping[str, str]) -> tuple[str, ...]:
        """The text columns that are stored as dictionary codes. Decoded, a few long values could fill the memory."""
        if not text_columns:
            return ()
        coded = set()
        for leaf in range(self._footer.num_columns):
            name = self._footer.schema.column(leaf).path
            if name not in text_columns:
                continue
            for group in range(self._footer.num_row_groups):
                chunk = self._footer.row_group(group).column(leaf)
                if any("DICTIONARY" in encoding for encoding in chunk.encodings):
                    coded.add(name)
                elif text_columns[name] in ID_ROLES:  # with room for the pages' headers
                    limits.ID_BYTES.enforce(
                        chunk.total_uncompressed_size // (4 * chunk.num_values + 1), f"{self.name}: {name!r}"
                    )
        return tuple(sorted(coded))


def _in_pieces(sizes: Sequence[int], piece_rows: int) -> Iterator[range]:
    """The row groups of each piece. Sizes 3, 3, 7 and 1, for pieces of 5 rows, give the groups 0 and 1, 2, and 3."""
    first = 0
    n_rows = 0
    for end, size in enumerate(sizes, start=1):
        n_rows += size
        if n_rows >= piece_rows:
            yield range(first, end)
            first = end
            n_rows = 0
    if n_rows:
        yield range(first, len(sizes))


@dataclass(frozen=True, slots=True)
class ParquetPiece(Piece):
    file: File
    row_groups: range
    sizes: Sequence[int]
    """Of the row groups."""
    as_dictionary: tuple[str, ...]
    opener: Opener

    def read(self, columns: Collection[str], handles: Handles) -> dict[str, Column]:
        if not columns:
            return {}
        table = self.read_arrow(columns, handles)
        with reading(self.file.path, _ADVICE):
            return {name: as_column(table.column(name), table.field(name)) for name in columns}

    @property
    def n_parts(self) -> int:
        return len(self.sizes)

    def around(self, start: int, stop: int) -> tuple[Self, int]:
        bounds = [0, *accumulate(self.sizes)]
        first = bisect_right(bounds, start) - 1
        parts = slice(first, bisect_left(bounds, stop))
        sizes = self.sizes[parts]
        return replace(self, n_rows=sum(sizes), row_groups=self.row_groups[parts], sizes=sizes), bounds[first]

    def read_arrow(self, columns: Collection[str], handles: Handles) -> pa.Table:
        with reading(self.file.path, _ADVICE):
            parquet = self._opened(handles).parquet
            table = parquet.read_row_groups(self.row_groups, columns=list(columns), use_threads=False)
        _refuse_other_count(self.file, self.n_rows, table)
        if not self.file.is_remote:  # where it would fetch every byte twice
            self._verify_page_headers(columns, handles)
        return table

    def _verify_page_headers(self, columns: Collection[str], handles: Handles) -> None:
        """It reads the columns' bytes once more."""
        with reading(self.file.path, _ADVICE):
            opened = self._opened(handles)
            leaves = [leaf for name in columns for leaf, _ in opened.leaves(name)]
            for group, leaf in product(self.row_groups, leaves):
                chunk = opened.footer.row_group(group).column(leaf)
                size = min(chunk.total_compressed_size + _MOST_UNDERSTATED_BYTES, self.file.size)
                if not pages_hold(chunk.num_values, opened.stream.read_at(size, _start_of(chunk))):
                    raise pa.ArrowInvalid(f"The pages of {chunk.path_in_schema!r} do not add up to its row count")

    def stored_form(self, columns: Sequence[str], handles: Handles) -> Iterator[object]:
        """The raw column chunks, with all else that decoding depends on: types, codec and number of values."""
        with reading(self.file.path, _ADVICE):
            opened = self._opened(handles)
            if _SHORT_CHUNK_WRITERS.match(opened.footer.created_by or ""):
                yield object()
                return
            yield self.n_rows
            for leaf, types in (leaf for name in columns for leaf in opened.leaves(name)):
                yield types
                for group in self.row_groups:
                    chunk = opened.footer.row_group(group).column(leaf)
                    yield chunk.compression, chunk.num_values, chunk.total_compressed_size
                    yield self._bytes_of(chunk, opened.stream)

    def _bytes_of(self, chunk: pq.ColumnChunkMetaData, stream: pa.NativeFile) -> object:
        """Something that equals nothing, if the footer places the chunk outside the file."""
        start = _start_of(chunk)
        size = chunk.total_compressed_size
        if not 0 < start < start + size < self.file.size:
            return object()
        stream.seek(start)
        return stream.read_buffer(size)

    def _opened(self, handles: Handles) -> "_OpenFile":
        if handles.key != self.file:
            handles.close()
            handles.handle = _OpenFile(handles.enter_context(self.opener(self.file)), self)
            handles.key = self.file
        opened: _OpenFile = handles.handle
        return opened


def _start_of(chunk: pq.ColumnChunkMetaData) -> int:
    starts_with_dictionary = chunk.has_dictionary_page and 0 < chunk.dictionary_page_offset < chunk.data_page_offset
    return int(chunk.dictionary_page_offset if starts_with_dictionary else chunk.data_page_offset)


def read_small_files(
    files: Sequence[File], sizes: Sequence[int], columns: list[str], as_dictionary: tuple[str, ...]
) -> pa.Table:
    """Local files of one schema. Each call into PyArrow or the system makes threads swap the GIL, so there are few."""
    tables: list[pa.Table] = []
    for file, n_rows in zip(files, sizes, strict=True):
        with reading(file.path, _ADVICE):
            reader = pq.ParquetReader()
            reader.open(_contents(file), read_dictionary=as_dictionary, page_checksum_verification=True, **_AS_STORED)
            if not tables:
                leaves = [index for index, path in enumerate(reader.column_paths) if path[0] in columns]
            tables.append(reader.read_all(leaves, use_threads=False))
        _refuse_other_count(file, n_rows, tables[-1])
    return pa.concat_tables(tables)


def _contents(file: File) -> pa.BufferReader:
    descriptor = os.open(file.path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
    try:
        return pa.BufferReader(os.read(descriptor, file.size))
    finally:
        os.close(descriptor)


def _refuse_other_count(file: File, n_rows: int, table: pa.Table) -> None:
    if table.num_rows != n_rows:
        raise InputError(
            f"{file.path} is damaged: its footer counts {n_rows:,} rows where {table.num_rows:,} are stored. "
            "Write it again."
        )


class _OpenFile:
    def __init__(self, stream: pa.NativeFile, piece: ParquetPiece) -> None:
        self.stream = stream
        self.parquet = pq.ParquetFile(
            stream,
            read_dictionary=piece.as_dictionary,
            pre_buffer=piece.file.is_remote,
            page_checksum_verification=True,
            **_AS_STORED,
        )
        self.footer = self.parquet.metadata
        self._leaves: dict[str, list[tuple[int, object]]] = {}

    def leaves(self, name: str) -> list[tuple[int, object]]:
        """The stored columns that make up a column, each with the types that say how its bytes are read."""
        if name not in self._leaves:
            field = self.parquet.schema_arrow.field(name)
            indexes = [index for index, path in enumerate(self.parquet.reader.column_paths) if path[0] == name]
            self._leaves[name] = [
                (index, (field.type, frequency_of(field), *_stored_as(self.footer.schema.column(index))))
                for index in indexes
            ]
        return self._leaves[name]


def _stored_as(leaf: pq.ColumnSchema) -> tuple[object, ...]:
    return leaf.physical_type, leaf.length, str(leaf.logical_type), leaf.max_definition_level, leaf.max_repetition_level
