"""The few S3 requests that publishing needs. They go through botocore, since PyArrow has no conditional write."""

import errno
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from http import HTTPStatus
from typing import Any

from modelrank.core.errors import ConfigError
from modelrank.core.locations import S3, s3_endpoint, s3_region
from modelrank.store.place import ConflictError

REQUESTS_AT_ONCE = 16


@dataclass(frozen=True)
class Stored:
    """One version of an object. Two are equal if their ETags are."""

    etag: str
    size: int = field(compare=False)
    metadata: Mapping[str, str] = field(default_factory=dict, compare=False)


class Objects:
    """Names are relative to the URL."""

    def __init__(self, url: str) -> None:
        self._bucket, _, prefix = url.removeprefix(S3).partition("/")
        self._prefix = f"{prefix}/" if prefix else ""
        self._client = _new_client()

    def below(self, folder: str) -> dict[str, Stored]:
        found = {}
        paginator = self._client.get_paginator("list_objects_v2")
        with _requesting(folder):
            for page in paginator.paginate(Bucket=self._bucket, Prefix=f"{self._prefix}{folder}/"):
                for entry in page.get("Contents", ()):
                    name = entry["Key"].removeprefix(self._prefix)
                    found[name] = Stored(entry["ETag"], entry["Size"])
        return found

    def head(self, name: str) -> Stored | None:
        try:
            with _requesting(name):
                return _stored(self._client.head_object(**self._address(name)))
        except FileNotFoundError:
            return None

    def get(self, name: str) -> tuple[Stored, bytes]:
        with _requesting(name):
            answer = self._client.get_object(**self._address(name))
            return _stored(answer), answer["Body"].read()

    def put(self, name: str, content: bytes) -> None:
        """Whatever is there."""
        content_type = {"ContentType": "text/html; charset=utf-8"} if name.endswith(".html") else {}
        with _requesting(name):
            self._client.put_object(**self._address(name), Body=content, **content_type)

    def put_over(
        self, seen: Stored | None, name: str, content: bytes, metadata: Mapping[str, str] | None = None
    ) -> Stored:
        """Only if the object is still as `seen`, or still absent. After a ConflictError, it may have been written."""
        condition = {"IfNoneMatch": "*"} if seen is None else {"IfMatch": seen.etag}
        metadata = dict(metadata or {})
        try:
            with _requesting(name):
                answer = self._client.put_object(**self._address(name), Body=content, Metadata=metadata, **condition)
        except FileNotFoundError:
            raise ConflictError from None
        return Stored(answer["ETag"], len(content), metadata)

    def _address(self, name: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + name}


def _new_client() -> Any:
    try:
        import botocore.config
        import botocore.session
    except ImportError:
        raise ConfigError("An output folder on S3 needs botocore. Install modelrank with its extra: [s3].") from None
    config = botocore.config.Config(max_pool_connections=REQUESTS_AT_ONCE, retries={"mode": "standard"})
    try:
        session = botocore.session.get_session()  # a new one reads today's credentials
        session.register_component("data_loader", _descriptions())
        return session.create_client("s3", s3_region(), endpoint_url=s3_endpoint(), config=config)
    except (botocore.exceptions.BotoCoreError, ValueError) as error:
        raise ConfigError(f"The AWS settings cannot be used: {error}") from None


@cache
def _descriptions() -> Any:
    """botocore's account of the services, which is slow to load."""
    from botocore.loaders import create_loader

    return create_loader()


def _stored(answer: Mapping[str, Any]) -> Stored:
    # The keys arrive as HTTP headers, whose letter case is the server's choice.
    metadata = {key.lower(): value for key, value in answer["Metadata"].items()}
    return Stored(answer["ETag"], answer["ContentLength"], metadata)


@contextmanager
def _requesting(name: str) -> Iterator[None]:
    """A service's own message may quote the access key, so only its code is passed on."""
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except ClientError as error:
        code = error.response.get("Error", {}).get("Code")
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        if error.operation_name == "PutObject" and status in (HTTPStatus.CONFLICT, HTTPStatus.PRECONDITION_FAILED):
            raise ConflictError from None
        if code in ("404", "NoSuchKey"):
            raise FileNotFoundError(errno.ENOENT, "no such object", name) from None
        raise OSError(f"S3 answered {code} to {error.operation_name} on {name}") from None
    except BotoCoreError as error:
        raise OSError(str(error)) from None
