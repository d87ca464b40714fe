"""Arrays of unequal lengths, laid end to end.

In a table they are *packed*: the bytes of a Binary column. Polars copies lists in every join, but it shares bytes.
"""

from collections.abc import Sequence
from functools import reduce
from operator import add
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from modelrank.core.positions import Floats, Ints, places_within

_FLOAT_BYTES = 8
_N_BYTES = pl.first().bin.size().fill_null(0)


def evenly_shared(totals: Ints, n_shares: Ints) -> Ints:
    """The size of each share of each total. Totals [7, 2] in [3, 2] shares give [3, 2, 2, 1, 1]."""
    if len(totals) > 1 and (totals == totals[0]).all() and (n_shares == n_shares[0]).all():
        return np.tile(evenly_shared(totals[:1], n_shares[:1]), len(totals))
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
    return items.to_frame().select_seq(_N_BYTES).to_series().to_numpy().astype(np.int64) // _FLOAT_BYTES


def unpacked(items: pl.Series) -> Floats:
    """The floats of all items, end to end. They cannot be written to."""
    array = items.drop_nulls().rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
    return np.frombuffer(array.buffers()[2], dtype=np.float64, count=array.total_values_length // _FLOAT_BYTES)


def replaced(items: pl.Series, rows: Ints, others: pl.Series) -> pl.Series:
    places = np.arange(len(items))
    places[rows] = len(items) + np.arange(len(rows))
    return pl.concat([items, others])[places]


class Ragged(NamedTuple):
    values: Floats
    lengths: Ints


def bundle(parts: Sequence[Ragged]) -> pl.Series:
    """One item for each row of the parts. The items [7] and [8, 9] give [2, 1, 2, 7, 8, 9]: a header, then both."""
    n_rows = len(parts[0].lengths)
    header = np.column_stack([np.full(n_rows, len(parts)), *(part.lengths for part in parts)]).astype(np.float64)
    filled = (packed(*part) for part in parts if len(part.values))
    return reduce(add, filled, packed(header.ravel(), np.full(n_rows, header.shape[1])))


class Bundles:
    """Undoes `bundle`. All have equally many parts, and those of a null are empty."""

    def __init__(self, bundles: pl.Series) -> None:
        self._bundles = bundles
        n_parts = int(unpacked(bundles.drop_nulls()[:1])[0]) if bundles.count() else 1
        header = unpacked(bundles.bin.slice(0, _FLOAT_BYTES * (1 + n_parts))).reshape(-1, 1 + n_parts)
        self.lengths = np.zeros((n_parts, len(bundles)), dtype=np.int64)
        """By part and row."""
        self.lengths[:, bundles.is_not_null().to_numpy() if bundles.has_nulls() else slice(None)] = header.T[1:]

    def part(self, number: int) -> pl.Series:
        if not self.lengths[number].any():
            return self._bundles.clear(len(self._bundles))
        starts = 1 + len(self.lengths) + self.lengths[:number].sum(axis=0)
        bounds = (pl.Series(_FLOAT_BYTES * floats) for floats in (starts, self.lengths[number]))
        return pl.select(pl.lit(self._bundles).bin.slice(*bounds)).to_series()
