"""Carries the history in selection.duckdb over to the next database, or to a reader, while it is still true.

A database is named by a *state*, which stands for the runs that it was built from. If those are the first of today's
runs, only the later ones have to be read. After a backfill, a replacement or a deletion they are not.
"""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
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
# Small row groups are compressed by the thread that loads them. A database that is not finished is never used.
_QUICK_TO_BUILD = "row_group_size 32768, recovery_mode 'no_wal_writes'"
_LENT = "modelrank_history"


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
    known = states(runs)
    state = _attach_a_copy(connection, runs, known, path, f"built ({_QUICK_TO_BUILD})")
    if state is None:
        path.unlink(missing_ok=True)
        connection.execute(
            f"attach {quoted(str(path))} as built (storage_version '{_OLDEST_CLIENT}', {_QUICK_TO_BUILD})"
        )
    connection.execute("use built")
    held = "select table_type, table_schema, table_name from information_schema.tables where table_catalog = 'built'"
    drops = [
        f"drop {'view' if kind == 'VIEW' else 'table'} built.{identifier(schema)}.{identifier(name)};"
        for kind, schema, name in connection.execute(held).fetchall()
        if name not in HISTORY_TABLES
    ]
    if drops:  # only a checkpoint frees their blocks for the new tables
        connection.execute(f"begin; {' '.join(drops)} commit; checkpoint built")
    return 0 if state is None else known.index(state) + 1


def lend_history(connection: duckdb.DuckDBPyConnection, runs: Sequence[StoredRun]) -> int:
    """Shows a reader the database's history, if that covers all the runs. Gives the number of runs that it shows."""
    # The connection keeps the copy open, so its name can go. A reader with nowhere to write does without it.
    state = None
    with suppress(OSError), TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        state = _attach_a_copy(connection, runs, states(runs)[-1:], Path(scratch, DATABASE), f"{_LENT} (read_only)")
    if state is None:
        return 0
    for name in HISTORY_TABLES:
        connection.execute(f"create view {SCHEMA}.{name} as from {_LENT}.{SCHEMA}.{name}")
    return len(runs)


def _attach_a_copy(
    connection: duckdb.DuckDBPyConnection, runs: Sequence[StoredRun], wanted: Sequence[str], path: Path, alias: str
) -> str | None:
    """Its state, or None if it has another, or is gone or damaged. A copy blocks no client, and none blocks it."""
    try:
        state = runs[-1].place.copy_database(wanted, path)
        if state is not None:
            connection.execute(f"attach {quoted(str(path))} as {alias}")
    except (OSError, duckdb.Error):
        return None
    return state
