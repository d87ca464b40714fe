"""Recognises folders whose files are not all live data: those of lake tables, Spark jobs and modelrank itself."""

import re
from collections.abc import Iterable, Iterator
from functools import cache

from modelrank.core.errors import InputError
from modelrank.core.layout import MANIFEST, PRIVATE, RUN_FILES
from modelrank.core.locations import S3, real_location
from modelrank.read.locate.file_kinds import format_of, is_marker
from modelrank.read.locate.storage import entries_below, exists

DELTA_LOG = "_delta_log"
SPARK_SCRATCH = "_temporary"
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
        self._holds_data = cache(_holds_data)

    def delta_root(self, location: str) -> str | None:
        """Of a table's root, or of a partition's folder in it."""
        if format_of(location):
            return None
        for folder in _upwards(location):
            if self.exists(f"{folder}/{DELTA_LOG}"):
                return folder
            if not re.fullmatch(r"[^=]+=[^*?]*", folder.rpartition("/")[2]):
                break
        return None

    def refuse_lake_above(self, location: str) -> None:
        real = real_location(location)
        for folder in _upwards(real.rpartition("/")[0]):
            may_be_iceberg = f"{real}/".startswith((f"{folder}/data/", f"{folder}/metadata/"))
            markers = (name for name in _WAYS_IN if name != "metadata" or may_be_iceberg)
            self.refuse_lake_at(folder, (name for name in markers if self.exists(f"{folder}/{name}")))

    def refuse_lake_at(self, folder: str, subfolders: Iterable[str]) -> None:
        for name in subfolders:
            if name in _WAYS_IN and (name != "metadata" or self._is_iceberg(f"{folder}/{name}")):
                raise InputError(f"{folder} is {_WAYS_IN[name]}")

    def refuse_unfinished_above(self, location: str) -> None:
        """A Spark job keeps its scratch folder at its root, above the `name=value` folders that it writes."""
        for folder in _upwards(real_location(location).rpartition("/")[0]):
            if self.exists(f"{folder}/{SPARK_SCRATCH}"):
                self.refuse_unfinished_at(folder, [SPARK_SCRATCH])
            if "=" not in folder.rpartition("/")[2]:
                break

    def refuse_unfinished_at(self, folder: str, subfolders: Iterable[str]) -> None:
        for name in subfolders:
            is_scratch = name == SPARK_SCRATCH or name.startswith(".spark-staging-")
            if is_scratch and not self.exists(f"{folder}/_SUCCESS") and self._holds_data(f"{folder}/{name}"):
                raise InputError(
                    f"{folder} has data under {name} and no _SUCCESS, so its Spark job is running or has failed, "
                    "and candidates may be missing. Wait for the job, or run it again."
                )

    def is_own_output(self, path: str) -> bool:
        if "/selection." not in path and "/runs/" not in path:
            return False
        latest = re.fullmatch(r"(?P<output>.*)/selection\.(parquet|duckdb)", path)
        if latest and self.exists(f"{latest['output']}/{PRIVATE}"):
            return True
        in_run = re.fullmatch(r"(?P<run>(?P<output>.*)/runs/[^/]+)/(?P<name>run\.json|\w+\.parquet)", path)
        if not in_run:
            return False
        is_whole_run = all(self.exists(f"{in_run['run']}/{name}") for name in (MANIFEST, "winners.parquet"))
        return is_whole_run or (in_run["name"] in RUN_FILES and self.exists(f"{in_run['output']}/{PRIVATE}"))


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


def _holds_data(root: str) -> bool:
    entries_of = entries_below(root)
    pending = [root]
    while pending:
        entries = entries_of(pending.pop())
        if not all(is_marker(file.name) for file in entries.files):
            return True
        pending += entries.folders
    return False


def _has_iceberg_metadata(folder: str) -> bool:
    return any(".metadata.json" in file.name for file in entries_below(folder)(folder).files)
