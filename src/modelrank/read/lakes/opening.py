"""Tells which inputs are lake tables, and takes a snapshot of each."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any

from modelrank.core.errors import ConfigError
from modelrank.core.locations import ICEBERG, without_credentials
from modelrank.read.lakes import delta, iceberg
from modelrank.read.lakes.partition import partition_of
from modelrank.read.lakes.snapshot import Snapshot
from modelrank.read.locate.managed import Surroundings
from modelrank.read.locate.storage import in_foreign_library

_EXTRAS = {"deltalake": "delta", "pyiceberg": "iceberg"}


@dataclass(frozen=True)
class Lake:
    """One table, and what was asked for of it: the whole, or some partitions."""

    name: str
    asked_for: Sequence[Snapshot]

    def snapshot(self) -> Snapshot:
        """A file that two partitions share counts once. The order is fixed, since the last bits of a sum follow it."""
        first = self.asked_for[0]
        files = {live.file.path: live for snapshot in self.asked_for for live in snapshot.files}
        name = first.name if len(self.asked_for) == 1 else self.name
        return replace(first, name=name, files=[files[path] for path in sorted(files)])


def lakes_at(locations: Iterable[str], around: Surroundings) -> list[Lake]:
    """Two partitions of one table are read at the same version."""
    lakes = []
    delta_locations: dict[str, list[str]] = {}
    for location in locations:
        if location.startswith(ICEBERG) or location.endswith((".metadata.json", ".metadata.json.gz")):
            with _using("pyiceberg", location):
                lakes.append(Lake(location, [iceberg.snapshot_at(location)]))
        elif (root := around.delta_root(location)) is not None:
            delta_locations.setdefault(root, []).append(location)
    for root, partitions in delta_locations.items():
        with _using("deltalake", f"the Delta table at {root}"):
            whole = delta.snapshot_at(root)
            lakes.append(Lake(root, [partition_of(whole, location) for location in partitions]))
    return lakes


def is_lake_object(item: object) -> bool:
    library = _library_of(item)
    is_delta = library == "deltalake" and hasattr(item, "table_uri")
    return is_delta or (library == "pyiceberg" and hasattr(item, "current_snapshot"))


def lake_of(table: Any) -> Lake:
    if _library_of(table) == "deltalake":
        name = without_credentials(table.table_uri)
        with _using("deltalake", f"the Delta table at {name}"):
            return Lake(name, [delta.snapshot_of(table, name)])
    name = without_credentials(table.metadata_location)
    with _using("pyiceberg", f"the Iceberg table at {name}"):
        return Lake(name, [iceberg.snapshot_of(table, name)])


def _library_of(item: object) -> str:
    return type(item).__module__.partition(".")[0]


@contextmanager
def _using(library: str, name: str) -> Iterator[None]:
    try:
        import_module(library)
    except ImportError:
        raise ConfigError(
            f"Reading {name} needs {library}. Install modelrank with its extra: [{_EXTRAS[library]}]."
        ) from None
    with in_foreign_library(name):
        yield
