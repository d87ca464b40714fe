"""The runs of an output folder. A damaged one is left out with a warning, and never deleted."""

import io
import logging
import zlib
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import cast

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from xxhash import xxh3_128_digest

from modelrank.core.applied import Applied
from modelrank.core.errors import InputError
from modelrank.core.labels import CANDIDATE
from modelrank.core.layout import MANIFEST, RUN_TABLES, RUNS, SELECTION, folder_of, run_id_of
from modelrank.core.version import VERSION
from modelrank.store.place import Place
from modelrank.store.stored import GIVEN_AS_OF, Audit, Manifest, Versioned
from modelrank.store.upgrade import (
    FORMAT_VERSION,
    LOSS_PARTS,
    completed,
    file_of,
    has_table,
    in_todays_names,
    mean_losses,
)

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
    manifest_digest: bytes = field(compare=False, repr=False)
    _tables: dict[str, pl.DataFrame] = field(default_factory=dict, compare=False, repr=False)
    _contents: dict[str, bytes] = field(default_factory=dict, compare=False, repr=False)

    def file_of(self, table: str) -> str:
        return file_of(table, self.facts.format_version)

    def name_of(self, table: str) -> str:
        return f"{RUNS}/{self.folder}/{self.file_of(table)}"

    def has(self, table: str) -> bool:
        return has_table(table, self.facts.format_version, self.facts.files)

    def content(self, table: str) -> bytes:
        try:
            content = self.place.read(self.name_of(table))
        except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
            raise self.damage(table, error.strerror) from None
        due = self.facts.files.get(self.file_of(table))
        if due and due.crc32 != zlib.crc32(content):
            raise self.damage(table, "its checksum has changed")
        return content

    def read(self, table: str, *, keep: bool = True) -> pl.DataFrame:
        """With all of today's columns."""
        frame = self.held(table, keep=keep)
        if table == "details" and not self.has(table):
            frame = self.held("selection", keep=keep).select(CANDIDATE)  # it is row for row with that
        return completed(table, frame, self.facts.settings, partial(self.read, "selection", keep=keep))

    def held(self, table: str, *, keep: bool = True) -> pl.DataFrame:
        """Only the columns that the run has, by today's names."""
        if not self.has(table):
            return pl.DataFrame()
        frame = self._tables.get(table)
        if frame is None:
            frame = in_todays_names(table, self.facts.format_version, len(self.by), self._as_stored)
        if keep:
            self._tables[table] = frame
        return frame

    def secure(self, table: str) -> None:
        """Reads it now, before the run can be replaced. A checksum shows it whole, so that decoding it can wait."""
        if self.file_of(table) not in self.facts.files:
            self.held(table)
        elif table not in self._contents:
            self._contents[table] = self.content(table)

    def winners(self) -> pl.DataFrame:
        """Every run has them, so they are not kept."""
        return self.read("winners", keep=False)

    def applied(self) -> Applied:
        """Of a run that has predictions. They are large, so they are not kept."""
        return Applied.from_stored(
            self.held("predictions", keep=False), self.facts.predicted, self.facts.predicted_date
        )

    def mean_losses(self) -> pl.Series:
        """Row for row with the winners. A run that was stored without them has their parts in other tables."""
        winners = self.held("winners", keep=False)
        if "mean_loss" in winners.columns:
            return winners["mean_loss"]
        try:
            selection = self._columns("selection", ["segment", "selected", *LOSS_PARTS["selection"]])
            losses = mean_losses(selection, self._columns("details", LOSS_PARTS["details"]))
        except DamageError:
            return pl.Series("mean_loss", dtype=pl.Float64).clear(winners.height)
        chosen = selection.select("segment", mean_loss=losses).filter(selection["selected"])
        return winners.select("segment").join(chosen, on="segment", how="left", maintain_order="left")["mean_loss"]

    def damage(self, table: str, cause: object) -> DamageError:
        return DamageError(f"{self.place}/{self.name_of(table)} is damaged ({cause}).")

    def column_types(self, table: str) -> pl.Schema:
        """Of today's format, no row is decoded."""
        if self.facts.format_version == FORMAT_VERSION and self.has(table):
            return pl.Schema(pl.read_parquet_schema(self._contents.get(table) or self.content(table)))
        return self.held(table, keep=False).schema

    def _columns(self, table: str, names: Sequence[str]) -> pl.DataFrame:
        """Of today's format, no other column is decoded."""
        if self.facts.format_version == FORMAT_VERSION and self.has(table):
            content = self._contents.get(table) or self.content(table)
            with suppress(pl.exceptions.ColumnNotFoundError):
                return pl.read_parquet(content, columns=list(names))
        return self.read(table, keep=False).select(names)

    def _as_stored(self, table: str) -> pl.DataFrame:
        content = self._contents.get(table) or self.content(table)
        try:
            # Polars is the quicker, but damaged bytes can make it panic.
            return pl.read_parquet(content) if self.file_of(table) in self.facts.files else _decoded(content)
        except _UNREADABLE as error:
            raise self.damage(table, error) from None

    @property
    def by(self) -> list[str]:
        return cast(list[str], self.facts.settings.get("by", []))

    @property
    def identity(self) -> str:
        return f"{self.facts.run_id} of {self.facts.published_at.isoformat()}"

    def choices(self) -> dict[str, str]:
        return dict(self.chosen().iter_rows())

    def chosen(self) -> pl.DataFrame:
        """The `segment` and `model_id` of each choice."""
        return self._columns("winners", ["segment", "model_id"]).drop_nulls()

    def audit(self) -> Audit:
        return Audit.model_validate_json(self.place.read(f"{RUNS}/{self.folder}/{MANIFEST}"))

    def verify(self, table: str, size: int) -> None:
        """For a table that DuckDB may read later. Of a large one, only the footer is looked at."""
        try:
            if size > _VERIFIED_BYTES:
                pq.read_metadata(self.place.local_path(self.name_of(table)))
            elif self.facts.files:
                self.content(table)
            else:
                self._as_stored(table)  # it has no checksum
        except _UNREADABLE as error:
            raise self.damage(table, error) from None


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
        published_at = self.first_published_at(run_id) or datetime.max.replace(tzinfo=UTC)
        others = (run for run in reversed(self.runs) if run.facts.run_id != run_id)
        return next((run for run in others if run.facts.place_in_history < (as_of, published_at, run_id)), None)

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
        if run is None or run.facts is None:
            return None
        return run.facts.first_published_at or run.facts.published_at

    def damaged_latest(self) -> DamagedRun | None:
        for run in self.damaged:
            if not self.runs or (run.as_of and run.as_of >= self.runs[-1].facts.as_of):
                return run
        return None

    def warn(self) -> None:
        for run in self.damaged:
            log.warning("Run %s is left out: %s %s", run_id_of(run.folder), run.problem, _REPAIR)


