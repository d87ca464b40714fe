"""Paths and URLs as users give them, in the one form that the rest of the code sees.

That form has / between its folders on every platform, so one set of rules serves POSIX, Windows and S3.
"""

import os
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from modelrank.core.errors import ConfigError

S3 = "s3://"
ICEBERG = "iceberg://"
# A drive has one letter, and a scheme has more. Hadoop writes dbfs:/fits, and a Path turns s3://fits into s3:/fits.
_SCHEME = re.compile(r"([a-z][a-z\d+.-]+)://?", re.IGNORECASE)
_FILE_SCHEME = re.compile(r"^file:(//(localhost)?(?=/))?", re.IGNORECASE)
_CREDENTIALS = re.compile(r"://([^/]*@|[^/]*:.*@)|\?.*(signature|credential|token|key)\w*=", re.IGNORECASE)
_USER = re.compile(r"((?:abfss?|wasbs?)?://)[^/\s@]*@")
_AZURE_CONTAINER = re.compile(r"\w+://[a-z\d$-]+@")


def plain_location(location: str | os.PathLike[str], schemes: tuple[str, ...] = (S3,)) -> str:
    """An absolute path, or a URL of one of the schemes, without a slash at its end."""
    text = os.fsdecode(location)
    if "\0" in text:
        raise ConfigError(f"The path {text!r} holds a NUL character, which no file system allows.")
    url = _SCHEME.match(text)
    if url is None:
        return _local(os.path.expanduser(text))  # noqa: PTH111 - Path's raises on ~typo
    scheme = _scheme_of(url)
    if scheme == "file://" and urlsplit(text).netloc in ("", "localhost"):
        literal = logged_location(text)
        return literal if os.path.lexists(literal) else logged_location(unquote(text))
    if scheme not in schemes:
        raise ConfigError(
            f"modelrank takes a local path, or a URL with {' or '.join(('file://', *schemes))}, not {url[0]}. "
            "If that storage is mounted here, give its local path."
        )
    if _CREDENTIALS.search(f"{scheme}{text[url.end() :]}"):
        raise ConfigError("A URL must not hold credentials. Set them in the usual settings of its service instead.")
    rest = text[url.end() :].strip("/")
    if not rest:
        raise ConfigError(f"{scheme} must be followed by a name.")
    return scheme + rest


def logged_location(text: str) -> str:
    """The same form for a path or URL that a lake table's log gives. Any scheme is taken, and no escape is undone."""
    url = _SCHEME.match(text)
    if url is None:
        return _local(text)
    if _scheme_of(url) != "file://":
        return _scheme_of(url) + text[url.end() :]
    path = _FILE_SCHEME.sub("", text)
    starts_with_drive = Path(path[1:]).drive.endswith(":")  # as in file:///C:/fits
    return _local(path[1:] if starts_with_drive else path)


def has_scheme(text: str) -> bool:
    return _SCHEME.match(text) is not None


def real_location(location: str) -> str:
    """With links followed."""
    return location if has_scheme(location) else _local(os.path.realpath(location))


def _local(path: str) -> str:
    return Path(path).absolute().as_posix()


def _scheme_of(url: re.Match[str]) -> str:
    scheme = url[1].lower()
    return S3 if scheme in ("s3a", "s3n") else f"{scheme}://"


def without_credentials(message: str) -> str:
    return _USER.sub(lambda found: found[0] if _AZURE_CONTAINER.fullmatch(found[0]) else found[1], message)


def s3_endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


def s3_region() -> str | None:
    return os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
