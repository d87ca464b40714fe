"""Pieces of a lake table: the live rows of its files, under the table's names and types."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from modelrank.read.formats.arrow import as_column
from modelrank.read.formats.parquet import ParquetPiece
from modelrank.read.formats.table import Column, Handles, Piece
from modelrank.read.locate.storage import reading

_CODED_TEXT = pa.dictionary(pa.int32(), pa.large_string())


@dataclass(frozen=True, slots=True)
class LiveRows:
    """Some row groups of one file."""

    stored: ParquetPiece
    stored_names: Mapping[str, str]
    """The file's name for each column of the table that it has."""
    constants: Mapping[str, object]
    live_bits: bytes | None
    """A bit for each stored row. None if all are live."""
    n_rows: int

    def read(self, types: Mapping[str, pa.DataType], handles: Handles) -> dict[str, list[pa.Array]]:
        """The chunks of each column. Text may stay dictionary-encoded."""
        chunks = {}
        with reading(self.stored.file.path, "It does not fit the schema of its table."):
            table = self._live(self._in_file(types), handles)
            for name, dtype in types.items():
                if name in self.stored_names:
                    chunks[name] = [_as_type(chunk, dtype) for chunk in table[self.stored_names[name]].chunks]
                else:
                    chunks[name] = [_repeated(self.constants.get(name), dtype, self.n_rows)]
        return chunks

    def stored_form(self, columns: Sequence[str], handles: Handles) -> Iterator[object]:
        yield {name: self.constants.get(name) for name in columns if name not in self.stored_names}
        yield [name in self.stored_names for name in columns]
        yield self.live_bits
        yield from self.stored.stored_form(self._in_file(columns), handles)

    def _in_file(self, columns: Collection[str]) -> list[str]:
        return [self.stored_names[name] for name in columns if name in self.stored_names]

    def _live(self, names: list[str], handles: Handles) -> pa.Table:
        if not names:
            return pa.table({})
        table = self.stored.read_arrow(names, handles)
        if self.live_bits is None:
            return table
        is_live = np.unpackbits(np.frombuffer(self.live_bits, np.uint8), count=table.num_rows)
        return table.filter(pa.array(is_live.view(np.bool_)))


@dataclass(frozen=True, slots=True)
class LakePiece(Piece):
    contents: Sequence[LiveRows]
    """Several where the files are small, since each piece costs more to handle than a small file to decode."""
    types: Mapping[str, pa.DataType]

    def read(self, columns: Collection[str], handles: Handles) -> dict[str, Column]:
        types = {name: self.types[name] for name in columns}
        found = [rows.read(types, handles) for rows in self.contents]
        with reading(self.contents[0].stored.file.path, "It is damaged, or a file beside it is."):
            return {
                name: as_column(_joined([chunk for chunks in found for chunk in chunks[name]]), pa.field(name, dtype))
                for name, dtype in types.items()
            }

    def stored_form(self, columns: Sequence[str], handles: Handles) -> Iterator[object]:
        yield [self.types[name] for name in columns]
        for rows in self.contents:
            yield from rows.stored_form(columns, handles)


def plain_type(dtype: pa.DataType) -> pa.DataType:
    """Without an extension, and with one type for all text."""
    if isinstance(dtype, pa.BaseExtensionType):
        return dtype.storage_type
    return pa.large_string() if dtype in (pa.string(), pa.string_view()) else dtype


def _as_type(chunk: pa.Array, dtype: pa.DataType) -> pa.Array:
    """A file keeps the type that the column had when it was written, which may be narrower."""
    if isinstance(chunk, pa.ExtensionArray):
        chunk = chunk.storage
    if pa.types.is_dictionary(chunk.type) and dtype == pa.large_string():
        dtype = _CODED_TEXT
    return chunk if chunk.type == dtype else chunk.cast(dtype)


def _repeated(value: object, dtype: pa.DataType, n_rows: int) -> pa.Array:
    if dtype == pa.large_string():
        return pa.DictionaryArray.from_arrays(np.zeros(n_rows, np.int32), pa.array([value], dtype))
    return pa.repeat(pa.scalar(value, dtype), n_rows)


def _joined(chunks: list[pa.Array]) -> pa.ChunkedArray:
    if any(chunk.type == _CODED_TEXT for chunk in chunks):
        chunks = [chunk if chunk.type == _CODED_TEXT else chunk.dictionary_encode() for chunk in chunks]
    return pa.chunked_array(chunks)
