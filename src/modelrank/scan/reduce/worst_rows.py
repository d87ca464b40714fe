"""Keeps each member's largest loss on one row, and that row's id where it is over half of the member's loss."""

import numpy as np
import polars as pl

from modelrank.core.positions import Floats, as_array, per_row, starts_of
from modelrank.read.ids.convert import as_text
from modelrank.scan.match.matched import Matched
from modelrank.scan.match.reference import References

_UNKNOWN = -1


class WorstRows:
    def __init__(self, n_members: int) -> None:
        self.losses = np.zeros(n_members)
        self._positions = np.full(n_members, _UNKNOWN)

    def add(self, losses: Floats, matched: Matched, totals_so_far: Floats) -> None:
        """`totals_so_far` include this batch. A row under half of that total is under half of the last one too."""
        batch = matched.batch
        peaks = np.maximum.reduceat(losses, starts_of(batch.lengths))
        np.maximum.at(self.losses, batch.members, peaks)
        dominates = 2 * peaks > totals_so_far[batch.members]
        if dominates.any():
            rows = np.flatnonzero(losses == per_row(np.where(dominates, peaks, np.nan), batch.lengths))
            stretches = np.searchsorted(starts_of(batch.lengths), rows, "right") - 1
            self._positions[batch.members[stretches]] = as_array(matched.positions)[rows]

    def ids(self, references: References, totals: Floats) -> pl.Series:
        """As text. Null where no row dominates."""
        members = np.flatnonzero((self._positions != _UNKNOWN) & (2 * self.losses > totals))
        found = pl.Series(dtype=pl.String).clear(len(totals))
        if not len(members):
            return found
        keys = pl.DataFrame([as_text(key) for key in references.keys.at(self._positions[members])])
        return found.scatter(members, keys.select(pl.concat_str(pl.all(), separator="/")).to_series())
