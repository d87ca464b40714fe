"""Where each group's rows lie. A *group* is the rows of one candidate in one split."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from modelrank.core.positions import Ints, Stretches, starts_of
from modelrank.core.roles import VALUE_ROLES
from modelrank.read.binding import BoundPiece


@dataclass(frozen=True)
class Layout:
    pieces: Sequence[BoundPiece]
    is_interleaved: Sequence[bool]
    """For each piece, whether its rows must be reordered to make its stretches."""
    stretches: pl.DataFrame
    """`piece`, `start` and `length` of all stretches, group after group."""
    n_stretches: Ints
    """Of each group."""

    @cached_property
    def n_rows(self) -> Ints:
        """Of each group."""
        return np.add.reduceat(self.stretches["length"].to_numpy(), self._first_stretch, dtype=np.int64)

    @cached_property
    def piece_rows(self) -> Ints:
        return np.array([piece.n_rows for piece in self.pieces])

    @cached_property
    def roles(self) -> frozenset[str]:
        """The values that some table has. A table that lacks one of them has its default."""
        given = {role for role in VALUE_ROLES if any(piece.binding.has(role) for piece in self.pieces)}
        return frozenset({"y", *given})

    def stretches_of(self, groups: Ints) -> pl.DataFrame:
        """Group after group."""
        return self.stretches[Stretches(self._first_stretch[groups], self.n_stretches[groups]).rows]

    def largest_over_pieces(self, of_pieces: np.ndarray) -> np.ndarray:
        """For each group, the largest value among the pieces that hold its rows."""
        of_stretches = of_pieces[self.stretches["piece"].to_numpy()]
        return np.maximum.reduceat(of_stretches, self._first_stretch)

    @cached_property
    def _first_stretch(self) -> Ints:
        return starts_of(self.n_stretches)
