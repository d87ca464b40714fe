"""Loads an output folder's runs into DuckDB, and defines the views of sql/ on them."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from modelrank.core.published import STORED_COLUMNS
from modelrank.stats.standing import overall
from modelrank.store.connection import SCHEMA, new_connection, quoted
from modelrank.store.history import StoredRun, published_runs
from modelrank.store.request import output_place
from modelrank.store.segment_columns import beside, segment_columns
from modelrank.store.selections import every_selection
from modelrank.store.stored import RunFacts
from modelrank.store.succession import all_winners

_PACKAGE = Path(__file__).parents[1]
# A wheel holds the views inside the package, and a checkout at its top level.
_SQL = _PACKAGE / "sql" if (_PACKAGE / "sql").is_dir() else _PACKAGE.parents[1] / "sql"
_READS_EVERY_RUN = "selection_history"
# The settings that bear on every segment's choice, with their values in a run that was stored without them.
_CHOOSING: dict[str, object] = {
    "out_of_sample": False,
    "columns": {},
    "family": None,
    "choose": "best",
    "require": [],
    "size_by": None,
}
_OLDEST_CLIENT = "v1.0.0"
# The views that show the `by` columns of all runs, and those of their own columns that the selection table lacks.
_WITH_SEGMENT_COLUMNS = {
    "changes": ("is_latest", "previous_model_id", "p_value", "cause"),
    "winner_history": ("is_latest", "previous_model_id", "changed"),
}


def connect(output_dir: str | os.PathLike[str]) -> duckdb.DuckDBPyConnection:
    """An in-memory DuckDB connection with all views of an output folder. It never blocks a job."""
    return connected(output_dir, reads_history=True)


def connected(output_dir: str | os.PathLike[str], reads_history: bool) -> duckdb.DuckDBPyConnection:
    return connect_to(published_runs(output_place(output_dir), with_selections=reads_history), reads_history)


def connect_to(runs: Sequence[StoredRun], with_history: bool) -> duckdb.DuckDBPyConnection:
    connection = new_connection()
    connection.execute("set timezone = 'UTC'")
    _create_views(connection, runs, with_history)
    return connection


def build_database(runs: Sequence[StoredRun], path: Path) -> None:
    with new_connection() as connection:
        connection.execute(f"attach {quoted(str(path))} as built (storage_version '{_OLDEST_CLIENT}')")
        connection.execute("use built; begin")
        _create_views(connection, runs, with_history=False)
        # Closing would checkpoint too, but would not report a full disk.
        connection.execute("commit; checkpoint built")


def _create_views(connection: duckdb.DuckDBPyConnection, runs: Sequence[StoredRun], with_history: bool) -> None:
    """The data goes into real tables, since a view on a file breaks, or reads another file, after a move."""
    connection.execute(f"create schema {SCHEMA}")
    latest = {table: runs[-1].read(table) for table in ("selection", "violations", "details")}
    for table, frame in latest.items():
        lists = [name for name, dtype in STORED_COLUMNS[table].items() if dtype == pl.List(pl.String)]
        _store_with_lists(connection, f"latest_{table}", frame, lists)
    for table in ("lift", "double_lift", "slices"):
        _store(connection, f"latest_{table}", runs[-1].read(table).select(list(STORED_COLUMNS[table])))
    _store(connection, "latest_overall", overall(latest["selection"], latest["details"]["gap"]))
    _store(connection, "all_runs", _runs_table(runs))
    winners = all_winners(runs)
    _store(connection, "all_winners", winners)
    segments = segment_columns(runs, winners)
    for view, taken in _WITH_SEGMENT_COLUMNS.items():
        _store(connection, f"segments_for_{view}", beside(segments, taken))
    if with_history:
        kind = "view" if runs[-1].place.is_local else "table"
        connection.execute(f"create {kind} {SCHEMA}.all_selections as {every_selection(runs)}")
    for path in sorted(_SQL.glob("*.sql")):
        if with_history or path.stem != _READS_EVERY_RUN:
            connection.execute(f"create view {path.stem} as\n{path.read_text(encoding='utf-8')}")


def _store(connection: duckdb.DuckDBPyConnection, name: str, frame: pl.DataFrame) -> None:
    connection.register("frame", frame.to_arrow())
    connection.execute(f"create table {SCHEMA}.{name} as from frame")
    connection.unregister("frame")


def _store_with_lists(connection: duckdb.DuckDBPyConnection, name: str, frame: pl.DataFrame, lists: list[str]) -> None:
    """DuckDB 1.0 cannot read a stored column whose lists are all empty, so they are stored as text behind a view."""
    _store(connection, f"stored_{name}", frame.with_columns(pl.col(lists).list.join("\x1f")))
    split = ", ".join(rf"regexp_extract_all({column}, '[^\x1f]+') as {column}" for column in lists)
    connection.execute(f"create view {SCHEMA}.{name} as select * replace ({split}) from {SCHEMA}.stored_{name}")


def _runs_table(runs: Sequence[StoredRun]) -> pl.DataFrame:
    shown = set(RunFacts.model_fields)
    rows = [
        {**run.facts.model_dump(include=shown), "settings_key": _settings_key(run), "yardstick": _yardstick(run)}
        for run in runs
    ]
    table = pl.DataFrame(rows, schema_overrides={"seconds": pl.Float64, "replaced_at": pl.Datetime("us", "UTC")})
    return table.with_row_index("run_number", offset=1)


def _yardstick(run: StoredRun) -> str:
    """The criterion and loss of a run whose winners do not name their own, since all its segments shared them."""
    return f"{run.facts.settings.get('rank_by')} {run.facts.settings.get('loss', 'squared')}"


def _settings_key(run: StoredRun) -> str:
    settings: dict[str, Any] = {name: run.facts.settings.get(name, default) for name, default in _CHOOSING.items()}
    # Which columns of a wide table compete is a matter of candidates, and not of settings.
    roles = {role: names for role, names in settings["columns"].items() if role != "candidates"}
    return json.dumps(settings | {"columns": roles}, sort_keys=True)


def view_names() -> list[str]:
    return sorted(path.stem for path in _SQL.glob("*.sql"))