def read_history(
    place: Place, *, n_latest: int | None = None, with_selections: bool = False, known: Iterable[StoredRun] = ()
) -> History:
    """All of the latest run is read, and the winners of the others. Other files need only have their size.

    With `n_latest`, the history has only so many runs. What was read of a `known` run is not read again, unless the
    run has been replaced.
    """
    by_folder = {run.folder: run for run in known}
    suspected: list[DamagedRun] = []
    while True:
        try:
            history = _read_once(place, n_latest, with_selections, by_folder)
        except OSError as error:
            raise InputError(f"Cannot read {place}: {error}.") from None
        # A run that is replaced while it is read looks damaged, but not twice in the same way.
        if history.damaged in ([], suspected):
            return history
        suspected = history.damaged


def _read_once(place: Place, n_latest: int | None, with_selections: bool, known: Mapping[str, StoredRun]) -> History:
    folders = place.run_folders()
    place.prefetch([f"{RUNS}/{name}/{MANIFEST}" for name in folders])
    found = [_opened(place, name, sizes, known.get(name)) for name, sizes in sorted(folders.items())]
    damaged = [run for run in found if isinstance(run, DamagedRun)]
    listed = [run for run in found if isinstance(run, StoredRun)]
    listed.sort(key=lambda run: run.facts.place_in_history, reverse=True)
    place.prefetch([run.name_of("winners") for run in listed[:n_latest]])
    whole: list[StoredRun] = []
    for run in listed:
        if len(whole) == n_latest:
            break
        try:
            for table in ["winners"] if whole else RUN_TABLES:
                run.secure(table)
            if with_selections:
                run.verify("selection", folders[run.folder][SELECTION])
            whole.append(run)
        except DamageError as error:
            damaged.append(DamagedRun(run.folder, run.facts.as_of, str(error), run.facts))
    return History(whole[::-1], damaged, frozenset(folders))


