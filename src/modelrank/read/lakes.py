"""Delta and Iceberg tables, read through their own libraries at one snapshot."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from datetime import datetime
from importlib import import_module
from typing import Any
from urllib.parse import unquote

import polars as pl

from modelrank.core.errors import ConfigError, InputError
from modelrank.core.locations import ICEBERG, S3, s3_endpoint, s3_region, without_credentials
from modelrank.read.locate.folder_columns import NULL_FOLDER
from modelrank.read.locate.managed import Surroundings


@dataclass(frozen=True)
class Lake:
    name: str
    rows: pl.LazyFrame
    snapshot: str


class Lakes:
    """Two partitions of one table are read at the same version."""

    def __init__(self, surroundings: Surroundings) -> None:
        self._surroundings = surroundings
        self._deltas: dict[str, Any] = {}

    def at(self, location: str) -> Lake | None:
        if location.startswith(ICEBERG) or location.endswith((".metadata.json", ".metadata.json.gz")):
            with _opening(location, "pyiceberg.table", "iceberg"):
                return _iceberg(_load_iceberg(location), location)
        if (root := self._surroundings.delta_root(location)) is None:
            return None
        with _opening(f"the Delta table at {root}", "deltalake", "delta") as deltalake:
            if root not in self._deltas:
                self._deltas[root] = deltalake.DeltaTable(root, storage_options=_delta_options(root))
            return _delta(self._deltas[root], location, location[len(root) + 1 :].split("/") * (location != root))


def lake_of(table: Any) -> Lake | None:
    """For the table objects of deltalake and pyiceberg."""
    library = type(table).__module__.partition(".")[0]
    if library == "deltalake" and hasattr(table, "table_uri"):
        with _opening("the Delta table", "deltalake", "delta"):
            return _delta(table, without_credentials(table.table_uri), [])
    if library == "pyiceberg" and hasattr(table, "current_snapshot"):
        with _opening("the Iceberg table", "pyiceberg.table", "iceberg"):
            return _iceberg(table, without_credentials(table.metadata_location))
    return None


@contextmanager
def _opening(name: str, library: str, extra: str) -> Iterator[Any]:
    try:
        module = import_module(library)
    except ImportError:
        raise ConfigError(
            f"Reading {name} needs {library.partition('.')[0]}. Install modelrank with its extra: [{extra}]."
        ) from None
    try:
        yield module
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each library and catalog has errors of its own
        raise InputError(f"Cannot read {name}: {without_credentials(str(error) or repr(error))}") from None


def _delta_options(root: str) -> dict[str, str] | None:
    endpoint = s3_endpoint() or ""
    options = {
        "aws_endpoint_url": endpoint,
        "aws_region": s3_region(),
        "aws_allow_http": "true" * endpoint.startswith("http:"),
    }
    return {name: value for name, value in options.items() if value} if root.startswith(S3) else None


def _delta(table: Any, name: str, partition: list[str]) -> Lake:
    rows = pl.scan_delta(table, version=table.version())
    schema = rows.collect_schema()
    for column, _, text in (map(unquote, folder.partition("=")) for folder in partition):
        if column not in table.metadata().partition_columns:
            raise InputError(f"{name} is no partition of its Delta table, which is not partitioned by {column!r}.")
        value = pl.lit(None if text == NULL_FOLDER else text, pl.String)
        if (dtype := schema[column]).is_temporal() and text != NULL_FOLDER:
            value = pl.lit(datetime.fromisoformat(text))
        rows = rows.filter(pl.col(column).eq_missing(value == "true" if dtype == pl.Boolean else value.cast(dtype)))
    return Lake(name, rows, str(table.version()))


def _load_iceberg(location: str) -> Any:
    from pyiceberg.catalog import load_catalog
    from pyiceberg.table import StaticTable

    if location.startswith(ICEBERG):
        catalog, _, identifier = location.removeprefix(ICEBERG).partition("/")
        return load_catalog(catalog).load_table(identifier)
    options = {"s3.endpoint": s3_endpoint(), "s3.region": s3_region()}
    return StaticTable.from_metadata(location, {name: value for name, value in options.items() if value})


def _iceberg(table: Any, name: str) -> Lake:
    if (snapshot := table.current_snapshot()) is None:
        raise InputError(f"There are no rows in {name}, an Iceberg table without a snapshot.")
    # A table object keeps its metadata. Naming the snapshot would also go back to the schema of its day.
    return Lake(name, pl.scan_iceberg(copy(table)), str(snapshot.snapshot_id))
