"""The second look at fits that seem to be no least squares: the sums that show how far an export's rounding goes."""

import numpy as np
import polars as pl

from modelrank.core.positions import Floats
from modelrank.read.formats.table import Handles
from modelrank.scan.match.matched import matched_batches
from modelrank.scan.match.reference import References
from modelrank.scan.plan.batches import Batch
from modelrank.scan.plan.tasks import Task
from modelrank.scan.reduce.predictions import errors_from
from modelrank.scan.reduce.response import response_totals
from modelrank.scan.reduce.totals import Totals
from modelrank.stats.rounding import OF_ROUNDING, with_export_error


def export_errors(task: Task) -> pl.DataFrame:
    totals = Totals(OF_ROUNDING, len(task.members))
    with Handles() as handles, np.errstate(all="ignore"):
        references = References(task, handles)
        centres = response_totals(task, references)["centre"]
        for matched in matched_batches(task, references, handles):
            batch = matched.batch
            rows = matched.frame.with_columns(**errors_from(matched.frame.columns))
            totals.add(_with_rounding(rows, batch, task, centres), batch.members, batch.lengths)
    return pl.DataFrame({"group": task.members.groups, **totals.values})


def _with_rounding(rows: pl.DataFrame, batch: Batch, task: Task, centres: Floats) -> pl.DataFrame:
    stretch = np.repeat(np.arange(len(batch.lengths)), batch.lengths)
    rows = rows.with_columns(centre=batch.column_of(centres), stretch=stretch)
    # Rows with one fitted value are rounded alike, so their errors add up and do not cancel.
    # The group's other stretches are taken to repeat each fitted value as often as this one does.
    share_alike = pl.len().over("stretch", "fitted") / pl.len().over("stretch")
    weight = pl.col("sample_weight") if "sample_weight" in rows.columns else 1.0
    weight_moved_alike = share_alike * batch.column_of(task.members.sizes) * weight
    return with_export_error(rows).with_columns(weight_moved_alike=weight_moved_alike)
