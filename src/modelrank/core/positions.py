"""Arithmetic on stretches of consecutive rows, so that no Python loop runs for each candidate."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Rows = slice | Ints
Scalar = TypeVar("Scalar", bound=np.generic)

_WORTH_A_COPY = 200  # rows in a stretch


def starts_of(lengths: Ints) -> Ints:
    """Where stretches start that are laid end to end. Lengths [3, 2, 4] give [0, 3, 5]."""
    return np.add.accumulate(lengths) - lengths


def places_within(lengths: Ints) -> Ints:
    """Each row's place in its own stretch. Lengths [3, 2] give [0, 1, 2, 0, 1]."""
    return np.arange(lengths.sum()) - np.repeat(starts_of(lengths), lengths)


def starts_of_equals(values: np.ndarray) -> Ints:
    """Where each stretch of equal values starts. [7, 7, 2, 7] gives [0, 2, 3]."""
    changes = np.flatnonzero(values[1:] != values[:-1])
    return np.append(0, changes + 1)


def counts_in(holds: Mask, lengths: Ints) -> Ints:
    """How many rows of each stretch hold. [True, False, True, True] in lengths [3, 1] gives [2, 1]."""
    return np.add.reduceat(holds, starts_of(lengths), dtype=np.int64)


def per_row(of_stretches: NDArray[Scalar], lengths: Ints) -> NDArray[Scalar]:
    """Each stretch's value on each of its rows. Where all have one value, this takes no memory."""
    if (of_stretches == of_stretches[0]).all():
        return np.broadcast_to(of_stretches[0], int(lengths.sum()))
    return np.repeat(of_stretches, lengths)


@dataclass(frozen=True)
class Stretches:
    """Some rows of an array, stretch after stretch."""

    starts: Ints
    lengths: Ints

    @cached_property
    def rows(self) -> Rows:
        """Starts [5, 0] and lengths [2, 3] give [5, 6, 0, 1, 2]. Stretches that adjoin give a slice."""
        if self._adjoin():
            return slice(int(self.starts[0]), int(self.starts[-1] + self.lengths[-1]))
        shifts = self.starts - starts_of(self.lengths)
        rows = np.repeat(shifts, self.lengths)
        rows += np.arange(len(rows))
        return rows

    def taken_from(self, values: NDArray[Scalar]) -> NDArray[Scalar]:
        """Copying long stretches one by one is quicker than listing their rows."""
        if self.lengths.mean() <= _WORTH_A_COPY or self._adjoin():
            return taken(values, self.rows)
        stops = self.starts + self.lengths
        bounds = zip(self.starts.tolist(), stops.tolist(), strict=True)
        return np.concatenate([values[start:stop] for start, stop in bounds])

    def _adjoin(self) -> bool:
        stops = self.starts + self.lengths
        return bool((self.starts[1:] == stops[:-1]).all())


Positions = Rows | Stretches


def as_rows(positions: Positions) -> Rows:
    return positions.rows if isinstance(positions, Stretches) else positions


def as_array(positions: Positions) -> Ints:
    rows = as_rows(positions)
    return np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows


def taken(values: NDArray[Scalar], positions: Positions) -> NDArray[Scalar]:
    if isinstance(positions, Stretches):
        return positions.taken_from(values)
    return values[positions] if isinstance(positions, slice) else values.take(positions)
