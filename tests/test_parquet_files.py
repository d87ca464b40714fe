"""Parquet files as other tools write them, whole or damaged."""

import datetime as dt
import uuid

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import modelrank
from support import (
    assert_same,
    blamed,
    candidates,
    clean_selection,
    write_each,
)

CLEAN = candidates()
EXPECTED = clean_selection()


@pytest.mark.parametrize(
    "types",
    [
        {"row_id": pl.Int16, "model_id": pl.Categorical},
        {"row_id": pl.UInt64, "model_id": pl.Binary},
        {"row_id": pl.Float64, "n_predictors": pl.Float32},
        {"row_id": pl.Decimal(10, 2), "y": pl.Decimal(30, 20)},
        {"row_id": pl.String, "y": pl.Float32},
    ],
    ids=str,
)
def test_files_that_differ_in_types_order_and_extra_columns(tmp_path, types):
    write_each(tmp_path, lambda part: part.cast(types).select(*reversed(part.columns), extra=pl.struct("y")))
    assert_same(modelrank.rank(tmp_path), EXPECTED)


def test_dates_match_timestamps(tmp_path):
    days = CLEAN.with_columns(row_id=dt.date(2026, 1, 1) + pl.duration(days="row_id"))
    write_each(tmp_path, lambda part: part.cast({"row_id": pl.Datetime("ns")}), days)
    assert_same(modelrank.rank(tmp_path), EXPECTED)


def test_uuids_match_their_text(tmp_path):
    texts = CLEAN.with_columns(row_id=pl.Series([str(uuid.UUID(int=i * 2**100 + 255)) for i in CLEAN["row_id"]]))
    write_each(tmp_path, frame=texts)
    as_uuid = duckdb.read_parquet(f"{tmp_path}/0.parquet").select("* replace (row_id::uuid as row_id)")
    as_uuid.write_parquet(f"{tmp_path}/u.parquet")
    (tmp_path / "0.parquet").unlink()
    assert_same(modelrank.rank(tmp_path), modelrank.rank(texts))


def with_digits(digits):
    return lambda part: part.with_columns(y=pl.Series([float(f"{y:.{digits}g}") for y in part["y"]]))


def test_a_response_saved_with_15_digits_is_the_same(tmp_path):
    assert_same(modelrank.rank(write_each(tmp_path, with_digits(15))), EXPECTED)


def test_a_response_saved_with_12_digits_differs(tmp_path):
    assert blamed(write_each(tmp_path, with_digits(12))) == {("m0", "response_differs")}


@pytest.mark.parametrize(
    "options",
    [{"use_byte_stream_split": ["y"], "use_dictionary": False}, {"data_page_version": "2.0"}, {"store_schema": False}],
)
def test_parquet_encodings(tmp_path, options):
    pq.write_table(CLEAN.to_arrow(), tmp_path / "r.parquet", compression="gzip", row_group_size=7, **options)
    assert_same(modelrank.rank(tmp_path), EXPECTED)


def test_a_polars_file_with_a_128_bit_column(tmp_path):
    write_each(tmp_path, lambda part: part.cast({"row_id": pl.Int128}).with_columns(unused=pl.lit(1, pl.Int128)))
    assert_same(modelrank.rank(tmp_path), EXPECTED)


def flip_a_bit(path):
    pq.write_table(pq.read_table(path), path, write_page_checksum=True, compression="none", use_dictionary=False)
    chunk = pq.read_metadata(path).row_group(0).column(CLEAN.columns.index("y"))
    content = bytearray(path.read_bytes())
    content[chunk.data_page_offset + chunk.total_compressed_size - 8] ^= 1
    return content


def with_row_counts(path, file_count, group_count):
    """In the footer, 40 is the byte 0x50 after a field header: the file's count first, the row group's last."""
    content = bytearray(path.read_bytes())
    footer_size = int.from_bytes(content[-8:-4], "little")
    footer_start = len(content) - 8 - footer_size
    file_field = content.index(b"\x16\x50", footer_start)
    group_field = content.rindex(b"\x16\x50")
    content[file_field + 1] = 2 * file_count
    content[group_field + 1] = 2 * group_count
    return content


def without_rows(path):
    CLEAN.clear().write_parquet(path)
    return path.read_bytes()


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: b"",
        lambda path: path.read_bytes()[:-20],
        lambda path: path.read_bytes()[300:],
        lambda path: b"model_id,row_id\n",
        flip_a_bit,
        lambda path: with_row_counts(path, 39, 40),
        lambda path: with_row_counts(path, 39, 39),
        lambda path: with_row_counts(path, 41, 41),
        without_rows,
    ],
    ids=["empty", "cut", "headless", "text", "bit", "file count", "low counts", "high counts", "no rows"],
)
def test_a_damaged_file_is_named(tmp_path, damage):
    path = write_each(tmp_path) / "2.parquet"
    path.write_bytes(damage(path))
    with pytest.raises(modelrank.InputError, match=r"2\.parquet"):
        modelrank.rank(tmp_path)


def test_a_writer_that_leaves_the_file_count_at_zero(tmp_path):
    path = write_each(tmp_path) / "2.parquet"
    path.write_bytes(with_row_counts(path, 0, 40))
    assert pq.read_metadata(path).num_rows == 0
    assert_same(modelrank.rank(tmp_path), EXPECTED)


def test_text_that_is_not_utf8_in_a_parquet_file(tmp_path):
    ids = pa.array([b"\xff"] * CLEAN.height).view(pa.string())
    pq.write_table(CLEAN.to_arrow().set_column(0, "model_id", ids), tmp_path / "r.parquet")
    with pytest.raises(modelrank.InputError, match=r"r\.parquet"):
        modelrank.rank(tmp_path)


def test_text_that_is_not_utf8_in_one_of_many_small_files(tmp_path):
    for number in range(8):
        label = pa.array([b"\xff" if number == 5 else b"m"] * 2).view(pa.string())
        rows = {"model_id": label, "row_id": [number, number + 8], "y": [1.0, 2.0], "fitted": [1.5, 1.5]}
        pq.write_table(pa.table(rows), tmp_path / f"{number}.parquet")
    with pytest.raises(modelrank.InputError, match=r"0\.parquet, or one of .*7\.parquet"):
        modelrank.rank(tmp_path)


@pytest.mark.parametrize("use_dictionary", [True, False])
def test_small_files_may_together_have_more_categories_than_their_codes_can_number(tmp_path, use_dictionary):
    for number in range(200):
        model = pa.DictionaryArray.from_arrays(pa.array([0, 0], pa.int8()), [f"m{number}"])
        rows = pa.table({"model_id": model, "row_id": [1, 2], "y": [1.0, 2.0], "fitted": [1.0, 2.0 + number]})
        pq.write_table(rows, tmp_path / f"{number}.parquet", use_dictionary=use_dictionary)
    table = modelrank.rank(tmp_path, out_of_sample=True).table
    assert table["model_id"].to_list() == [f"m{number}" for number in range(200)]
