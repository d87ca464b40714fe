"""Gives a figure the rows of each segment's *leaders*, the few candidates that a review looks at, side by side."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from modelrank.core.positions import as_array, places_within, starts_of_equals
from modelrank.core.workers import Workers
from modelrank.read.catalog.layout import Layout
from modelrank.read.formats.table import Handles
from modelrank.scan.match.matched import matched_batches
from modelrank.scan.match.reference import References
from modelrank.scan.plan.tasks import Pass, Task
from modelrank.scan.reduce.predictions import with_predictions

_BYTES_PER_ROW = 100


@dataclass(frozen=True)
class SideBySide:
    """The leaders of some whole segments."""

    rows: pl.DataFrame
    """The rows that have weight, cell by cell: `cell`, `y`, `sample_weight`, `exposure`, and `fitted_0`, `fitted_1`…"""
    leaders: pl.DataFrame
    """For each leader, its `cell`, its `group`, and the `column` that holds its predictions."""


Figure = Callable[[SideBySide], pl.DataFrame]
"""Gives rows of its own kind, each with the `group` that it is about."""


def of_leaders(
    figures: Mapping[str, Figure], leaders: pl.DataFrame, layout: Layout, workers: Workers
) -> dict[str, pl.DataFrame]:
    """Each figure's table, from one pass. `leaders` has a row of the tallies for each."""
    reading = Pass("Reading the leaders' rows", _Work(figures), _BYTES_PER_ROW, keeps_cells_whole=True)
    found = reading.over(leaders, layout, workers)
    return {name: found[name].explode(empty_as_null=False).struct.unnest() for name in figures}


@dataclass(frozen=True)
class _Work:
    figures: Mapping[str, Figure]
    __name__ = "of_leaders"

    def __call__(self, task: Task) -> pl.DataFrame:
        """One row, with each figure's table as a list."""
        side_by_side = _side_by_side(task)
        return pl.DataFrame({name: figure(side_by_side).to_struct().implode() for name, figure in self.figures.items()})


def _side_by_side(task: Task) -> SideBySide:
    # The members come cell by cell, and the n-th of each cell fills the n-th column.
    n_leaders = np.diff(starts_of_equals(task.reference_of), append=len(task.members))
    column_of = places_within(n_leaders)
    with Handles() as handles:
        references = References(task, handles)
        fitted = np.full((n_leaders.max(), references.sizes.sum()), np.nan)
        for matched in matched_batches(task, references, handles):
            own = with_predictions(matched.frame, matched.batch, task)["fitted"].to_numpy()
            fitted[matched.batch.per_row(column_of), as_array(matched.positions)] = own
    names = np.array([f"fitted_{place}" for place in range(len(fitted))])
    cells = np.arange(len(references.sizes), dtype=np.uint32)
    rows = pl.DataFrame(
        {
            "cell": np.repeat(cells, references.sizes),
            "sample_weight": 1.0,
            "exposure": 1.0,
            **{role: held.values for role, held in references.held.items()},
            **dict(zip(names.tolist(), fitted, strict=True)),
        }
    )
    if references.has_weight is not None:
        rows = rows.filter(references.has_weight)
    leaders = pl.DataFrame({"cell": cells[task.reference_of], "group": task.members.groups, "column": names[column_of]})
    return SideBySide(rows, leaders)
