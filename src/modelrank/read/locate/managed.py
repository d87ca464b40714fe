"""Recognises folders whose files are not all live data: those of lake tables, streaming sinks and modelrank itself."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import cache

from modelrank.core.errors import InputError
from modelrank.core.layout import MANIFEST, PRIVATE, RUN_TABLES
from modelrank.core.locations import S3
from modelrank.read.locate.file_kinds import format_of
from modelrank.read.locate.storage import entries_below, exists

DELTA_LOG = "_delta_log"
_WAYS_IN = {
    DELTA_LOG: "a Delta table, whose folder keeps deleted rows too. Pass its root, or one partition's folder.",
    "metadata": "an Iceberg table, whose folder keeps deleted rows too. Only its catalog knows the live ones: pass "
    "iceberg://CATALOG/namespace.table, the current metadata file, or a pyiceberg table.",
    ".hoodie": "a Hudi table, whose folder keeps deleted rows too. Read it with Spark or hudi, and pass the frame.",
    "_spark_metadata": "a Spark streaming sink, whose folder keeps uncommitted files too. "
    "Read it with spark.read.parquet, and pass the frame.",
}
_DUCKLAKE_FILE = re.compile(r"ducklake-[\da-f-]{36}.*\.(parquet|puffin)$")


class Surroundings:
    """Looks at the folders above and around a path, each just once."""

    def __init__(self) -> None:
        self.exists = cache(exists)
        self._is_iceberg = cache(_has_iceberg_metadata)

    def delta_root(self, location: str) -> str | None:
        """Of a table's root, or of a partition's folder in it."""
        for folder in () if format_of(location) else _upwards(location):
            if self.exists(f"{folder}/{DELTA_LOG}"):
                return folder
            if not re.fullmatch(r"[^=]+=[^*?]*", folder.rpartition("/")[2]):
                break
        return None

    def refuse_lake_above(self, location: str) -> None:
        real = location if location.startswith(S3) else os.path.realpath(location)
        for folder in _upwards(real.rpartition("/")[0]):
            may_be_iceberg = f"{real}/".startswith((f"{folder}/data/", f"{folder}/metadata/"))
            markers = (name for name in _WAYS_IN if name != "metadata" or may_be_iceberg)
            self.refuse_lake_at(folder, (name for name in markers if self.exists(f"{folder}/{name}")))

    def refuse_lake_at(self, folder: str, subfolders: Iterable[str]) -> None:
        for name in subfolders:
            if name in _WAYS_IN and (name != "metadata" or self._is_iceberg(f"{folder}/{name}")):
                raise InputError(f"{folder} is {_WAYS_IN[name]}")

    def is_own_output(self, path: str) -> bool:
        if (own := re.fullmatch(r"(.*)/selection\.(parquet|duckdb)", path)) and self.exists(f"{own[1]}/{PRIVATE}"):
            return True
        in_run = re.fullmatch(r"((.*)/runs/[^/]+)/(run\.json|(\w+)\.parquet)", path)
        if not in_run or (in_run[4] and in_run[4] not in RUN_TABLES):
            return False
        return self.exists(f"{in_run[1]}/{MANIFEST}") or self.exists(f"{in_run[2]}/{PRIVATE}")


def refuse_ducklake(path: str) -> None:
    if _DUCKLAKE_FILE.search(path):
        raise InputError(
            f"{path} belongs to a DuckLake table, whose folder keeps deleted rows too. "
            "Attach the lake in DuckDB, and pass the table as a relation."
        )


def _upwards(location: str) -> Iterator[str]:
    while location not in ("", "/", S3[:-1]):
        yield location
        location = location.rpartition("/")[0]


def _has_iceberg_metadata(folder: str) -> bool:
    return any(".metadata.json" in file.name for file in entries_below(folder)(folder).files)
