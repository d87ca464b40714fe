"""Counts a winner's rows on a small grid of fitted value by residual, for the report."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from modelrank.model.roles import FIT_ROLES
from modelrank.read.table import Handles
from modelrank.scan.batches import read_batches
from modelrank.scan.census import Census
from modelrank.scan.plan import Task, scan
from modelrank.scan.runs import Floats, Ints
from modelrank.scan.tally import with_errors
from modelrank.scan.workers import Workers

_GRID = np.array([[24], [16]])


def residual_bins(census: Census, groups: pl.DataFrame, workers: Workers) -> pl.DataFrame:
    """A row for each group's segment and occupied bin: the bin's edges and its number of rows."""
    bins = scan("Binning residuals", _binned, census, groups.select("group"), workers)
    return groups.select("segment", "group").join(bins, on="group").drop("group").sort(pl.all())


def _points(task: Task) -> Iterator[tuple[Ints, Floats]]:
    """Whose each row is, and its fitted value and residual. Rows of weight 0 are left out."""
    with Handles() as handles:
        for visit in task.visits:
            for batch in read_batches(visit, [*FIT_ROLES, "sample_weight"], handles):
                rows = with_errors(
                    pl.DataFrame({**batch.fit, "y": batch.measured("y").values, "given_y": batch.measured("y").values})
                )
                counts = batch.measured("sample_weight").values > 0
                yield np.repeat(batch.members, batch.lengths)[counts], rows["fitted", "error"].to_numpy().T[:, counts]


def _binned(task: Task) -> pl.DataFrame:
    low, high = np.full((2, len(task.groups)), np.inf), np.full((2, len(task.groups)), -np.inf)
    for members, points in _points(task):
        for axis in range(2):
            np.minimum.at(low[axis], members, points[axis])
            np.maximum.at(high[axis], members, points[axis])
    # A mean-only model has one fitted value but for float noise, and a perfect one has one residual.
    span = np.maximum(high - low, 1e-3 * (high - low).max(axis=0))
    low, width = (low + high - span) / 2, np.maximum(span, np.finfo(np.float64).tiny) / _GRID
    counts = np.zeros((len(task.groups), *_GRID.ravel()), dtype=np.int64)
    for members, points in _points(task):
        bins = ((points - low[:, members]) / width[:, members]).astype(np.int64).clip(0, _GRID - 1)
        np.add.at(counts.reshape(-1), np.ravel_multi_index((members, bins[0], bins[1]), counts.shape), 1)
    members, *occupied = np.nonzero(counts)
    edges = {
        f"{name}_{edge}": low[axis, members] + (occupied[axis] + step) * width[axis, members]
        for axis, name in enumerate(("fitted", "residual"))
        for step, edge in enumerate(("low", "high"))
    }
    return pl.DataFrame({"group": task.groups[members], **edges, "n_rows": counts[counts > 0]})
