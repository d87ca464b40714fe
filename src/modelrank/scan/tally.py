"""The piece function: compares a task's groups with their references, and reduces each group to sums."""

import numpy as np
import polars as pl

from modelrank.read.table import Handles
from modelrank.scan.batches import Batch
from modelrank.scan.coverage import Coverage
from modelrank.scan.faults import Faults
from modelrank.scan.index import has_key
from modelrank.scan.plan import Task
from modelrank.scan.reference import Aligned, Reference, outside
from modelrank.scan.rounding import disagree
from modelrank.scan.runs import Floats, Mask, per_row, run_sums, starts_of
from modelrank.scan.totals import response_totals

_LEVERAGE_NOISE = 1e-6
_UNIT_LEVERAGE = 1e-10
_SUMS = ("rss", "regss", "sum_e", "press", "sum_h")
_COUNTS = ("n_unit_leverage", "n_leverage", "n_residual", "n_reversed", "n_unverified")


def tally(task: Task) -> pl.DataFrame:
    """A row for each group, with its sums and its number of faults of each kind."""
    counted = _Tally(task, with_examples=False)
    shared = {name: values[task.reference_of] for name, values in counted.totals.items()}
    return pl.DataFrame({"group": task.groups, **counted.sums, **counted.faults.counts, **shared})


def explain(task: Task) -> pl.DataFrame:
    """A row for each group, with some keys for each kind of fault. Slower, and run only for offenders."""
    return _Tally(task, with_examples=True).faults.examples().with_columns(group=task.groups)


