"""One identity for the log and the files of a Delta table on S3. deltalake alone would pass over AWS_PROFILE."""

from functools import lru_cache
from typing import Any

import pyarrow as pa

from modelrank.core.errors import ConfigError
from modelrank.core.files import File
from modelrank.core.locations import s3_endpoint
from modelrank.read.locate.storage import Environment, aws_environment, open_file, open_object, region_in_use


def delta_options() -> dict[str, str]:
    options = {"aws_region": region_in_use()}
    if endpoint := s3_endpoint():
        options["aws_endpoint_url"] = endpoint
        options["aws_allow_http"] = str(endpoint.startswith("http:")).lower()
    keys = _keys()
    if keys is None:
        return {**options, "aws_skip_signature": "true"}
    options["aws_access_key_id"] = keys.access_key
    options["aws_secret_access_key"] = keys.secret_key
    if keys.token:
        options["aws_session_token"] = keys.token
    return options


def open_as_the_log_was(file: File) -> pa.NativeFile:
    """Each process finds the keys for itself, so none travel with a task."""
    return open_object(_client(_keys(), aws_environment()), file) if file.is_remote else open_file(file)


def _keys() -> Any:
    """Temporary ones are renewed as they run out. None if there are none."""
    credentials = _credentials(aws_environment())
    return credentials.get_frozen_credentials() if credentials else None


@lru_cache(maxsize=1)
def _credentials(environment: Environment) -> Any:
    try:
        import botocore.exceptions
        import botocore.session
    except ImportError:
        raise ConfigError("A Delta table on S3 needs botocore. Install modelrank with its extra: [delta].") from None
    try:
        return botocore.session.get_session().get_credentials()
    except botocore.exceptions.BotoCoreError as error:
        raise ConfigError(f"The AWS settings cannot be used: {error}") from None


@lru_cache(maxsize=1)
def _client(keys: Any, environment: Environment) -> "pa.fs.S3FileSystem":
    from pyarrow import fs

    place = {"endpoint_override": s3_endpoint(), "region": region_in_use()}
    if keys is None:
        return fs.S3FileSystem(anonymous=True, **place)
    return fs.S3FileSystem(access_key=keys.access_key, secret_key=keys.secret_key, session_token=keys.token, **place)
