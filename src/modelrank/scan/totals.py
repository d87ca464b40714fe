"""Sums terms over runs of rows, in Polars, with the same bits however the work was cut.

Polars' group sums differ from run to run. So each run is summed by itself, in a way that only its length decides,
and a group's runs are added up in the order in which they are stored.
"""

from collections.abc import Collection, Mapping
from functools import lru_cache

import numpy as np
import polars as pl
import pyarrow as pa

from modelrank.read.formats.arrow import imported
from modelrank.scan.runs import Floats, Ints, starts_of
from modelrank.stats.sums import Sum

_LONG_RUN = 4096


class Totals:
    def __init__(self, sums: Mapping[str, Sum], n_groups: int) -> None:
        self._sums = sums
        self.values = {name: np.full(n_groups, -np.inf if each.is_peak else 0.0) for name, each in sums.items()}

    def terms(self, columns: Collection[str]) -> dict[str, pl.Expr]:
        """Each row's term of the sums that these columns allow."""
        return {
            name: _term(each, "sample_weight" in columns)
            for name, each in self._sums.items()
            if each.reads.issubset(columns)
        }

    def add(self, rows: pl.DataFrame, members: Ints, lengths: Ints) -> None:
        """`rows` holds a run of the given length for each of the members."""
        self.add_terms(rows.select(**self.terms(rows.columns)), members, lengths)

    def add_terms(self, terms: pl.DataFrame, members: Ints, lengths: Ints) -> None:
        columns = [column.rechunk() for column in terms if column.name in self._sums]
        for column, of_runs in zip(columns, self._of_runs(columns, lengths), strict=True):
            (np.fmax if self._sums[column.name].is_peak else np.add).at(self.values[column.name], members, of_runs)

    def _of_runs(self, columns: list[pl.Series], lengths: Ints) -> Floats:
        """A long run is worth a call of its own. The short ones become lists, and are summed in one."""
        starts, is_long = starts_of(lengths), lengths >= _LONG_RUN
        is_peak = {column.name: self._sums[column.name].is_peak for column in columns}
        found = np.zeros((len(columns), len(lengths)))
        if not is_long.all():
            offsets = pa.array(np.append(starts, lengths.sum()))
            lists = pl.DataFrame(
                {each.name: imported(pa.LargeListArray.from_arrays(offsets, each.to_arrow())) for each in columns}
            )
            reduced = lists.select(
                pl.col(name).list.max() if peak else pl.col(name).list.sum() for name, peak in is_peak.items()
            )
            found[:] = [column.to_numpy() for column in reduced]
        for run in np.flatnonzero(is_long).tolist():
            parts = (column.slice(int(starts[run]), int(lengths[run])) for column in columns)
            found[:, run] = np.array([part.max() if is_peak[part.name] else part.sum() for part in parts])
        return found


@lru_cache(maxsize=1024)
def _term(of: Sum, has_weights: bool) -> pl.Expr:
    weight = pl.col("sample_weight")
    if of.is_count:
        return (of.term & (weight > 0) if has_weights else of.term).fill_null(False)
    term = of.term.cast(pl.Float64)
    if has_weights:
        term = pl.when(weight > 0).then(term * weight if of.is_weighted else term)
    return term.fill_null(-np.inf if of.is_peak else 0.0)
