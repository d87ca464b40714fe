"""A table that is read as a stream gives all of its rows, or an error."""

import io
import subprocess
import sys

import deltalake
import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

import modelrank
from modelrank.read.formats.libraries import frame_of
from modelrank.read.formats.pages import pages_hold
from support import assert_same, candidates

ROWS = candidates(n=3000, n_models=3)
EXPECTED = modelrank.rank(ROWS)


def claim_one_more_value(path):
    """In the header of the first data page. Polars panics at that."""
    content = bytearray(path.read_bytes())
    start = pq.read_metadata(path).row_group(0).column(0).data_page_offset
    count = content.index(b"\xf0\x2e", start)  # 3,000 as Thrift writes it
    content[count] += 2
    path.write_bytes(content)


@pytest.fixture(scope="module")
def damaged_table(tmp_path_factory):
    """A Delta table with a file for each model, of which the last is damaged."""
    root = tmp_path_factory.mktemp("damaged")
    files = []
    for rows in ROWS.partition_by("model_id"):
        deltalake.write_deltalake(root, rows.to_arrow(), mode="append")
        files += set(root.glob("*.parquet")) - set(files)
    claim_one_more_value(files[-1])
    return files


@pytest.mark.parametrize("opened", [pl.scan_parquet, lambda files: files[0].parent], ids=["LazyFrame", "Delta"])
def test_a_damaged_page_does_not_cut_the_table_short(damaged_table, opened):
    with pytest.raises(modelrank.InputError, match="Cannot read"):
        modelrank.rank(opened(damaged_table))


@pytest.mark.parametrize("options", [{}, {"data_page_version": "2.0"}, {"write_page_checksum": True}])
def test_the_headers_of_whole_pages_add_up(options):
    buffer = io.BytesIO()
    pq.write_table(ROWS.select("fitted").to_arrow(), buffer, data_page_size=1000, **options)
    chunk = buffer.getvalue()[len(b"PAR1") :]
    assert [pages_hold(n_values, chunk) for n_values in (8999, 9000, 9001)] == [False, True, False]


def test_an_arrow_dataset_with_a_file_that_is_cut_short(tmp_path):
    for (name,), rows in ROWS.group_by("model_id"):
        rows.write_parquet(tmp_path / f"{name}.parquet")
    dataset = pyarrow.dataset.dataset(tmp_path)
    (tmp_path / "m2.parquet").write_bytes((tmp_path / "m2.parquet").read_bytes()[:5000])
    with pytest.raises(modelrank.InputError, match=r"m2\.parquet"):
        modelrank.rank(dataset)


def test_a_damaged_file_that_only_polars_opens(tmp_path):
    for (name,), rows in ROWS.group_by("model_id"):
        rows.with_columns(wide=pl.lit(1, pl.Int128)).write_parquet(tmp_path / f"{name}.parquet", compression="snappy")
    damaged = bytearray((tmp_path / "m2.parquet").read_bytes())
    damaged[4:60] = bytes(56)
    (tmp_path / "m2.parquet").write_bytes(damaged)
    with pytest.raises(modelrank.InputError, match=r"m2\.parquet"):
        modelrank.rank(tmp_path)


def test_the_batches_of_a_polars_query_are_refused():
    with pytest.raises(modelrank.InputError, match="Pass the LazyFrame itself"):
        modelrank.rank(ROWS.lazy().collect_batches())


def test_a_lazy_frame_is_streamed_on_one_thread(monkeypatch):
    """Its rows are kept from within the query, which must not wait for the thread that the query holds."""
    monkeypatch.setenv("POLARS_MAX_THREADS", "1")
    program = """
import polars as pl
from modelrank.core.tuning import Tuning
from modelrank.read.formats.frames import FrameTable
from modelrank.read.formats.spool import Spool
rows = pl.LazyFrame({"a": pl.int_range(300_000, eager=True)}).with_columns(pl.col("a").cast(pl.String))
_, pieces = FrameTable("rows", rows, Spool(Tuning(piece_rows=70_000))).load({"a": "row_id"})
print([piece.n_rows for piece in pieces])
"""
    answer = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert answer.stdout == "[70000, 70000, 70000, 70000, 20000]\n"


def test_a_duckdb_query_that_fails_late_is_an_error():
    late = "select 'a' model_id, i row_id, 1 y, if(i < 300000, 2, error('late')) fitted from range(400000) t(i)"
    with duckdb.connect() as connection, pytest.raises(modelrank.InputError, match="Cannot read"):
        modelrank.rank(connection.sql(late))


def test_another_query_on_the_connection_does_not_end_a_duckdb_stream_unnoticed():
    complaints = r"ended early|open result|is busy"
    with duckdb.connect() as connection, pytest.raises((ValueError, duckdb.Error), match=complaints):
        frame_of(connection.sql("from range(4000000)")).send(["range"], lambda _: connection.sql("select 1").fetchall())


def test_a_duckdb_relation_keeps_its_order_and_its_types():
    query = "select i::int i, ['a', 'b'][i % 2 + 1]::enum('a', 'b') e from range(200000) t(i) order by i desc"
    batches = []
    with duckdb.connect() as connection:
        frame_of(connection.sql(query)).send(["i", "e"], batches.append)
        assert pl.DataFrame(pa.Table.from_batches(batches)).equals(connection.sql(query).pl())


def test_an_arrow_stream_that_fails_late_is_an_error():
    def batches():
        yield from ROWS.head(6000).to_arrow().to_batches()
        raise OSError("the line dropped")

    with pytest.raises(modelrank.InputError, match="the line dropped"):
        modelrank.rank(pa.RecordBatchReader.from_batches(ROWS.to_arrow().schema, batches()))


def arrow_stream(n_models, is_closed=True, **options):
    buffer = io.BytesIO()
    writer = pa.ipc.new_stream(buffer, ROWS.to_arrow().schema, options=pa.ipc.IpcWriteOptions(**options))
    for rows in ROWS.partition_by("model_id")[:n_models]:
        writer.write(rows.to_arrow())
    if is_closed:
        writer.close()
    return buffer.getvalue()


@pytest.mark.parametrize("is_legacy", [False, True])
def test_a_whole_arrow_stream_file(tmp_path, is_legacy):
    (tmp_path / "r.arrows").write_bytes(arrow_stream(3, use_legacy_format=is_legacy))
    assert_same(modelrank.rank(tmp_path), EXPECTED)


def test_an_arrow_stream_file_that_stops_between_two_batches(tmp_path):
    (tmp_path / "r.arrows").write_bytes(arrow_stream(2, is_closed=False))
    with pytest.raises(modelrank.InputError, match=r"r\.arrows.*no end mark"):
        modelrank.rank(tmp_path)


def test_a_second_arrow_stream_in_one_file_is_not_passed_over(tmp_path):
    (tmp_path / "r.arrows").write_bytes(arrow_stream(2) + arrow_stream(3))
    with pytest.raises(modelrank.InputError, match="More follows the end mark"):
        modelrank.rank(tmp_path)
