"""Tables of pandas, Arrow, DuckDB and Polars."""

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest

import modelrank
from modelrank.read.formats.arrow import as_column
from modelrank.read.formats.table import ALL_ROWS
from support import assert_same, candidates, clean_selection, write_each

CLEAN = candidates()
EXPECTED = clean_selection()


def in_pandas():
    return CLEAN.to_pandas().assign(unused=[object()] * CLEAN.height)


FRAMES = {
    "pandas": in_pandas,
    "named index": lambda: in_pandas().set_index("row_id"),
    "unnamed index": lambda: in_pandas().set_index("row_id").rename_axis(None),
    "two levels": lambda: in_pandas().set_index(["model_id", "row_id"]).rename_axis(["model_id", "policy"]),
    "extension types": lambda: in_pandas().astype({"model_id": "category", "row_id": "Int64"}),
    "arrow": CLEAN.to_arrow,
    "lazy, with a column that fails": lambda: CLEAN.lazy().with_columns(unused=pl.col("model_id").cast(pl.Int64)),
    "duckdb": lambda: duckdb.from_arrow(CLEAN.to_arrow()),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_frames_of_other_libraries(kind):
    assert_same(modelrank.rank(FRAMES[kind]()), EXPECTED)


def test_an_unnamed_index_in_a_file_is_the_row_id(tmp_path):
    CLEAN.to_pandas().set_index("row_id").rename_axis(None).to_parquet(tmp_path / "r.parquet")
    assert_same(modelrank.rank(tmp_path), EXPECTED)


def given_as(form, frame, folder):
    """A pandas frame as itself, as an Arrow table or as a file."""
    if form == "file":
        frame.to_parquet(folder / "r.parquet")
        return folder
    return pa.Table.from_pandas(frame) if form == "arrow" else frame


@pytest.mark.parametrize("form", ["pandas", "file"])
def test_position_never_identifies_a_row(tmp_path, form):
    frame = CLEAN.filter(model_id="m1").drop("row_id").to_pandas()
    with pytest.raises(modelrank.InputError, match="RangeIndex"):
        modelrank.rank(given_as(form, frame, tmp_path))


@pytest.fixture
def timed():
    """Times with a fixed offset as the index, and a column of periods."""
    times = pd.Timestamp("2026-01-01T00:00+05:30") + pd.to_timedelta(CLEAN["row_id"].to_numpy(), "h")
    return CLEAN.drop("row_id").to_pandas().set_index(times).assign(month=pd.Period("2026-01"))


@pytest.mark.parametrize("form", ["pandas", "arrow", "file"])
def test_times_with_a_fixed_offset_as_row_ids(tmp_path, timed, form):
    assert_same(modelrank.rank(given_as(form, timed, tmp_path)), EXPECTED)


@pytest.mark.parametrize("form", ["pandas", "file"])
def test_periods_as_segments(tmp_path, timed, form):
    winners = modelrank.rank(given_as(form, timed, tmp_path), by="month").winners
    assert winners["segment"].to_list() == ["month=2026-01"]


@pytest.mark.parametrize(
    "scan",
    [pl.scan_parquet, lambda folder: duckdb.read_parquet(f"{folder}/*"), ds.dataset],
    ids=["polars", "duckdb", "arrow"],
)
def test_lazy_tables_over_files(tmp_path, scan):
    folder = tmp_path / "my fits"
    folder.mkdir()
    write_each(folder)
    assert modelrank.rank(scan(folder)).table.equals(EXPECTED.table)


def test_a_reader_of_arrow_batches():
    table = CLEAN.to_arrow()
    reader = pa.RecordBatchReader.from_batches(table.schema, table.to_batches(7))
    assert modelrank.rank(reader).table.equals(EXPECTED.table)


@pytest.fixture
def chunks():
    """Each chunk has a dictionary of 100 ids, so that together they outgrow their 8-bit codes."""
    coded = CLEAN.cast({"model_id": pl.Enum([f"m{number}" for number in range(100)])})
    return pa.concat_tables(part.to_arrow() for part in coded.partition_by("model_id"))


def test_narrow_dictionary_codes_in_many_chunks_give_the_same_selection(chunks):
    assert_same(modelrank.rank(pa.table(chunks)), EXPECTED)


def test_narrow_dictionary_codes_in_many_chunks_are_decoded(chunks):
    column = as_column(chunks["model_id"], chunks.field("model_id"))
    assert column.at(ALL_ROWS).to_list() == CLEAN["model_id"].to_list()
