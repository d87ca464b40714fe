"""Which rows of an Iceberg table's files are deleted, by position delete files and by deletion vectors."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from modelrank.core.errors import InputError
from modelrank.read.locate.storage import reading

_Deleted = Iterator[tuple[str, NDArray[np.int64]]]


class _Vector(NamedTuple):
    data_file: str
    offset: int
    size: int


def live_masks(
    data: Sequence[Any], deletes: Sequence[Any], manifests: Sequence[Any], io: Any
) -> dict[str, pa.BooleanArray]:
    """For each data file that has lost rows, whether each row is live. `data` and `deletes` are manifest entries."""
    from pyiceberg.manifest import FileFormat

    by_path = {entry.data_file.file_path: entry for entry in data}
    has_vectors = any(entry.data_file.file_format == FileFormat.PUFFIN for entry in deletes)
    vectors = _vectors_by_file(manifests, io) if has_vectors else {}
    masks: dict[str, pa.BooleanArray] = {}
    # A Puffin file has an entry for each of its vectors, and is read once.
    for delete in {entry.data_file.file_path: entry for entry in deletes}.values():
        for path, positions in _deleted_by(delete.data_file, vectors.get(delete.data_file.file_path, []), io):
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


def _deleted_by(file: Any, vectors: Sequence[_Vector], io: Any) -> _Deleted:
    from pyiceberg.manifest import FileFormat

    with reading(file.file_path, "It is damaged."), io.new_input(file.file_path).open() as stream:
        if file.file_format == FileFormat.PUFFIN:
            yield from _in_vectors(stream.read(), file, vectors)
        else:
            yield from _in_parquet(stream, file)


def _in_parquet(stream: Any, file: Any) -> _Deleted:
    parquet = pq.ParquetFile(stream, read_dictionary=["file_path"], page_checksum_verification=True)
    n_rows = 0
    for batch in parquet.iter_batches(1 << 20, columns=["file_path", "pos"], use_threads=False):
        n_rows += batch.num_rows
        for (path,), rows in pl.DataFrame(batch).partition_by("file_path", as_dict=True).items():
            yield path, rows["pos"].to_numpy()
    if n_rows != file.record_count:
        raise InputError(f"{file.file_path} is damaged: it holds {n_rows:,} of {file.record_count:,} deletes.")


def _in_vectors(content: bytes, file: Any, vectors: Sequence[_Vector]) -> _Deleted:
    """A vector is four bytes of length, four of a mark, the bitmap, and a checksum of the mark and the bitmap."""
    from pyroaring import BitMap64

    for vector in vectors or _in_footer(content):
        stored = content[vector.offset : vector.offset + vector.size]
        if int.from_bytes(stored[:4]) != vector.size - 8 or zlib.crc32(stored[4:-4]) != int.from_bytes(stored[-4:]):
            raise InputError(f"{file.file_path} is damaged: a deletion vector does not match its length or checksum.")
        yield vector.data_file, np.array(BitMap64.deserialize(stored[8:-4]).to_array(), np.int64)


def _in_footer(content: bytes) -> list[_Vector]:
    """For manifests in format 2, which have no fields for a vector's place."""
    from pyiceberg.table.puffin import PuffinFile

    blobs = PuffinFile(content).footer.blobs
    return [_Vector(blob.properties["referenced-data-file"], blob.offset, blob.length) for blob in blobs]


def _vectors_by_file(manifests: Sequence[Any], io: Any) -> dict[str, list[_Vector]]:
    """The manifests say where the live vectors lie. Their file may hold dead ones too, and need have no footer."""
    from pyiceberg.manifest import ManifestContent

    vectors = defaultdict(list)
    for manifest in (each for each in manifests if each.content == ManifestContent.DELETES):
        for file in _logged_files(manifest, io):
            place = (file["referenced_data_file"], file["content_offset"], file["content_size_in_bytes"])
            if None not in place:
                vectors[file["file_path"]].append(_Vector(*place))
    return vectors


def _logged_files(manifest: Any, io: Any) -> Iterator[dict[str, Any]]:
    """The live ones, with the fields of format 3 that pyiceberg's own reader leaves out."""
    from pyiceberg.avro.file import AvroFile
    from pyiceberg.manifest import DATA_FILE_TYPE, MANIFEST_ENTRY_SCHEMAS, ManifestEntry, ManifestEntryStatus

    source = io.new_input(manifest.manifest_path)
    with AvroFile[ManifestEntry](source, MANIFEST_ENTRY_SCHEMAS[3], read_types={-1: ManifestEntry}) as entries:
        for entry in entries:
            if entry.status != ManifestEntryStatus.DELETED:
                yield {field.name: entry.data_file[place] for place, field in enumerate(DATA_FILE_TYPE[3].fields)}
