"""The live files of a Delta table."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import pyarrow as pa

from modelrank.core.errors import InputError
from modelrank.core.files import File
from modelrank.core.locations import S3, has_scheme, logged_location, real_location
from modelrank.read.lakes import aws
from modelrank.read.lakes.snapshot import LakeColumn, LiveFile, Snapshot
from modelrank.read.locate.storage import Opener, open_file

# The others change what a table's files mean, in ways that are not known here.
_READ_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
    "variantType-preview",
}
_NEWEST_READER_VERSION = 3


def snapshot_at(root: str) -> Snapshot:
    from deltalake import DeltaTable

    _refuse_escapes(real_location(root))
    if root.startswith(S3):
        table = DeltaTable(quote(root, safe=":/="), storage_options=aws.delta_options())
        return _snapshot(table, root, aws.open_as_the_log_was)
    return _snapshot(DeltaTable(Path(root).as_uri()), root, open_file)


def snapshot_of(table: Any, name: str) -> Snapshot:
    """Of a user's DeltaTable, at its version and with its storage options."""
    _refuse_escapes(_root(table))
    snapshot = _snapshot(table, name, open_file)
    if has_scheme(_root(table)):
        return replace(snapshot, opener=_own_opener(table, snapshot.files), has_own_credentials=True)
    return snapshot


def _snapshot(table: Any, name: str, opener: Opener) -> Snapshot:
    _refuse_other_features(table.protocol(), name)
    return Snapshot(name, str(table.version()), _columns(table), _live_files(table), opener, has_own_credentials=False)


def _refuse_escapes(root: str) -> None:
    """For a table in `a%20b`, deltalake reads the log in `a b`."""
    if escape := re.search(r"%[\da-fA-F]{2}|\\", root):
        raise InputError(f"deltalake cannot read {root}, whose path has {escape[0]} in it. Rename that folder.")


def _refuse_other_features(protocol: Any, name: str) -> None:
    refused = sorted(set(protocol.reader_features or ()) - _READ_FEATURES)
    if protocol.min_reader_version > _NEWEST_READER_VERSION:
        refused.append(f"reader version {protocol.min_reader_version}")
    if refused:
        raise InputError(
            f"{name} uses the Delta feature {', '.join(refused)}, which modelrank does not read. "
            "Read the table with Spark, and pass the frame."
        )


def _columns(table: Any) -> dict[str, LakeColumn]:
    about = table.metadata()
    mapping = _column_mapping(table)
    columns = {}
    for field in pa.schema(table.schema().to_arrow()):
        if field.name in about.partition_columns:  # only the log's value counts
            column = LakeColumn(field.type, None, [])
        elif mapping == "id":
            column = LakeColumn(field.type, int(field.metadata[b"delta.columnMapping.id"]), [])
        elif mapping == "name":
            physical_name = field.metadata[b"delta.columnMapping.physicalName"].decode()
            column = LakeColumn(field.type, None, [physical_name], in_any_case=True)
        else:
            column = LakeColumn(field.type, None, [field.name], in_any_case=True)
        columns[field.name] = column
    return columns


def _column_mapping(table: Any) -> str:
    """The setting counts only where the protocol allows it. Older versions of deltalake wrote it without effect."""
    protocol = table.protocol()
    if protocol.min_reader_version != 2 and "columnMapping" not in (protocol.reader_features or ()):
        return "none"
    return str(table.metadata().configuration.get("delta.columnMapping.mode", "none")).lower()


def _live_files(table: Any) -> list[LiveFile]:
    actions = pa.table(table.get_add_actions())
    if not actions.num_rows:
        return []
    root = _root(table)
    partition_columns = table.metadata().partition_columns
    needed = ["path", "size_bytes", "num_records", *(["partition"] if partition_columns else [])]
    masks = _deletion_vectors(table)
    files = []
    for action in actions.select(needed).to_pylist():
        path = _path(root, action["path"])
        constants = {name: action["partition"][name] for name in partition_columns}
        file = File(path, action["size_bytes"], modified_ns=0)
        files.append(LiveFile(file, action["num_records"], constants, masks.pop(path, None)))
    if masks:
        raise InputError(f"The Delta table at {root} has a deletion vector for {min(masks)}, which is no file of it.")
    return files


def _deletion_vectors(table: Any) -> dict[str, pa.BooleanArray]:
    if "deletionVectors" not in (table.protocol().reader_features or ()):
        return {}
    root = _root(table)
    return {
        _path(root, url.as_py()): is_live.values
        for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors())
        for url, is_live in zip(batch["filepath"], batch["selection_vector"], strict=True)
    }


def _root(table: Any) -> str:
    return logged_location(unquote(table.table_uri)).rstrip("/")


def _path(root: str, url: str) -> str:
    """The log escapes its paths as URLs. They start at the root, except in a shallow clone."""
    is_absolute = has_scheme(url) or url.startswith("/")
    return logged_location(unquote(url) if is_absolute else f"{root}/{unquote(url)}")


def _own_opener(table: Any, files: Sequence[LiveFile]) -> Opener:
    from deltalake.fs import DeltaStorageHandler

    root = f"{_root(table)}/"
    sizes = {live.file.path.removeprefix(root): live.file.size for live in files}
    # deltalake has no public way to a table's storage. Its own to_pyarrow_dataset does the same.
    storage = DeltaStorageHandler.from_table(table._table, table._storage_options, sizes)

    def opened(file: File) -> pa.NativeFile:
        if not file.path.startswith(root):
            raise InputError(f"{file.path} lies outside {root}, as in a shallow clone. Pass the table's path.")
        return storage.open_input_file(file.path.removeprefix(root))

    return opened
