"""Lake tables with what only Spark writes, laid out as the Delta protocol and the Iceberg specification say."""

import io
import json
import os
import struct
import uuid
import zlib
from urllib.parse import quote

import deltalake
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from polars.testing import assert_frame_equal
from pyiceberg.avro.file import AvroOutputFile
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.manifest import (
    MANIFEST_ENTRY_SCHEMAS,
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestWriterV2,
    write_manifest_list,
)
from pyiceberg.typedef import Record
from pyroaring import BitMap64

from modelrank.core.settings import Settings
from modelrank.core.tuning import Tuning
from modelrank.read.formats.table import ALL_ROWS, Handles
from modelrank.read.inputs import Input
from support import put_file

_Z85 = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.-:+=^!/*?&<>()[]{}@%$#"


def assert_rows(source, expected):
    """That modelrank reads these rows, with these types, in any order."""
    (table,) = Input("table", source, Tuning()).tables(Settings())
    _, pieces = table.load(dict.fromkeys(table.headers, "by"))
    with Handles() as handles:
        read = [piece.read(table.headers, handles) for piece in pieces]
    found = pl.concat(pl.DataFrame({name: column.at(ALL_ROWS) for name, column in each.items()}) for each in read)
    assert_frame_equal(found, pl.DataFrame(expected), check_row_order=False, check_column_order=False)


def deletion_vector(positions):
    """Both formats frame the bitmap alike: its length, a mark, the bitmap and a checksum."""
    marked = struct.pack("<I", 1681511377) + BitMap64(positions).serialize()
    return struct.pack(">I", len(marked)) + marked + struct.pack(">I", zlib.crc32(marked))


def parquet_bytes(table, **options):
    buffer = io.BytesIO()
    pq.write_table(table, buffer, write_page_checksum=True, compression="none", **options)
    return buffer.getvalue()


def delta_file(root, name, frame, partition=None, deleted=(), **options):
    """Writes a data file, and gives the action that adds it."""
    content = parquet_bytes(frame if isinstance(frame, pa.Table) else frame.to_arrow(), **options)
    put_file(f"{root}/{name}", content)
    action = {
        "path": quote(name, safe="/="),
        "partitionValues": partition or {},
        "size": len(content),
        "modificationTime": 0,
        "dataChange": True,
        "stats": json.dumps({"numRecords": len(frame)}),
    }
    if deleted:
        vector = deletion_vector(deleted)
        vector_id = uuid.uuid4()
        put_file(f"{root}/deletion_vector_{vector_id}.bin", b"\x01" + vector)
        action["deletionVector"] = {
            "storageType": "u",
            "pathOrInlineDv": _z85(vector_id.bytes),
            "offset": 1,
            "sizeInBytes": len(vector) - 8,
            "cardinality": len(deleted),
        }
    return action


def _z85(content):
    words = struct.unpack(">4I", content)
    return "".join(_Z85[word // 85**power % 85] for word in words for power in (4, 3, 2, 1, 0))


def delta_log(root, frame, files, partition_by=(), features=("deletionVectors",), mapping=None):
    """Under a mapping, column i is stored as `col-i`, with the field id i + 1."""
    schema = json.loads(deltalake.Schema.from_arrow(frame.to_arrow().schema).to_json())
    configuration = {}
    if mapping:
        configuration = {"delta.columnMapping.mode": mapping, "delta.columnMapping.maxColumnId": str(frame.width)}
        for place, field in enumerate(schema["fields"]):
            field["metadata"] = {
                "delta.columnMapping.id": place + 1,
                "delta.columnMapping.physicalName": f"col-{place}",
            }
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": features, "writerFeatures": features}
    about = {
        "id": str(uuid.uuid4()),
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps(schema),
        "partitionColumns": partition_by,
        "configuration": configuration,
    }
    actions = [{"protocol": protocol}, {"metaData": about}, *({"add": file} for file in files)]
    put_file(f"{root}/_delta_log/{0:020}.json", "\n".join(map(json.dumps, actions)).encode())
    return str(root)


def iceberg_settings(folder, warehouse):
    settings = {"uri": f"sqlite:///{folder}/catalog.db", "warehouse": str(warehouse)}
    if str(warehouse).startswith("s3://"):
        settings |= {"s3.endpoint": os.environ["AWS_ENDPOINT_URL"], "s3.region": "us-east-1"}
    return settings


def iceberg_table(folder, frame, warehouse=None, own_settings=None):
    """An empty table with the frame's columns."""
    catalog = SqlCatalog("lake", **iceberg_settings(folder, warehouse or folder) | (own_settings or {}))
    catalog.create_namespace("n")
    return catalog.create_table("n.fits", frame.to_arrow().schema)


def position_deletes(positions):
    """From the positions of each data file, by its path."""
    rows = [{"file_path": path, "pos": position} for path in sorted(positions) for position in positions[path]]
    return parquet_bytes(pa.Table.from_pylist(rows))


def puffin(positions):
    content = b"PFA1"
    blobs = []
    for path, deleted in positions.items():
        vector = deletion_vector(deleted)
        about = {"type": "deletion-vector-v1", "fields": [], "snapshot-id": -1, "sequence-number": -1}
        place = {"offset": len(content), "length": len(vector), "properties": {"referenced-data-file": path}}
        blobs.append(about | place)
        content += vector
    footer = json.dumps({"blobs": blobs}).encode()
    return content + b"PFA1" + footer + struct.pack("<II", len(footer), 0) + b"PFA1"


class _DeleteManifest(ManifestWriterV2):
    def content(self):
        return ManifestContent.DELETES

    @property
    def _meta(self):
        return {**super()._meta, "content": "deletes"}


class _VectorManifest(_DeleteManifest):
    """With the fields of format 3, for a table without partitions."""

    def prepare_entry(self, entry):
        return entry

    def new_writer(self):
        return AvroOutputFile(self._output_file, MANIFEST_ENTRY_SCHEMAS[3], "manifest_entry", metadata=self._meta)


def add_vectors(table, content, places, dropped=()):
    """Each place is a data file's path, and its vector's offset and size. The `dropped` ones are no longer live."""
    path = f"{table.location()}/data/{uuid.uuid4()}-deletes"
    put_file(path, content)
    numbers = dict.fromkeys(("sequence_number", "file_sequence_number"), table.metadata.last_sequence_number)
    entries = []
    for place in [*places, *dropped]:
        fields = dict(zip(("referenced_data_file", "content_offset", "content_size_in_bytes"), place, strict=True))
        file = _delete_file(path, content, 1, "PUFFIN", "POSITION_DELETES", _table_format_version=3, **fields)
        status = ManifestEntryStatus.DELETED if place in dropped else ManifestEntryStatus.ADDED
        entries.append(ManifestEntry.from_args(status=status, data_file=file, **numbers))
    _add_manifest(table, _VectorManifest, entries)


def add_deletes(table, content, n_deletes, file_format="PARQUET", kind="POSITION_DELETES"):
    """Puts a delete file, without bounds on its paths, in the table's last commit. pyiceberg writes none."""
    path = f"{table.location()}/data/{uuid.uuid4()}-deletes"
    put_file(path, content)
    file = _delete_file(path, content, n_deletes, file_format, kind)
    _add_manifest(table, _DeleteManifest, [ManifestEntry.from_args(status=ManifestEntryStatus.ADDED, data_file=file)])
    return path


def _delete_file(path, content, n_deletes, file_format, kind, **fields):
    return DataFile.from_args(
        content=DataFileContent[kind],
        file_path=path,
        file_format=FileFormat[file_format],
        partition=Record(),
        record_count=n_deletes,
        file_size_in_bytes=len(content),
        **fields,
    )


def _add_manifest(table, writer_class, entries):
    snapshot = table.current_snapshot()
    name = uuid.uuid4()
    output = table.io.new_output(f"{table.location()}/metadata/{name}.avro")
    with writer_class(table.spec(), table.schema(), output, snapshot.snapshot_id, "null") as manifest:
        for entry in entries:
            (manifest.add if entry.status == ManifestEntryStatus.ADDED else manifest.delete)(entry)
    manifests = [*snapshot.manifests(table.io), manifest.to_manifest_file()]

    listed = f"{table.location()}/metadata/list-{name}.avro"
    ids = (snapshot.snapshot_id, snapshot.parent_snapshot_id, snapshot.sequence_number)
    with write_manifest_list(2, table.io.new_output(listed), *ids, "null") as writer:
        writer.add_manifests(manifests)
    snapshots = [*table.metadata.snapshots[:-1], snapshot.model_copy(update={"manifest_list": listed})]
    table.metadata = table.metadata.model_copy(update={"snapshots": snapshots})
