"""What publishing and reading need of an output folder, wherever it is."""

from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol


class ConflictError(Exception):
    """A write was refused, or another job wrote in the middle of a turn. The turn has to start again."""


class Place(Protocol):
    @property
    def is_local(self) -> bool:
        """Whether a `local_path` lasts."""

    def __str__(self) -> str: ...

    def run_folders(self) -> Mapping[str, Mapping[str, int]]:
        """Each entry of runs/, with the names and sizes of its files."""

    def prefetch(self, names: Collection[str]) -> None:
        """Says that these files of runs/ are about to be read, so that a remote place can fetch them at once."""

    def read(self, name: str) -> bytes:
        """A file below the folder. Raises OSError if there is none."""

    def local_path(self, name: str) -> Path:
        """Where DuckDB can read that file."""

    def write(self, name: str, content: bytes) -> None:
        """One file, whole or not at all."""

    def copy_database(self, states: Collection[str], to: Path) -> str | None:
        """Copies selection.duckdb if it is as `refresh` left it for one of the states, and says for which."""

    def refuse_foreign_files(self) -> None:
        """Raises if something that modelrank did not write stands where it would write."""

    def turn(self) -> AbstractContextManager[None]:
        """Starts with every committed run whole in runs/.

        Within it no other job commits; or if one does, `commit` and `refresh` raise ConflictError.
        """

    def commit(self, folder: str, files: Mapping[str, bytes]) -> None:
        """Adds or replaces a run's files, all or none. After a ConflictError, only the next turn shows which."""

    def refresh(self, state: str, latest: bytes, build_database: Callable[[Path], None]) -> None:
        """Brings selection.parquet and selection.duckdb up to date. `state` names the runs that they follow from."""
