"""Turns one column into bytes and back, in the way that costs least for its values."""

import io
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import polars as pl

from modelrank.read.formats.table import Column

Unpacker = Callable[[bytes], Column]

_BARE_TYPES = (pl.Float64, pl.Float32, pl.Int64, pl.Int32)
_FEWEST_REPEATS = 16  # on average; with fewer, counting them saves nothing


def packed(values: pl.Series) -> tuple[memoryview, Unpacker]:
    """It runs no query, since it may be called from within one that holds Polars' only thread."""
    values = values.alias("values")
    if values.dtype in _BARE_TYPES and not values.has_nulls():
        numbers = values.to_numpy()
        bits = numbers.view(f"u{numbers.itemsize}")
        if bits[0] == bits[-1] and (bits == bits[0]).all():
            return memoryview(numbers[:1].tobytes()), partial(_from_one_number, numbers.dtype.str, len(numbers))
        return numbers.view(np.uint8).data, partial(_from_numbers, numbers.dtype.str)
    if values.dtype == pl.String:
        starts = np.concatenate(list(_starts_in_chunks(values)))
        if len(starts) * _FEWEST_REPEATS <= len(values):
            repeats = pl.DataFrame({"values": values[starts], "count": np.diff(starts, append=len(values))})
            return _compressed(repeats), _from_repeats
    return _compressed(values.rechunk().to_frame()), _from_values


def _starts_in_chunks(values: pl.Series) -> Iterator[np.ndarray]:
    """Chunk by chunk, since joining them would take longer than comparing them."""
    first_row = 0
    for chunk in values.get_chunks():
        if len(chunk):
            yield first_row + Column(chunk).starts()
        first_row += len(chunk)


def _compressed(frame: pl.DataFrame) -> memoryview:
    buffer = io.BytesIO()
    frame.write_ipc(buffer, compression="lz4")
    return buffer.getbuffer()


def _from_numbers(dtype: str, content: bytes) -> Column:
    return Column(pl.Series("values", np.frombuffer(content, dtype)))


def _from_one_number(dtype: str, count: int, content: bytes) -> Column:
    return Column(pl.Series("values", np.repeat(np.frombuffer(content, dtype), count)))


def _from_repeats(content: bytes) -> Column:
    """Equal texts get one code, so that interleaved rows can be grouped by their codes."""
    repeats = pl.read_ipc(content)
    codes = repeats.with_row_index("code").select(pl.col("code").min().over("values")).to_series()
    return Column(repeats["values"], np.repeat(codes.to_numpy(), repeats["count"].to_numpy()))


def _from_values(content: bytes) -> Column:
    return Column(pl.read_ipc(content).to_series())
