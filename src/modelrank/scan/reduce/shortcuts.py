"""The second look at declared likelihoods that are not those of their rows: the sums that show a tool's shortcut."""

import numpy as np
import polars as pl

from modelrank.core.positions import Ints, Stretches, as_array
from modelrank.scan.plan.batches import Batch
from modelrank.scan.plan.tasks import Task
from modelrank.scan.reduce.totals import Totals
from modelrank.scan.reduce.unmatched import unmatched_rows
from modelrank.stats.sums import OF_SHORTCUTS


def signs_of_shortcuts(task: Task) -> pl.DataFrame:
    totals = Totals(OF_SHORTCUTS, len(task.members))
    with np.errstate(all="ignore"):
        for rows, batch in unmatched_rows(task):
            totals.add(rows.with_columns(rows_before=_rows_before(batch)), batch.members, batch.lengths)
    return pl.DataFrame({"group": task.members.groups, **totals.values}, nan_to_null=True)


def _rows_before(batch: Batch) -> Ints:
    """For each row, within its group. Stretches of 2 and 3 rows at the offsets 7 and 0 give 7, 8, 0, 1, 2."""
    return as_array(Stretches(batch.offsets, batch.lengths))
