"""Folders that hold more than their live rows, or less: those of other table formats, and of unfinished Spark jobs."""

import io

import pytest

import modelrank
from support import assert_same, candidates, put_file

LIVE = candidates()
EXPECTED = modelrank.rank(LIVE)


@pytest.mark.parametrize("below", ["", "/day=1", "/*/*.parquet"])
@pytest.mark.parametrize(
    ("marker", "name"),
    [
        (".hoodie/hoodie.properties", "Hudi"),
        ("_spark_metadata/0", "Spark streaming"),
        ("day=1/ducklake-0199c1b2-7a3e-7c11-9d2f-5b8e6a4c3d10.parquet", "DuckLake"),
    ],
)
def test_other_managed_folders_are_named(anywhere, marker, name, below):
    put_file(f"{anywhere}/{marker}", b"x")
    put_file(f"{anywhere}/day=1/part-0.parquet", b"never read")
    with pytest.raises(modelrank.InputError, match=name):
        modelrank.rank(anywhere + below)


def test_a_plain_folder_called_metadata_is_no_table(tmp_path):
    put_file(f"{tmp_path}/metadata/notes.md", b"notes")
    put_file(f"{tmp_path}/data/r.csv", LIVE.write_csv().encode())
    assert_same(modelrank.rank(tmp_path), EXPECTED)


@pytest.fixture
def spark_folder(anywhere):
    buffer = io.BytesIO()
    LIVE.write_parquet(buffer)
    put_file(f"{anywhere}/fits/day=1/area=a/part-0.parquet", buffer.getvalue())
    return f"{anywhere}/fits"


@pytest.mark.parametrize(
    "way_in", ["{}", "{}/day=1", "{}/day=1/area=a/part-0.parquet", "{}/*/*/*.parquet", "{}/day=1/*/*", "{}*"]
)
def test_an_unfinished_spark_job_is_refused(spark_folder, way_in):
    put_file(f"{spark_folder}/_temporary/0/task_2/day=1/area=a/part-1.parquet", b"")
    with pytest.raises(modelrank.InputError, match="fits has data under _temporary and no _SUCCESS"):
        modelrank.rank(way_in.format(spark_folder))


def test_an_unfinished_job_for_one_candidate_is_refused(spark_folder):
    put_file(f"{spark_folder}/late/_temporary/0/part-0.parquet", b"")
    with pytest.raises(modelrank.InputError, match="late has data under _temporary"):
        modelrank.rank(f"{spark_folder}/**/*.parquet")


def test_an_unfinished_overwrite_of_partitions_is_refused(spark_folder):
    put_file(f"{spark_folder}/.spark-staging-4f2a/day=1/area=a/part-1.parquet", b"")
    with pytest.raises(modelrank.InputError, match=r"\.spark-staging-4f2a"):
        modelrank.rank(spark_folder)


@pytest.mark.parametrize(
    "others",
    [["_SUCCESS", "_temporary/0/part-1.parquet"], ["_temporary/0/.part-1.crc"], ["day=2/_temporary/0/part-1.parquet"]],
    ids=["finished", "no data", "another partition"],
)
def test_scratch_files_that_hide_no_candidate_are_passed_over(spark_folder, others):
    for name in others:
        put_file(f"{spark_folder}/{name}", b"")
    assert_same(modelrank.rank(f"{spark_folder}/day=1"), EXPECTED)
