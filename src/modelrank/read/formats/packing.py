"""Turns one column into bytes and back, in the way that costs least for its values."""

import io
from collections.abc import Callable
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
        return numbers.view(np.uint8).data, partial(_from_numbers, numbers.dtype.str)
    values = values.rechunk()
    if values.dtype == pl.String:
        starts = Column(values).starts()
        if len(starts) * _FEWEST_REPEATS <= len(values):
            repeats = pl.DataFrame({"values": values[starts], "count": np.diff(starts, append=len(values))})
            return _compressed(repeats), _from_repeats
    return _compressed(values.to_frame()), _from_values


def _compressed(frame: pl.DataFrame) -> memoryview:
    buffer = io.BytesIO()
    frame.write_ipc(buffer, compression="lz4")
    return buffer.getbuffer()


def _from_numbers(dtype: str, content: bytes) -> Column:
    return Column(pl.Series("values", np.frombuffer(content, dtype)))


def _from_repeats(content: bytes) -> Column:
    """Equal texts get one code, so that interleaved rows can be grouped by their codes."""
    repeats = pl.read_ipc(content)
    codes = repeats.with_row_index("code").select(pl.col("code").min().over("values")).to_series()
    return Column(repeats["values"], np.repeat(codes.to_numpy(), repeats["count"].to_numpy()))


def _from_values(content: bytes) -> Column:
    return Column(pl.read_ipc(content).to_series())
