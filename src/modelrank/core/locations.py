"""Paths and URLs as users give them, in the one form that the rest of the code sees."""

import os
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from modelrank.core.errors import ConfigError

S3, ICEBERG = "s3://", "iceberg://"
_CREDENTIALS = re.compile(r"://([^/]*@|[^/]*:.*@)|\?.*(signature|credential|token|key)\w*=", re.IGNORECASE)


def plain_location(location: str | os.PathLike[str], schemes: tuple[str, ...] = (S3,)) -> str:
    """An absolute path, or a URL of one of the schemes, without a slash at its end."""
    text = os.fsdecode(location)
    if "\0" in text:
        raise ConfigError(f"The path {text!r} holds a NUL character, which no file system allows.")
    # A Path has already turned s3://bucket into s3:/bucket.
    if not (url := re.match(r"(?i)([a-z][a-z\d+]+)://|(s3[an]?|file):/(?!/)", text)):
        return str(Path(os.path.expanduser(text)).absolute())  # noqa: PTH111 - Path's raises on ~typo
    if _CREDENTIALS.search(text):
        raise ConfigError("A URL must not hold credentials. Set them in the usual settings of its service instead.")
    scheme = re.sub(r"^s3[an]$", "s3", (url[1] or url[2]).lower()) + "://"
    if scheme == "file://" and urlsplit(text).netloc in ("", "localhost"):
        path = re.sub(r"(?i)^file:(//(localhost)?)?", "", text)
        return str(Path(path if os.path.lexists(path) else unquote(path)))
    if scheme not in schemes:
        raise ConfigError(
            f"modelrank takes a local path, or a URL with {' or '.join(('file://', *schemes))}, not {scheme}."
        )
    if not (rest := text[url.end() :].strip("/")):
        raise ConfigError(f"{scheme} must be followed by a name.")
    return scheme + rest


def without_credentials(message: str) -> str:
    return re.sub(r"(?<=://)[^/\s@]*@", "", message)


def s3_endpoint() -> str | None:
    return os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")


def s3_region() -> str | None:
    return os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
