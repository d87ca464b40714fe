"""Iceberg tables give the rows that their manifests call live, on disk and on S3."""

import datetime as dt
import json
import os
import struct

import polars as pl
import pytest
from pyiceberg.types import LongType, StringType

import modelrank
from lakes import (
    add_deletes,
    add_vectors,
    assert_rows,
    deletion_vector,
    iceberg_settings,
    iceberg_table,
    parquet_bytes,
    position_deletes,
    puffin,
)
from support import assert_same, candidates, contents, installed_cli, write_job

LIVE = candidates()
LEAKY = LIVE.filter(model_id="m1").with_columns(model_id=pl.lit("leaky"), fitted="y")
OUTLIERS = LIVE.filter(row_id=0).with_columns(row_id=pl.lit(-1, pl.Int64), y=1e6)
EXPECTED = modelrank.rank(LIVE)


@pytest.fixture
def table(anywhere, tmp_path):
    """LIVE, after an overwrite, a delete and the renaming of a column."""
    table = iceberg_table(tmp_path, LIVE.rename({"fitted": "guess"}), anywhere)
    table.append(LEAKY.rename({"fitted": "guess"}).to_arrow())
    table.overwrite(pl.concat([LIVE, LEAKY, OUTLIERS]).rename({"fitted": "guess"}).to_arrow())
    table.delete("model_id == 'leaky' or row_id < 0")
    with table.update_schema() as change:
        change.rename_column("guess", "fitted")
    return table


def test_a_table_object(table):
    assert_same(modelrank.rank(table), EXPECTED)


def test_a_metadata_file(table):
    assert_same(modelrank.rank(table.metadata_location), EXPECTED)


def test_every_other_way_in_is_refused(table, anywhere):
    root = table.location()
    files = [f"{root}/{name}" for name in contents(root) if name.endswith(".parquet")]
    for source in (anywhere, root, f"{root}/data", f"{root}/**/*.parquet", files, f"{anywhere}/*/*/data/*"):
        with pytest.raises(modelrank.InputError, match=r"Iceberg table.*iceberg://"):
            modelrank.rank(source)


def filled(folder, *frames):
    table = iceberg_table(folder, frames[0])
    for frame in frames:
        table.append(frame.to_arrow())
    return table


def test_the_run_records_the_snapshot(tmp_path):
    table = filled(tmp_path, LIVE)
    modelrank.run(write_job(tmp_path, residuals=table.metadata_location), run_id="r")
    recorded = json.loads((tmp_path / "out/runs/r/run.json").read_text())["inputs"][0]["snapshot"]
    assert recorded == str(table.current_snapshot().snapshot_id)


def test_a_name_in_a_catalog(tmp_path):
    filled(tmp_path, LIVE)
    settings = "".join(f"    {key}: {value}\n" for key, value in iceberg_settings(tmp_path, tmp_path).items())
    (tmp_path / ".pyiceberg.yaml").write_text(f"catalog:\n  lake:\n{settings}")
    environment = os.environ | {"PYICEBERG_HOME": str(tmp_path)}
    answer = installed_cli("rank", "iceberg://lake/n.fits", "--format", "json", env=environment)
    assert [row["model_id"] for row in json.loads(answer.stdout)] == EXPECTED.table["model_id"].to_list()


def test_a_warehouse_given_as_a_file_url_with_a_space(tmp_path):
    table = iceberg_table(tmp_path, LIVE, f"file://{tmp_path}/my fits")
    table.append(LIVE.to_arrow())
    assert_same(modelrank.rank(table), EXPECTED)


def paths_by_size(table):
    return {task.file.record_count: task.file.file_path for task in table.scan().plan_files()}


@pytest.fixture
def with_dead_rows(tmp_path):
    """Two files that both hold dead rows, the second from the last commit, and the positions of those rows."""
    table = filled(tmp_path, pl.concat([LEAKY, LIVE.head(70)]), pl.concat([LIVE.slice(70), OUTLIERS]))
    paths = paths_by_size(table)
    return table, {paths[110]: range(40), paths[94]: range(90, 94)}


def test_position_deletes_that_span_files_and_lack_bounds(with_dead_rows):
    table, dead = with_dead_rows
    add_deletes(table, position_deletes(dead), 44)
    assert_same(modelrank.rank(table), EXPECTED)


def test_several_delete_files_for_one_data_file_add_up(with_dead_rows):
    table, dead = with_dead_rows
    add_deletes(table, position_deletes({path: rows[::2] for path, rows in dead.items()}), 22)
    add_deletes(table, position_deletes({path: rows[1::2] for path, rows in dead.items()}), 22)
    assert_same(modelrank.rank(table), EXPECTED)


@pytest.mark.parametrize(("write", "file_format"), [(position_deletes, "PARQUET"), (puffin, "PUFFIN")])
def test_deletes_leave_the_rows_that_pyiceberg_reads(with_dead_rows, write, file_format):
    table, dead = with_dead_rows
    table.append(OUTLIERS.to_arrow())
    add_deletes(table, write(dead), 44, file_format)
    assert_rows(table, table.scan().to_arrow())


def bare_vectors(positions, start=b""):
    """One after another, and the place of each."""
    content = start
    places = []
    for path, deleted in positions:
        vector = deletion_vector(deleted)
        places.append((path, len(content), len(vector)))
        content += vector
    return content, places


