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

BATCH_ROWS = 1 << 19

# glibc keeps freed memory only up to twice the largest block that it has seen freed (see mallopt(3)).
# Without one such block, each batch's temporary arrays would be faulted in from the kernel anew.
np.empty(16 << 20, dtype=np.uint8)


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


def blocks(sizes: Ints) -> Iterator[tuple[Rows, Ints, Ints]]:
    """Walks runs of these sizes in blocks: the rows, which runs they belong to, and how many to each.

    A long run is cut at fixed offsets of its own, so its sums do not depend on its neighbours.
    """
    n_parts = -(-sizes // BATCH_ROWS)
    runs = np.repeat(np.arange(len(sizes)), n_parts)
    offsets = (np.arange(len(runs)) - starts_of(n_parts)[runs]) * BATCH_ROWS
    starts = starts_of(sizes)[runs] + offsets
    lengths = np.minimum(sizes[runs] - offsets, BATCH_ROWS)
    for parts in np.split(np.arange(len(starts)), np.flatnonzero(np.diff(starts // BATCH_ROWS)) + 1):
        yield spanned(starts[parts], lengths[parts]), runs[parts], lengths[parts]


def run_sums(values: Floats, lengths: Ints) -> Floats:
    """Pairwise sums in a fixed order. Polars' group sums differ in their last bits from run to run."""
    return np.add.reduceat(values, starts_of(lengths))
