"""Arithmetic on runs of consecutive rows, so that no Python loop runs per candidate."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from modelrank.read.formats.table import Rows

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Scalar = TypeVar("Scalar", bound=np.generic)

BLOCK_ROWS = 1 << 18
_LONG_SPAN = 200


def starts_of(lengths: Ints) -> Ints:
    return np.add.accumulate(lengths) - lengths


@dataclass(frozen=True)
class Spans:
    """The rows of several long runs in turn. Copying them run by run is quicker than listing each row."""

    starts: Ints
    lengths: Ints

    @cached_property
    def rows(self) -> Ints:
        rows = np.repeat(self.starts - starts_of(self.lengths), self.lengths)
        rows += np.arange(len(rows))
        return rows


Positions = Rows | Spans


def spans(starts: Ints, lengths: Ints) -> slice | Spans:
    """A slice, which copies nothing, where each run follows the one before."""
    if len(starts) == 1 or (starts[1:] == (starts + lengths)[:-1]).all():
        return slice(int(starts[0]), int(starts[-1] + lengths[-1]))
    return Spans(starts, lengths)


def as_rows(positions: Positions) -> Rows:
    return positions.rows if isinstance(positions, Spans) else positions


def spanned(starts: Ints, lengths: Ints) -> Rows:
    return as_rows(spans(starts, lengths))


def as_array(positions: Positions) -> Ints:
    rows = as_rows(positions)
    return np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows


def taken(values: NDArray[Scalar], positions: Positions) -> NDArray[Scalar]:
    if isinstance(positions, Spans) and positions.lengths.mean() > _LONG_SPAN:
        ends = positions.starts + positions.lengths
        return np.concatenate(
            [values[start:end] for start, end in zip(positions.starts.tolist(), ends.tolist(), strict=True)]
        )
    rows = as_rows(positions)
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
