"""Hands Arrow data to Polars, which cannot import every Arrow type as it is."""

import json
from functools import cache, lru_cache
from types import SimpleNamespace
from zoneinfo import available_timezones

import numpy as np
import polars as pl
import pyarrow as pa

from modelrank.core.positions import starts_of
from modelrank.read.formats.periods import as_periods, frequency_of
from modelrank.read.formats.table import Column


def as_column(stored: pa.ChunkedArray | pa.Array, field: pa.Field) -> Column:
    chunks = [stored] if isinstance(stored, pa.Array) else stored.chunks or [pa.nulls(0, stored.type)]
    if not pa.types.is_dictionary(stored.type):
        values = _as_series(chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks))
        frequency = frequency_of(field)
        return Column(as_periods(values, frequency) if frequency else values)
    # The dictionaries are laid end to end, which is quicker than merging them. A null follows, for null codes.
    dictionaries = [chunk.dictionary for chunk in chunks]
    values = _as_series(pa.concat_arrays([*dictionaries, pa.nulls(1, stored.type.value_type)]))
    own = imported(pa.concat_arrays([chunk.indices for chunk in chunks])).cast(pl.Int32)
    first_codes = starts_of(np.array([len(each) for each in dictionaries])).astype(np.int32)
    if first_codes[-1]:
        own += pl.Series(np.repeat(first_codes, [len(chunk) for chunk in chunks]))
    return Column(values, (own.fill_null(len(values) - 1) if stored.null_count else own).to_numpy())


def polars_type(field: pa.Field) -> pl.DataType:
    """Object for a type that Polars lacks, which is then refused by name."""
    stored = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    if frequency_of(field):
        return pl.String()
    return _imported_type(stored.storage_type if isinstance(stored, pa.BaseExtensionType) else stored)


def pandas_indexes(schema: pa.Schema) -> tuple[list[str], bool]:
    """The columns that hold a pandas index, and whether there is a RangeIndex, which no column holds."""
    try:
        indexes = list(json.loads((schema.metadata or {}).get(b"pandas", "{}")).get("index_columns", []))
    except (ValueError, AttributeError, TypeError):
        indexes = []
    stored = [index for index in indexes if isinstance(index, str) and index in schema.names]
    return stored, any(isinstance(index, dict) for index in indexes)


def lengths_and_bytes(texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Of a string or large_string array without nulls: "ab" and "c" give [2, 1] and the bytes of "abc"."""
    _, offset_buffer, text_buffer = texts.buffers()
    offset_type = np.int64 if pa.types.is_large_string(texts.type) else np.int32
    offsets = np.frombuffer(offset_buffer, offset_type, count=texts.offset + len(texts) + 1)[texts.offset :]
    return np.diff(offsets), np.frombuffer(text_buffer or b"", np.uint8)[offsets[0] : offsets[-1]]


def _as_series(array: pa.Array) -> pl.Series:
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if pa.types.is_timestamp(array.type) and array.type.tz and not _is_a_place(array.type.tz):
        array = array.cast(pa.timestamp(array.type.unit, "UTC"))
    elif pa.types.is_string(array.type) or pa.types.is_large_string(array.type):
        array.validate(full=True)  # Polars trusts that text is UTF-8
    return imported(array)


@cache
def _is_a_place(zone: str) -> bool:
    """Such as Europe/Berlin. Polars knows no fixed offsets."""
    return "/" in zone and zone in available_timezones()


def imported(array: pa.Array) -> pl.Series:
    """Through Arrow's C interface. Given the array itself, Polars would load pyarrow.compute, which is slow."""
    return pl.Series(SimpleNamespace(__arrow_c_array__=array.__arrow_c_array__))


@lru_cache(maxsize=256)
def _imported_type(stored: pa.DataType) -> pl.DataType:
    if pa.types.is_decimal256(stored):
        return pl.Object()
    try:
        return _as_series(pa.nulls(0, stored)).dtype
    except pl.exceptions.PolarsError:
        return pl.Object()
