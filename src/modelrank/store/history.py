"""The runs of an output folder. A damaged one is left out with a warning, and never deleted."""

import io
import logging
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import cast

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import ValidationError

from modelrank.core.errors import InputError
from modelrank.core.layout import MANIFEST, RUN_TABLES, RUNS, SELECTION, folder_of, run_id_of
from modelrank.core.version import VERSION
from modelrank.store.place import Place
from modelrank.store.stored import GIVEN_AS_OF, Audit, Manifest, Versioned
from modelrank.store.upgrade import FORMAT_VERSION, upgraded

log = logging.getLogger(__name__)

_UNREADABLE = (pa.ArrowException, OSError, UnicodeError, pl.exceptions.PolarsError)
_VERIFIED_BYTES = 4_000_000
_REPAIR = "Restore it, publish the run again with --replace, or move its folder out of runs/."


class DamageError(InputError):
    """A file of a run is missing or cannot be read."""


@dataclass(frozen=True)
class StoredRun:
    place: Place = field(compare=False)
    folder: str
    facts: Manifest
    _tables: dict[str, pl.DataFrame] = field(default_factory=dict, compare=False, repr=False)

    def name_of(self, table: str) -> str:
        return f"{RUNS}/{self.folder}/{table}.parquet"

    def content(self, table: str) -> bytes:
        try:
            content = self.place.read(self.name_of(table))
        except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
            raise DamageError(f"{self.place}/{self.name_of(table)} is damaged ({error.strerror}).") from None
        if (due := self.facts.files.get(f"{table}.parquet")) and due.crc32 != zlib.crc32(content):
            raise DamageError(f"{self.place}/{self.name_of(table)} is damaged (its checksum has changed).")
        return content

    def read(self, table: str, *, keep: bool = True) -> pl.DataFrame:
        """In today's format."""
        if (frame := self._tables.get(table)) is None:
            frame = upgraded(table, self.facts.format_version, self._as_stored, self.by)
        if keep:
            self._tables[table] = frame
        return frame

    def _as_stored(self, table: str) -> pl.DataFrame:
        content = self.content(table)
        try:
            return _decoded(content)
        except _UNREADABLE as error:
            raise DamageError(f"{self.place}/{self.name_of(table)} is damaged ({error}).") from None

    @property
    def by(self) -> list[str]:
        return cast(list[str], self.facts.settings.get("by", []))

    @property
    def identity(self) -> str:
        return f"{self.facts.run_id} of {self.facts.published_at.isoformat()}"

    def choices(self) -> dict[str, str]:
        return dict(self.read("winners")["segment", "model_id"].drop_nulls().iter_rows())

    def audit(self) -> Audit:
        return Audit.model_validate_json(self.place.read(f"{RUNS}/{self.folder}/{MANIFEST}"))

    def verify(self, table: str, size: int) -> None:
        """For a table that DuckDB may read later. Of a large one, only the footer is looked at."""
        try:
            if size > _VERIFIED_BYTES:
                pq.read_metadata(self.place.local_path(self.name_of(table)))
            elif (content := self.content(table)) and not self.facts.files:
                _decoded(content)
        except _UNREADABLE as error:
            raise DamageError(f"{self.place}/{self.name_of(table)} is damaged ({error}).") from None


@dataclass(frozen=True)
class DamagedRun:
    folder: str
    as_of: datetime | None
    problem: str
    facts: Manifest | None


@dataclass(frozen=True)
class History:
    runs: list[StoredRun]
    """The latest last."""
    damaged: list[DamagedRun]
    taken: frozenset[str]
    """Every name in runs/."""

    def before(self, run_id: str, as_of: datetime) -> StoredRun | None:
        """The run that one of this id and time would follow, were it published now."""
        place = (as_of, self.first_published_at(run_id) or datetime.max.replace(tzinfo=UTC), run_id)
        others = (run for run in self.runs[::-1] if run.facts.run_id != run_id)
        return next((run for run in others if run.facts.place_in_history < place), None)

    def run(self, run_id: str) -> StoredRun | None:
        return next((run for run in self.runs if run.facts.run_id == run_id), None)

    def damaged_run(self, run_id: str) -> DamagedRun | None:
        return next((run for run in self.damaged if run_id_of(run.folder) == run_id), None)

    def stored_as_of(self, run_id: str) -> datetime | None:
        """In the zone that it was given in."""
        run = self.run(run_id) or self.damaged_run(run_id)
        if run and run.facts:
            return run.facts.as_of.astimezone(run.facts.zone)
        return run.as_of if isinstance(run, DamagedRun) else None

    def first_published_at(self, run_id: str) -> datetime | None:
        run = self.run(run_id) or self.damaged_run(run_id)
        return run.facts.place_in_history[1] if run and run.facts else None

    def damaged_latest(self) -> DamagedRun | None:
        newer = (run for run in self.damaged if not self.runs or (run.as_of and run.as_of >= self.runs[-1].facts.as_of))
        return next(newer, None)

    def warn(self) -> None:
        for run in self.damaged:
            log.warning("Run %s is left out: %s %s", run_id_of(run.folder), run.problem, _REPAIR)


