"""Brings columns of any ordinary type to the few types that the stage works with."""

from collections.abc import Iterable
from typing import cast
from uuid import UUID

import polars as pl
from polars.datatypes import DataTypeClass

from modelrank.core import limits
from modelrank.core.errors import InputError
from modelrank.core.terms import LIST_SEPARATOR
from modelrank.stats.arithmetic import FIFTEEN_DIGITS


def precision_of(dtype: pl.DataType) -> float:
    """The relative difference below which two values of this type are the same."""
    if dtype == pl.Float16:
        return 2.0**-10
    return 2.0**-23 if dtype == pl.Float32 else FIFTEEN_DIGITS


def key_type(dtype: pl.DataType) -> pl.DataType:
    """The type in which ids of this type are compared. Ids of unlike key types are compared as text."""
    if dtype.is_integer() and dtype not in (pl.UInt64, pl.Int128, pl.UInt128):
        return pl.Int64()
    if dtype in (pl.UInt64, pl.Float64, pl.Binary, pl.Boolean) or dtype.is_temporal():
        return dtype
    return pl.String()


def shared_key_type(dtypes: Iterable[pl.DataType]) -> pl.DataType:
    types = set(map(key_type, dtypes))
    return types.pop() if len(types) == 1 else pl.String()


def as_key(values: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Ids in their shared type, null where there is no usable id."""
    if dtype == pl.String:
        return as_text(values)
    if dtype == pl.Float64:
        return values.set(~values.is_finite().fill_null(False), None)
    return values.cast(dtype)


def as_text(values: pl.Series) -> pl.Series:
    """One spelling for each value, whatever type holds it: 7, 7.0 and b"7" all give "7"."""
    dtype = values.dtype
    if dtype == pl.String:
        return values
    if isinstance(dtype, pl.List | pl.Array):
        items = values.cast(pl.List(dtype.inner)).list.eval(spelled(pl.element(), dtype.inner).fill_null("null"))
        return LIST_SEPARATOR + items.list.join(LIST_SEPARATOR)  # so that an empty list is not empty text
    if dtype == pl.Binary:
        return values.map_elements(_bytes_as_text, pl.String)
    return values.to_frame().select(spelled(pl.first(), dtype)).to_series()


def as_fact(values: pl.Series) -> pl.Series:
    """What is declared of a model, as text. NaN declares nothing, but infinity is a value, which is refused later."""
    text = as_text(values)
    return text.fill_null(values.fill_nan(None).cast(pl.String)) if values.dtype.is_float() else text


def as_number(values: pl.Series, table: str, column: str) -> pl.Series:
    if values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.Null):
        return values.cast(pl.Float64)
    text = as_text(values).str.strip_chars()
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() > text.null_count():
        example = text.filter(numbers.is_null()).drop_nulls()[0]
        raise InputError(f"{table}: column {column!r} holds {example[:60]!r}, which is not a number.")
    return numbers


def refuse_long_ids(values: pl.Series, table: str, column: str) -> None:
    if values.dtype not in (pl.String, pl.Binary, pl.Categorical, pl.Enum):
        return
    if values.dtype == pl.String and values.estimated_size() <= limits.ID_BYTES.most:  # this needs no query
        return
    sizes = values.bin.size() if values.dtype == pl.Binary else values.cast(pl.String).str.len_bytes()
    limits.ID_BYTES.enforce(cast(int, sizes.max() or 0), f"{table}: {column!r}")


def spelled(value: pl.Expr, dtype: pl.DataType | DataTypeClass) -> pl.Expr:
    if dtype.is_float():
        whole = value.cast(pl.Int128, strict=False).cast(pl.String)
        text = pl.when(value == value.floor()).then(whole.fill_null(value.cast(pl.String)))
        return pl.when(value.is_finite()).then(text.otherwise(value.cast(pl.String)))
    if dtype.is_decimal():
        return value.cast(pl.String).str.replace(r"\.0*$|(\.\d*?[1-9])0+$", "${1}")
    if isinstance(dtype, pl.Datetime):
        moment = value.dt.convert_time_zone("UTC") if dtype.time_zone else value
        return moment.dt.to_string("%Y-%m-%d %H:%M:%S%.f").str.strip_suffix(" 00:00:00")
    if dtype == pl.Time:
        return value.dt.to_string("%H:%M:%S%.f")
    if dtype == pl.Duration:
        return value.dt.to_string("iso")
    return value.cast(pl.String)


def _bytes_as_text(value: bytes) -> str:
    """Bytes that are no text are spelled as a UUID or in hexadecimal."""
    text = value.decode(errors="surrogateescape")
    if text.isprintable():
        return text
    return str(UUID(bytes=value)) if len(value) == 16 else value.hex()
