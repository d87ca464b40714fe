"""Sums terms for each member, in Polars, with the same bits however the work was cut.

Polars' group sums vary from one call to the next. So each stretch is summed by itself, in a way that only its length
decides, and a group's stretches are added up in the order in which they are stored.
"""

from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import cast

import numpy as np
import polars as pl
import pyarrow as pa

from modelrank.core.positions import Floats, Ints, starts_of
from modelrank.read.formats.arrow import imported
from modelrank.stats.sums import Sum

_LONG_STRETCH = 4096


class Totals:
    def __init__(self, sums: Mapping[str, Sum], n_members: int) -> None:
        self._sums = sums
        self.values = {name: np.full(n_members, each.of_no_rows) for name, each in sums.items()}

    def terms(self, columns: Collection[str]) -> dict[str, pl.Expr]:
        """Each row's term of the sums that these columns allow."""
        return {
            name: term_of(each, "sample_weight" in columns)
            for name, each in self._sums.items()
            if each.reads.issubset(columns)
        }

    def add(self, rows: pl.DataFrame, members: Ints, lengths: Ints) -> None:
        """`rows` holds a stretch of the given length for each of the members."""
        self.add_terms(rows.select_seq(**self.terms(rows.columns)), members, lengths)

    def add_terms(self, terms: pl.DataFrame, members: Ints, lengths: Ints) -> None:
        columns = [column.rechunk() for column in terms if column.name in self._sums]
        for column, of_stretches in zip(columns, self._of_stretches(columns, lengths), strict=True):
            combine = np.fmax if self._sums[column.name].is_peak else np.add
            combine.at(self.values[column.name], members, of_stretches)

    def _of_stretches(self, columns: list[pl.Series], lengths: Ints) -> Floats:
        """A row for each column. A long stretch is worth a call of its own, and the short ones share one."""
        is_long = lengths >= _LONG_STRETCH
        found = np.zeros((len(columns), len(lengths)))
        if not is_long.all():
            found[:] = self._as_lists(columns, lengths)
        starts = starts_of(lengths)
        for stretch in np.flatnonzero(is_long).tolist():
            for place, column in enumerate(columns):
                terms = column.slice(int(starts[stretch]), int(lengths[stretch]))
                total = terms.max() if self._sums[column.name].is_peak else terms.sum()
                found[place, stretch] = cast(float, total)
        return found

    def _as_lists(self, columns: list[pl.Series], lengths: Ints) -> list[np.ndarray]:
        offsets = pa.array(np.append(0, np.cumsum(lengths)))
        lists = {each.name: imported(pa.LargeListArray.from_arrays(offsets, each.to_arrow())) for each in columns}
        reduced = pl.DataFrame(lists).select_seq(
            pl.col(name).list.max() if self._sums[name].is_peak else pl.col(name).list.sum() for name in lists
        )
        return [column.to_numpy() for column in reduced]


@lru_cache(maxsize=1024)
def term_of(each: Sum, has_weights: bool) -> pl.Expr:
    weight = pl.col("sample_weight")
    if each.is_count:
        return (each.term & (weight > 0) if has_weights else each.term).fill_null(False)
    if each.is_truth:  # Polars is slow to make a number of it
        return pl.when(each.term, weight > 0).then(weight).otherwise(0.0) if has_weights else each.term.fill_null(False)
    term = each.term.cast(pl.Float64)
    if has_weights:
        term = pl.when(weight > 0).then(term * weight if each.is_weighted else term)
    return term.fill_null(each.of_no_rows)
