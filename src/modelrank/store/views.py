"""Defines the views of sql/ on an output folder's runs."""

import json
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from modelrank.core.applied import shown
from modelrank.core.diagnostics import DIAGNOSTICS
from modelrank.core.published import STORED_COLUMNS
from modelrank.stats.standing import overall
from modelrank.store.carried import lend_history, start_database
from modelrank.store.connection import SCHEMA, identifier, new_connection
from modelrank.store.history import StoredRun, published_runs
from modelrank.store.loading import load, load_winners
from modelrank.store.request import output_place
from modelrank.store.segment_columns import segment_columns, with_free_names
from modelrank.store.selections import every_selection
from modelrank.store.stored import RunFacts

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the views inside the package, and a checkout at its top level.
_SQL = _PACKAGE / "sql" if (_PACKAGE / "sql").is_dir() else _PACKAGE.parents[1] / "sql"
_READS_EVERY_RUN = "selection_history"
_MAY_READ_ANY_VIEW = re.compile(f"show|describe|database|duckdb_|sqlite_|pg_|schema|pragma|query|{SCHEMA}")
# The settings that bear on every segment's choice, with their values in a run that was stored without them.
_CHOOSING: dict[str, object] = {
    "out_of_sample": False,
    "columns": {},
    "family": None,
    "choose": "best",
    "incumbent": None,
    "quantiles": [],
    "require": [],
    "size_by": None,
}
# The views that show the `by` columns of all runs, and those of their own columns that the selection table lacks.
_WITH_SEGMENT_COLUMNS = {
    "changes": ("is_latest", "previous_model_id", "p_value", "cause"),
    "winner_history": ("is_latest", "previous_model_id", "changed", "mean_loss"),
}


def connect(output_dir: str | os.PathLike[str]) -> duckdb.DuckDBPyConnection:
    """An in-memory DuckDB connection with all views of an output folder. It never blocks a job."""
    return connected(output_dir, view_names())


def connected(output_dir: str | os.PathLike[str], views: Collection[str]) -> duckdb.DuckDBPyConnection:
    tables = _tables_behind(views)
    shows_history = not all(table.startswith("latest_") for table in tables)
    runs = published_runs(
        output_place(output_dir), n_latest=None if shows_history else 1, with_selections="all_selections" in tables
    )
    return connect_to(runs, views)


def connect_to(runs: Sequence[StoredRun], views: Collection[str]) -> duckdb.DuckDBPyConnection:
    connection = new_connection()
    connection.execute("set timezone = 'UTC'")
    _create_views(connection, runs, views, partial(lend_history, connection, runs))
    return connection


def build_database(runs: Sequence[StoredRun], path: Path) -> None:
    with new_connection() as connection:
        n_held = start_database(connection, runs, path)
        _create_views(connection, runs, [name for name in view_names() if name != _READS_EVERY_RUN], lambda: n_held)
        # Closing would checkpoint too, but would not report a full disk.
        connection.execute("checkpoint built")


def view_names() -> list[str]:
    return sorted(path.stem for path in _SQL.glob("*.sql"))


def views_for(query: str) -> list[str]:
    """Loading a view takes time, so a plain query gets only those that it names."""
    named = [name for name in view_names() if name in query.lower()]
    return named if named and not _MAY_READ_ANY_VIEW.search(query.lower()) else view_names()


def _query_of(view: str) -> str:
    return (_SQL / f"{view}.sql").read_text(encoding="utf-8")


def _tables_behind(views: Collection[str]) -> set[str]:
    tables = set(re.findall(rf"{SCHEMA}\.(\w+)", " ".join(map(_query_of, views))))
    return tables | {"latest_selection"} if "all_selections" in tables else tables


def _create_views(
    connection: duckdb.DuckDBPyConnection,
    runs: Sequence[StoredRun],
    views: Collection[str],
    take_history: Callable[[], int],
) -> None:
    """Only what these views read is loaded. `take_history` brings that of the first runs, and gives their number."""
    read = _tables_behind(views)
    connection.execute(f"create schema if not exists {SCHEMA}")
    with _loading_the_selection(connection, runs[-1]) if "latest_selection" in read else nullcontext():
        _load_the_rest(connection, runs, read, take_history)
    if "all_selections" in read:
        kind = "view" if runs[-1].place.is_local else "table"
        connection.execute(f"create {kind} {SCHEMA}.all_selections as {every_selection(runs)}")
    for name in views:
        connection.execute(f"create view {name} as\n{_query_of(name)}")


@contextmanager
def _loading_the_selection(connection: duckdb.DuckDBPyConnection, run: StoredRun) -> Iterator[None]:
    """Meanwhile. DuckDB loads a table on one core, and this one is half of the work."""
    [(database,)] = connection.execute("select current_database()").fetchall()
    with connection.cursor() as cursor, ThreadPoolExecutor(1) as thread:
        cursor.execute(f"use {identifier(database)}")
        loading = thread.submit(load, cursor, "latest_selection", *_latest(run, "selection"))
        yield
        loading.result()


def _load_the_rest(
    connection: duckdb.DuckDBPyConnection,
    runs: Sequence[StoredRun],
    read: Collection[str],
    take_history: Callable[[], int],
) -> None:
    for table in STORED_COLUMNS:
        if table != "selection" and f"latest_{table}" in read:
            load(connection, f"latest_{table}", *_latest(runs[-1], table))
    if "latest_overall" in read:
        load(connection, "latest_overall", overall(runs[-1].read("selection"), runs[-1].read("details")))
    load(connection, "all_runs", _runs_table(runs))
    if "all_winners" in read or "successions" in read:
        segments = segment_columns(runs, load_winners(connection, runs, take_history()))
        for view, taken in _WITH_SEGMENT_COLUMNS.items():
            load(connection, f"segments_for_{view}", with_free_names(segments, taken))


def _latest(run: StoredRun, table: str) -> tuple[pl.DataFrame, list[str]]:
    """The table as the views show it, and its lists of text."""
    frame = run.read(table)
    types = STORED_COLUMNS[table]
    lists = [name for name, dtype in types.items() if dtype == pl.List(pl.String)]
    if table == "predictions":
        frame = shown(frame)
    if table == "details":  # most of its columns are for the report alone
        named = set(re.findall(r"\w+", " ".join(map(_query_of, view_names()))))
        frame = frame.select(name for name in types if name in named)
    if table in DIAGNOSTICS:
        frame = frame.select(list(types))
    return frame, lists


def _runs_table(runs: Sequence[StoredRun]) -> pl.DataFrame:
    fields = set(RunFacts.model_fields)
    rows = [{**run.facts.model_dump(include=fields), "settings_key": _settings_key(run)} for run in runs]
    table = pl.DataFrame(rows, schema_overrides={"seconds": pl.Float64, "replaced_at": pl.Datetime("us", "UTC")})
    return table.with_row_index("run_number", offset=1)


def _settings_key(run: StoredRun) -> str:
    settings: dict[str, Any] = {name: run.facts.settings.get(name, default) for name, default in _CHOOSING.items()}
    # Which columns of a wide table compete is a matter of candidates, and not of settings.
    roles = {role: names for role, names in settings["columns"].items() if role != "candidates"}
    return json.dumps(settings | {"columns": roles}, sort_keys=True)
