"""Sums terms over runs of rows, in Polars, with the same bits however the work was cut.

Polars' group sums differ from run to run. So each run's terms become one list, whose sum depends on that list
alone, and a group's runs are added up in the order in which they are stored.
"""

from collections.abc import Mapping

import numpy as np
import polars as pl

from modelrank.model.sums import Sum
from modelrank.scan.runs import Ints


class Totals:
    def __init__(self, sums: Mapping[str, Sum], n_groups: int) -> None:
        self._sums = sums
        self._terms: dict[tuple[str, ...], dict[str, pl.Expr]] = {}
        self.values = {name: np.full(n_groups, -np.inf if each.is_peak else 0.0) for name, each in sums.items()}

    def add(self, rows: pl.DataFrame, members: Ints, lengths: Ints) -> None:
        """`rows` holds a run of the given length for each of the members."""
        columns = tuple(rows.columns)
        if columns not in self._terms:
            self._terms[columns] = {
                name: _term(each, "sample_weight" in columns)
                for name, each in self._sums.items()
                if each.reads.issubset(columns)
            }
        terms = self._terms[columns]
        if len(lengths) == 1:
            lists = rows.lazy().select(**{name: term.implode() for name, term in terms.items()})
        else:
            runs = pl.Series(np.repeat(np.arange(len(lengths), dtype=np.uint32), lengths)).set_sorted()
            lists = rows.lazy().select(run=runs, **terms).group_by("run", maintain_order=True).agg(*terms)
        reduced = (pl.col(name).list.max() if self._sums[name].is_peak else pl.col(name).list.sum() for name in terms)
        for column in lists.select(reduced).collect(engine="in-memory"):
            combine = np.fmax if self._sums[column.name].is_peak else np.add
            combine.at(self.values[column.name], members, column.to_numpy())


def _term(of: Sum, has_weights: bool) -> pl.Expr:
    term, weight, nothing = of.term.cast(pl.Float64), pl.col("sample_weight"), -np.inf if of.is_peak else 0.0
    if has_weights:
        term = pl.when(weight > 0).then(term * weight if of.is_weighted else term)
    return term.fill_null(nothing)
