"""Puts the rows of each cell in order of a value, and says how much of the cell's weight comes before each."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from modelrank.core.positions import Floats, Ints, Mask, starts_of_equals
from modelrank.scan.leaders.side_by_side import Rows

N_BANDS = 10
_ALL_BUT_THE_SIGN = (1 << 63) - 1
_UNIT_BITS = 58  # so that N_BANDS times twice a cell's units fits into 63 bits


@dataclass(frozen=True)
class Order:
    """Weights are counted in whole *units*. Sums of those are exact, whatever the order or the neighbouring cells."""

    rows: Rows
    noise: float
    """The relative difference up to which values are equal."""

    @cached_property
    def units(self) -> Ints:
        _, exponents = np.frexp(self.rows.sums(self.rows.weight))
        units: Ints = np.ldexp(self.rows.weight, self.rows.per_row(_UNIT_BITS - exponents)).round().astype(np.int64)
        return units

    @cached_property
    def totals(self) -> Ints:
        """On each row, the units of its cell."""
        return self.rows.per_row(self.rows.sums(self.units))

    def balances(self, values: Floats) -> Ints:
        """For each row, the units of its cell that have lower values, less those that have higher ones.

        With a unit on each row, the values [5, 1, 5, 9] give [0, -3, 0, 3].
        """
        order = sorted_within(values, self.rows)
        ends_a_tie = self._ends_a_tie(values[order])
        # The running sum overflows from cell to cell, which leaves its differences right.
        running = np.cumsum(self.units if self.rows.weigh_alike else self.units[order])
        ends = running[self.rows.starts + self.rows.sizes - 1]
        up_to_tie_end = running[ends_a_tie]
        del running
        twice_middles = np.append(0, up_to_tie_end[:-1]) + up_to_tie_end
        in_order = np.repeat(twice_middles, np.diff(np.flatnonzero(ends_a_tie), prepend=-1))
        in_order -= self.rows.per_row(np.append(0, ends[:-1]) + ends)
        balances = np.empty_like(in_order)
        balances[order] = in_order
        return balances

    def _ends_a_tie(self, ordered: Floats) -> Mask:
        """Values that differ by noise alone are a tie. A long chain of near values is not, since its ends differ."""
        ends = np.append(~self._are_near(ordered[:-1], ordered[1:]), True)
        ends[self.rows.starts[1:] - 1] = True
        near = np.flatnonzero((ordered[:-1] != ordered[1:]) & ~ends[:-1])
        if len(near):
            lasts = np.append(-1, np.flatnonzero(ends))
            tie = np.searchsorted(lasts, near)
            ends[near] = ~self._are_near(ordered[lasts[tie - 1] + 1], ordered[lasts[tie]])
        return ends

    def _are_near(self, lower: Floats, higher: Floats) -> Mask:
        reach = np.abs(lower)
        reach *= self.noise
        reach += lower
        return higher <= reach


def bands_of(balances: Ints, totals: Ints) -> Ints:
    """The band, from 0, that holds the middle of a value's weight. Balances [-3, 0, 3] of 4 units give [1, 5, 8]."""
    bands: Ints = (balances + totals) * N_BANDS // (2 * totals)
    return np.minimum(bands, N_BANDS - 1)


def sorted_within(values: np.ndarray, rows: Rows) -> Ints:
    """Values [5, 1, 9, 3, 2] in cells of 2 and 3 rows give [1, 0, 4, 3, 2]. Cells of one size are sorted at once."""
    if len(rows.sizes) == 1 and values.dtype == np.float64:
        rough = _roughly_sorted(values)
        return rough[np.argsort(values[rough], kind="stable")]  # which is quick on what is nearly in order
    if (rows.sizes == rows.sizes[0]).all():
        as_matrix = np.argsort(values.reshape(len(rows.sizes), -1))
        as_matrix += rows.starts[:, None]
        return as_matrix.ravel()
    order = np.empty(len(values), dtype=np.int64)
    by_size = np.argsort(rows.sizes)
    for cells in np.split(by_size, starts_of_equals(rows.sizes[by_size])[1:]):
        starts = rows.starts[cells, None]
        positions = starts + np.arange(rows.sizes[cells[0]])
        order[positions] = starts + np.argsort(values[positions])
    return order


def _roughly_sorted(values: Floats) -> Ints:
    """The rows in order of their values' leading bits. The last bits carry the row, since sort beats argsort."""
    row_bits = (1 << len(values).bit_length()) - 1
    keys = values.view(np.int64) & ~row_bits
    keys |= np.arange(len(values))
    keys ^= (keys >> 63) & (_ALL_BUT_THE_SIGN & ~row_bits)  # the bits of negative floats count the other way
    keys.sort()
    keys &= row_bits
    return keys