def read_history(place: Place, *, with_selections: bool = False, known: Iterable[StoredRun] = ()) -> History:
    """Every run's winners are read, and all of the latest run. Other files need only have their size.

    What was read of a `known` run is not read again, unless the run has been replaced.
    """
    by_folder = {run.folder: run for run in known}
    suspected: list[DamagedRun] = []
    # A run that is replaced while it is read looks damaged, but not twice in the same way.
    try:
        while (history := _read_once(place, with_selections, by_folder)).damaged not in ([], suspected):
            suspected = history.damaged
    except OSError as error:
        raise InputError(f"Cannot read {place}: {error}.") from None
    return history


def _read_once(place: Place, with_selections: bool, known: Mapping[str, StoredRun]) -> History:
    runs, damaged, folders = [], [], place.run_folders()
    for folder, sizes in sorted(folders.items()):
        facts = None
        try:
            if sizes and (facts := _manifest(place, folder)) and folder in (facts.run_id, folder_of(facts.run_id)):
                run = StoredRun(place, folder, facts)
                _check_sizes(run := known[folder] if known.get(folder) == run else run, sizes)
                run.read("winners")
                if with_selections:
                    run.verify("selection", sizes[SELECTION])
                runs.append(run)
            elif not sizes and _as_of_in_tables(place, folder):
                raise DamageError(f"{place}/{RUNS}/{folder} has lost its files.")
            elif sizes:
                log.warning("%s/%s/%s is not counted as a run: it was renamed or copied.", place, RUNS, folder)
        except DamageError as error:
            as_of = facts.as_of if facts else _as_of_in_tables(place, folder)
            damaged.append(DamagedRun(folder, as_of, str(error), facts))
    runs.sort(key=lambda run: run.facts.place_in_history)
    while runs:
        try:
            for table in RUN_TABLES:
                runs[-1].read(table)
            break
        except DamageError as error:
            run = runs.pop()
            damaged.append(DamagedRun(run.folder, run.facts.as_of, str(error), run.facts))
    return History(runs, damaged, frozenset(folders))


def published_runs(place: Place, *, with_selections: bool = False) -> list[StoredRun]:
    """For readers, who must not be shown an older run as the latest."""
    history = read_history(place, with_selections=with_selections)
    if latest := history.damaged_latest():
        raise InputError(f"The latest run, {run_id_of(latest.folder)}, cannot be shown: {latest.problem} {_REPAIR}")
    if not history.runs:
        raise InputError(f"{place} is no folder with a published run. Give the output folder of `modelrank run`.")
    history.warn()
    return history.runs


def _decoded(content: bytes) -> pl.DataFrame:
    return pl.DataFrame(pq.ParquetFile(io.BytesIO(content)).read(use_threads=False))


def _manifest(place: Place, folder: str) -> Manifest:
    name = f"{RUNS}/{folder}/{MANIFEST}"
    try:
        content = place.read(name)
        if (version := Versioned.model_validate_json(content).format_version) > FORMAT_VERSION:
            raise InputError(
                f"{place}/{name} has format_version {version}, which is newer than this modelrank ({VERSION}) "
                f"can read or add to (format_version {FORMAT_VERSION}). Upgrade modelrank."
            )
        return Manifest.model_validate_json(content)
    except (FileNotFoundError, IsADirectoryError, PermissionError, ValidationError):
        raise DamageError(f"{place}/{name} is damaged or missing.") from None


def _check_sizes(run: StoredRun, sizes: Mapping[str, int]) -> None:
    for table in (table for table in RUN_TABLES if table != "bands" or run.facts.format_version > 1):
        size, due = sizes.get(f"{table}.parquet"), run.facts.files.get(f"{table}.parquet")
        if not size or (due and due.size != size):
            raise DamageError(
                f"{run.place}/{run.name_of(table)} is damaged ({'resized' if size else 'missing or empty'})."
            )


def _as_of_in_tables(place: Place, folder: str) -> datetime | None:
    """A run without its run.json still has its time in its table, and in the folder's copy of the latest table."""
    for name in (f"{RUNS}/{folder}/{SELECTION}", SELECTION):
        with suppress(*_UNREADABLE):
            content = place.read(name)
            for as_of in _decoded(content).filter(run_id=run_id_of(folder))["as_of"].head(1):
                notes = pl.read_parquet_metadata(io.BytesIO(content))
                return datetime.fromisoformat(notes.get(GIVEN_AS_OF, as_of.isoformat()))
    return None
