"""Tells file formats apart: those that are read by their names, and the others by their first bytes."""

from posixpath import splitext

_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".tab"), "text"),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), "arrow"),
    **dict.fromkeys((".parquet", ".pq", ".parq"), "parquet"),
}
_SIGNATURES = {
    b"PK\x03\x04": "an Excel workbook (xlsx) or another zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook (xls)",
    b"ORC": "an ORC file",
    b"Obj\x01": "an Avro file",
    b"{": "JSON lines or JSON",
    b"[": "JSON",
    b"\x1f\x8b": "compressed with gzip, as R's rds files are, and not named as text (.csv.gz)",
    b"\xfd7zXZ": "compressed with xz",
    b"BZh": "compressed with bzip2, and not named as text (.csv.bz2)",
    b"\x28\xb5\x2f\xfd": "compressed with zstd, and not named as text (.csv.zst)",
    b"ARROW1": "an Arrow file whose name does not end in .arrow",
    b"SQLite": "an SQLite database",
    b"\x80": "a Python pickle",
}


def compression_of(name: str) -> str | None:
    return _COMPRESSIONS.get(_split(name)[1])


def format_of(name: str) -> str | None:
    """None for a name that does not say. Such a file is taken for Parquet, as Hive and Trino write it."""
    stem, suffix = _split(name)
    return _FORMATS.get(_split(stem)[1] if suffix in _COMPRESSIONS else suffix)


def is_marker(name: str) -> bool:
    """What writers and editors leave beside data, such as _SUCCESS."""
    if name.startswith(("._", "~$")) or name.endswith(".crc"):
        return True
    return name.startswith((".", "_")) and not format_of(name)


def _split(name: str) -> tuple[str, str]:
    return splitext(name.lower())  # pathlib would take most of the time of listing a folder


def foreign_format(start: bytes) -> str | None:
    return next((name for signature, name in _SIGNATURES.items() if start.startswith(signature)), None)
