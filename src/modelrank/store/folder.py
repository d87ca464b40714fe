"""An output folder on a file system. Jobs take turns by a lock, and a run is committed by renaming its folder."""

import errno
import logging
import os
import secrets
import shutil
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock, Timeout

from modelrank.core.errors import PublishError
from modelrank.core.layout import DATABASE, PRIVATE, RUNS, SELECTION
from modelrank.store import database, durable
from modelrank.store.stored import is_our_table
from modelrank.store.upgrade import FILES_OF_ANY_FORMAT

log = logging.getLogger(__name__)

_LOCK_SECONDS = 600
_UNSUPPORTED = (errno.EPERM, errno.EACCES, errno.EINVAL, errno.EIO, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP)


@dataclass(frozen=True)
class Folder:
    path: Path
    is_local = True

    def __str__(self) -> str:
        return str(self.path)

    def run_folders(self) -> dict[str, dict[str, int]]:
        found: dict[str, dict[str, int]] = {}
        for folder in (self.path / RUNS).glob("*"):
            found[folder.name] = {}
            with suppress(OSError):
                files = [file for file in os.scandir(folder) if file.name in FILES_OF_ANY_FORMAT]
                found[folder.name] = {file.name: file.stat().st_size for file in files}
        return found

    def prefetch(self, names: Collection[str]) -> None:
        pass

    def read(self, name: str) -> bytes:
        return (self.path / name).read_bytes()

    def local_path(self, name: str) -> Path:
        return self.path / name

    def write(self, name: str, content: bytes) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        partial = self.path / f".{secrets.token_hex(4)}.tmp"
        try:
            durable.write(partial, content)
            durable.move(partial, self.path / name)
        finally:
            partial.unlink(missing_ok=True)

    def copy_database(self, states: Collection[str], to: Path) -> str | None:
        return database.copy(self.path, states, to)

    def refuse_foreign_files(self) -> None:
        """A file that cannot be read at all is a damaged one of ours, if the folder is."""
        self._refuse_windows()
        for name, is_ours in ((SELECTION, self._is_our_table), (DATABASE, lambda: database.is_ours(self.path))):
            path = self.path / name
            if os.path.lexists(path):
                verdict = not path.is_dir() and is_ours()
                if verdict is False or (verdict is None and not (self.path / PRIVATE).is_dir()):
                    raise PublishError(f"{path} was not written by modelrank. Move it, or choose another folder.")

    @contextmanager
    def turn(self) -> Iterator[None]:
        (self.path / PRIVATE).mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(self.path / PRIVATE / "lock", timeout=_LOCK_SECONDS):
                self._restore_displaced()
                shutil.rmtree(self._scratch, ignore_errors=True)
                self._scratch.mkdir()
                try:
                    self._refuse_without_links()
                    yield
                finally:
                    shutil.rmtree(self._scratch, ignore_errors=True)
        except Timeout:
            raise PublishError(f"Another job has held the lock on {self} for {_LOCK_SECONDS} seconds.") from None

    def commit(self, folder: str, files: Mapping[str, bytes]) -> None:
        staged = self._scratch / "run"
        target = self.path / RUNS / folder
        staged.mkdir()
        for name, content in files.items():
            durable.write(staged / name, content)
        durable.sync(staged)
        target.parent.mkdir(exist_ok=True)
        if not target.exists():
            durable.move(staged, target)
            return
        # What users keep beside a run moves on with it.
        shutil.copytree(
            target,
            staged,
            symlinks=True,
            ignore=lambda parent, _: FILES_OF_ANY_FORMAT if Path(parent) == target else (),
            dirs_exist_ok=True,
        )
        if not durable.exchange(staged, target):
            self._displaced.mkdir(exist_ok=True)
            durable.move(target, self._displaced / folder)
            try:
                durable.move(staged, target)
            finally:
                self._restore_displaced()

    def refresh(self, state: str, latest: bytes, build_database: Callable[[Path], None]) -> None:
        # The database is built before either file is swapped, so that a failure leaves the two in agreement.
        is_stale = not database.is_current(self.path, state)
        if is_stale:
            build_database(self._scratch / DATABASE)
            durable.sync(self._scratch / DATABASE)
        table = self.path / SELECTION
        if not table.exists() or table.read_bytes() != latest:
            if table.exists() and self._is_our_table() is None:
                kept = shutil.copy(table, self.path / PRIVATE / f"damaged-{secrets.token_hex(4)}.parquet")
                log.warning("%s was damaged. It is written anew, and the old one is kept as %s.", table, kept)
            durable.write(self._scratch / SELECTION, latest)
            durable.move(self._scratch / SELECTION, table)
        if is_stale:
            database.install(self._scratch / DATABASE, self.path, state)
        database.prune(self.path)

    @property
    def _scratch(self) -> Path:
        return self.path / PRIVATE / "scratch"

    @property
    def _displaced(self) -> Path:
        return self.path / PRIVATE / "displaced"

    def _refuse_windows(self) -> None:
        if find_spec("fcntl") is None:
            raise PublishError(
                f"Cannot publish to {self}: that needs the file locks and links of Linux or macOS, which Windows "
                "lacks. Publish from WSL or another machine. Ranking and reading an output folder need neither."
            )

    def _refuse_without_links(self) -> None:
        """selection.duckdb is a link, so no job could ever finish there."""
        try:
            (self._scratch / "link").symlink_to(DATABASE)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:
                raise
            raise PublishError(
                f"Cannot publish to {self}: its file system makes no symbolic links ({error.strerror}), "
                "as is common with SMB and mounted buckets. Choose a folder on a local disk, or an s3:// URL."
            ) from None

    def _is_our_table(self) -> bool | None:
        try:
            return is_our_table(self.read(SELECTION))
        except FileNotFoundError:
            return False

    def _restore_displaced(self) -> None:
        """Without an atomic exchange a replaced run steps aside first. It comes back if its successor never arrived."""
        if self._displaced.exists():
            for folder in self._displaced.iterdir():
                if not (self.path / RUNS / folder.name).exists():
                    durable.move(folder, self.path / RUNS / folder.name)
            shutil.rmtree(self._displaced)
