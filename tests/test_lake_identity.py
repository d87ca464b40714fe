"""The log and the files of a lake table on S3 are read as one identity, which is the one that the user chose."""

import json
import os
import re
import subprocess
import sys
import threading

import deltalake
import pytest
from moto.server import create_backend_app
from werkzeug.serving import make_server

import modelrank
from lakes import iceberg_table
from support import candidates

ROWS = candidates()


@pytest.fixture
def recorder(s3_server):
    """A second door to moto's buckets, and the access key of each request that came through it."""
    app = create_backend_app("s3")
    requests = []

    def recording(environ, start_response):
        key = re.search(r"Credential=([^/]+)", environ.get("HTTP_AUTHORIZATION", ""))
        requests.append((key and key[1], environ["PATH_INFO"]))
        return app(environ, start_response)

    server = make_server("127.0.0.1", 0, recording, threaded=True)
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
    yield f"http://127.0.0.1:{server.port}", requests
    server.shutdown()


def keys_used(requests):
    assert any(path.endswith(".parquet") for _, path in requests), "no data file was read through the recorder"
    return {key for key, _ in requests}


def delta_path(bucket, tmp_path):
    deltalake.write_deltalake(f"{bucket}/fits", ROWS.to_arrow(), storage_options={"aws_allow_http": "true"})
    return f"{bucket}/fits"


def iceberg_path(bucket, tmp_path):
    table = iceberg_table(tmp_path, ROWS, bucket)
    table.append(ROWS.to_arrow())
    return table.metadata_location


@pytest.mark.parametrize("written", [delta_path, iceberg_path])
def test_aws_profile_reaches_the_log_and_the_files(bucket, recorder, tmp_path, written):
    endpoint, requests = recorder
    (tmp_path / "credentials").write_text(
        "[default]\naws_access_key_id = dummy-default\naws_secret_access_key = dummy\n"
        "[analyst]\naws_access_key_id = dummy-analyst\naws_secret_access_key = dummy\n"
    )
    environment = {name: value for name, value in os.environ.items() if "ACCESS_KEY" not in name} | {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_PROFILE": "analyst",
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "credentials"),
        "AWS_CONFIG_FILE": str(tmp_path / "config"),
        # deltalake ignores AWS_EC2_METADATA_DISABLED. Should it ever look for a role, it must stay on loopback.
        "AWS_METADATA_ENDPOINT": endpoint,
    }
    program = f"import modelrank; modelrank.rank({json.dumps(written(bucket, tmp_path))})"
    subprocess.run([sys.executable, "-c", program], env=environment, check=True, timeout=120)
    assert keys_used(requests) == {"dummy-analyst"}


def test_a_delta_table_object_keeps_its_own_keys(bucket, recorder, tmp_path):
    endpoint, requests = recorder
    options = {
        "aws_endpoint_url": endpoint,
        "aws_allow_http": "true",
        "aws_access_key_id": "dummy-own",
        "aws_secret_access_key": "dummy",
    }
    modelrank.rank(deltalake.DeltaTable(delta_path(bucket, tmp_path), storage_options=options))
    assert keys_used(requests) == {"dummy-own"}


def test_an_iceberg_table_object_keeps_its_own_keys(bucket, recorder, tmp_path):
    endpoint, requests = recorder
    own = {"s3.endpoint": endpoint, "s3.access-key-id": "dummy-own", "s3.secret-access-key": "dummy"}
    table = iceberg_table(tmp_path, ROWS, bucket, own)
    table.append(ROWS.to_arrow())
    requests.clear()
    modelrank.rank(table)
    assert keys_used(requests) == {"dummy-own"}
