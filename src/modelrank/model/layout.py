"""The names inside an output folder."""

from pathlib import Path
from urllib.parse import unquote

from modelrank.model.errors import ConfigError

RUNS = "runs"
PRIVATE = ".modelrank"
SELECTION = "selection.parquet"
DATABASE = "selection.duckdb"
MANIFEST = "run.json"
RUN_TABLES = ("selection", "winners", "violations", "details", "residual_bins", "bands")
RUN_FILES = frozenset({MANIFEST, *(f"{table}.parquet" for table in RUN_TABLES)})


def is_published(path: Path) -> bool:
    """Whether modelrank wrote this file, so that it must not be read as input."""
    if path.name in (SELECTION, DATABASE) and (path.parent / PRIVATE).is_dir():
        return True
    return path.name in RUN_FILES and path.parent.parent.name == RUNS and (path.parent / MANIFEST).exists()


def refuse_nul(path: str) -> None:
    if "\0" in path:
        raise ConfigError(f"The path {path!r} holds a NUL character, which no file system allows.")


def folder_of(run_id: str) -> str:
    """Spark cannot read a path with a colon, and takes a folder with an equals sign for a partition."""
    escaped = run_id.replace(":", "%3A").replace("=", "%3D")
    return escaped if len(escaped.encode()) <= 255 else run_id


def run_id_of(folder: str) -> str:
    return unquote(folder)
