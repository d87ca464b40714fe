"""Builds selection.duckdb, which is a link to the newest of the databases in the private folder.

DuckDB keeps a client's unsaved changes in a log beside the real file, and replays that log into whatever
file has the same name later. So each database gets a name of its own, and only the link is swapped.
"""

import fcntl
import hashlib
import logging
import secrets
import shutil
from collections.abc import Sequence
from pathlib import Path

import duckdb

from modelrank.model.layout import DATABASE, PRIVATE
from modelrank.store import durable
from modelrank.store.stored import StoredRun
from modelrank.store.views import SCHEMA, create_views, new_connection, quoted

log = logging.getLogger(__name__)

_OLDEST_CLIENT = "v1.0.0"


def build(runs: Sequence[StoredRun], path: Path) -> None:
    with new_connection() as connection:
        connection.execute(f"attach {quoted(str(path))} as built (storage_version '{_OLDEST_CLIENT}'); use built")
        connection.execute("begin")
        create_views(connection, runs, with_full_history=False)
        # Closing would checkpoint too, but would not report a full disk.
        connection.execute("commit; checkpoint built")
    durable.sync(path)


def is_current(output: Path, runs: Sequence[StoredRun]) -> bool:
    link = output / DATABASE
    return link.is_symlink() and link.exists() and link.readlink().name.startswith(f"{_state(runs)}-")


def install(built: Path, output: Path, runs: Sequence[StoredRun]) -> None:
    link, private = output / DATABASE, output / PRIVATE
    if link.exists() and not link.is_symlink() and not any(private.glob(f"*-{_digest(link)}.duckdb")):
        kept = shutil.copy(link, private / f"copied-{_digest(link)}.duckdb")
        log.warning("%s was a plain file that may hold changes, so it is kept as %s.", link, kept)
    name = f"{_state(runs)}-{secrets.token_hex(4)}-{_digest(built)}.duckdb"
    durable.move(built, private / name)
    built.symlink_to(Path(PRIVATE, name))
    durable.move(built, link)


def prune(output: Path) -> None:
    """Delete old databases. The last one stays, since a client may have followed the old link a moment ago."""
    current = (output / DATABASE).readlink().name
    old = [path for path in (output / PRIVATE).glob("*-*-*.duckdb") if path.name != current]
    for path in sorted(old, key=lambda path: path.stat().st_mtime_ns)[:-1]:
        if _is_open_for_writing(path):
            continue
        if path.with_suffix(".duckdb.wal").exists() or not path.stem.endswith(_digest(path)):
            log.warning("%s is kept, because a client has written to it. Delete it when it is not needed.", path)
        else:
            path.unlink()


def _is_open_for_writing(path: Path) -> bool:
    with path.open("rb") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError:
            return True
    return False


def is_ours(output: Path) -> bool:
    """Whether selection.duckdb is the link, or the plain file that a copy of the folder made of it."""
    link = output / DATABASE
    if link.is_symlink():
        return link.readlink().parent.name == PRIVATE
    if any((output / PRIVATE).glob(f"*-{_digest(link)}.duckdb")):
        return True
    try:
        with new_connection() as connection:
            connection.execute(f"attach {quoted(str(link))} as found (read_only); from found.{SCHEMA}.all_runs")
    except duckdb.Error:
        return False
    return True


def _state(runs: Sequence[StoredRun]) -> str:
    return hashlib.sha256("\n".join(run.facts.model_dump_json() for run in runs).encode()).hexdigest()[:16]


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]
