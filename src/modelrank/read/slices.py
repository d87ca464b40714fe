"""Reads the columns that `slices` names. One with an order keeps its type, and any other becomes text."""

from collections.abc import Iterable, Sequence

import polars as pl

from modelrank.core.roles import field_names
from modelrank.read.columns.headers import Headers
from modelrank.read.formats.numbers import NO_VALUE, are_plain_numbers
from modelrank.read.ids.convert import as_text, key_type


def slice_columns(headers: Headers, names: Sequence[str]) -> dict[str, str]:
    """The column of each field. It may play a role besides."""
    headers.require(names, "slices")
    columns = [headers.named(name) or name for name in names]
    return dict(zip(field_names("slices", len(names)), columns, strict=True))


def type_of_folders(values: Sequence[str | None]) -> pl.DataType:
    return pl.Float64() if are_plain_numbers(pl.Series(values, dtype=pl.String), ".") else pl.String()


def shared_slice_type(dtypes: Iterable[pl.DataType]) -> pl.DataType:
    types = set(dtypes) - {pl.Null()}
    if len(types) == 1 and all(dtype.is_temporal() or dtype == pl.Float32 for dtype in types):
        return types.pop()
    if all(key_type(dtype) == pl.Int64 for dtype in types):
        return pl.Int64()
    return pl.Float64() if all(dtype.is_numeric() for dtype in types) else pl.String()


def as_levels(values: pl.Series, dtype: pl.DataType) -> pl.Series:
    """In the type that all tables share. A number that is not finite becomes null."""
    if dtype == pl.String:
        return as_text(values)
    if values.dtype == pl.String:  # from a text file or a folder's name, and known to hold numbers
        values = values.str.strip_chars().replace(dict.fromkeys(NO_VALUE)).str.replace(",", ".", literal=True)
    levels = values.cast(dtype)
    return levels.set(~levels.is_finite().fill_null(False), None) if dtype.is_float() else levels
