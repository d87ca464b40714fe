"""The second pass: each candidate's out-of-sample loss against the best one's, row by row."""

from functools import partial

import numpy as np
import polars as pl

from modelrank.read.table import Handles
from modelrank.scan.batches import Batch
from modelrank.scan.census import Census
from modelrank.scan.plan import Task, scan
from modelrank.scan.reference import Reference
from modelrank.scan.runs import Floats, Ints, Mask, as_array, run_sums, starts_of, taken
from modelrank.scan.workers import Workers


def paired_differences(census: Census, pairs: pl.DataFrame, workers: Workers) -> pl.DataFrame:
    """For each `group`: the number of rows or clusters, and the sum and sum of squares of their loss differences."""
    by_cluster = census.pieces[0].binding.has("cluster")
    return scan("Comparing with the best", _differences, census, pairs, workers, bytes_per_row=8 if by_cluster else 1)


def _fields(task: Task) -> list[str]:
    return ["fitted", "residual", *([] if task.is_test.all() else ["leverage"])]


def _squared_errors(is_test: Mask, batch: Batch, y: Floats | None = None) -> Floats:
    """Errors on test rows as they are, and leave-one-out errors on training rows."""
    errors = batch.errors(batch.response().values if y is None else y)
    on_test = is_test[batch.members]
    if not on_test.all():
        hat = batch.numbers("leverage")
        errors = errors / (1 - (np.where(np.repeat(on_test, batch.lengths), 0, hat) if on_test.any() else hat))
    return errors * errors


def _differences(task: Task) -> pl.DataFrame:
    n_groups = len(task.groups)
    total, squares = np.zeros(n_groups), np.zeros(n_groups)
    reference_is_test = np.zeros(len(task.reference_sizes), dtype=bool)
    reference_is_test[task.reference_of] = task.is_test
    with Handles() as handles, np.errstate(all="ignore"):
        best = Reference(task, handles, partial(_squared_errors, reference_is_test), _fields(task))
        clusters = None if best.clusters is None else _ClusterSums(task, best, best.clusters)
        for visit in task.visits:
            for aligned in best.aligned(visit, _fields(task), compare=False):
                batch, positions = aligned.batch, aligned.positions
                differences = _squared_errors(task.is_test, batch, aligned.y)
                differences -= taken(best.kept, positions)
                if (counts := aligned.counts) is not None:
                    differences = np.where(counts, aligned.weighted(differences), 0)
                batch.add_sums(total, differences)
                if clusters:
                    clusters.add(batch, as_array(positions), differences)
                else:
                    batch.add_sums(squares, np.square(differences, out=differences))
    frame = pl.DataFrame({"group": task.groups, "difference": total, "difference2": squares})
    if clusters:
        return frame.with_columns(difference2=clusters.squares(), n_clusters=clusters.n_counted[task.reference_of])
    return frame.with_columns(n_clusters=pl.lit(None, pl.Float64))


class _ClusterSums:
    def __init__(self, task: Task, reference: Reference, clusters: pl.Series) -> None:
        cells = np.repeat(np.arange(len(reference.sizes), dtype=np.uint32), reference.sizes)
        numbered = pl.DataFrame({"cell": cells, "cluster": clusters}).select(pl.struct(pl.all()).rank("dense") - 1)
        self._number = numbered.to_series().to_numpy()
        first = np.minimum.reduceat(self._number, reference.starts).astype(np.int64)
        n_clusters = np.diff(first, append=int(self._number.max()) + 1)
        is_counted = np.zeros(int(n_clusters.sum()))
        is_counted[self._number[reference.weights.values > 0] if reference.weights else self._number] = 1
        self.n_counted = run_sums(is_counted, n_clusters)
        self._lengths: Ints = n_clusters[task.reference_of]
        self._shifts = starts_of(self._lengths) - first[task.reference_of]
        self._sums = np.zeros(int(self._lengths.sum()))

    def add(self, batch: Batch, positions: Ints, differences: Floats) -> None:
        np.add.at(self._sums, batch.per_row(self._shifts) + self._number[positions], differences)

    def squares(self) -> Floats:
        return run_sums(np.square(self._sums, out=self._sums), self._lengths)
