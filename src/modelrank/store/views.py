"""Loads an output folder's runs into DuckDB, and defines the views of sql/ on them."""

import glob
import os
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import duckdb
import polars as pl

from modelrank.model.errors import InputError
from modelrank.model.layout import RUN_TABLES
from modelrank.store.request import output_folder
from modelrank.store.stored import StoredRun, stored_runs

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the views inside the package, and a checkout at its top level.
_SQL = _PACKAGE / "sql" if (_PACKAGE / "sql").is_dir() else _PACKAGE.parents[1] / "sql"
_READS_EVERY_RUN = "selection_history"
_LIST_COLUMNS = {"selection": "flags", "violations": "examples", "details": "best_on"}
SCHEMA = "modelrank_data"


def new_connection() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("set enable_progress_bar = false")
    return connection


def connect(output_dir: str | os.PathLike[str]) -> duckdb.DuckDBPyConnection:
    """An in-memory DuckDB connection with all views of an output folder. It never blocks a job."""
    folder = output_folder(output_dir)
    runs = published_runs(folder)
    while True:
        connection = connect_to(runs)
        # A run that was replaced meanwhile may have been read half old and half new.
        loaded, runs = runs, published_runs(folder)
        current = {run.facts.run_id: run for run in runs}
        if all(current.get(run.facts.run_id) == run for run in loaded):
            return connection
        connection.close()


def connect_to(runs: Sequence[StoredRun]) -> duckdb.DuckDBPyConnection:
    connection = new_connection()
    connection.execute("set timezone = 'UTC'")
    create_views(connection, runs, with_full_history=True)
    return connection


def published_runs(folder: Path) -> list[StoredRun]:
    if runs := stored_runs(folder):
        return runs
    raise InputError(f"{folder} is no folder with a published run. Give the output folder of `modelrank run`.")


def create_views(connection: duckdb.DuckDBPyConnection, runs: Sequence[StoredRun], *, with_full_history: bool) -> None:
    try:
        _create_views(connection, runs, with_full_history)
    except duckdb.Error:
        for run, table in product(runs, RUN_TABLES):
            run.read(table)  # names the damaged file, if that is the cause
        raise


def _create_views(connection: duckdb.DuckDBPyConnection, runs: Sequence[StoredRun], with_full_history: bool) -> None:
    """The data goes into real tables, since a view on a file breaks, or reads another file, after a move."""
    connection.execute(f"create schema {SCHEMA}")
    for table, lists in _LIST_COLUMNS.items():
        # DuckDB 1.0 cannot read a stored column whose lists are all empty, so lists are stored as text.
        connection.execute(
            f"create table {SCHEMA}.stored_{table} as "
            f"select * replace (array_to_string({lists}, chr(31)) as {lists}) from {_parquet(runs[-1:], table)};"
            f"create view {SCHEMA}.latest_{table} as "
            rf"select * replace (regexp_extract_all(coalesce({lists}, ''), '[^\x1f]+') as {lists}) "
            f"from {SCHEMA}.stored_{table}"
        )
    connection.execute(f"create table {SCHEMA}.all_winners as from {_parquet(runs, 'winners')}")
    facts = pl.DataFrame([run.facts.model_dump() for run in runs]).with_row_index("run_number", offset=1)
    connection.register("facts", facts)
    connection.execute(f"create table {SCHEMA}.all_runs as from facts")
    connection.unregister("facts")
    if with_full_history:
        every_run = _parquet(runs, "selection", ", union_by_name = true")
        connection.execute(f"create view {SCHEMA}.all_selections as from {every_run}")
    for path in sorted(_SQL.glob("*.sql")):
        if with_full_history or path.stem != _READS_EVERY_RUN:
            connection.execute(f"create view {path.stem} as\n{path.read_text(encoding='utf-8')}")


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _parquet(runs: Sequence[StoredRun], table: str, options: str = "") -> str:
    paths = ", ".join(quoted(glob.escape(str(run.path(table)))) for run in runs)
    return f"read_parquet([{paths}], hive_partitioning = false{options})"