def _opened(
    place: Place, folder: str, sizes: Mapping[str, int], known: StoredRun | None
) -> StoredRun | DamagedRun | None:
    """None for a folder that holds no run."""
    if not sizes:
        as_of = _as_of_in_tables(place, folder)
        return DamagedRun(folder, as_of, f"{place}/{RUNS}/{folder} has lost its files.", None) if as_of else None
    try:
        run = _with_its_manifest(place, folder, known)
    except DamageError as error:
        return DamagedRun(folder, _as_of_in_tables(place, folder), str(error), None)
    facts = run.facts
    if folder not in (facts.run_id, folder_of(facts.run_id)):
        log.warning("%s/%s/%s is not counted as a run: it was renamed or copied.", place, RUNS, folder)
        return None
    try:
        _check_sizes(run, sizes)
    except DamageError as error:
        return DamagedRun(folder, facts.as_of, str(error), facts)
    return run


def published_runs(place: Place, *, n_latest: int | None = None, with_selections: bool = False) -> list[StoredRun]:
    """For readers, who must not be shown an older run as the latest."""
    history = read_history(place, n_latest=n_latest, with_selections=with_selections)
    if latest := history.damaged_latest():
        raise InputError(f"The latest run, {run_id_of(latest.folder)}, cannot be shown: {latest.problem} {_REPAIR}")
    if not history.runs:
        raise InputError(f"{place} is no folder with a published run. Give the output folder of `modelrank run`.")
    history.warn()
    return history.runs


def _decoded(content: bytes) -> pl.DataFrame:
    return pl.DataFrame(pq.ParquetFile(io.BytesIO(content)).read(use_threads=False))


def _with_its_manifest(place: Place, folder: str, known: StoredRun | None) -> StoredRun:
    """run.json can list many incumbents and inputs, so it is parsed once."""
    name = f"{RUNS}/{folder}/{MANIFEST}"
    try:
        content = place.read(name)
        digest = xxh3_128_digest(content)
        if known and known.manifest_digest == digest:
            return known
        return StoredRun(place, folder, _manifest_in(content, f"{place}/{name}"), digest)
    except (FileNotFoundError, IsADirectoryError, PermissionError, ValueError):
        raise DamageError(f"{place}/{name} is damaged or missing.") from None


def _manifest_in(content: bytes, path: str) -> Manifest:
    """Raises ValueError if it is damaged."""
    try:
        facts = Manifest.model_validate_json(content)
    except ValueError:
        _refuse_newer(Versioned.model_validate_json(content), path)
        raise
    _refuse_newer(facts, path)
    return facts


def _refuse_newer(facts: Versioned, path: str) -> None:
    if facts.format_version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format_version {facts.format_version}, which is newer than this modelrank ({VERSION}) "
            f"can read or add to (format_version {FORMAT_VERSION}). Upgrade modelrank."
        )


def _check_sizes(run: StoredRun, sizes: Mapping[str, int]) -> None:
    if not run.has("selection"):
        raise run.damage("selection", f"{MANIFEST} does not list it")
    for table in filter(run.has, RUN_TABLES):
        size = sizes.get(run.file_of(table))
        due = run.facts.files.get(run.file_of(table))
        if not size:
            raise run.damage(table, "missing or empty")
        if due and due.size != size:
            raise run.damage(table, "resized")


def _as_of_in_tables(place: Place, folder: str) -> datetime | None:
    """A run without its run.json still has its time in its table, and in the folder's copy of the latest table."""
    for name in (f"{RUNS}/{folder}/{SELECTION}", SELECTION):
        with suppress(*_UNREADABLE):
            content = place.read(name)
            for as_of in _decoded(content).filter(run_id=run_id_of(folder))["as_of"].head(1):
                notes = pl.read_parquet_metadata(io.BytesIO(content))
                return datetime.fromisoformat(notes.get(GIVEN_AS_OF, as_of.isoformat()))
    return None
