"""Turns the values of a column into a few levels in each cell: many numbers into bands, and rare texts into a pool."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from modelrank.core.positions import Ints, Mask, counts_in, places_within, starts_of
from modelrank.read.ids.convert import spelled
from modelrank.scan.leaders.order import Order, bands_of, sorted_within
from modelrank.scan.leaders.parts import Parts

_MOST_LEVELS = 30
_RARE_ROWS = 30
_RARE_SHARE = 0.01
_BOUND_DIGITS = 6

# A level's *slot* is its place in its cell, with gaps. The last two are kept for the pool and for null.
_POOL = _MOST_LEVELS
_NULL = _MOST_LEVELS + 1
_N_SLOTS = _MOST_LEVELS + 2


@dataclass(frozen=True)
class _Distinct:
    """The distinct values of each cell, in order, with null last."""

    sizes: Ints
    """How many each cell has."""
    n_rows: Ints
    units: Ints
    """Of weight, and 0 for null."""
    is_null: Mask

    @cached_property
    def cells(self) -> Ints:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    def in_cell(self, counts: Ints | Mask) -> Ints:
        """For each value, the sum over its cell. [1, 2, 4] in cells of 2 and 1 gives [3, 3, 4]."""
        return np.add.reduceat(counts, starts_of(self.sizes), dtype=np.int64)[self.cells]

    def before(self, counts: Ints | Mask) -> Ints:
        """For each value, the sum over those before it in its cell. [1, 2, 4] in cells of 2 and 1 gives [0, 1, 0]."""
        in_task = starts_of(counts.astype(np.int64))
        in_cell: Ints = in_task - in_task[starts_of(self.sizes)][self.cells]
        return in_cell


def levels(values: pl.Series, order: Order) -> tuple[pl.DataFrame, Parts]:
    """A part for each level, and the `cell`, `level` and `level_number` of each."""
    in_order, is_first = _sorted_by(values, order)
    firsts = np.flatnonzero(is_first)
    examples = in_order[firsts]
    is_null = values.is_null().to_numpy()[examples]
    distinct = _Distinct(
        sizes=counts_in(is_first, order.rows.sizes),
        n_rows=np.diff(firsts, append=len(values)),
        units=np.where(is_null, 0, np.add.reduceat(order.units[in_order], firsts)),
        is_null=is_null,
    )
    del firsts
    slots = _pooled(distinct) if values.dtype == pl.String else _banded(distinct)
    slots[is_null] = _NULL
    slots += _N_SLOTS * distinct.cells
    n_values = np.bincount(slots)
    filled = np.flatnonzero(n_values)
    part_of_value = (np.cumsum(n_values > 0) - 1)[slots]
    part_of_row = np.empty_like(in_order)
    part_of_row[in_order] = np.repeat(part_of_value, distinct.n_rows)
    least, most = _first_and_last(part_of_value, len(filled))
    bounds = {"least": values[examples[least]], "most": values[examples[most]]}
    table = pl.DataFrame({"cell": filled // _N_SLOTS, "n_values": n_values[filled], **bounds})
    labels = table.select("cell", level=_label(values.dtype), level_number=pl.int_range(pl.len()).over("cell") + 1)
    return labels, Parts(order.rows, part_of_row, filled // _N_SLOTS)


def _sorted_by(values: pl.Series, order: Order) -> tuple[Ints, Mask]:
    """The rows of each cell in order, and which of those is the first with its value."""
    if values.dtype == pl.String:
        values = values.cast(pl.Enum(values.unique().drop_nulls().sort()))
    if values.dtype.is_float():
        keys = values.fill_null(np.inf).to_numpy()
    else:
        keys = values.to_physical().cast(pl.Int64).fill_null(np.iinfo(np.int64).max).to_numpy()
    in_order = sorted_within(keys, order.rows)
    keys = keys[in_order]
    is_first = np.append(True, keys[1:] != keys[:-1])
    is_first[order.rows.starts] = True
    return in_order, is_first


def _banded(distinct: _Distinct) -> Ints:
    totals = distinct.in_cell(distinct.units).clip(1)
    balances = 2 * distinct.before(distinct.units) + distinct.units - totals
    has_many = distinct.in_cell(~distinct.is_null) > _MOST_LEVELS
    return np.where(has_many, bands_of(balances, totals), places_within(distinct.sizes))


def _pooled(distinct: _Distinct) -> Ints:
    place_by_weight = np.empty(len(distinct.units), dtype=np.int64)
    place_by_weight[np.lexsort((-distinct.units, distinct.cells))] = places_within(distinct.sizes)
    is_rare = (distinct.n_rows < _RARE_ROWS) & (distinct.units < _RARE_SHARE * distinct.in_cell(distinct.units))
    is_kept = ~is_rare & (place_by_weight < _MOST_LEVELS)
    return np.where(is_kept, distinct.before(is_kept), _POOL)


def _first_and_last(numbers: Ints, count: int) -> tuple[Ints, Ints]:
    """Where each number below `count` comes first, and last. [0, 1, 0] gives [0, 1] and [2, 1]."""
    positions = np.arange(len(numbers))
    first = np.full(count, len(numbers))
    last = np.zeros(count, dtype=np.int64)
    np.minimum.at(first, numbers, positions)
    np.maximum.at(last, numbers, positions)
    return first, last


def _label(dtype: pl.DataType) -> pl.Expr:
    least = pl.col("least")
    most = pl.col("most")
    if dtype == pl.String:
        of_several = pl.format("({} other levels)", "n_values")
    else:
        of_several = pl.format("{} to {}", spelled(least, dtype), spelled(most, dtype))
    if dtype.is_float():
        short = pl.format("{} to {}", _shortened(least, dtype), _shortened(most, dtype))
        of_several = pl.when(short.is_unique().all().over("cell")).then(short).otherwise(of_several)
    return pl.when(pl.col("n_values") > 1).then(of_several).otherwise(spelled(least, dtype))


def _shortened(bound: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    is_long = bound.abs() >= 10**_BOUND_DIGITS
    return spelled(pl.when(is_long).then(bound.round()).otherwise(bound.round_sig_figs(_BOUND_DIGITS)), dtype)
