"""Lists and opens local files and S3 objects."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

import polars as pl
import pyarrow as pa

from modelrank.core.errors import InputError, ModelrankError
from modelrank.core.files import File
from modelrank.core.locations import S3, s3_endpoint, s3_region, without_credentials

REQUESTS_AT_ONCE = 16
_ONE_REQUEST_BYTES = 1 << 20  # up to this size, a second request costs more than the whole object
_AWS_SETTINGS = ("AWS_", "HTTP_PROXY", "HTTPS_PROXY")

Opener = Callable[[File], pa.NativeFile]
Environment = tuple[tuple[str, str], ...]


@dataclass
class Entries:
    """What a folder holds. `links` are those of its folders and files that lie elsewhere."""

    folders: list[str] = field(default_factory=list)
    files: list[File] = field(default_factory=list)
    links: list[str] = field(default_factory=list)


def open_file(file: File) -> pa.NativeFile:
    return open_object(_s3(), file) if file.is_remote else pa.OSFile(file.path)


def open_object(client: "pa.fs.S3FileSystem", file: File) -> pa.NativeFile:
    remote = client.open_input_file(file.path.removeprefix(S3))
    if file.size > _ONE_REQUEST_BYTES:
        return remote
    with remote:
        return pa.BufferReader(remote.read_buffer())


def exists(location: str) -> bool:
    """A file or a folder. What may not be looked at counts as absent."""
    if not location.startswith(S3):
        return os.path.lexists(location)
    with suppress(OSError, pa.ArrowException):
        return bool(_s3().get_file_info(location.removeprefix(S3)).type.name != "NotFound")
    return False


def entries_below(root: str) -> Callable[[str], Entries]:
    """Gives the entries of `root` and of any folder in it. A file is its own one entry."""
    if not root.startswith(S3):
        return _on_disk
    from pyarrow import fs

    key = root.removeprefix(S3)
    tree = defaultdict[str, Entries](Entries)
    if "/" in key and (info := _s3().get_file_info(key)).is_file:
        tree[root].files.append(File(root, info.size, info.mtime_ns))
        return tree.__getitem__
    for info in _s3().get_file_info(fs.FileSelector(key, recursive=True, allow_not_found=True)):
        parent = tree[S3 + info.path.rpartition("/")[0]]
        # Hadoop marks a folder with an object of this ending.
        if not info.is_file or info.path.endswith("_$folder$"):
            parent.folders.append(S3 + info.path.removesuffix("_$folder$"))
        else:
            parent.files.append(File(S3 + info.path, info.size, info.mtime_ns))
    return tree.__getitem__


def with_etags(files: list[File]) -> list[File]:
    """S3 keeps times in whole seconds, so only an ETag shows a quick rewrite. PyArrow's listing has none."""

    def tagged(file: File) -> File:
        with reading(file.path), _s3().open_input_file(file.path.removeprefix(S3)) as remote:
            return replace(file, version=remote.metadata().get("ETag", b"").decode().strip('"'))

    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
        return list(threads.map(tagged, files))


def _on_disk(folder: str) -> Entries:
    if not Path(folder).is_dir():
        if not os.path.lexists(folder):
            raise InputError(f"{folder} does not exist.")
        return Entries(files=[_local_file(folder, Path(folder).stat())])
    found = Entries()
    with os.scandir(folder) as entries:
        for entry in entries:
            path = f"{folder.rstrip('/')}/{entry.name}"  # entry.path has a backslash on Windows
            if entry.is_symlink():
                found.links.append(path)
            if entry.is_dir():
                found.folders.append(path)
                continue
            # Writers' scratch files come and go. A link that leads nowhere is found out when it is read.
            with suppress(FileNotFoundError):
                found.files.append(_local_file(path, entry.stat(follow_symlinks=entry.is_file())))
    return found


def _local_file(path: str, status: os.stat_result) -> File:
    return File(path, status.st_size, status.st_mtime_ns, str(status.st_ino))


def aws_environment() -> Environment:
    """A client is kept for as long as these stay the same."""
    return tuple(sorted(item for item in os.environ.items() if item[0].startswith(_AWS_SETTINGS)))


def region_in_use() -> str:
    """From the environment, or else from the AWS profile."""
    return str(_s3().region)


def _s3() -> "pa.fs.S3FileSystem":
    return _s3_for(aws_environment())


@lru_cache(maxsize=1)
def _s3_for(environment: Environment) -> "pa.fs.S3FileSystem":
    """Each process finds its own credentials, so none travel with a task."""
    from pyarrow import fs

    return fs.S3FileSystem(endpoint_override=s3_endpoint(), region=s3_region())


@contextmanager
def reading(name: str, advice: str = "") -> Iterator[None]:
    """Report a library's failure to read as an InputError that names the file."""
    try:
        yield
    except MemoryError:
        raise
    except (OSError, pa.ArrowException, UnicodeError, pl.exceptions.PanicException) as error:
        cause = str(getattr(error, "strerror", None) or error).strip().rstrip(".")
        if isinstance(error, pa.ArrowNotImplementedError):
            advice = "It has a column of a type that PyArrow cannot read. Cast or drop that column."
        is_access_fault = getattr(error, "errno", None) or "AWS Error" in cause
        where = getattr(error, "filename", None) or name
        message = f"Cannot read {where}: {cause}. {'' if is_access_fault else advice}"
        raise InputError(without_credentials(message.strip())) from None


@contextmanager
def in_foreign_library(name: str) -> Iterator[None]:
    """A query, a catalog or a log can fail in its library's own ways. A panic of Rust code is not even an Exception."""
    try:
        yield
    except (ModelrankError, MemoryError):
        raise
    except BaseException as error:
        # Each library that is written in Rust has a class of its own for a panic.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise InputError(without_credentials(f"Cannot read {name}: {str(error) or repr(error)}")) from None
