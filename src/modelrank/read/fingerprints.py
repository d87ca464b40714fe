"""Fingerprints of what was read, for the audit trail. They tell contents apart, and are no defence against forgery."""

import io
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import polars as pl
import pyarrow as pa
import xxhash

from modelrank.core.files import File
from modelrank.read.formats.arrow import lengths_and_bytes
from modelrank.read.formats.table import ALL_ROWS, Column, Handles, Piece
from modelrank.read.ids.convert import as_text, key_type
from modelrank.read.lakes.snapshot import Snapshot
from modelrank.read.locate.storage import reading

_CHUNK_BYTES = 1 << 18  # small enough to stay in the processor's cache
_MOST_THREADS = 4  # each holds a column of a piece


def of_files(files: Sequence[File]) -> list[str]:
    """As `xxhsum -H2` prints it. An object's ETag serves, and saves fetching it again."""
    found = []
    buffer = memoryview(bytearray(_CHUNK_BYTES))
    for file in files:
        if file.is_remote:
            found.append(f"etag:{file.version}")
            continue
        digest = xxhash.xxh3_128()
        with reading(file.path), io.FileIO(file.path) as stream:
            while size := stream.readinto(buffer):
                digest.update(buffer[:size])
        found.append(f"xxh128:{digest.hexdigest()}")
    return found


def of_snapshot(snapshot: Snapshot) -> str:
    """Of what the log says: the columns, the live files and their deleted rows. A lake never rewrites a file."""
    digest = xxhash.xxh3_128(repr([(name, column.field_id) for name, column in snapshot.columns.items()]).encode())
    for live in sorted(snapshot.files, key=lambda live: live.file.path):
        digest.update(repr((live.file.name, live.file.size, list(map(str, live.constants.values())))).encode())
        if live.is_live is not None:
            digest.update(np.flatnonzero(~live.is_live.to_numpy(zero_copy_only=False)).tobytes())
    return f"xxh128:{digest.hexdigest()}"


def of_rows(pieces: Sequence[Piece], columns: Collection[str]) -> str:
    """Of the columns that play a role, in the order of their rows, however those are held in memory."""
    names = sorted(columns)
    with ThreadPoolExecutor(min(pl.thread_pool_size(), _MOST_THREADS)) as threads:
        digests = dict(zip(names, threads.map(partial(_of_column, pieces), names), strict=True))
    return f"xxh128:{xxhash.xxh3_128_hexdigest(repr(digests).encode())}"


def _of_column(pieces: Sequence[Piece], name: str) -> list[str]:
    digests = [xxhash.xxh3_128() for _ in range(3)]
    with Handles() as handles:
        for piece in pieces:
            for digest, content in zip(digests, _contents(piece.read([name], handles)[name]), strict=True):
                digest.update(content.data)
    return [digest.hexdigest() for digest in digests]


def _contents(column: Column) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The bytes of which values are null, and then of the numbers, or of the texts' lengths and the texts."""
    values = column.values
    rows = ALL_ROWS if column.codes is None else column.codes
    if values.has_nulls():
        is_null = values.is_null().to_numpy().view(np.uint8)[rows]
    else:
        is_null = np.zeros(len(values if column.codes is None else column.codes), np.uint8)
    if values.dtype.is_float() or key_type(values.dtype) == pl.Int64:
        numbers = values.cast(pl.Float64 if values.dtype.is_float() else pl.Int64).fill_null(0)
        return is_null, numbers.to_numpy()[rows].view(np.uint8), np.empty(0, np.uint8)
    texts = as_text(values).fill_null("").rechunk().to_arrow().cast(pa.large_string())
    lengths, characters = lengths_and_bytes(texts if column.codes is None else texts.take(column.codes))
    return is_null, lengths.view(np.uint8), characters
