"""The work of the main pass: each member's rows are matched to its reference, checked, and summed."""

import numpy as np
import polars as pl

from modelrank.core.roles import MEDIAN
from modelrank.core.row_rules import EXAMPLES, FAULTS
from modelrank.read.formats.table import Handles
from modelrank.scan.match.coverage import Coverage, Gaps
from modelrank.scan.match.matched import matched_batches
from modelrank.scan.match.reference import References
from modelrank.scan.plan.tasks import Task
from modelrank.scan.reduce.blocks import BlockSums
from modelrank.scan.reduce.faults import FaultCounter
from modelrank.scan.reduce.response import gamma_shapes, likelihood_constants, response_totals
from modelrank.scan.reduce.row_columns import row_query, with_equal_sums
from modelrank.scan.reduce.timing import Timing
from modelrank.scan.reduce.totals import Totals
from modelrank.scan.reduce.worst_rows import WorstRows
from modelrank.stats.losses import SQUARED, WIS
from modelrank.stats.sums import OF_A_POINT, OF_CANDIDATE, SUMS

_MOSTLY_0 = dict.fromkeys(FAULTS, pl.Int64()) | dict.fromkeys(SUMS, pl.Float64())
_ZEROS = {name: pl.lit(0, dtype).alias(name) for name, dtype in _MOSTLY_0.items()}


class LacksResponseError(Exception):
    """Some hold-out row has no valid y, and the catalog has not yet set the unobserved rows apart."""


def tally(task: Task) -> pl.DataFrame:
    """A row for each member: its sums, its counts of faulty rows, and whether it has just the reference's rows."""
    faults = FaultCounter(len(task.members), keeps_examples=False)
    totals = Totals(OF_CANDIDATE, len(task.members))
    worst = WorstRows(len(task.members))
    loss_sum = "sum_e2" if task.loss == SQUARED else "sum_loss"
    may_be_unobserved = np.flatnonzero(task.traits.is_holdout & ~task.traits.knows_unobserved)
    with Handles() as handles, np.errstate(all="ignore"):  # faulty values are counted, so NumPy need not warn
        references = References(task, handles)
        response = response_totals(task, references)
        coverage = Coverage(task, references)
        timing = Timing(task, references)
        blocks = BlockSums(task, timing)
        for matched in matched_batches(task, references, handles):
            batch = matched.batch
            query = row_query(matched, task, response)
            # One query serves all three, since handing work to Polars' threads costs as much as a sum.
            wanted = faults.terms(query.columns) | totals.terms(query.columns) | blocks.terms(query.columns, batch)
            if task.loss == WIS and MEDIAN not in task.traits.level[batch.members]:
                wanted = {name: term for name, term in wanted.items() if name not in OF_A_POINT}
            terms = query.select(**wanted)
            may_be_faulty = faults.add_terms(terms, query.rows, batch)
            if may_be_faulty and faults.counts["bad_y"][may_be_unobserved].any():
                raise LacksResponseError
            totals.add_terms(terms, batch.members, batch.lengths)
            blocks.add_terms(terms, matched)
            worst.add(terms[loss_sum].to_numpy(), matched, totals.values[loss_sum])
            coverage.mark(matched)
        sums = response | likelihood_constants(task, references) | with_equal_sums(totals.values, task, response)
        sums |= gamma_shapes(task, references, sums["sum_own_loss"] / sums["n"])
        times = timing.of_members()
    peaks = {"peak_loss": worst.losses, "peak_row": worst.ids(references, sums[loss_sum])}
    is_complete = coverage.is_complete()
    is_clean = is_complete & ~faults.has_any()
    found = {"group": task.members.groups, "is_complete": is_complete, "is_clean": is_clean, "blocks": blocks.sums()}
    numbers: dict[str, np.ndarray] = {**sums, **faults.counts}
    kept = {name: values for name, values in numbers.items() if name not in _MOSTLY_0 or values.any()}
    return pl.DataFrame({**found, **peaks, **times, **kept})


def with_zeros(tallies: pl.DataFrame) -> pl.DataFrame:
    """Most counts and sums are 0 for all members. A task leaves those out, and as constants they take no memory."""
    given = set(tallies.columns)
    lacking = [pl.col(name).fill_null(0) for name in _MOSTLY_0 if name in given and tallies[name].has_nulls()]
    return tallies.with_columns_seq(*lacking, *(zero for name, zero in _ZEROS.items() if name not in given))


def explain(task: Task) -> pl.DataFrame:
    """The same reading once more, for offenders: how many rows each lacks or repeats, and examples of each fault."""
    faults = FaultCounter(len(task.members), keeps_examples=True)
    with Handles() as handles, np.errstate(all="ignore"):
        references = References(task, handles)
        response = response_totals(task, references)
        gaps = Gaps(task, references)
        for matched in matched_batches(task, references, handles, with_ids=True):
            query = row_query(matched, task, response)
            faults.add_terms(query.select(**faults.terms(query.columns)), query.rows, matched.batch)
            gaps.mark(matched)
    counts = {}
    for fault, rows in gaps.found(EXAMPLES).items():
        counts[fault] = rows.counts
        faults.add_examples(fault, rows.members, rows.keys)
    return pl.DataFrame({"group": task.members.groups, **counts, **faults.examples().to_dict()})
