"""Arithmetic on runs of consecutive rows, so that no Python loop runs per candidate."""

from collections.abc import Iterator
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from modelrank.read.table import Rows

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Scalar = TypeVar("Scalar", bound=np.generic)

BLOCK_ROWS = 1 << 19


def starts_of(lengths: Ints) -> Ints:
    return np.add.accumulate(lengths) - lengths


def spanned(starts: Ints, lengths: Ints) -> Rows:
    """The rows of all runs in turn: a slice, which copies nothing, where each run follows the one before."""
    if len(starts) == 1:
        return slice(int(starts[0]), int(starts[0] + lengths[0]))
    shifts = starts - starts_of(lengths)
    first, total = int(starts[0]), int(lengths.sum())
    if (shifts == first).all():
        return slice(first, first + total)
    rows = np.repeat(shifts, lengths)
    rows += np.arange(total)
    return rows


def as_array(rows: Rows) -> Ints:
    return np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows


def taken(values: NDArray[Scalar], rows: Rows) -> NDArray[Scalar]:
    return values[rows] if isinstance(rows, slice) else values.take(rows)


def per_row(of_runs: NDArray[Scalar], lengths: Ints) -> NDArray[Scalar]:
    """Each run's value on each of its rows. Where all runs have one value, this takes no memory."""
    if (of_runs == of_runs[0]).all():
        return np.broadcast_to(of_runs[0], int(lengths.sum()))
    return np.repeat(of_runs, lengths)


def blocks(starts: Ints, sizes: Ints) -> Iterator[tuple[Rows, Ints, Ints]]:
    """Walks runs in blocks: the rows, which runs they belong to, and how many to each.

    A long run is cut at fixed offsets of its own, so its sums do not depend on its neighbours.
    """
    n_parts = -(-sizes // BLOCK_ROWS)
    runs = np.repeat(np.arange(len(sizes)), n_parts)
    offsets = (np.arange(len(runs)) - starts_of(n_parts)[runs]) * BLOCK_ROWS
    lengths = np.minimum(sizes[runs] - offsets, BLOCK_ROWS)
    for parts in np.split(np.arange(len(runs)), np.flatnonzero(np.diff(starts_of(lengths) // BLOCK_ROWS)) + 1):
        yield spanned(starts[runs[parts]] + offsets[parts], lengths[parts]), runs[parts], lengths[parts]
