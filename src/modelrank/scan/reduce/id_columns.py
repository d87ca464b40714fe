"""What the values of an id column are, in each reference by itself: times, numbers, or neither."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import polars as pl

from modelrank.core.positions import Floats, Ints, Mask, counts_in, starts_of
from modelrank.read.ids.order import are_times, as_numbers, as_times
from modelrank.scan.match.reference import References
from modelrank.scan.reduce.id_ranks import id_ranks


class IdColumn:
    """A *value* is a distinct id of one reference, its *owner*. Values are listed by rank."""

    def __init__(self, ids: pl.Series, references: References) -> None:
        self.is_cluster = ids.name == "cluster"
        self.is_duration = ids.dtype == pl.Duration
        self.ranks = id_ranks(ids, references)
        self.n_values = self.ranks.n_distinct
        self._ids = ids
        self._sizes = references.sizes

    @cached_property
    def owners(self) -> Ints:
        return np.repeat(np.arange(len(self.n_values)), self.n_values)

    @cached_property
    def has_next(self) -> Mask:
        """For each value, whether its owner has a greater one."""
        has_next: Mask = np.diff(self.owners, append=-1) == 0
        return has_next

    @cached_property
    def n_rows(self) -> Ints:
        """For each reference, those that have weight."""
        has_weight = self.ranks.has_weight
        return self._sizes if has_weight is None else counts_in(has_weight, self._sizes)

    @cached_property
    def reads_as_times(self) -> Mask:
        """For each reference. Years count too, though they could be any numbers."""
        known = self._read(lambda ids, _: are_times(ids).cast(pl.Float64).replace(0, None))
        if known is None:
            return np.zeros(len(self.n_values), dtype=bool)
        are_all_times: Mask = self.count(np.isnan(known)) == 0
        return are_all_times & (self.n_values > 0)

    @cached_property
    def times(self) -> Floats | None:
        """NaN for a value that is no time."""
        return self._read(as_times)

    @cached_property
    def numbers(self) -> Floats | None:
        return self._read(lambda ids, _: as_numbers(ids))

    @cached_property
    def durations(self) -> Floats | None:
        """In milliseconds."""
        return self._read(lambda ids, _: ids.dt.total_milliseconds().cast(pl.Float64)) if self.is_duration else None

    def first_of(self, values: Floats) -> Floats:
        """What each reference's first value has. NaN if it has no value."""
        has_values = self.n_values > 0
        found = np.full(len(has_values), np.nan)
        found[has_values] = values[starts_of(self.n_values)[has_values]]
        return found

    def first_ids(self, references: Ints) -> pl.Series:
        """Of references that have a value."""
        return self._ids[self.ranks.row_of_value[starts_of(self.n_values)[references]]]

    def count(self, holds: Mask) -> Ints:
        """Of how many of each reference's values something holds."""
        return np.bincount(self.owners[holds], minlength=len(self.n_values))

    def _read(self, reader: Callable[[pl.Series, pl.Series], pl.Series]) -> Floats | None:
        """None where no reference's first value can be read, which saves a look at millions of other ids."""
        has_values = self.n_values > 0
        firsts = self.first_ids(np.flatnonzero(has_values))
        if not reader(firsts, pl.Series(np.flatnonzero(has_values))).count():
            return None
        values = self._ids if self.ranks.ranks is None else self._ids[self.ranks.row_of_value]
        return reader(values, pl.Series(self.owners)).to_numpy()