@pytest.mark.parametrize("start", [b"", b"\x01", b"PFA1"], ids=["bare", "as Delta stores them", "as Puffin starts"])
def test_deletion_vectors_need_no_footer(with_dead_rows, start):
    table, dead = with_dead_rows
    add_vectors(table, *bare_vectors(dead.items(), start))
    assert_same(modelrank.rank(table), EXPECTED)


def test_only_the_vectors_that_are_live_count(with_dead_rows):
    table, dead = with_dead_rows
    content, places = bare_vectors([*dead.items(), *((path, range(50, 60)) for path in dead)])
    add_vectors(table, content, places[:2], dropped=places[2:3])
    assert_same(modelrank.rank(table), EXPECTED)


@pytest.mark.parametrize("n_lost", [1, 40, 1000])
def test_a_file_of_vectors_that_is_cut_short_is_refused(with_dead_rows, n_lost):
    table, dead = with_dead_rows
    content, places = bare_vectors(dead.items())
    add_vectors(table, content[:-n_lost], places)
    with pytest.raises(modelrank.InputError, match="length or checksum"):
        modelrank.rank(table)


def test_a_damaged_deletion_vector_is_refused(with_dead_rows):
    table, dead = with_dead_rows
    damaged = bytearray(puffin(dead))
    damaged[42] ^= 1
    add_deletes(table, damaged, 44, "PUFFIN")
    with pytest.raises(modelrank.InputError, match="checksum"):
        modelrank.rank(table)


def test_equality_deletes_are_refused_by_name(tmp_path):
    table = filled(tmp_path, LIVE)
    add_deletes(table, parquet_bytes(LIVE["model_id", "row_id"].head(1).to_arrow()), 1, kind="EQUALITY_DELETES")
    with pytest.raises(modelrank.InputError, match="equality deletes"):
        modelrank.rank(table)


def test_orc_files_are_refused_by_name(tmp_path):
    table = filled(tmp_path, LIVE)
    add_deletes(table, b"ORC", 1, "ORC")
    with pytest.raises(modelrank.InputError, match="ORC files"):
        modelrank.rank(table)


def test_columns_that_swapped_their_names(tmp_path):
    table = filled(tmp_path, LIVE.rename({"y": "fitted", "fitted": "y"}))
    for old, new in (("y", "spare"), ("fitted", "y"), ("spare", "fitted")):
        table.update_schema().rename_column(old, new).commit()
    assert_same(modelrank.rank(table), EXPECTED)


def test_a_dropped_column_does_not_come_back_under_its_name(tmp_path):
    table = filled(tmp_path, LIVE.with_columns(area=pl.lit("old")))
    table.update_schema().delete_column("area").commit()
    table.update_schema().add_column("area", StringType()).commit()
    assert_rows(table, LIVE.with_columns(area=pl.lit(None, pl.String)))


def test_a_column_that_was_widened(tmp_path):
    table = filled(tmp_path, LIVE.head(50).cast({"row_id": pl.Int32}))
    table.update_schema().update_column("row_id", LongType()).commit()
    table.append(LIVE.slice(50).to_arrow())
    assert_same(modelrank.rank(table), EXPECTED)


@pytest.mark.parametrize("values", [["a b", None], [0, 1], [dt.date(1970, 1, 1), dt.date(2026, 1, 2)]])
def test_partition_columns_are_those_that_pyiceberg_reads(tmp_path, values):
    rows = LIVE.with_columns(part=pl.Series(values * 80))
    table = iceberg_table(tmp_path, rows)
    table.update_spec().add_identity("part").commit()
    table.append(rows.to_arrow())
    assert_rows(table, table.scan().to_arrow())


def test_a_partition_value_stands_in_for_a_column_that_the_file_lacks(tmp_path):
    """As in a Hive table that was migrated."""
    rows = LIVE.with_columns(day=dt.date(2026, 1, 2))
    table = iceberg_table(tmp_path, rows)
    table.update_spec().add_identity("day").commit()
    (tmp_path / "hive.parquet").write_bytes(parquet_bytes(rows.to_arrow()))
    table.add_files([str(tmp_path / "hive.parquet")])
    (tmp_path / "hive.parquet").write_bytes(parquet_bytes(LIVE.to_arrow()))
    assert_same(modelrank.rank(table, by="day"), modelrank.rank(rows, by="day"))


@pytest.fixture
def with_an_added_file(tmp_path):
    """It has no field ids."""
    table = iceberg_table(tmp_path, LIVE.rename({"fitted": "guess"}))
    (tmp_path / "added.parquet").write_bytes(parquet_bytes(LIVE.rename({"fitted": "guess"}).to_arrow()))
    table.add_files([str(tmp_path / "added.parquet")])
    table.update_schema().rename_column("guess", "fitted").commit()
    return table


def test_an_added_file_is_read_by_the_names_of_its_day(with_an_added_file):
    assert_same(modelrank.rank(with_an_added_file), EXPECTED)


def test_page_checksums_are_verified(with_an_added_file, tmp_path):
    damaged = bytearray((tmp_path / "added.parquet").read_bytes())
    damaged[damaged.index(struct.pack("<d", LIVE["fitted"][100]))] ^= 1
    (tmp_path / "added.parquet").write_bytes(damaged)
    with pytest.raises(modelrank.InputError, match=r"added\.parquet.*checksum"):
        modelrank.rank(with_an_added_file)
