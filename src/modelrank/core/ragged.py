"""Arrays of unequal lengths, laid end to end.

In a table they are *packed*: the bytes of a Binary column. Polars copies lists in every join, but it shares bytes.
"""

from collections.abc import Sequence
from functools import reduce
from operator import add
from types import SimpleNamespace

import numpy as np
import polars as pl
import pyarrow as pa

from modelrank.core.positions import Floats, Ints, places_within

_FLOAT_BYTES = 8


def evenly_shared(totals: Ints, n_shares: Ints) -> Ints:
    """The size of each share of each total. Totals [7, 2] in [3, 2] shares give [3, 2, 2, 1, 1]."""
    place = places_within(n_shares)
    total = np.repeat(totals, n_shares)
    out_of = np.repeat(n_shares, n_shares)
    sizes: Ints = (np.ceil((place + 1) * total / out_of) - np.ceil(place * total / out_of)).astype(np.int64)
    return sizes


def packed(values: Floats, lengths: Ints) -> pl.Series:
    """Values [1, 2, 3] and lengths [2, 0, 1] give three items, which hold [1, 2], [] and [3]."""
    offsets = np.append(0, np.cumsum(lengths)) * _FLOAT_BYTES
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(values)]
    array = pa.Array.from_buffers(pa.large_binary(), len(lengths), buffers)
    return pl.Series(SimpleNamespace(__arrow_c_array__=array.__arrow_c_array__))


def packed_lengths(items: pl.Series) -> Ints:
    """How many floats each item holds. A null holds none."""
    return items.bin.size().fill_null(0).to_numpy().astype(np.int64) // _FLOAT_BYTES


def unpacked(items: pl.Series) -> Floats:
    """The floats of all items, end to end. They cannot be written to."""
    array = items.drop_nulls().rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
    return np.frombuffer(array.buffers()[2], dtype=np.float64, count=array.total_values_length // _FLOAT_BYTES)


def bundle(parts: Sequence[pl.Series]) -> pl.Series:
    """One item for each row of the parts. The items [7] and [8, 9] give [2, 1, 2, 7, 8, 9]: a header, then both."""
    n_rows = len(parts[0])
    header = np.column_stack([np.full(n_rows, len(parts)), *map(packed_lengths, parts)]).astype(np.float64)
    return reduce(add, parts, packed(header.ravel(), np.full(n_rows, header.shape[1])))


def parts_of(bundles: pl.Series) -> list[pl.Series]:
    """Undoes `bundle`. All have equally many parts, and those of a null are null."""
    if not bundles.count():
        return [bundles]
    n_parts = int(unpacked(bundles.drop_nulls()[:1])[0])
    header = np.zeros((len(bundles), 1 + n_parts), dtype=np.int64)
    known = unpacked(bundles.bin.slice(0, _FLOAT_BYTES * (1 + n_parts)))
    header[bundles.is_not_null().to_numpy()] = known.reshape(-1, 1 + n_parts)
    header[:, 0] += 1
    sizes = _FLOAT_BYTES * header.T
    stops = sizes.cumsum(axis=0)
    bounds = zip(map(pl.Series, stops[:-1]), map(pl.Series, sizes[1:]), strict=True)
    return [pl.select(pl.lit(bundles).bin.slice(start, size)).to_series() for start, size in bounds]
