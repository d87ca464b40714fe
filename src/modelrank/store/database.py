"""Builds selection.duckdb, which is a link to the newest of the databases in the private folder.

DuckDB keeps a client's unsaved changes in a log beside the real file, and replays that log into whatever
file has the same name later. So each database gets a name of its own, and only the link is swapped.
"""

import hashlib
import logging
import os
import secrets
import shutil
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

import duckdb
import xxhash

from modelrank.core.layout import DATABASE, PRIVATE
from modelrank.store import durable
from modelrank.store.connection import SCHEMA, new_connection, quoted

log = logging.getLogger(__name__)


def is_current(output: Path, state: str) -> bool:
    """A database that was damaged or written to is not, and the next one is built beside it."""
    link = output / DATABASE
    is_named_so = link.is_symlink() and link.exists() and link.readlink().name.startswith(f"{state}-")
    return is_named_so and (_is_open_here(link) or _is_as_built(link, link.readlink()))


def copy(output: Path, states: Collection[str], to: Path) -> str | None:
    """The state of the database, if it is one of these and the copy has the bytes that were built."""
    link = output / DATABASE
    if not link.is_symlink():
        return None
    built = output / link.readlink()
    state = built.name.partition("-")[0]
    if state not in states or _is_open_here(built):
        return None
    shutil.copyfile(built, to)
    return state if _is_as_built(to, built) else None


def install(built: Path, output: Path, state: str) -> None:
    link = output / DATABASE
    private = output / PRIVATE
    is_plain_file = link.exists() and not link.is_symlink()
    if is_plain_file and (_is_in_use(link) or not _is_a_copy(link, private)):
        kept = private / f"copied-{secrets.token_hex(4)}.duckdb"
        kept.hardlink_to(link)
        if _log_of(link).exists():
            _log_of(link).rename(_log_of(kept))
        log.warning("%s was a plain file that may hold changes, so it is kept as %s.", link, kept)
    name = f"{state}-{secrets.token_hex(4)}-{next(_digests(built))}.duckdb"
    durable.move(built, private / name)
    built.symlink_to(Path(PRIVATE, name))
    durable.move(built, link)


def prune(output: Path) -> None:
    """Delete old databases. The last one stays, since a client may have followed the old link a moment ago."""
    current = (output / DATABASE).readlink().name
    old = [path for path in (output / PRIVATE).glob("*-*-*.duckdb") if path.name != current]
    for path in sorted(old, key=lambda path: path.stat().st_mtime_ns)[:-1]:
        if _log_of(path).exists() or not (_is_in_use(path) or _is_as_built(path, path)):
            log.warning("%s is kept, because it was written to or damaged. Delete it when it is not needed.", path)
        elif not _is_in_use(path):
            path.unlink()


def _is_a_copy(path: Path, private: Path) -> bool:
    return any(any(private.glob(f"*-{digest}.duckdb")) for digest in _digests(path))


def _log_of(path: Path) -> Path:
    return path.with_suffix(".duckdb.wal")


def _is_in_use(path: Path) -> bool:
    import fcntl  # only publishing gets here, and Windows has no such module

    if _is_open_here(path) or _log_of(path).exists():
        return True
    with path.open("rb") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError:
            return True
    return False


def _is_open_here(path: Path) -> bool:
    """A lock never conflicts with one of the same process, and closing the file once would even release that one."""
    status = path.stat()
    for descriptor in Path("/dev/fd").iterdir():
        with suppress(OSError):
            if os.path.samestat(os.fstat(int(descriptor.name)), status):
                return True
    return False


def is_ours(output: Path) -> bool | None:
    """Whether selection.duckdb is the link, or the plain file that a copy made of it. None if it cannot be read."""
    link = output / DATABASE
    if link.is_symlink():
        return link.readlink().parent.name == PRIVATE
    if not _is_open_here(link) and _is_a_copy(link, output / PRIVATE):
        return True
    return holds_our_views(link)


def holds_our_views(path: Path) -> bool | None:
    tables = "from duckdb_tables() where database_name = 'found' and schema_name = ? and table_name like '%all_runs'"
    try:
        with new_connection() as connection:
            connection.execute(f"attach {quoted(str(path))} as found (read_only)")
            return bool(connection.execute(tables, [SCHEMA]).fetchall())
    except duckdb.Error:
        return None


def _is_as_built(path: Path, built: Path) -> bool:
    return any(map(built.stem.endswith, _digests(path)))


def _digests(path: Path) -> Iterator[str]:
    """That which ends a new database's name, and then that of the databases of version 0.3."""
    for kind in (xxhash.xxh3_64, hashlib.sha256):
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, kind)
        yield digest.hexdigest()[:16]
