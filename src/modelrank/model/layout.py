"""The names inside an output folder."""

from pathlib import Path

RUNS = "runs"
PRIVATE = ".modelrank"
SELECTION = "selection.parquet"
DATABASE = "selection.duckdb"
MANIFEST = "run.json"
RUN_TABLES = ("selection", "winners", "violations", "details", "residual_bins")
RUN_FILES = frozenset({MANIFEST, *(f"{table}.parquet" for table in RUN_TABLES)})


def is_published(path: Path) -> bool:
    """Whether modelrank wrote this file, so that it must not be read as input."""
    if path.name in (SELECTION, DATABASE) and (path.parent / PRIVATE).is_dir():
        return True
    return path.name in RUN_FILES and path.parent.parent.name == RUNS and (path.parent / MANIFEST).exists()
