"""Runs a user's SQL on an output folder."""

import duckdb
import polars as pl

from modelrank.model.errors import ConfigError
from modelrank.store.views import connect

_VIEWS = "select view_name from duckdb_views() where not internal and schema_name = 'main' order by all"


def answer(output_dir: str, query: str) -> pl.DataFrame | None:
    """None for a statement that returns nothing."""
    with connect(output_dir) as connection:
        try:
            relation: duckdb.DuckDBPyRelation | None = connection.sql(query)
            if relation is None:
                return None
            # Polars cannot import every DuckDB type, and those that it lacks print well as text.
            columns = (
                f"#{position}"
                + ("::varchar" if kind.id in ("interval", "union", "bit", "bignum") else "")
                + ' as "'
                + name.replace('"', '""')
                + '"'
                for position, (name, kind) in enumerate(zip(relation.columns, relation.types, strict=True), start=1)
            )
            frame: pl.DataFrame = relation.project(", ".join(columns)).pl()
            return frame
        except duckdb.CatalogException as error:
            views = ", ".join(name for (name,) in connection.sql(_VIEWS).fetchall())
            raise ConfigError(f"{error}\nThe views are {views}.") from None
        except (duckdb.Error, pl.exceptions.PolarsError) as error:
            raise ConfigError(str(error)) from None
