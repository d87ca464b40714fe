"""No checksum covers a Parquet page's header. If it claims too many values, PyArrow reads padding as rows."""

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import modelrank
from lakes import delta_file, delta_log
from support import candidates, put_file

ROWS = candidates(n=150, n_models=3).tail(300).select("model_id", "row_id", "y", "fitted")
PAGES_OF_100 = {"data_page_size": 1, "write_batch_size": 100}


def without_nulls(frame):
    table = frame.to_arrow()
    return table.cast(pa.schema(field.with_nullable(False) for field in table.schema))


def claim_four_more_values(path):
    """In the first page of the predictions, whose dictionary codes are packed in eights."""
    content = bytearray(path.read_bytes())
    start = pq.read_metadata(path).row_group(0).column(3).data_page_offset
    content[content.index(b"\x15\xc8\x01", start + 6) + 1] = 0xD0  # Thrift's 100 becomes 104
    put_file(str(path), content)


@pytest.fixture
def table(tmp_path):
    file = delta_file(tmp_path / "table", "0.parquet", without_nulls(ROWS), **PAGES_OF_100)
    claim_four_more_values(tmp_path / "table" / "0.parquet")
    (tmp_path / "alone.parquet").write_bytes((tmp_path / "table" / "0.parquet").read_bytes())
    return delta_log(tmp_path / "table", ROWS, [file])


def test_pyarrow_alone_shifts_the_predictions_in_silence(table, tmp_path):
    """The reason for read/formats/pages.py. Once this fails, that file can go."""
    fitted = pl.Series(pq.read_table(tmp_path / "alone.parquet", page_checksum_verification=True)["fitted"])
    assert fitted[104:].to_list() == ROWS["fitted"][100:-4].to_list()


@pytest.mark.parametrize("name", ["table", "alone.parquet"])
def test_such_a_file_is_refused(table, tmp_path, name):
    with pytest.raises(modelrank.InputError, match="pages of 'fitted' do not add up"):
        modelrank.rank(tmp_path / name, out_of_sample=True)
