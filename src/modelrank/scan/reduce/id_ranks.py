"""Puts the distinct values of an id column in their natural order, for each reference by itself."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from numpy.typing import NDArray

from modelrank.core.positions import Ints, Mask, Scalar, counts_in, starts_of
from modelrank.read.ids.order import sort_keys
from modelrank.scan.match.reference import References

_MOST_CELLS_PER_ROW = 4


@dataclass(frozen=True)
class IdRanks:
    """The values are numbered through all references: ids [b, a, b] and [c, a] get the ranks [1, 0, 1] and [3, 2]."""

    n_distinct: Ints
    """For each reference. Rows of weight 0 add no value."""
    ranks: NDArray[np.uint32] | None
    """Of each row that has weight. None where that is the row's own position."""
    has_weight: Mask | None = None

    @cached_property
    def of_rows(self) -> NDArray[np.uint32]:
        """The rank of each row that has weight."""
        return np.arange(self.n_distinct.sum(), dtype=np.uint32) if self.ranks is None else self.ranks

    @cached_property
    def row_of_value(self) -> NDArray[np.uint32]:
        """The position of some row that has the value."""
        if self.ranks is None:
            return self.of_rows
        rows = np.empty(self.n_distinct.sum(), dtype=np.uint32)
        rows[self.of_rows] = np.arange(len(self.of_rows), dtype=np.uint32)
        return rows if self.has_weight is None else np.flatnonzero(self.has_weight).astype(np.uint32)[rows]

    def on_rows(self, of_values: NDArray[Scalar]) -> NDArray[Scalar]:
        """Gives each row what its value has, and a row of weight 0 a zero."""
        weighted = of_values if self.ranks is None else of_values.take(self.ranks)
        if self.has_weight is None:
            return weighted
        found = np.zeros(len(self.has_weight), dtype=of_values.dtype)
        found[self.has_weight] = weighted
        return found


def id_ranks(ids: pl.Series, references: References) -> IdRanks:
    if ids.dtype == pl.Binary:
        with suppress(pl.exceptions.PolarsError):  # bytes that are no text, such as UUIDs, keep their own order
            ids = ids.cast(pl.String)
    sizes = references.sizes
    has_weight = references.has_weight
    if has_weight is None and ids.name == references.keys.rising:
        return IdRanks(sizes, None)
    rows = pl.DataFrame({"owner": np.repeat(np.arange(len(sizes), dtype=np.uint32), sizes), "id": ids})
    if has_weight is not None:
        rows = rows.filter(has_weight)
    ranks = _ranks(rows) if references.keys.is_whole_key(ids) else ranks_of_repeated(rows)
    n_rows = sizes if has_weight is None else counts_in(has_weight, sizes)
    return IdRanks(_n_distinct(ranks, n_rows), ranks, has_weight)


def ranks_of_repeated(rows: pl.DataFrame) -> NDArray[np.uint32]:
    """Of each `id` within its `owner`, and on from those of the owner before. Owners are numbered from 0."""
    ids = rows["id"]
    if ids.dtype == pl.String:
        return _ranks_of_repeated_text(rows)
    if _is_in_order(rows):
        return _ranks_of_sorted(rows)
    # Series share their dates, so a table of all owners and ids is small, and needs no sorting.
    distinct = ids.unique().sort()
    owners = rows["owner"].to_numpy()
    n_cells = len(distinct) * (int(owners.max()) + 1)
    if ids.has_nulls() or n_cells > _MOST_CELLS_PER_ROW * rows.height or 2 * len(distinct) > rows.height:
        return _ranks(rows)
    cells = owners.astype(np.int64) * len(distinct) + distinct.search_sorted(ids).to_numpy()
    is_used = np.zeros(n_cells, dtype=bool)
    is_used[cells] = True
    ranks: NDArray[np.uint32] = np.cumsum(is_used, dtype=np.uint32)[cells] - np.uint32(1)
    return ranks


def _n_distinct(ranks: NDArray[np.uint32], n_rows: Ints) -> Ints:
    """Each reference's ranks start where those of the one before end."""
    n_distinct = np.zeros(len(n_rows), dtype=np.int64)
    has_rows = n_rows > 0
    if has_rows.any():
        last_ranks = np.maximum.reduceat(ranks, starts_of(n_rows[has_rows]))
        n_distinct[has_rows] = np.diff(last_ranks.astype(np.int64), prepend=-1)
    return n_distinct


def _ranks_of_repeated_text(rows: pl.DataFrame) -> NDArray[np.uint32]:
    """Text is slow to order, so each value is looked at once."""
    values = rows.unique()
    values = values.with_columns(rank=_ranks(values))
    return rows.join(values, ["owner", "id"], "left", nulls_equal=True, maintain_order="left")["rank"].to_numpy()


def _ranks(rows: pl.DataFrame) -> NDArray[np.uint32]:
    if not _is_in_order(rows):
        keys = [rows["owner"], *sort_keys(rows["id"], rows["owner"])]
        frame = pl.DataFrame({str(place): key for place, key in enumerate(keys)})
        order = frame.select(pl.arg_sort_by(frame.columns, nulls_last=True)).to_series()
        ranks = np.empty(rows.height, dtype=np.uint32)
        ranks[order.to_numpy()] = _ranks_of_sorted(rows[order])
        return ranks
    return _ranks_of_sorted(rows)


def _is_in_order(rows: pl.DataFrame) -> bool:
    if rows["id"].dtype == pl.String:
        return False
    owners, ids = rows["owner", "id"]
    goes_on = (owners[1:] > owners[:-1]) | ((owners[1:] == owners[:-1]) & (ids[1:] >= ids[:-1]))
    return goes_on.all(ignore_nulls=False) is True


def _ranks_of_sorted(rows: pl.DataFrame) -> NDArray[np.uint32]:
    is_new = rows["id"][1:].ne_missing(rows["id"][:-1]) | (rows["owner"][1:] != rows["owner"][:-1])
    ranks = np.zeros(rows.height, dtype=np.uint32)
    np.cumsum(is_new.to_numpy(), out=ranks[1:])
    return ranks
