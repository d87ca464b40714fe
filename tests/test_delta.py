"""Delta tables give the rows that their log calls live, on disk and on S3."""

import datetime as dt
import json
import pickle
import struct
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import deltalake
import polars as pl
import pyarrow as pa
import pytest

import modelrank
from lakes import assert_rows, delta_file, delta_log
from modelrank.core.settings import Settings
from modelrank.core.tuning import Tuning
from modelrank.core.workers import Workers
from modelrank.read.inputs import Input
from modelrank.steps.rank import Sources, rank_residuals
from support import assert_same, candidates, contents, write_job

LIVE = candidates().with_columns(day=dt.date(2026, 1, 2), area=pl.lit("a/b c%41é"))
LEAKY = LIVE.filter(model_id="m1").with_columns(model_id=pl.lit("leaky"), fitted="y")
OUTLIERS = LIVE.filter(row_id=0).with_columns(row_id=pl.lit(-1, pl.Int64), y=1e6)
EXPECTED = modelrank.rank(LIVE)
HTTP = {"storage_options": {"aws_allow_http": "true"}}


@pytest.fixture
def root(anywhere):
    """LIVE at version 2, after an overwrite with a new column, and a delete."""
    root = f"{anywhere}/fits"
    deltalake.write_deltalake(root, LEAKY.drop("leverage").to_arrow(), partition_by=["day", "area"], **HTTP)
    rows = pl.concat([LIVE, LEAKY, OUTLIERS]).to_arrow()
    deltalake.write_deltalake(root, rows, mode="overwrite", schema_mode="merge", **HTTP)
    deltalake.DeltaTable(root, **HTTP).delete("model_id = 'leaky' or row_id < 0")
    return root


def add_a_day(root):
    deltalake.write_deltalake(root, LEAKY.with_columns(day=dt.date(2026, 1, 3)).to_arrow(), mode="append", **HTTP)


def data_files(location):
    return [f"{location}/{name}" for name in contents(location) if name.endswith(".parquet")]


def test_overwritten_and_deleted_rows_are_gone(root):
    assert_same(modelrank.rank(f"{root}/"), EXPECTED)


def test_a_table_object_keeps_its_version(root):
    table = deltalake.DeltaTable(root, **HTTP)
    add_a_day(root)
    assert_same(modelrank.rank(table), EXPECTED)


def test_a_partition_is_its_folder(root):
    add_a_day(root)
    folder = next(path for path in data_files(root) if "day=2026-01-02" in path).rpartition("/")[0]
    assert_same(modelrank.rank(folder), EXPECTED)


def test_the_run_records_the_version(root, tmp_path):
    modelrank.run(write_job(tmp_path, residuals=f"{root}/day=2026-01-02"), run_id="r")
    assert json.loads((tmp_path / "out/runs/r/run.json").read_text())["inputs"][0]["snapshot"] == "2"


def test_every_other_way_in_is_refused(root, anywhere):
    for source in (anywhere, f"{anywhere}/f*/**/*.parquet", f"{root}/day=*", data_files(root), f"{root}/*/*/*"):
        with pytest.raises(modelrank.InputError, match=r"Delta table.*Pass its root"):
            modelrank.rank(source)


@pytest.mark.parametrize("source", ["links", "links/r.parquet"])
def test_a_link_is_no_way_round(tmp_path, source):
    deltalake.write_deltalake(tmp_path / "lake", LIVE.to_arrow(), partition_by=["day"])
    (tmp_path / "links").mkdir()
    (tmp_path / "links" / "r.parquet").symlink_to(next((tmp_path / "lake").glob("day=*/*.parquet")))
    with pytest.raises(modelrank.InputError, match="Delta"):
        modelrank.rank(tmp_path / source)


def with_deleted_rows(root, name="a b%20é.parquet", **options):
    """The dead rows lie first, between the live ones, and in a file of their own."""
    rows = pl.concat([LEAKY, LIVE.head(70), OUTLIERS, LIVE.slice(70)])
    files = [
        delta_file(root, name, rows, deleted=[*range(40), *range(110, 114)], **options),
        delta_file(root, "dead.parquet", LEAKY, deleted=range(40)),
    ]
    return delta_log(root, LIVE, files)


