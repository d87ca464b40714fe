"""An output folder on S3, which has no locks and no renames. One object, the journal, stands in for both.

A job commits by writing its whole run into the journal. Every turn starts by copying the journal into runs/ and
emptying it. Until then, readers take the run from the journal.

Each write is on condition that the object is as the turn saw it. A refusal proves nothing: it may be for a rival's
write, for our own whose answer was lost, or for no reason. So any refusal ends the turn, and the next looks again.

The condition compares bytes. Neither the journal nor a run's file ever returns to earlier bytes, so the write of a job
that stalled cannot undo later work.
"""

import hashlib
import io
import logging
import secrets
import zipfile
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from modelrank.core.errors import ModelrankError, PublishError
from modelrank.core.layout import DATABASE, PRIVATE, RUNS, SELECTION
from modelrank.store.database import holds_our_views
from modelrank.store.objects import REQUESTS_AT_ONCE, Objects, Stored
from modelrank.store.place import ConflictError
from modelrank.store.stored import is_our_table
from modelrank.store.upgrade import FILES_OF_ANY_FORMAT

log = logging.getLogger(__name__)

_JOURNAL = f"{PRIVATE}/journal"
_TRIAL = f"{PRIVATE}/trial"
_STATE = "modelrank-state"


class Bucket:
    is_local = False

    def __init__(self, url: str) -> None:
        self._url = url
        self._objects = Objects(url)
        # What the last listing found in runs/ and in the journal.
        self._listed: dict[str, Stored] = {}
        self._pending: dict[str, bytes] = {}
        # Contents by name and ETag.
        self._fetched: dict[tuple[str, str], bytes] = {}
        # The journal as this turn last read or wrote it.
        self._journal_seen: Stored | None = None

    def __str__(self) -> str:
        return self._url

    def run_folders(self) -> dict[str, dict[str, int]]:
        _, self._pending = self._read_journal()
        self._listed = self._objects.below(RUNS)
        sizes = {name: stored.size for name, stored in self._listed.items()}
        sizes |= {name: len(content) for name, content in self._pending.items()}
        folders: dict[str, dict[str, int]] = {}
        for name, size in sizes.items():
            folder, _, file = name.removeprefix(f"{RUNS}/").partition("/")
            files = folders.setdefault(folder, {})
            if file in FILES_OF_ANY_FORMAT:
                files[file] = size
        return folders

    def prefetch(self, names: Collection[str]) -> None:
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
            list(threads.map(self._fetch, self._listed.keys() & names))

    def read(self, name: str) -> bytes:
        if name in self._pending:
            return self._pending[name]
        listed = self._listed.get(name)
        if listed and (name, listed.etag) in self._fetched:
            return self._fetched[name, listed.etag]
        _, content = self._objects.get(name)
        return content

    def local_path(self, name: str) -> Path:
        path = Path(self._downloads.name, secrets.token_hex(8))
        path.write_bytes(self.read(name))
        return path

    def write(self, name: str, content: bytes) -> None:
        self._objects.put(name, content)

    def copy_database(self, states: Collection[str], to: Path) -> str | None:
        found = self._objects.head(DATABASE)
        if found is None or found.metadata.get(_STATE) not in states:
            return None
        fetched, content = self._objects.get(DATABASE)
        to.write_bytes(content)
        return found.metadata[_STATE] if fetched.etag == found.etag else None

    def refuse_foreign_files(self) -> None:
        """A file that cannot be read at all is a damaged one of ours, if the folder is."""
        for name in (SELECTION, DATABASE):
            found = self._objects.head(name)
            if found is None or _STATE in found.metadata:
                continue
            is_ours = is_our_table(self.read(name)) if name == SELECTION else holds_our_views(self.local_path(name))
            if is_ours is None:
                is_ours = self._objects.head(_JOURNAL) is not None
            if not is_ours:
                raise PublishError(f"{self}/{name} was not written by modelrank. Move it, or choose another folder.")

    @contextmanager
    def turn(self) -> Iterator[None]:
        self._journal_seen, pending = self._read_journal()
        if pending:
            self._copy_into_runs(pending)
            self._write_journal({})
        try:
            yield
        except ModelrankError:
            self._refuse_if_overtaken()  # a run that is replaced while it is read looks damaged
            raise

    def commit(self, folder: str, files: Mapping[str, bytes]) -> None:
        self._refuse_ignored_conditions()
        self._write_journal({f"{RUNS}/{folder}/{name}": content for name, content in files.items()})

    def refresh(self, state: str, latest: bytes, build_database: Callable[[Path], None]) -> None:
        found = {name: self._objects.head(name) for name in (SELECTION, DATABASE)}
        stale = [name for name, stored in found.items() if stored is None or stored.metadata.get(_STATE) != state]
        contents = {SELECTION: latest}
        if DATABASE in stale:
            with TemporaryDirectory() as scratch:
                build_database(Path(scratch, DATABASE))
                contents[DATABASE] = Path(scratch, DATABASE).read_bytes()
        self._refuse_if_overtaken()
        for name in stale:
            self._keep_if_not_ours(name, found[name])
            self._objects.put_over(found[name], name, contents[name], {_STATE: state})
        self._refuse_if_overtaken()

    @cached_property
    def _downloads(self) -> TemporaryDirectory[str]:
        return TemporaryDirectory()

    def _refuse_ignored_conditions(self) -> None:
        """Some stores take a write whatever its condition. Jobs would then overwrite each other's commits."""
        if self._objects.head(_TRIAL) is None:
            self._objects.put_over(None, _TRIAL, b"")
        for header, untrue in (("If-None-Match", None), ("If-Match", Stored(f'"{"0" * 32}"', size=0))):
            with suppress(ConflictError):
                self._objects.put_over(untrue, _TRIAL, b"")
                raise OSError(
                    f"the store ignores conditional writes ({header}), so jobs could lose each other's runs. "
                    "No run was stored. Upgrade the store, or publish to another store or a local folder"
                )

    def _fetch(self, name: str) -> None:
        if (name, self._listed[name].etag) not in self._fetched:
            with suppress(FileNotFoundError):
                stored, content = self._objects.get(name)
                self._fetched[name, stored.etag] = content

    def _read_journal(self) -> tuple[Stored | None, dict[str, bytes]]:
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
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            archive.comment = secrets.token_hex(16).encode()  # so that no two journals have one ETag
            for name, file in files.items():
                archive.writestr(name, file)
        self._journal_seen = self._objects.put_over(self._journal_seen, _JOURNAL, content.getvalue())

    def _copy_into_runs(self, files: Mapping[str, bytes]) -> None:
        folder, _, _ = next(iter(files)).rpartition("/")
        earlier = self._objects.below(folder)
        self._refuse_if_overtaken()  # or else `earlier` may be a later job's files
        for name, content in files.items():
            self._objects.put_over(earlier.get(name), name, content)

    def _keep_if_not_ours(self, name: str, found: Stored | None) -> None:
        if found and _STATE not in found.metadata:
            content = self.read(name)
            # Named by its content, so that a repeated turn leaves no second copy.
            kept = f"{PRIVATE}/copied-{hashlib.sha256(content).hexdigest()[:16]}-{name}"
            self._objects.put(kept, content)
            log.warning("%s/%s was put there by another hand, so it is kept as %s.", self, name, kept)

    def _refuse_if_overtaken(self) -> None:
        if self._objects.head(_JOURNAL) != self._journal_seen:
            raise ConflictError
