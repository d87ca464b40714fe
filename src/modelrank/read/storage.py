"""Opens local files and S3 objects, and tells whether they changed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import pyarrow as pa

from modelrank.errors import InputError

S3 = "s3://"
_ONE_REQUEST_BYTES = 1 << 20  # up to this size, a second request costs more than the whole object
_AWS_SETTINGS = ("AWS_", "HTTP_PROXY", "HTTPS_PROXY")


@dataclass(frozen=True)
class File:
    """A file as it was when it was listed."""

    path: str
    size: int
    modified_ns: int
    inode: int = 0

    @property
    def is_remote(self) -> bool:
        return self.path.startswith(S3)

    def open(self) -> pa.NativeFile:
        if not self.is_remote:
            return pa.OSFile(self.path)
        remote = _s3().open_input_file(self.path.removeprefix(S3))
        if self.size > _ONE_REQUEST_BYTES:
            return remote
        with remote:
            return pa.BufferReader(remote.read_buffer())


def local_file(path: Path) -> File:
    status = path.stat()
    return File(str(path), status.st_size, status.st_mtime_ns, status.st_ino)


def s3_objects(url: str) -> list[File]:
    """The object at `url`, or else all objects below it."""
    from pyarrow import fs

    key = url.removeprefix(S3).rstrip("/")
    found = [_s3().get_file_info(key)] if "/" in key and not url.endswith("/") else []
    if not found or not found[0].is_file:
        found = _s3().get_file_info(fs.FileSelector(key, recursive=True, allow_not_found=True))
    return [File(S3 + info.path, info.size, info.mtime_ns) for info in found if info.is_file]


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
