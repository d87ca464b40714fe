"""Where each group's rows lie. A *group* is the rows of one candidate in one split."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from modelrank.core.positions import Ints, Rows, Stretches, starts_of, taken
from modelrank.core.roles import VALUE_ROLES
from modelrank.read.binding import BoundPiece
from modelrank.read.catalog.stretches import Reordering


@dataclass(frozen=True)
class Layout:
    pieces: Sequence[BoundPiece]
    reorderings: Sequence[Reordering | None]
    """For each piece, unless its stretches lie as they are stored."""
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
        return self.stretches[self._rows_of(groups)]

    def pieces_of(self, groups: Ints) -> Ints:
        """The piece of each of those stretches."""
        return taken(self.stretches["piece"].to_numpy(), self._rows_of(groups))

    def parts_of(self, groups: Ints) -> tuple[Ints, Ints]:
        """The part in which each of those stretches starts, and each part's rows, were a piece's parts of one size."""
        n_parts = np.array(
            [1 if order else piece.loaded.n_parts for piece, order in zip(self.pieces, self.reorderings, strict=True)]
        )
        part_rows = -(-self.piece_rows // n_parts)
        pieces, starts = (column.to_numpy() for column in self.stretches["piece", "start"][self._rows_of(groups)])
        return starts_of(n_parts)[pieces] + starts // part_rows[pieces], np.repeat(part_rows, n_parts)

    def largest_over_pieces(self, of_pieces: np.ndarray) -> np.ndarray:
        """For each group, the largest value among the pieces that hold its rows."""
        of_stretches = of_pieces[self.stretches["piece"].to_numpy()]
        return np.maximum.reduceat(of_stretches, self._first_stretch)

    def _rows_of(self, groups: Ints) -> Rows:
        return Stretches(self._first_stretch[groups], self.n_stretches[groups]).rows

    @cached_property
    def _first_stretch(self) -> Ints:
        return starts_of(self.n_stretches)
