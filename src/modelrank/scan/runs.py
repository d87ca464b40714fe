"""Arithmetic on runs of consecutive rows, so that no Python loop runs per candidate."""

import numpy as np
from numpy.typing import NDArray

from modelrank.read.table import Rows

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


def starts_of(lengths: Ints) -> Ints:
    return np.cumsum(lengths) - lengths


def spanned(starts: Ints, lengths: Ints) -> Rows:
    """The rows of all runs in turn: a slice, which copies nothing, where each run follows the one before."""
    shifts = starts - starts_of(lengths)
    first, total = int(starts[0]), int(lengths.sum())
    if (shifts == first).all():
        return slice(first, first + total)
    rows = np.repeat(shifts, lengths)
    rows += np.arange(total)
    return rows


def as_array(rows: Rows) -> Ints:
    return np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows


def run_sums(values: Floats, lengths: Ints) -> Floats:
    """Pairwise sums in a fixed order. Polars' group sums differ in their last bits from run to run."""
    return np.add.reduceat(values, starts_of(lengths))
