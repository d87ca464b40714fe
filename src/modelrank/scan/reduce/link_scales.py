"""The second look at fits that are worse than the mean: the sums that show whether undoing a link repairs them."""

import numpy as np
import polars as pl

from modelrank.core.roles import MEDIAN
from modelrank.scan.plan.tasks import Task
from modelrank.scan.reduce.totals import Totals
from modelrank.scan.reduce.unmatched import unmatched_rows
from modelrank.stats.scales import OF_SCALE, errors_when_undone


def undone_links(task: Task) -> pl.DataFrame:
    totals = Totals(OF_SCALE, len(task.members))
    with np.errstate(all="ignore"):
        for rows, batch in unmatched_rows(task):
            totals.add(
                rows.with_columns(level=MEDIAN).with_columns(**errors_when_undone(task.loss)),
                batch.members,
                batch.lengths,
            )
    return pl.DataFrame({"group": task.members.groups, **totals.values})
