"""The names inside an output folder."""

from urllib.parse import unquote

from modelrank.core.diagnostics import DIAGNOSTICS

RUNS = "runs"
PRIVATE = ".modelrank"
SELECTION = "selection.parquet"
DATABASE = "selection.duckdb"
MANIFEST = "run.json"
RUN_TABLES = (
    *("selection", "winners", "violations", "details", "yardsticks", "coverage", "horizons", "predictions"),
    *DIAGNOSTICS,
)
RUN_FILES = frozenset({MANIFEST, *(f"{table}.parquet" for table in RUN_TABLES)})


def folder_of(run_id: str) -> str:
    """Spark cannot read a path with a colon, and takes a folder with an equals sign for a partition."""
    escaped = run_id.replace(":", "%3A").replace("=", "%3D")
    return escaped if len(escaped.encode()) <= 255 else run_id


def run_id_of(folder: str) -> str:
    return unquote(folder)
