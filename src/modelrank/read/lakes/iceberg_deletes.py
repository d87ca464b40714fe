"""Which rows of an Iceberg table's files are deleted, by position delete files and by deletion vectors."""

import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from modelrank.core.errors import InputError
from modelrank.read.locate.storage import reading

_Deleted = Iterator[tuple[str, NDArray[np.int64]]]


def live_masks(data: Sequence[Any], deletes: Sequence[Any], io: Any) -> dict[str, pa.BooleanArray]:
    """For each data file that has lost rows, whether each row is live. `data` and `deletes` are manifest entries."""
    by_path = {entry.data_file.file_path: entry for entry in data}
    masks: dict[str, pa.BooleanArray] = {}
    # A Puffin file has an entry for each of its vectors, and is read once.
    for delete in {entry.data_file.file_path: entry for entry in deletes}.values():
        for path, positions in _deleted_by(delete.data_file, io):
            entry = by_path.get(path)
            # A delete does not reach a file that was added after it.
            if entry is not None and entry.sequence_number <= delete.sequence_number:
                masks[path] = _without(positions, masks.get(path), entry.data_file)
    return masks


def _without(positions: NDArray[np.int64], mask: pa.BooleanArray | None, file: Any) -> pa.BooleanArray:
    if not np.all((positions >= 0) & (positions < file.record_count)):
        raise InputError(f"A delete file names rows that {file.file_path} does not have. The table is damaged.")
    is_live = np.ones(file.record_count, np.bool_) if mask is None else mask.to_numpy(zero_copy_only=False)
    is_live[positions] = False
    return pa.array(is_live)


def _deleted_by(file: Any, io: Any) -> _Deleted:
    from pyiceberg.manifest import FileFormat

    with reading(file.file_path, "It is damaged."), io.new_input(file.file_path).open() as stream:
        yield from (
            _in_puffin(stream.read(), file) if file.file_format == FileFormat.PUFFIN else _in_parquet(stream, file)
        )


def _in_parquet(stream: Any, file: Any) -> _Deleted:
    parquet = pq.ParquetFile(stream, read_dictionary=["file_path"], page_checksum_verification=True)
    n_rows = 0
    for batch in parquet.iter_batches(1 << 20, columns=["file_path", "pos"], use_threads=False):
        n_rows += batch.num_rows
        for (path,), rows in pl.DataFrame(batch).partition_by("file_path", as_dict=True).items():
            yield path, rows["pos"].to_numpy()
    if n_rows != file.record_count:
        raise InputError(f"{file.file_path} is damaged: it holds {n_rows:,} of {file.record_count:,} deletes.")


def _in_puffin(content: bytes, file: Any) -> _Deleted:
    """A vector is four bytes of length, four of a mark, the bitmap, and a checksum of the mark and the bitmap."""
    from pyiceberg.table.puffin import PuffinFile
    from pyroaring import BitMap64

    for blob in PuffinFile(content).footer.blobs:
        vector = content[blob.offset : blob.offset + blob.length]
        if zlib.crc32(vector[4:-4]) != int.from_bytes(vector[-4:], "big"):
            raise InputError(f"{file.file_path} is damaged: a deletion vector does not match its checksum.")
        positions = BitMap64.deserialize(vector[8:-4]).to_array()
        yield blob.properties["referenced-data-file"], np.array(positions, np.int64)