class _Tally:
    def __init__(self, task: Task, *, with_examples: bool) -> None:
        self._task = task
        self.faults = Faults(len(task.groups), with_examples=with_examples)
        self.sums = {name: np.zeros(len(task.groups)) for name in (*_SUMS, *_COUNTS, "rebuilt_from")}
        # Faulty values are counted before they are summed, so NumPy need not warn of them.
        with Handles() as handles, np.errstate(all="ignore"):
            self._reference = reference = Reference(task, handles)
            self.totals = response_totals(reference)
            self._coverage = Coverage(task, reference, self.faults, with_examples)
            for visit in task.visits:
                fields = ["fitted", "residual", "leverage", *(visit.piece.binding.keys if with_examples else ())]
                for aligned in reference.aligned(visit, fields, compare=True):
                    self._compare(aligned)
                    self._add(aligned)
            self._coverage.settle()

    def _compare(self, aligned: Aligned) -> None:
        """Check the fields that candidates must share."""
        batch, positions, reference = aligned.batch, aligned.positions, self._reference
        self._coverage.mark(aligned)
        if aligned.lacking is not None:
            keyed = has_key(batch.keys)
            self.faults.add("bad_key", batch, ~keyed)
            self.faults.add("extra", batch, aligned.lacking & keyed)

        def add_difference(fault: str, differs: Mask | None, invalid: Mask | None) -> None:
            for other_fault in (invalid, aligned.lacking):
                differs = differs if differs is None or other_fault is None else differs & ~other_fault
            self.faults.add(fault, batch, differs)

        if not (aligned.is_copy and batch.binding.has("y")):
            response = batch.response()
            differs = reference.y.differs(positions, aligned.y, response)
            invalid = None if differs is None and reference.has_valid_y else outside(response.values)
            self.faults.add("bad_y", batch, invalid)
            add_difference("other_y", differs, invalid)
            if differs is not None and (unknown := outside(aligned.y)) is not None:
                unverified = unknown if invalid is None else unknown & ~invalid
                batch.add_sums(self.sums["n_unverified"], unverified.astype(np.float64))
            if response.scale is not None:
                largest = np.fmax.reduceat(response.scale, starts_of(batch.lengths))
                np.fmax.at(self.sums["rebuilt_from"], batch.members, largest)
        if aligned.is_copy:
            return
        if reference.weights or batch.binding.has("sample_weight"):
            weights = batch.weights()
            invalid = outside(weights.values, low=0)
            self.faults.add("bad_sample_weight", batch, invalid)
            if reference.weights is None or aligned.weights is None:
                differs = np.abs(weights.values - 1) > weights.slack()
            else:
                differs = reference.weights.differs(positions, aligned.weights, weights)
            add_difference("other_weight", differs, invalid)
        if reference.clusters is not None:
            clusters = batch.column("cluster")
            invalid = clusters.is_null().to_numpy()
            self.faults.add("bad_cluster", batch, invalid)
            add_difference("other_cluster", clusters.ne_missing(reference.clusters[positions]).to_numpy(), invalid)

    def _add(self, aligned: Aligned) -> None:
        """Check the candidate's own fields and sum them, always against the reference's response and weights."""
        batch, y = aligned.batch, aligned.y
        if batch.binding.has("y"):
            self._check_fit(batch, batch.numbers("y") if "y" in batch.stored else y)
        errors = batch.errors(y)
        centre = per_row(self.totals["centre"][self._task.reference_of[batch.members]], batch.lengths)
        # One scratch array serves every sum, and so stays in the cache.
        scratch = batch.numbers("fitted") - centre if batch.binding.has("fitted") else y - centre - errors
        scratch *= aligned.weighted(scratch)
        batch.add_sums(self.sums["regss"], scratch)
        weighted = aligned.weighted(errors)
        batch.add_sums(self.sums["sum_e"], weighted)
        squares = np.multiply(weighted, errors, out=scratch)
        batch.add_sums(self.sums["rss"], squares)
        self._add_leverage(batch, squares, aligned.counts)

    def _check_fit(self, batch: Batch, y: Floats) -> None:
        has_both = batch.binding.has("fitted") and batch.binding.has("residual")
        for field in ("fitted", "residual"):
            if batch.binding.has(field):
                invalid = outside(batch.numbers(field))
                if has_both and field == "residual":
                    invalid = self._apart_from_gaps(batch, field, invalid)
                self.faults.add(f"bad_{field}", batch, invalid)
        if has_both:
            fitted, residual = batch.numbers("fitted"), batch.numbers("residual")
            precision = max(map(batch.binding.precision, ("y", "fitted", "residual")))
            mismatch = disagree(y, fitted, residual, precision)
            if mismatch.any():
                self.faults.add("mismatch", batch, mismatch)
                is_reversed = mismatch & ~disagree(y, fitted, -residual, precision)
                batch.add_sums(self.sums["n_reversed"], is_reversed.astype(np.float64))

    def _add_leverage(self, batch: Batch, squares: Floats, counts: Mask | None) -> None:
        is_test = self._task.is_test[batch.members]
        if is_test.all():
            return
        if is_test.any():
            in_training = np.repeat(~is_test, batch.lengths)
            counts = in_training if counts is None else counts & in_training
        if not batch.binding.has("leverage"):
            self.faults.add_absent("no_leverage", batch, counts)
            return
        hat = batch.numbers("leverage")
        hat = hat if counts is None else np.where(counts, hat, 0)
        invalid = outside(hat, -_LEVERAGE_NOISE, 1 + _LEVERAGE_NOISE)
        self.faults.add("bad_leverage", batch, self._apart_from_gaps(batch, "leverage", invalid, counts))
        batch.add_sums(self.sums["sum_h"], hat)
        kept = 1 - hat
        least = max(_UNIT_LEVERAGE, 2 * batch.binding.precision("leverage"))
        if not kept.min() >= least:
            batch.add_sums(self.sums["n_unit_leverage"], (kept < least).astype(np.float64))
        kept *= kept
        batch.add_sums(self.sums["press"], np.divide(squares, kept, out=kept))

    def _apart_from_gaps(
        self, batch: Batch, field: str, invalid: Mask | None, counts: Mask | None = None
    ) -> Mask | None:
        """Count the rows that have and lack an optional field. Returns the invalid rows that are not just null."""
        given = batch.lengths if counts is None else run_sums(counts.astype(np.float64), batch.lengths)
        if invalid is not None:
            gaps = invalid & batch.column(field).is_null().to_numpy()
            self.faults.add(f"no_{field}", batch, gaps)
            given, invalid = given - run_sums(gaps.astype(np.float64), batch.lengths), invalid & ~gaps
        np.add.at(self.sums[f"n_{field}"], batch.members, given.astype(np.float64))
        return invalid
