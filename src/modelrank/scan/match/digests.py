"""Digests of a group's rows, in any order, for the vote. They can prove only that two groups differ."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from modelrank.core.positions import starts_of
from modelrank.core.roles import FIT_ROLES, SHARED_VALUES
from modelrank.read.formats.table import Handles
from modelrank.scan.match.index import hashed
from modelrank.scan.plan.batches import Batch, read_batches
from modelrank.scan.plan.tasks import Task


def digests(task: Task) -> pl.DataFrame:
    """`id_hash` is of ids and clusters, and `value_hash` of the bits of the shared values too.

    Values agree within a slack, which no hash allows for. So each is also summed with a factor that its row's id
    decides: two groups can agree only where those sums, give or take their margins, overlap.
    """
    roles = [role for role in SHARED_VALUES if role in task.roles]
    totals: dict[str, np.ndarray] = {}
    with Handles() as handles, np.errstate(all="ignore"):
        for wanted in task.members.pieces:
            fields = [*wanted.piece.binding.key_types, *roles, *FIT_ROLES]
            for batch in read_batches(wanted, fields, handles, task.tuning):
                for name, term in _terms(batch, roles).items():
                    total = totals.setdefault(name, np.zeros(len(task.members), dtype=term.dtype))
                    np.add.at(total, batch.members, np.add.reduceat(term, starts_of(batch.lengths)))
    return pl.DataFrame({"group": task.members.groups, **totals})


def _terms(batch: Batch, roles: Sequence[str]) -> dict[str, np.ndarray]:
    id_hash = hashed([batch.column(field) for field in batch.binding.key_types])
    factor = id_hash.view(np.int64) / 2.0**63  # from -1 to 1
    measured = {role: batch.measured(role) for role in roles}
    values = [pl.Series(each.values) for each in measured.values()]
    terms: dict[str, np.ndarray] = {"id_hash": id_hash, "value_hash": hashed([pl.Series(id_hash), *values])}
    for role, each in measured.items():
        terms[f"{role}_sum"] = each.values * factor
        terms[f"{role}_margin"] = 2 * each.slack()
    return terms
