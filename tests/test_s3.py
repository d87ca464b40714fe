"""S3 input, against a moto server on loopback with dummy keys."""

import datetime as dt
import io
import json
import multiprocessing
import re
import secrets
from concurrent.futures import ProcessPoolExecutor

import pytest
from moto.core import DEFAULT_ACCOUNT_ID
from moto.s3 import s3_backends

import modelrank
from processes import cli
from support import KEY, SECRET, assert_same, candidates, clean_selection, contents, write_job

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


def has_credentials(text):
    return KEY in text or SECRET in text


@pytest.mark.parametrize(
    "url", ["night 1", "night 1/", "night 1/model_id=m?", "night 1/**/*.parquet", "*/other.parquet"]
)
def test_prefixes_and_globs(s3, url):
    assert_same(modelrank.rank(f"s3a://fits/{url}", "s3://fits/models.csv"), clean_selection())


def test_workers_open_s3_themselves(s3):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_same(modelrank.rank("s3://fits/night 1", executor=pool), clean_selection())


def test_a_large_object_is_read_in_ranges(s3):
    large = candidates(n=60_000)
    put(s3, "large.parquet", large)
    assert_same(modelrank.rank("s3://fits/large.parquet"), modelrank.rank(large))


def test_a_listing_of_more_than_a_thousand_objects(s3):
    for number in range(1000):
        s3_backends[DEFAULT_ACCOUNT_ID]["aws"].put_object("fits", f"many/.{number:04}.crc", b"")
    put(s3, "many/on the second page.parquet", CLEAN)
    assert_same(modelrank.rank("s3://fits/many"), clean_selection())


@pytest.fixture(scope="module")
def denied(s3):
    s3.create_bucket(Bucket="locked")
    put(s3, "r.parquet", CLEAN, "locked")
    denial = {"Effect": "Deny", "Principal": "*", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::locked/*"}
    s3.put_bucket_policy(Bucket="locked", Policy=json.dumps({"Version": "2012-10-17", "Statement": [denial]}))
    return cli("rank", "s3://locked")


def test_a_denied_read_is_an_input_error(denied):
    assert denied.returncode == 4


def test_a_denied_read_names_the_object_and_the_cause(denied):
    assert re.match(r"Error: .*s3://locked/r\.parquet.*ACCESS_DENIED", denied.stderr)


def test_a_denied_read_shows_no_credentials(denied):
    assert not has_credentials(denied.stderr)


def test_an_absent_prefix(s3):
    with pytest.raises(modelrank.InputError, match="no data files"):
        modelrank.rank("s3://fits/absent")


@pytest.fixture(scope="module")
def job(s3, tmp_path_factory):
    """What a job that reads S3 has printed, and what it has stored."""
    folder = tmp_path_factory.mktemp("job")
    done = cli("run", write_job(folder, residuals="s3://fits/night 1"), check=True)
    stored = b"".join(contents(str(folder / "out")).values())
    return {"printed": done.stdout + done.stderr, "stored": stored.decode("latin-1")}


def test_a_run_records_the_urls_of_its_input(job):
    assert "s3://fits/night 1/model_id=m0/part-0.parquet" in job["stored"]


@pytest.mark.parametrize("what", ["printed", "stored"])
def test_a_job_gives_no_credentials_away(job, what):
    assert not has_credentials(job[what])


@pytest.fixture(scope="module")
def credentials_in_url(s3):
    return cli("rank", f"s3://{KEY}:{SECRET}/x@fits/night 1")


def test_credentials_in_a_url_are_refused(credentials_in_url):
    assert credentials_in_url.returncode == 2


def test_credentials_in_a_url_are_not_repeated(credentials_in_url):
    assert not has_credentials(credentials_in_url.stderr)


@pytest.mark.parametrize("leftover", ["/", "/_SUCCESS", "/_temporary/0/part-0.parquet", "_$folder$"])
def test_an_empty_partition_does_not_drop_its_candidate(s3, leftover):
    prefix = f"empty {secrets.token_hex(4)}"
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
