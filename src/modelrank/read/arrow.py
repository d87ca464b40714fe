"""Hands Arrow data to Polars, which cannot import every Arrow type as it is."""

import json
from functools import lru_cache

import polars as pl
import pyarrow as pa

from modelrank.read.table import Column


def as_column(chunks: pa.ChunkedArray) -> Column:
    array = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    if not pa.types.is_dictionary(array.type):
        return Column(_as_series(array))
    values, codes = _as_series(array.dictionary), array.indices
    if codes.null_count:
        values, codes = values.extend_constant(None, 1), codes.cast(pa.int64()).fill_null(len(values))
    return Column(values, codes.to_numpy())


def polars_type(stored: pa.DataType) -> pl.DataType:
    """Object for a type that Polars lacks, which the contract then refuses by name."""
    if pa.types.is_dictionary(stored):
        stored = stored.value_type
    return _imported_type(stored.storage_type if isinstance(stored, pa.BaseExtensionType) else stored)


def pandas_indexes(schema: pa.Schema) -> tuple[list[str], bool]:
    """The columns that hold a pandas index, and whether there is a RangeIndex, which no column holds."""
    try:
        indexes = list(json.loads((schema.metadata or {}).get(b"pandas", "{}")).get("index_columns", []))
    except (ValueError, AttributeError, TypeError):
        indexes = []
    stored = [index for index in indexes if isinstance(index, str) and index in schema.names]
    return stored, any(isinstance(index, dict) for index in indexes)


def is_period(field: pa.Field) -> bool:
    name = getattr(field.type, "extension_name", None) or (field.metadata or {}).get(b"ARROW:extension:name")
    return name in ("pandas.period", b"pandas.period")


def _as_series(array: pa.Array) -> pl.Series:
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if pa.types.is_timestamp(array.type) and array.type.tz:
        array = array.cast(pa.timestamp(array.type.unit, "UTC"))  # Polars knows no fixed offsets
    elif pa.types.is_string(array.type) or pa.types.is_large_string(array.type):
        array.validate(full=True)  # Polars trusts that text is UTF-8
    return pl.Series(array)


@lru_cache(maxsize=256)
def _imported_type(stored: pa.DataType) -> pl.DataType:
    if pa.types.is_decimal256(stored):
        return pl.Object()
    try:
        return _as_series(pa.nulls(0, stored)).dtype
    except pl.exceptions.PolarsError:
        return pl.Object()
