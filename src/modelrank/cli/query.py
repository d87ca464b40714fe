"""Runs a user's SQL on an output folder."""

import json

import duckdb
import polars as pl
from duckdb.sqltypes import DuckDBPyType

from modelrank.core.errors import ConfigError
from modelrank.store.connection import identifier
from modelrank.store.views import connected, view_names, views_for

_INTEGERS = {f"{sign}{size}" for sign in ("", "u") for size in ("tinyint", "smallint", "integer", "bigint")}
_PLAIN = {*_INTEGERS, "float", "double", "decimal", "boolean", "varchar"}
_NESTED = ("list", "array", "struct", "map")
_MOMENT_FORMATS = {
    **dict.fromkeys(("timestamp", "timestamp_s", "timestamp_ms"), "%Y-%m-%d %H:%M:%S%.f"),
    "timestamp with time zone": "%Y-%m-%d %H:%M:%S%.f%#z",
}


def answer(output_dir: str, query: str) -> pl.DataFrame | None:
    """None for a statement that returns nothing."""
    with connected(output_dir, views_for(query)) as connection:
        try:
            relation: duckdb.DuckDBPyRelation | None = connection.sql(query)
            return None if relation is None else _as_frame(relation)
        except duckdb.CatalogException as error:
            raise ConfigError(f"{error}\nThe views are {', '.join(view_names())}.") from None
        except (duckdb.Error, OSError) as error:
            raise ConfigError(str(error)) from None


def _as_frame(relation: duckdb.DuckDBPyRelation) -> pl.DataFrame:
    """All but plain values come as DuckDB's text. Polars fails on an interval, and garbles several other types."""
    columns = enumerate(zip(relation.columns, relation.types, strict=True), start=1)
    fetched = [f"{_fetched(f'#{place}', kind)} as {identifier(name)}" for place, (name, kind) in columns]
    frame: pl.DataFrame = relation.project(", ".join(fetched)).pl()
    return pl.DataFrame([_restored(column, kind) for column, kind in zip(frame, relation.types, strict=True)])


def _is_plain(kind: DuckDBPyType) -> bool:
    return kind.id in _PLAIN or (kind.id == "list" and _is_plain(kind.child))


def _fetched(column: str, kind: DuckDBPyType) -> str:
    if _is_plain(kind):
        return column
    return f"to_json({column})::varchar" if kind.id in _NESTED else f"{column}::varchar"


def _restored(column: pl.Series, kind: DuckDBPyType) -> pl.Series:
    """Sums of integers, times and nested values are printed in each format's own way, so they get a type again."""
    if kind.id == "hugeint":
        return column.cast(pl.Int128)
    if kind.id in _MOMENT_FORMATS:
        moments = column.alias("text").str.to_datetime(_MOMENT_FORMATS[kind.id], time_unit="us", strict=False)
        is_whole = moments.null_count() == column.null_count()  # not so with an infinite time
        return moments.alias(column.name) if is_whole else column
    if kind.id in _NESTED and not _is_plain(kind):
        return pl.Series(column.name, [json.loads(text or "null") for text in column], dtype=pl.Object)
    return column
