"""Reads the members' rows as they are, for the passes that compare them with nothing."""

from collections.abc import Iterator

import polars as pl

from modelrank.core.roles import FIT_ROLES
from modelrank.read.formats.table import Handles
from modelrank.scan.plan.batches import Batch, read_batches
from modelrank.scan.plan.tasks import Task
from modelrank.scan.reduce.predictions import errors_from


def unmatched_rows(task: Task) -> Iterator[tuple[pl.DataFrame, Batch]]:
    """Each batch with its own `y`, `fitted` and `error`, and `sample_weight` if any table has it."""
    shared_roles = task.roles & {"y", "sample_weight"}
    with Handles() as handles:
        for wanted in task.members.pieces:
            for batch in read_batches(wanted, [*FIT_ROLES, "sample_weight"], handles, task.tuning):
                shared = {role: batch.measured(role).values for role in shared_roles}
                rows = pl.DataFrame({**batch.fit, **shared, "given_y": shared["y"]})
                yield rows.with_columns(**errors_from(rows.columns)), batch