@pytest.mark.parametrize("folder", ["fits", "my fits", "prévisions", "a#b", "50%"])
def test_deletion_vectors_hold_under_any_folder_name(anywhere, folder):
    assert_same(modelrank.rank(with_deleted_rows(f"{anywhere}/{folder}")), EXPECTED)


def test_a_folder_that_deltalake_would_take_for_another_is_refused(tmp_path):
    with_deleted_rows(tmp_path / "a b")
    with pytest.raises(modelrank.InputError, match="has %20 in it"):
        modelrank.rank(with_deleted_rows(tmp_path / "a%20b"))


def test_deletion_vectors_hold_for_a_table_object(anywhere):
    table = deltalake.DeltaTable(with_deleted_rows(f"{anywhere}/my fits"), **HTTP)
    assert_same(modelrank.rank(table), EXPECTED)


@pytest.mark.parametrize("small_file_rows", [0, 1000])
def test_deleted_positions_count_from_the_start_of_the_file(tmp_path, small_file_rows):
    workers = Workers(tuning=Tuning(piece_rows=30, small_file_rows=small_file_rows, worth_comparing=1))
    assert_same(
        rank_residuals(Sources(with_deleted_rows(tmp_path, row_group_size=17)), Settings(), workers)[0], EXPECTED
    )


def test_equal_bytes_with_other_deleted_rows_are_other_rows(tmp_path):
    files = [
        delta_file(tmp_path, f"{name}.parquet", LIVE.filter(model_id=name), deleted=[row])
        for name, row in {"m0": 1, "m1": 1, "m2": 2}.items()
    ]
    workers = Workers(tuning=Tuning(small_file_rows=0, worth_comparing=1))
    with pytest.raises(modelrank.ContractError, match="m2"):
        rank_residuals(Sources(delta_log(tmp_path, LIVE, files)), Settings(out_of_sample=True), workers)


def test_page_checksums_are_verified(tmp_path):
    root = with_deleted_rows(tmp_path, "p.parquet")
    damaged = bytearray((tmp_path / "p.parquet").read_bytes())
    damaged[damaged.index(struct.pack("<d", LIVE["fitted"][100]))] ^= 1
    (tmp_path / "p.parquet").write_bytes(damaged)
    with pytest.raises(modelrank.InputError, match=r"p\.parquet.*checksum"):
        modelrank.rank(root)


def test_a_file_that_was_replaced_by_a_shorter_one_is_refused(tmp_path):
    root = delta_log(tmp_path, LIVE, [delta_file(tmp_path, "p.parquet", LIVE)])
    LIVE.head(120).write_parquet(tmp_path / "p.parquet")
    with pytest.raises(modelrank.InputError, match="holds 120 rows, but the log of its table counts 160"):
        modelrank.rank(root)


def test_a_live_file_that_is_missing_is_named(tmp_path):
    root = with_deleted_rows(tmp_path, "p.parquet")
    (tmp_path / "p.parquet").unlink()
    with pytest.raises(modelrank.InputError, match=r"p\.parquet"):
        modelrank.rank(root)


@pytest.mark.parametrize("values", [["a", None], [1, None], [True, False], [0.5, 2.0], [dt.date(2026, 1, 2), None]])
def test_partition_columns_are_those_that_deltalake_reads(tmp_path, values):
    rows = LIVE.with_columns(part=pl.Series(values * 80))
    deltalake.write_deltalake(tmp_path, rows.to_arrow(), partition_by=["part", "model_id"])
    assert_rows(tmp_path, deltalake.DeltaTable(tmp_path).to_pyarrow_dataset().to_table())


def test_the_folder_of_a_null_partition(tmp_path):
    rows = pl.concat([LIVE.with_columns(area=pl.lit(None, pl.String)), LEAKY])
    deltalake.write_deltalake(tmp_path, rows.to_arrow(), partition_by=["area"])
    assert_same(modelrank.rank(tmp_path / "area=__HIVE_DEFAULT_PARTITION__"), EXPECTED)


