"""Resolves an argument into tables, and proves afterwards that its files did not change."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice

import polars as pl

from modelrank.core.errors import InputError
from modelrank.core.files import File, Source
from modelrank.core.forks import refuse_stalled_polars
from modelrank.core.locations import ICEBERG, S3, plain_location
from modelrank.core.roles import COMPOSITE_ROLES, TIME_ROLES, folded, usual_names
from modelrank.core.settings import Settings
from modelrank.core.tuning import Tuning
from modelrank.core.workers import Workers
from modelrank.read.fingerprints import of_files, of_rows, of_snapshot
from modelrank.read.formats.frames import FrameTable
from modelrank.read.formats.ipc import ipc_batches
from modelrank.read.formats.parquet import ParquetTable, PolarsOnlyError
from modelrank.read.formats.spool import Spool
from modelrank.read.formats.table import Table
from modelrank.read.formats.text import TextTable
from modelrank.read.lakes.opening import is_lake_object, lake_of, lakes_at
from modelrank.read.lakes.table import LakeTable
from modelrank.read.locate.file_kinds import format_of
from modelrank.read.locate.folder_columns import folder_columns
from modelrank.read.locate.listing import list_files
from modelrank.read.locate.managed import Surroundings
from modelrank.read.locate.storage import REQUESTS_AT_ONCE, open_file, reading

_SHARES = 16


class Input:
    """One argument: a path, folder, glob, URL or frame, or a list of those."""

    def __init__(self, name: str, argument: object, tuning: Tuning, apart_from: Collection[File] = ()) -> None:
        refuse_stalled_polars()
        self.name = name
        self.tuning = tuning
        self._spool = Spool(tuning)
        locations, objects = _locations_and_objects(name, argument)
        around = Surroundings()

        self._lakes = lakes_at(locations, around)
        in_lakes = {snapshot.name for lake in self._lakes for snapshot in lake.asked_for}
        self._lakes += [lake_of(item) for item in objects if is_lake_object(item)]
        self._frames = _frame_tables(name, [item for item in objects if not is_lake_object(item)], self._spool)
        self._locations = [location for location in locations if location not in in_lakes]
        self._listed = self._list(around, quiet=False)
        tuning.files.enforce(len(self._listed))

        # The models table may lie in the residuals' folder.
        rest = _without(self._listed, apart_from)
        self.files = rest if rest or self._lakes or self._frames else self._listed

    def tables(self, settings: Settings) -> Iterator[Table]:
        id_headers = {name for role in COMPOSITE_ROLES for name in usual_names(role)}
        id_headers |= {
            folded(name) for role in (*COMPOSITE_ROLES, *TIME_ROLES) for name in settings.columns.get(role, ())
        }
        in_folders = folder_columns(self.files)

        def opened(file: File) -> Table:
            table = _opened(file, id_headers, settings.by, self._spool)
            table.folder_columns = in_folders[file]
            return table

        yield from (opened(file) for file in self.files if not file.is_remote)
        remote = (file for file in self.files if file.is_remote)
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
            while files := list(islice(remote, REQUESTS_AT_ONCE)):
                yield from threads.map(opened, files)
        yield from (LakeTable(lake.snapshot(), self._spool) for lake in self._lakes)
        yield from self._frames

    @contextmanager
    def fingerprinting(self, workers: Workers, *, is_wanted: bool) -> Iterator[Callable[[], list[Source]]]:
        """The files are fingerprinted meanwhile. What it gives lists the sources, once the tables are loaded."""
        shares = [self.files[first::_SHARES] for first in range(min(_SHARES, len(self.files))) if is_wanted]
        with workers.started("Fingerprinting", of_files, shares) as prints:
            yield partial(self._sources, zip(chain(*shares), chain.from_iterable(prints), strict=True), is_wanted)

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """A change outranks whatever else went wrong meanwhile, since it is the likely cause."""
        try:
            yield
        except Exception:
            self._refuse_change()
            raise
        self._refuse_change()

    def _sources(self, file_prints: Iterable[tuple[File, str]], with_fingerprints: bool) -> list[Source]:
        prints = dict(file_prints)
        sources = [Source(file.path, file.size, file.modified_ns, prints.get(file)) for file in self.files]
        for snapshot in chain.from_iterable(lake.asked_for for lake in self._lakes):
            fingerprint = of_snapshot(snapshot) if with_fingerprints else None
            sources.append(Source(snapshot.name, fingerprint=fingerprint, snapshot=snapshot.version))
        for frame in self._frames:
            fingerprint = of_rows(frame.loaded_pieces, frame.loaded_columns) if with_fingerprints else None
            sources.append(Source(frame.name, fingerprint=fingerprint))
        return sources

    def _refuse_change(self) -> None:
        try:
            listed_now = self._list(Surroundings(), quiet=True)
        except InputError as error:
            raise InputError(f"The {self.name} changed while it was read. {error}") from None
        changed = sorted(file.path for file in set(listed_now) ^ set(self._listed))
        if changed:
            raise InputError(f"{changed[0]} changed while it was read. Run again when its writer has finished.")

    def _list(self, around: Surroundings, quiet: bool) -> list[File]:
        """A file that two of the locations share counts once."""
        limit = self.tuning.files
        files = (file for location in self._locations for file in list_files(location, around, limit, quiet=quiet))
        return list({_identity(file): file for file in files}.values())


def _locations_and_objects(name: str, argument: object) -> tuple[list[str], list[object]]:
    items = list(argument) if isinstance(argument, list | tuple) else [argument]
    if not items:
        raise InputError(f"No {name} was given: the list is empty.")
    paths = [item for item in items if isinstance(item, str | os.PathLike)]
    if "" in paths:
        raise InputError(f"The path of the {name} is empty.")
    locations = dict.fromkeys(plain_location(path, (S3, ICEBERG)) for path in paths)
    return list(locations), [item for item in items if not isinstance(item, str | os.PathLike)]


def _frame_tables(name: str, frames: Sequence[object], spool: Spool) -> list[FrameTable]:
    if len(frames) == 1:
        return [FrameTable(f"the {name}", frames[0], spool)]
    return [FrameTable(f"the {name} (frame {place})", frame, spool) for place, frame in enumerate(frames, start=1)]


def _identity(file: File) -> str:
    """Windows ignores the case of a path, and S3 never does."""
    return file.path if file.is_remote else os.path.normcase(os.path.normpath(file.path))


def _without(files: Sequence[File], others: Collection[File]) -> list[File]:
    paths = {os.path.realpath(file.path) for file in others}
    sizes = {file.size for file in others}  # which spares most files a look at the disk
    return [file for file in files if file.size not in sizes or os.path.realpath(file.path) not in paths]


def _opened(file: File, id_headers: Collection[str], by: Collection[str], spool: Spool) -> Table:
    kind = format_of(file.name)
    if kind == "text":
        return TextTable(file, id_headers, by, spool)
    with reading(file.path, "It is damaged, or still being written."):
        if kind == "arrow":
            return FrameTable(file.path, ipc_batches(open_file(file)), spool)
        try:
            return ParquetTable(file, spool.tuning)
        except PolarsOnlyError:
            source = open_file(file).read() if file.is_remote else file.path
            return FrameTable(file.path, pl.scan_parquet(source, glob=False, hive_partitioning=False), spool)
