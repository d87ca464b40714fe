"""Carries the history in selection.duckdb over to the next database, or to a reader, while it is still true.

A database is named by a *state*, which stands for the runs that it was built from. If those are the first of today's
runs, only the later ones have to be read. After a backfill, a replacement or a deletion they are not.
"""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from modelrank.core.layout import DATABASE
from modelrank.core.published import WINNERS_COLUMNS
from modelrank.core.version import VERSION
from modelrank.store.connection import SCHEMA, identifier, quoted
from modelrank.store.history import StoredRun
from modelrank.store.loading import HISTORY_TABLES

_OLDEST_CLIENT = "v1.0.0"


def states(runs: Sequence[StoredRun]) -> list[str]:
    """That of the first run, of the first two, and so on."""
    digest = hashlib.sha256(" ".join([VERSION, *WINNERS_COLUMNS, *HISTORY_TABLES]).encode())
    found = []
    for run in runs:
        digest.update(run.facts.model_dump_json().encode())
        found.append(digest.hexdigest()[:16])
    return found


def start_database(connection: duckdb.DuckDBPyConnection, runs: Sequence[StoredRun], path: Path) -> int:
    """Has the connection use a new database at `path`, which holds only history. Gives its number of runs."""
    n_held = _attach_a_copy(connection, runs, path, "built")
    if not n_held:
        path.unlink(missing_ok=True)
        connection.execute(f"attach {quoted(str(path))} as built (storage_version '{_OLDEST_CLIENT}')")
    connection.execute("use built")
    held = "select table_type, table_schema, table_name from information_schema.tables where table_catalog = 'built'"
    drops = [
        f"drop {'view' if kind == 'VIEW' else 'table'} built.{identifier(schema)}.{identifier(name)};"
        for kind, schema, name in connection.execute(held).fetchall()
        if name not in HISTORY_TABLES
    ]
    if drops:  # only a checkpoint frees their blocks for the new tables
        connection.execute(f"begin; {' '.join(drops)} commit; checkpoint built")
    return n_held


def copy_history(connection: duckdb.DuckDBPyConnection, runs: Sequence[StoredRun]) -> int:
    """Into the connection's own database. Gives the number of runs that it covers."""
    with TemporaryDirectory() as scratch:
        n_held = _attach_a_copy(connection, runs, Path(scratch, DATABASE), "earlier")
        if n_held:
            for name in HISTORY_TABLES:
                connection.execute(f"create table {SCHEMA}.{name} as from earlier.{SCHEMA}.{name}")
            connection.execute("detach earlier")
    return n_held


def _attach_a_copy(connection: duckdb.DuckDBPyConnection, runs: Sequence[StoredRun], path: Path, name: str) -> int:
    """0 if the database fits none of the states, or is gone or damaged. A copy blocks no client, and none blocks it."""
    known = states(runs)
    try:
        state = runs[-1].place.copy_database(known, path)
        if state is None:
            return 0
        connection.execute(f"attach {quoted(str(path))} as {name}")
    except (OSError, duckdb.Error):
        return 0
    return known.index(state) + 1
