"""Tables that deltalake and pyiceberg wrote, after overwrites, deletes and schema changes, on disk and on S3."""

import datetime as dt
import json
import os

import deltalake
import polars as pl
import pytest
from pyiceberg.catalog.sql import SqlCatalog

import modelrank
from support import assert_same, candidates, contents, installed_cli, put_file, write_job

LIVE = candidates().with_columns(day=dt.date(2026, 1, 2), area=pl.lit("a/b c"))
LEAKY = LIVE.filter(model_id="m1").with_columns(model_id=pl.lit("leaky"), fitted="y")
OUTLIERS = LIVE.filter(row_id=0).with_columns(row_id=pl.lit(-1, pl.Int64), y=1e6)
EXPECTED = modelrank.rank(LIVE)


def recorded_snapshot(source, tmp_path):
    modelrank.run(write_job(tmp_path, residuals=source), run_id="r", replace=True)
    return json.loads((tmp_path / "out" / "runs" / "r" / "run.json").read_text())["inputs"][0]["snapshot"]


def data_files(location):
    return [f"{location}/{name}" for name in contents(location) if name.endswith(".parquet")]


def test_delta(anywhere, tmp_path):
    root, options = f"{anywhere}/fits", {"storage_options": {"aws_allow_http": "true"}}
    deltalake.write_deltalake(root, LEAKY.drop("leverage").to_arrow(), partition_by=["day", "area"], **options)
    deltalake.write_deltalake(
        root, pl.concat([LIVE, LEAKY, OUTLIERS]).to_arrow(), mode="overwrite", schema_mode="merge", **options
    )
    table = deltalake.DeltaTable(root, **options)
    table.delete("model_id = 'leaky' or row_id < 0")
    for source in (root, f"{root}/", table):
        assert_same(modelrank.rank(source), EXPECTED)
    deltalake.write_deltalake(root, LEAKY.with_columns(day=dt.date(2026, 1, 3)).to_arrow(), mode="append", **options)
    partition = next(path for path in data_files(root) if "day=2026-01-02" in path).rpartition("/")[0]
    for source in (f"{root}/day=2026-01-02", partition, table):
        assert_same(modelrank.rank(source), EXPECTED)
    assert recorded_snapshot(partition, tmp_path) == "3"
    for source in (anywhere, f"{anywhere}/f*/**/*.parquet", f"{root}/day=*", data_files(root), f"{partition}/*"):
        with pytest.raises(modelrank.InputError, match=r"Delta table.*Pass its root"):
            modelrank.rank(source)


def test_iceberg(anywhere, tmp_path):
    settings = {"uri": f"sqlite:///{tmp_path}/catalog.db", "warehouse": anywhere}
    if anywhere.startswith("s3://"):
        settings |= {"s3.endpoint": os.environ["AWS_ENDPOINT_URL"], "s3.region": "us-east-1"}
    catalog = SqlCatalog("lake", **settings)
    catalog.create_namespace("n")
    table = catalog.create_table("n.fits", LIVE.rename({"fitted": "guess"}).to_arrow().schema)
    table.append(LEAKY.rename({"fitted": "guess"}).to_arrow())
    table.overwrite(pl.concat([LIVE, LEAKY, OUTLIERS]).rename({"fitted": "guess"}).to_arrow())
    table.delete("model_id == 'leaky' or row_id < 0")
    with table.update_schema() as change:
        change.rename_column("guess", "fitted")
    for source in (table, table.metadata_location):
        assert_same(modelrank.rank(source), EXPECTED)
    assert recorded_snapshot(table.metadata_location, tmp_path) == str(table.current_snapshot().snapshot_id)
    (tmp_path / ".pyiceberg.yaml").write_text(
        "catalog:\n  lake:\n" + "".join(f"    {key}: {value}\n" for key, value in settings.items())
    )
    answer = installed_cli(
        "rank", "iceberg://lake/n.fits", "--format", "json", env=os.environ | {"PYICEBERG_HOME": str(tmp_path)}
    )
    assert [row["model_id"] for row in json.loads(answer.stdout)] == EXPECTED.table["model_id"].to_list()
    root = table.location()
    for source in (anywhere, root, f"{root}/data", f"{root}/**/*.parquet", data_files(root), f"{anywhere}/*/*/data/*"):
        with pytest.raises(modelrank.InputError, match=r"Iceberg table.*iceberg://"):
            modelrank.rank(source)


def test_a_link_is_no_way_round(tmp_path):
    deltalake.write_deltalake(tmp_path / "lake", LIVE.to_arrow(), partition_by=["day"])
    (tmp_path / "links").mkdir()
    (tmp_path / "links" / "r.parquet").symlink_to(next((tmp_path / "lake").glob("day=*/*.parquet")))
    for source in (tmp_path / "links", tmp_path / "links" / "r.parquet"):
        with pytest.raises(modelrank.InputError, match="Delta"):
            modelrank.rank(source)


@pytest.mark.parametrize(
    ("marker", "name"),
    [
        (".hoodie/hoodie.properties", "Hudi"),
        ("_spark_metadata/0", "Spark streaming"),
        ("day=1/ducklake-0199c1b2-7a3e-7c11-9d2f-5b8e6a4c3d10.parquet", "DuckLake"),
    ],
)
def test_other_managed_folders_are_named(anywhere, marker, name):
    put_file(f"{anywhere}/{marker}", b"x")
    put_file(f"{anywhere}/day=1/part-0.parquet", b"never read")
    for source in (anywhere, f"{anywhere}/day=1", f"{anywhere}/*/*.parquet"):
        with pytest.raises(modelrank.InputError, match=name):
            modelrank.rank(source)


def test_a_plain_folder_called_metadata_is_no_table(tmp_path):
    put_file(f"{tmp_path}/metadata/notes.md", b"notes")
    put_file(f"{tmp_path}/data/r.csv", LIVE.write_csv().encode())
    assert_same(modelrank.rank(tmp_path), EXPECTED)


@pytest.mark.parametrize("zone", [None, dt.UTC])
def test_a_delta_partition_by_time(tmp_path, zone):
    hours = [frame.with_columns(at=dt.datetime(2026, 1, 2, n, tzinfo=zone)) for n, frame in enumerate((LIVE, LEAKY))]
    deltalake.write_deltalake(tmp_path, pl.concat(hours).to_arrow(), partition_by=["at"])
    assert_same(modelrank.rank(min(tmp_path.glob("at=*"))), EXPECTED)
