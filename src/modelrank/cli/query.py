"""Runs a user's SQL on an output folder."""

import json
import re
from collections.abc import Callable
from datetime import date, datetime

import duckdb
import polars as pl
from duckdb.sqltypes import DuckDBPyType

from modelrank.core.errors import ConfigError
from modelrank.store.views import connected, view_names

_INTEGERS = {f"{sign}{size}" for sign in ("", "u") for size in ("tinyint", "smallint", "integer", "bigint")}
_PLAIN = {*_INTEGERS, "float", "double", "decimal", "boolean", "varchar"}
_NESTED = ("list", "array", "struct", "map")
_READERS: dict[str, Callable[[str], object]] = {
    **dict.fromkeys(("hugeint", "uhugeint", "bignum"), int),
    **dict.fromkeys(("timestamp", "timestamp with time zone", "timestamp_s", "timestamp_ms"), datetime.fromisoformat),
    **dict.fromkeys(_NESTED, json.loads),
    "date": date.fromisoformat,
}


def answer(output_dir: str, query: str) -> pl.DataFrame | None:
    """None for a statement that returns nothing."""
    with connected(
        output_dir, reads_history=bool(re.search("(?i)history|show|duckdb_|information_schema", query))
    ) as connection:
        try:
            relation: duckdb.DuckDBPyRelation | None = connection.sql(query)
            return None if relation is None else _as_frame(relation)
        except duckdb.CatalogException as error:
            raise ConfigError(f"{error}\nThe views are {', '.join(view_names())}.") from None
        except (duckdb.Error, OSError) as error:
            raise ConfigError(str(error)) from None


def _as_frame(relation: duckdb.DuckDBPyRelation) -> pl.DataFrame:
    """DuckDB can spell every value that it has, and Arrow and Python cannot hold them all. So odd ones come as text."""
    kinds = list(relation.types)
    fetched = (f"{_fetched(f'#{place}', kind)} as c{place}" for place, kind in enumerate(kinds, start=1))
    frame: pl.DataFrame = relation.project(", ".join(fetched)).pl()
    columns: dict[str, pl.Series] = {}
    for name, kind, column in zip(relation.columns, kinds, frame, strict=True):
        while name in columns:
            name += "_1"
        columns[name] = column if _is_plain(kind) or kind.id not in _READERS else _read(column, _READERS[kind.id])
    return pl.DataFrame(columns)


def _fetched(column: str, kind: DuckDBPyType) -> str:
    if _is_plain(kind):
        return column
    return f"to_json({column})::varchar" if kind.id in _NESTED else f"{column}::varchar"


def _is_plain(kind: DuckDBPyType) -> bool:
    return kind.id in _PLAIN or (kind.id == "list" and _is_plain(kind.child))


def _read(text: pl.Series, reader: Callable[[str], object]) -> pl.Series:
    """A column with a value that Python lacks, such as an infinite date, stays text."""
    try:
        values = [None if each is None else reader(each) for each in text]
    except ValueError:
        return text
    return pl.Series(values, dtype=pl.Object if reader in (int, json.loads) else None)
