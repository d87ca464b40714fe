"""S3 input, against a moto server on loopback with dummy keys."""

import datetime as dt
import io
import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest
from moto.core import DEFAULT_ACCOUNT_ID
from moto.s3 import s3_backends

import modelrank
from processes import cli
from support import KEY, SECRET, assert_same, candidates, write_job

CLEAN = candidates()


@pytest.fixture(scope="module")
def s3(s3_server):
    s3_server.create_bucket(Bucket="fits")
    for (model,), part in CLEAN.group_by("model_id"):
        put(s3_server, f"night 1/model_id={model}/part-0.parquet", part.drop("model_id", "n_predictors"))
    put(s3_server, "night 1/_temporary/part-0.parquet", CLEAN)
    put(s3_server, "night 10/other.parquet", CLEAN)
    s3_server.put_object(Bucket="fits", Key="night 1/_SUCCESS", Body=b"")
    s3_server.put_object(Bucket="fits", Key="models.csv", Body=CLEAN["model_id", "n_predictors"].unique().write_csv())
    return s3_server


def put(client, key, frame, bucket="fits"):
    content = io.BytesIO()
    frame.write_parquet(content)
    client.put_object(Bucket=bucket, Key=key, Body=content.getvalue())


@pytest.mark.parametrize(
    "url", ["night 1", "night 1/", "night 1/model_id=m?", "night 1/**/*.parquet", "*/other.parquet"]
)
def test_prefixes_and_globs(s3, url):
    assert_same(modelrank.rank(f"s3a://fits/{url}", "s3://fits/models.csv"), modelrank.rank(CLEAN))


def test_workers_open_s3_themselves(s3):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_same(modelrank.rank("s3://fits/night 1", executor=pool), modelrank.rank(CLEAN))


def test_a_large_object_is_read_in_ranges(s3):
    large = candidates(n=60_000)
    put(s3, "large.parquet", large)
    assert_same(modelrank.rank("s3://fits/large.parquet"), modelrank.rank(large))


def test_a_listing_of_more_than_a_thousand_objects(s3):
    for number in range(1000):
        s3_backends[DEFAULT_ACCOUNT_ID]["aws"].put_object("fits", f"many/.{number:04}.crc", b"")
    put(s3, "many/on the second page.parquet", CLEAN)
    assert_same(modelrank.rank("s3://fits/many"), modelrank.rank(CLEAN))


def test_a_denied_read_and_an_absent_prefix(s3, tmp_path):
    s3.create_bucket(Bucket="locked")
    put(s3, "r.parquet", CLEAN, "locked")
    denial = {"Effect": "Deny", "Principal": "*", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::locked/*"}
    s3.put_bucket_policy(Bucket="locked", Policy=json.dumps({"Version": "2012-10-17", "Statement": [denial]}))
    denied = cli("rank", "s3://locked")
    assert (denied.returncode, "s3://locked/r.parquet" in denied.stderr, "ACCESS_DENIED" in denied.stderr) == (
        4,
        True,
        True,
    )
    assert not any(word in denied.stderr for word in (KEY, SECRET, "Traceback"))
    with pytest.raises(modelrank.InputError, match="no data files"):
        modelrank.rank("s3://fits/absent")


def test_credentials_reach_neither_logs_nor_output(s3, tmp_path):
    done = cli("run", write_job(tmp_path, residuals="s3://fits/night 1"), check=True)
    in_url = cli("rank", f"s3://{KEY}:{SECRET}/x@fits/night 1")
    stored = b"".join(path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file())
    assert (b"s3://fits/night 1/model_id=m0/part-0.parquet" in stored, in_url.returncode) == (True, 2)
    for secret in (KEY, SECRET):
        assert secret not in done.stdout + done.stderr + in_url.stderr
        assert secret.encode() not in stored


@pytest.mark.parametrize("leftover", ["/", "/_SUCCESS", "/_temporary/0/part-0.parquet", "_$folder$"])
def test_an_empty_partition_does_not_drop_its_candidate(s3, leftover):
    prefix = f"empty {len(leftover)}{leftover[-1] == '$'}"
    put(s3, f"{prefix}/model_id=m1/part-0.parquet", CLEAN.filter(model_id="m1"))
    s3.put_object(Bucket="fits", Key=f"{prefix}/model_id=late{leftover}", Body=b"")
    with pytest.raises(modelrank.InputError, match=r"model_id=late (holds no data|has data under _temporary)"):
        modelrank.rank(f"s3://fits/{prefix}")


def test_a_rewrite_of_the_same_size_within_a_second_is_noticed(s3, tmp_path):
    def write(text):
        s3.put_object(Bucket="fits", Key="quick.csv", Body=text)
        s3_backends[DEFAULT_ACCOUNT_ID]["aws"].get_object("fits", "quick.csv").last_modified = dt.datetime(2026, 1, 1)

    write(CLEAN.write_csv())
    with pytest.raises(modelrank.InputError, match="changed while it was read"):
        modelrank.run(
            write_job(tmp_path, residuals="s3://fits/quick.csv"),
            progress=lambda *_: write(CLEAN.write_csv().replace("m1", "m9")),
        )
