"""Arrays of unequal lengths, laid end to end.

In a table they are *packed*: the bytes of a Binary column. Polars copies lists in every join, but it shares bytes.
"""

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
    return np.frombuffer(array.buffers()[2], dtype=np.float64, count=int(packed_lengths(items).sum()))
