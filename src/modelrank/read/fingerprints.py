"""Fingerprints of what was read, for the audit trail. They tell contents apart, and are no defence against forgery."""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl
import pyarrow as pa
import xxhash

from modelrank.core.files import File
from modelrank.read.formats.table import ALL_ROWS, Handles, Piece
from modelrank.read.ids.convert import as_text, key_type
from modelrank.read.locate.storage import open_file, reading

_CHUNK_BYTES = 1 << 18  # small enough to stay in the processor's cache


def of_files(files: Sequence[File]) -> list[str]:
    """As `xxhsum -H2` prints it. An object's ETag serves, and saves fetching it again."""
    found, buffer = [], memoryview(bytearray(_CHUNK_BYTES))
    for file in files:
        if file.is_remote:
            found.append(f"etag:{file.version}")
            continue
        digest = xxhash.xxh3_128()
        with reading(file.path), open_file(file) as stream:
            while size := stream.readinto(buffer):
                digest.update(buffer[:size])
        found.append(f"xxh128:{digest.hexdigest()}")
    return found


def of_rows(pieces: Sequence[Piece], columns: Collection[str]) -> str:
    """Of the columns that play a role, in the order of their rows, however those are held in memory."""
    digests = {name: [xxhash.xxh3_128() for _ in range(3)] for name in sorted(columns)}
    with Handles() as handles:
        for piece in pieces:
            for name, column in piece.read(columns, handles).items():
                for digest, content in zip(digests[name], _contents(column.at(ALL_ROWS)), strict=True):
                    digest.update(content.data)
    whole = repr({name: [digest.hexdigest() for digest in each] for name, each in digests.items()})
    return f"xxh128:{xxhash.xxh3_128_hexdigest(whole.encode())}"


def _contents(values: pl.Series) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    is_null = values.is_null().to_numpy().view(np.uint8)
    if values.dtype.is_float() or key_type(values.dtype) == pl.Int64:
        return (
            is_null,
            values.cast(pl.Float64 if values.dtype.is_float() else pl.Int64).fill_null(0).to_numpy().view(np.uint8),
            is_null[:0],
        )
    text = as_text(values).fill_null("").rechunk().to_arrow().cast(pa.large_string())
    offsets = np.frombuffer(text.buffers()[1], np.int64, len(text) + 1, 8 * text.offset)
    return (
        is_null,
        np.diff(offsets).view(np.uint8),
        np.frombuffer(text.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]],
    )
