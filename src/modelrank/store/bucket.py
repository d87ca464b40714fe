"""An output folder on S3, which has no locks and no renames. One object, the journal, stands in for both.

A job commits by writing its whole run into the journal, on condition that the journal is as it last saw it. Then it
copies the run into runs/ and empties the journal. If it dies first, readers take the run from the journal, and the
next job finishes the copy.
"""

import io
import logging
import secrets
import zipfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from modelrank.core.errors import PublishError
from modelrank.core.layout import DATABASE, MANIFEST, PRIVATE, RUN_FILES, RUNS, SELECTION
from modelrank.store.database import holds_our_views
from modelrank.store.objects import Objects, Stored
from modelrank.store.place import ConflictError
from modelrank.store.stored import is_our_table

log = logging.getLogger(__name__)

_JOURNAL = f"{PRIVATE}/journal"
_STATE = "modelrank-state"
_REQUESTS_AT_ONCE = 16


class Bucket:
    is_local = False

    def __init__(self, url: str) -> None:
        self._url, self._objects = url, Objects(url)
        self._listed: dict[str, Stored] = {}
        self._fetched: dict[str, tuple[str, bytes]] = {}
        self._pending: dict[str, bytes] = {}
        self._seen: dict[str, Stored | None] = {}

    def __str__(self) -> str:
        return self._url

    def run_folders(self) -> dict[str, dict[str, int]]:
        self._pending = self._journal()[1]
        self._listed = self._objects.below(RUNS)
        folders: dict[str, dict[str, int]] = {}
        sizes = {name: each.size for name, each in self._listed.items()} | {
            name: len(each) for name, each in self._pending.items()
        }
        for name, size in sizes.items():
            _, folder, file = [*name.split("/", 2), ""][:3]
            folders.setdefault(folder, {}).update({file: size} if file in RUN_FILES else {})
        # Every reader needs these two of each run.
        needed = (name for name in self._listed if name.endswith((f"/{MANIFEST}", "/winners.parquet")))
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
            list(threads.map(self._prefetch, needed))
        return folders

    def read(self, name: str) -> bytes:
        if name in self._pending:
            return self._pending[name]
        etag, content = self._fetched.get(name, (None, b""))
        return content if name in self._listed and etag == self._listed[name].etag else self._objects.get(name)[1]

    def local_path(self, name: str) -> Path:
        path = Path(self._downloads.name, secrets.token_hex(8))
        path.write_bytes(self.read(name))
        return path

    def write(self, name: str, content: bytes) -> None:
        self._objects.put(name, content, self._objects.head(name))

    def refuse_foreign_files(self) -> None:
        for name in (SELECTION, DATABASE):
            if (found := self._objects.head(name)) and _STATE not in found.metadata:
                verdict = is_our_table(self.read(name)) if name == SELECTION else holds_our_views(self.local_path(name))
                if verdict is False or (verdict is None and not self._objects.head(_JOURNAL)):
                    raise PublishError(
                        f"{self}/{name} was not written by modelrank. Move it, or choose another folder."
                    )

    @contextmanager
    def turn(self) -> Iterator[None]:
        self._seen = {name: self._objects.head(name) for name in (SELECTION, DATABASE)}
        self._seen[_JOURNAL], pending = self._journal()
        if pending:
            self._finish(pending)
        yield
        self._refuse_if_overtaken()

    def commit(self, folder: str, files: Mapping[str, bytes]) -> None:
        named = {f"{RUNS}/{folder}/{name}": content for name, content in files.items()}
        self._write_journal(named)
        with suppress(ConflictError):  # another job has finished it
            self._finish(named)

    def refresh(self, state: str, latest: bytes, build_database: Callable[[Path], None]) -> None:
        stale = [
            name
            for name in (SELECTION, DATABASE)
            if not (found := self._seen[name]) or found.metadata.get(_STATE) != state
        ]
        with TemporaryDirectory() as scratch:
            if DATABASE in stale:
                build_database(Path(scratch, DATABASE))
            for name in stale:
                if (found := self._seen[name]) and _STATE not in found.metadata:
                    self._objects.put(kept := f"{PRIVATE}/copied-{secrets.token_hex(4)}-{name}", self.read(name), None)
                    log.warning("%s/%s was put there by another hand, so it is kept as %s.", self, name, kept)
                self._objects.put(
                    name, latest if name == SELECTION else Path(scratch, name).read_bytes(), found, {_STATE: state}
                )

    @cached_property
    def _downloads(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory()

    def _prefetch(self, name: str) -> None:
        if self._fetched.get(name, (None,))[0] != self._listed[name].etag:
            with suppress(FileNotFoundError):
                stored, content = self._objects.get(name)
                self._fetched[name] = stored.etag, content

    def _journal(self) -> tuple[Stored | None, dict[str, bytes]]:
        try:
            stored, content = self._objects.get(_JOURNAL)
        except FileNotFoundError:
            return None, {}
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                return stored, {name: archive.read(name) for name in archive.namelist()}
        except zipfile.BadZipFile:
            raise OSError(f"{self}/{_JOURNAL} is damaged. Delete it") from None

    def _write_journal(self, files: Mapping[str, bytes]) -> None:
        with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
            archive.comment = secrets.token_bytes(16).hex().encode()  # so that no two journals have one ETag
            for name, file in files.items():
                archive.writestr(name, file)
        self._seen[_JOURNAL] = self._objects.put(_JOURNAL, content.getvalue(), self._seen[_JOURNAL])

    def _finish(self, files: Mapping[str, bytes]) -> None:
        """A job that stalls here cannot undo a later one's work, since each write is conditional."""
        earlier = self._objects.below(next(iter(files)).rpartition("/")[0])
        self._refuse_if_overtaken()
        for name, content in files.items():
            self._objects.put(name, content, earlier.get(name))
        self._write_journal({})

    def _refuse_if_overtaken(self) -> None:
        now, seen = self._objects.head(_JOURNAL), self._seen[_JOURNAL]
        if (now and now.etag) != (seen and seen.etag):
            raise ConflictError
