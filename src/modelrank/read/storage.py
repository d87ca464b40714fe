"""Opens local files and S3 objects, and tells whether they changed."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from stat import S_ISDIR

import pyarrow as pa

from modelrank.model.errors import ConfigError, InputError
from modelrank.model.result import File

S3 = "s3://"
_ONE_REQUEST_BYTES = 1 << 20  # up to this size, a second request costs more than the whole object
_AWS_SETTINGS = ("AWS_", "HTTP_PROXY", "HTTPS_PROXY")


def open_file(file: File) -> pa.NativeFile:
    if not file.is_remote:
        return pa.OSFile(file.path)
    remote = _s3().open_input_file(file.path.removeprefix(S3))
    if file.size > _ONE_REQUEST_BYTES:
        return remote
    with remote:
        return pa.BufferReader(remote.read_buffer())


def exists(location: str) -> bool:
    return any(_s3_objects(location)) if location.startswith(S3) else os.path.lexists(location)


def walk(root: str, enter: Callable[[str], bool]) -> Iterator[tuple[str, bool, list[File]]]:
    """Each folder from `root` down that is to be entered: its path, whether any of its own are, and its files."""
    entries = _s3_entries(root) if root.startswith(S3) else _disk_entries
    pending = [root]
    while pending:
        folder = pending.pop()
        folders, files = entries(folder)
        folders = [each for each in folders if enter(each)]
        pending += folders
        yield folder, bool(folders), files


def _disk_entries(folder: str) -> tuple[list[str], list[File]]:
    if not os.path.lexists(folder):
        raise InputError(f"{folder} does not exist.")
    folders, files = [], []
    for entry in Path(folder).iterdir() if Path(folder).is_dir() else [Path(folder)]:
        # Writers' scratch files come and go, and a link may lead nowhere. Either is found out if it is read.
        with suppress(FileNotFoundError):
            status = entry.stat() if entry.exists() else entry.lstat()
            if S_ISDIR(status.st_mode):
                folders.append(str(entry))
            else:
                files.append(File(str(entry), status.st_size, status.st_mtime_ns, str(status.st_ino)))
    return folders, files


def _s3_entries(root: str) -> Callable[[str], tuple[list[str], list[File]]]:
    """One listing of all objects, arranged as the folders that their names imply."""
    tree: dict[str, tuple[list[str], list[File]]] = defaultdict(lambda: ([], []))
    for info in _s3_objects(root):
        path = S3 + info.path
        folders, files = tree[root if path == root else path.rpartition("/")[0]]
        if info.is_file:
            files.append(File(path, info.size, info.mtime_ns))
        else:
            folders.append(path)
    return tree.__getitem__


def _s3_objects(url: str) -> list["pa.fs.FileInfo"]:
    """The object at `url`, or else all below it."""
    from pyarrow import fs

    if not (key := url.removeprefix(S3)) or not url.startswith(S3):
        raise ConfigError("An s3:// URL must name one bucket.")
    if "/" in key and (info := _s3().get_file_info(key)).is_file:
        return [info]
    return list(_s3().get_file_info(fs.FileSelector(key, recursive=True, allow_not_found=True)))


def _s3() -> "pa.fs.S3FileSystem":
    return _s3_for(tuple(sorted(item for item in os.environ.items() if item[0].startswith(_AWS_SETTINGS))))


@lru_cache(maxsize=1)
def _s3_for(environment: tuple[tuple[str, str], ...]) -> "pa.fs.S3FileSystem":
    """Each process finds its own credentials, so none travel with a task."""
    from pyarrow import fs

    settings = dict(environment)
    return fs.S3FileSystem(
        endpoint_override=settings.get("AWS_ENDPOINT_URL_S3") or settings.get("AWS_ENDPOINT_URL"),
        region=settings.get("AWS_REGION") or settings.get("AWS_DEFAULT_REGION"),
    )


@contextmanager
def reading(name: str, advice: str = "") -> Iterator[None]:
    """Report a library's failure to read as an InputError that names the file."""
    try:
        yield
    except MemoryError:
        raise
    except (OSError, pa.ArrowException, UnicodeError) as error:
        cause = str(getattr(error, "strerror", None) or error).strip().rstrip(".")
        if isinstance(error, pa.ArrowNotImplementedError):
            advice = "It has a column of a type that PyArrow cannot read. Cast or drop that column."
        is_access_fault = getattr(error, "errno", None) or "AWS Error" in cause
        raise InputError(f"Cannot read {name}: {cause}. {'' if is_access_fault else advice}".strip()) from None
