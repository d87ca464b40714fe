"""Resolves an argument into tables, and proves afterwards that its files did not change."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice

import polars as pl
import pyarrow as pa

from modelrank.core.errors import InputError
from modelrank.core.files import File, Source
from modelrank.core.locations import ICEBERG, S3, plain_location
from modelrank.core.roles import COMPOSITE_ROLES, folded, usual_names
from modelrank.core.settings import Settings
from modelrank.core.tuning import Tuning
from modelrank.read.fingerprints import of_files, of_rows
from modelrank.read.formats.frames import FrameTable
from modelrank.read.formats.parquet import ParquetTable, PolarsOnlyError
from modelrank.read.formats.spool import Spool
from modelrank.read.formats.table import Table
from modelrank.read.formats.text import TextTable
from modelrank.read.lakes import Lake, Lakes, lake_of
from modelrank.read.locate.file_kinds import format_of
from modelrank.read.locate.folder_columns import folder_columns
from modelrank.read.locate.listing import list_files
from modelrank.read.locate.managed import Surroundings
from modelrank.read.locate.storage import REQUESTS_AT_ONCE, open_file, reading

_SHARES = 16
Mapper = Callable[[str, Callable[[Sequence[File]], list[str]], list[Sequence[File]]], Iterable[list[str]]]


class Input:
    """One argument: a path, folder, glob, URL or frame, or a list of those."""

    def __init__(self, name: str, argument: object, tuning: Tuning, apart_from: Collection[File] = ()) -> None:
        items = list(argument) if isinstance(argument, list | tuple) else [argument]
        if not items:
            raise InputError(f"No {name} was given: the list is empty.")
        self.name, self.tuning = name, tuning
        paths = [item for item in items if isinstance(item, str | os.PathLike)]
        if "" in paths:
            raise InputError(f"The path of the {name} is empty.")
        around = Surroundings()
        lakes = Lakes(around)
        located = {location: lakes.at(location) for location in (plain_location(path, (S3, ICEBERG)) for path in paths)}
        self._locations = [location for location, lake in located.items() if lake is None]
        self._frames = [
            *filter(None, located.values()),
            *(lake_of(item) or item for item in items if not isinstance(item, str | os.PathLike)),
        ]
        self._read_frames: list[FrameTable] = []
        self._listed = self._list(around, quiet=False)
        tuning.files.enforce(len(self._listed))
        # The models table may lie in the residuals' folder.
        other_paths = {os.path.realpath(file.path) for file in apart_from}
        other_sizes = {file.size for file in apart_from}
        rest = [f for f in self._listed if f.size not in other_sizes or os.path.realpath(f.path) not in other_paths]
        self.files = rest if rest or self._frames else self._listed
        self.n_tables = len(self.files) + len(self._frames)

    def tables(self, settings: Settings) -> Iterator[Table]:
        ids = {name for role in COMPOSITE_ROLES for name in usual_names(role)}
        ids |= {folded(name) for role in COMPOSITE_ROLES for name in settings.columns.get(role, ())}
        in_folders = folder_columns(self.files)

        spool = Spool(self.tuning)

        def opened(file: File) -> Table:
            table = _opened(file, ids, spool)
            table.folder_columns = in_folders[file]
            return table

        yield from (opened(file) for file in self.files if not file.is_remote)
        remote = (file for file in self.files if file.is_remote)
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
            while files := list(islice(remote, REQUESTS_AT_ONCE)):
                yield from threads.map(opened, files)
        for position, frame in enumerate(self._frames, start=1):
            name = f"the {self.name}" + (f" (frame {position})" if len(self._frames) > 1 else "")
            self._read_frames.append(
                FrameTable(frame.name, frame.rows, spool) if isinstance(frame, Lake) else FrameTable(name, frame, spool)
            )
            yield self._read_frames[-1]

    def sources(self, mapper: Mapper, with_fingerprints: bool) -> list[Source]:
        """Call it once the tables are loaded."""
        shares: list[Sequence[File]] = [
            self.files[n::_SHARES] for n in range(min(_SHARES, len(self.files)) * with_fingerprints)
        ]
        prints = dict(zip(chain(*shares), chain(*mapper("Fingerprinting", of_files, shares)), strict=True))
        return [
            *(Source(file.path, file.size, file.modified_ns, prints.get(file)) for file in self.files),
            *(
                Source(
                    table.name,
                    fingerprint=of_rows(*table.loaded) if with_fingerprints else None,
                    snapshot=frame.snapshot if isinstance(frame, Lake) else None,
                )
                for table, frame in zip(self._read_frames, self._frames, strict=True)
            ),
        ]

    @contextmanager
    def unchanged(self) -> Iterator[None]:
        """A change outranks whatever else went wrong meanwhile, since it is the likely cause."""
        try:
            yield
        except Exception:
            self._refuse_change()
            raise
        self._refuse_change()

    def _refuse_change(self) -> None:
        try:
            changed = sorted(file.path for file in set(self._list(Surroundings(), quiet=True)) ^ set(self._listed))
        except InputError as error:
            raise InputError(f"The {self.name} changed while it was read. {error}") from None
        if changed:
            raise InputError(f"{changed[0]} changed while it was read. Run again when its writer has finished.")

    def _list(self, around: Surroundings, quiet: bool) -> list[File]:
        """A file that two of the locations share counts once."""
        limit = self.tuning.files
        files = (file for location in self._locations for file in list_files(location, around, limit, quiet=quiet))
        return list({os.path.normpath(file.path): file for file in files}.values())


def _opened(file: File, id_headers: Collection[str], spool: Spool) -> Table:
    if (kind := format_of(file.name)) == "text":
        return TextTable(file, id_headers, spool)
    with reading(file.path, "It is damaged, or still being written."):
        if kind == "arrow":
            return FrameTable(file.path, _arrow_batches(open_file(file)), spool)
        try:
            return ParquetTable(file, spool.tuning)
        except PolarsOnlyError:
            source = open_file(file).read() if file.is_remote else file.path
            return FrameTable(file.path, pl.scan_parquet(source, glob=False, hive_partitioning=False), spool)


def _arrow_batches(stream: pa.NativeFile) -> pa.RecordBatchReader:
    if stream.read_at(min(6, stream.size()), 0) != b"ARROW1":
        stream.seek(0)
        return pa.ipc.open_stream(stream)
    batches = pa.ipc.open_file(stream)
    return pa.RecordBatchReader.from_batches(batches.schema, map(batches.get_batch, range(batches.num_record_batches)))