def test_a_column_that_older_files_lack_is_null_in_them(tmp_path):
    deltalake.write_deltalake(tmp_path, LIVE.drop("area").to_arrow())
    deltalake.write_deltalake(tmp_path, LIVE.to_arrow(), mode="append", schema_mode="merge")
    assert_rows(tmp_path, deltalake.DeltaTable(tmp_path).to_pyarrow_dataset().to_table())


@pytest.mark.parametrize("spelling", [str.upper, lambda name: name.replace("area", "Area")])
def test_a_file_may_spell_its_columns_in_another_case(tmp_path, spelling):
    files = [
        delta_file(tmp_path, "a.parquet", LIVE.head(50)),
        delta_file(tmp_path, "b.parquet", LIVE.slice(50).rename(spelling)),
    ]
    assert_rows(delta_log(tmp_path, LIVE, files), LIVE)


def test_two_other_spellings_of_a_column_are_refused(tmp_path):
    file = delta_file(tmp_path, "a.parquet", LIVE.rename({"fitted": "Fitted"}).with_columns(FITTED=0.0))
    with pytest.raises(modelrank.InputError, match="'Fitted', 'FITTED', which could each be"):
        modelrank.rank(delta_log(tmp_path, LIVE, [file]))


def test_a_file_with_narrower_types_and_plain_text(tmp_path):
    files = [
        delta_file(tmp_path, "old.parquet", LIVE.head(50).cast({"row_id": pl.Int32}), use_dictionary=False),
        delta_file(tmp_path, "new.parquet", LIVE.slice(50)),
    ]
    assert_same(modelrank.rank(delta_log(tmp_path, LIVE, files)), EXPECTED)


@pytest.mark.parametrize("mapping", ["name", "id"])
def test_mapped_columns_are_found_under_their_stored_names(tmp_path, mapping):
    files = []
    for (name,), rows in LIVE.group_by("model_id"):
        fields = [
            pa.field(f"col-{place}", field.type, metadata={"PARQUET:field_id": str(place + 1)})
            for place, field in enumerate(rows.to_arrow().schema)
        ]
        stored = pa.table(rows.to_arrow().columns, pa.schema(fields)).drop_columns("col-0")
        files.append(delta_file(tmp_path, f"xy/{name}.parquet", stored, {"col-0": name}))
    root = delta_log(tmp_path, LIVE, files, ["model_id"], ["columnMapping"], mapping)
    assert_same(modelrank.rank(root), EXPECTED)


def test_a_mapping_that_the_protocol_does_not_allow_has_no_effect(tmp_path):
    root = delta_log(tmp_path, LIVE, [delta_file(tmp_path, "p.parquet", LIVE)])
    log = tmp_path / "_delta_log" / f"{0:020}.json"
    log.write_text(
        log.read_text().replace('"configuration": {}', '"configuration": {"delta.columnMapping.mode": "name"}')
    )
    assert_same(modelrank.rank(root), EXPECTED)


def test_sparks_timestamps_get_the_zone_of_the_table(tmp_path):
    rows = LIVE.with_columns(at=dt.datetime(2026, 1, 2, 3, tzinfo=dt.UTC))
    file = delta_file(tmp_path, "p.parquet", rows, use_deprecated_int96_timestamps=True, store_schema=False)
    assert_rows(delta_log(tmp_path, rows, [file]), rows)


def test_a_shallow_clone_reads_the_files_of_its_source(tmp_path):
    file = delta_file(tmp_path / "my source", "p.parquet", LIVE)
    file["path"] = (tmp_path / "my source" / "p.parquet").as_uri()
    assert_same(modelrank.rank(delta_log(tmp_path / "clone", LIVE, [file])), EXPECTED)


@pytest.mark.parametrize("feature", ["timestampNtz", "v2Checkpoint", "variantType"])
def test_a_feature_that_leaves_the_files_as_they_are(tmp_path, feature):
    root = delta_log(tmp_path, LIVE, [delta_file(tmp_path, "p.parquet", LIVE)], features=[feature])
    assert_same(modelrank.rank(root), EXPECTED)


@pytest.mark.parametrize("feature", ["catalogManaged", "someFutureFeature"])
def test_a_feature_that_is_not_read_is_named(tmp_path, feature):
    root = delta_log(tmp_path, LIVE, [delta_file(tmp_path, "p.parquet", LIVE)], features=[feature])
    with pytest.raises(modelrank.InputError, match=f"(?i){feature.replace('Managed', '.?managed')}"):
        modelrank.rank(root)


