"""The few S3 requests that publishing needs. Every write is conditional, which PyArrow cannot do."""

import errno
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from modelrank.core.errors import ConfigError
from modelrank.core.locations import S3, s3_endpoint, s3_region
from modelrank.store.place import ConflictError


@dataclass(frozen=True)
class Stored:
    etag: str
    size: int
    metadata: Mapping[str, str] = field(default_factory=dict)


class Objects:
    """Names are relative to the URL."""

    def __init__(self, url: str) -> None:
        try:
            import botocore.config
            import botocore.session
        except ImportError:
            raise ConfigError(
                "An output folder on S3 needs botocore. Install modelrank with its extra: [s3]."
            ) from None
        self._bucket, _, prefix = url.removeprefix(S3).partition("/")
        self._prefix = f"{prefix}/" if prefix else ""
        config = botocore.config.Config(max_pool_connections=16, retries={"mode": "standard"})
        try:
            session = botocore.session.get_session()  # a new one reads today's credentials
            session.register_component("data_loader", _descriptions())
            self._client: Any = session.create_client("s3", s3_region(), endpoint_url=s3_endpoint(), config=config)
        except (botocore.exceptions.BotoCoreError, ValueError) as error:
            raise ConfigError(f"The AWS settings cannot be used: {error}") from None

    def below(self, folder: str) -> dict[str, Stored]:
        with _requesting(folder):
            pages = self._client.get_paginator("list_objects_v2").paginate(
                Bucket=self._bucket, Prefix=f"{self._prefix}{folder}/"
            )
            found = (each for page in pages for each in page.get("Contents", ()))
            return {each["Key"].removeprefix(self._prefix): Stored(each["ETag"], each["Size"]) for each in found}

    def head(self, name: str) -> Stored | None:
        try:
            with _requesting(name):
                return _stored(self._client.head_object(Bucket=self._bucket, Key=self._prefix + name))
        except FileNotFoundError:
            return None

    def get(self, name: str) -> tuple[Stored, bytes]:
        with _requesting(name):
            answer = self._client.get_object(Bucket=self._bucket, Key=self._prefix + name)
            return _stored(answer), answer["Body"].read()

    def put(self, name: str, content: bytes, over: Stored | None, metadata: Mapping[str, str] | None = None) -> Stored:
        """Raises ConflictError unless the object is still `over`, or still absent."""
        condition = {"IfNoneMatch": "*"} if over is None else {"IfMatch": over.etag}
        kind = {"ContentType": "text/html; charset=utf-8"} if name.endswith(".html") else {}
        try:
            with _requesting(name):
                answer = self._client.put_object(
                    Bucket=self._bucket,
                    Key=self._prefix + name,
                    Body=content,
                    Metadata=dict(metadata or {}),
                    **condition,
                    **kind,
                )
        except FileNotFoundError:
            raise ConflictError from None
        return Stored(answer["ETag"], len(content), metadata or {})


@cache
def _descriptions() -> Any:
    """botocore's account of the services, which is slow to load."""
    from botocore.loaders import create_loader

    return create_loader()


def _stored(answer: Mapping[str, Any]) -> Stored:
    return Stored(answer["ETag"], answer["ContentLength"], answer["Metadata"])


@contextmanager
def _requesting(name: str) -> Iterator[None]:
    """A service's own message may quote the access key, so only its code is passed on."""
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except ClientError as error:
        code = error.response.get("Error", {}).get("Code")
        if code in ("PreconditionFailed", "ConditionalRequestConflict"):
            raise ConflictError from None
        if code in ("404", "NoSuchKey"):
            raise FileNotFoundError(errno.ENOENT, "no such object", name) from None
        raise OSError(f"S3 answered {code} to {error.operation_name} on {name}") from None
    except BotoCoreError as error:
        raise OSError(str(error)) from None
