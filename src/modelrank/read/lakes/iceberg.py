"""The live files of an Iceberg table, from its manifests."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import Any
from uuid import UUID

import pyarrow as pa

from modelrank.core.errors import InputError
from modelrank.core.files import File
from modelrank.core.locations import ICEBERG, S3, has_scheme, logged_location, s3_endpoint, s3_region
from modelrank.read.lakes.iceberg_deletes import live_masks
from modelrank.read.lakes.snapshot import LakeColumn, LiveFile, Snapshot
from modelrank.read.locate.storage import REQUESTS_AT_ONCE, Opener, open_file, region_in_use


def snapshot_at(location: str) -> Snapshot:
    from pyiceberg.catalog import load_catalog
    from pyiceberg.table import StaticTable

    if location.startswith(ICEBERG):
        catalog, _, identifier = location.removeprefix(ICEBERG).partition("/")
        return snapshot_of(load_catalog(catalog).load_table(identifier), location)
    # pyiceberg reads through PyArrow, as we do, so both find the same credentials.
    region = region_in_use() if location.startswith(S3) else s3_region()
    options = {"s3.endpoint": s3_endpoint(), "s3.region": region}
    table = StaticTable.from_metadata(location, {name: value for name, value in options.items() if value})
    return snapshot_of(table, location, has_our_credentials=True)


def snapshot_of(table: Any, name: str, has_our_credentials: bool = False) -> Snapshot:
    """The current snapshot, under the current schema."""
    from pyiceberg.manifest import DataFileContent

    current = table.current_snapshot()
    if current is None:
        raise InputError(f"There are no rows in {name}, an Iceberg table without a snapshot.")
    manifests = current.manifests(table.io)
    entries = _entries(manifests, table.io)
    for entry in entries:
        _refuse_other_features(entry.data_file, name)
    data = [entry for entry in entries if entry.data_file.content == DataFileContent.DATA]
    deletes = [entry for entry in entries if entry.data_file.content != DataFileContent.DATA]
    masks = live_masks(data, deletes, manifests, table.io)

    paths = [entry.data_file.file_path for entry in data]
    has_own_credentials = not all(_can_open(path, table.io, has_our_credentials) for path in paths)
    defaults = {field.name: field.initial_default for field in table.schema().fields}
    partition_columns = _partition_columns(table)
    files = []
    for logged in (entry.data_file for entry in data):
        path = logged.file_path if has_own_credentials else logged_location(logged.file_path)
        values = {column: logged.partition[place] for column, place in partition_columns[logged.spec_id].items()}
        constants = _constants(defaults) | _constants(values)
        file = File(path, logged.file_size_in_bytes, modified_ns=0)
        files.append(LiveFile(file, logged.record_count, constants, masks.get(logged.file_path)))
    opener = _own_opener(table.io) if has_own_credentials else open_file
    return Snapshot(name, str(current.snapshot_id), _columns(table), files, opener, has_own_credentials)


def _entries(manifests: Sequence[Any], io: Any) -> list[Any]:
    """Of the live data files and delete files."""
    with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
        found = threads.map(lambda manifest: manifest.fetch_manifest_entry(io), manifests)
        return list(chain.from_iterable(found))


def _refuse_other_features(file: Any, name: str) -> None:
    from pyiceberg.manifest import DataFileContent, FileFormat

    if file.content == DataFileContent.EQUALITY_DELETES:
        feature = "equality deletes"
    elif file.key_metadata:
        feature = "encryption"
    elif file.file_format not in (FileFormat.PARQUET, FileFormat.PUFFIN):
        feature = f"{file.file_format.name} files"
    else:
        return
    raise InputError(
        f"{name} is an Iceberg table with {feature}, which modelrank does not read. "
        "Read the table with Spark, and pass the frame."
    )


def _columns(table: Any) -> dict[str, LakeColumn]:
    from pyiceberg.io.pyarrow import schema_to_pyarrow

    # Files that were added from outside have no field ids, and the table lists their names instead.
    mapping = table.name_mapping()
    names = {mapped.field_id: mapped.names for mapped in mapping.root} if mapping else {}
    return {
        field.name: LakeColumn(schema_to_pyarrow(field.field_type), field.field_id, names.get(field.field_id, []))
        for field in table.schema().fields
    }


def _partition_columns(table: Any) -> dict[int, dict[str, int]]:
    """For each partitioning, the columns whose values are kept as they are, and their places among its values."""
    from pyiceberg.transforms import IdentityTransform

    names = {field.field_id: field.name for field in table.schema().fields}
    return {
        spec_id: {
            names[field.source_id]: place
            for place, field in enumerate(spec.fields)
            if isinstance(field.transform, IdentityTransform) and field.source_id in names
        }
        for spec_id, spec in table.specs().items()
    }


def _constants(values: Mapping[str, object]) -> dict[str, object]:
    given = {name: value for name, value in values.items() if value is not None}
    return {name: value.bytes if isinstance(value, UUID) else value for name, value in given.items()}


def _can_open(path: str, io: Any, has_our_credentials: bool) -> bool:
    """Whether any process can, without the table's own settings."""
    location = logged_location(path)
    if has_scheme(location):
        return has_our_credentials and location.startswith(S3)
    return bool(io.properties.get("DEFAULT_SCHEME", "file") == "file")


def _own_opener(io: Any) -> Opener:
    def opened(file: File) -> pa.NativeFile:
        stream = io.new_input(file.path).open()
        return stream if isinstance(stream, pa.NativeFile) else pa.PythonFile(stream, mode="r")

    return opened