@pytest.mark.parametrize("zone", [None, dt.UTC])
def test_a_partition_by_time(tmp_path, zone):
    hours = [frame.with_columns(at=dt.datetime(2026, 1, 2, n, tzinfo=zone)) for n, frame in enumerate((LIVE, LEAKY))]
    deltalake.write_deltalake(tmp_path, pl.concat(hours).to_arrow(), partition_by=["at"])
    assert_same(modelrank.rank(min(tmp_path.glob("at=*"))), EXPECTED)


def by_the_hour(root, *contents):
    """As Spark writes it. Each of the contents is the folder's hour, the log's hour in UTC, and the rows."""
    files = [
        delta_file(root, f"at=2026-01-02 0{local}%3A00%3A00/{utc}.parquet", rows, {"at": f"2026-01-02T0{utc}:00:00Z"})
        for local, utc, rows in contents
    ]
    return delta_log(root, LIVE.with_columns(at=dt.datetime(2026, 1, 2, tzinfo=dt.UTC)), files, ["at"])


@pytest.mark.parametrize("folder", ["at=2026-01-02 02%3A00%3A00", "at=2026-01-02T01:00Z"])
def test_a_folder_in_local_time_gives_its_own_rows(tmp_path, folder):
    root = by_the_hour(tmp_path, (2, 1, LIVE), (3, 2, LEAKY))
    assert_same(modelrank.rank(f"{root}/{folder}"), EXPECTED)


def test_a_partition_that_two_writers_named_differently_is_read_whole(tmp_path):
    root = by_the_hour(tmp_path, (2, 1, LIVE.head(80)), (1, 1, LIVE.slice(80)))
    assert_same(modelrank.rank(f"{root}/at=2026-01-02 02%3A00%3A00"), EXPECTED)


def test_a_folder_that_holds_two_hours_is_refused(tmp_path):
    root = by_the_hour(tmp_path, (2, 0, LIVE), (2, 1, LEAKY))
    with pytest.raises(modelrank.InputError, match="holds 2 partitions"):
        modelrank.rank(f"{root}/at=2026-01-02 02%3A00%3A00")


def test_a_time_without_a_zone_or_a_live_file_is_not_taken_for_utc(tmp_path):
    root = by_the_hour(tmp_path, (3, 2, LIVE))
    with pytest.raises(modelrank.InputError, match="zone of that time is unknown"):
        modelrank.rank(f"{root}/at=2026-01-02 02%3A00%3A00")


@pytest.mark.parametrize(("folder", "message"), [("day=2026-01-09", "no rows"), ("area=a", "not partitioned by")])
def test_a_partition_that_is_none(tmp_path, folder, message):
    deltalake.write_deltalake(tmp_path, LIVE.to_arrow(), partition_by=["day"])
    with pytest.raises(modelrank.InputError, match=message):
        modelrank.rank(tmp_path / folder)


def test_a_table_without_live_files_has_no_rows(tmp_path):
    deltalake.write_deltalake(tmp_path, LIVE.to_arrow())
    deltalake.DeltaTable(tmp_path).delete()
    with pytest.raises(modelrank.InputError, match="no rows"):
        modelrank.rank(tmp_path)


def test_partitions_of_one_table_are_one_table(tmp_path):
    deltalake.write_deltalake(tmp_path, LIVE.to_arrow(), partition_by=["model_id"])
    source = Input("table", [tmp_path / "model_id=m0", tmp_path / "model_id=m1"], Tuning())
    assert [table.name for table in source.tables(Settings())] == [str(tmp_path)]


def test_another_process_gives_the_same_ranking(anywhere):
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        assert_same(modelrank.rank(with_deleted_rows(anywhere), executor=executor), EXPECTED)


def test_a_worker_gets_paths_and_no_rows(tmp_path):
    deltalake.write_deltalake(tmp_path, candidates(n=5000).to_arrow())
    (table,) = Input("table", tmp_path, Tuning()).tables(Settings())
    _, pieces = table.load({"fitted": "fitted"})
    assert len(pickle.dumps(pieces)) < 2000
