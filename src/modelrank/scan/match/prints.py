"""Fingerprints of a group's rows, in any order. They can prove that two groups differ, and never that they agree."""

import numpy as np
import polars as pl

from modelrank.core.roles import FIT_ROLES, SHARED_VALUES
from modelrank.read.formats.table import Handles
from modelrank.scan.batches import read_batches
from modelrank.scan.match.index import hashed
from modelrank.scan.plan import Task
from modelrank.scan.runs import starts_of


def fingerprints(task: Task) -> pl.DataFrame:
    """`id_print` hashes ids and clusters, and `value_print` the bits of the shared values too.

    Values agree within a slack, which no hash allows for. So each is also summed with a factor that its row's id
    decides: two groups can agree only where those sums, give or take their margins, overlap.
    """
    roles = [role for role in SHARED_VALUES if role in task.roles]
    totals: dict[str, np.ndarray] = {
        name: np.zeros(len(task.groups), dtype=np.uint64) for name in ("id_print", "value_print")
    }
    totals |= {f"{role}_{part}": np.zeros(len(task.groups)) for role in roles for part in ("sum", "margin")}
    with Handles() as handles, np.errstate(all="ignore"):
        for visit in task.visits:
            fields = list(visit.piece.binding.key_types)
            for batch in read_batches(visit, [*fields, *roles, *FIT_ROLES], handles):
                ids = hashed([batch.column(field) for field in fields])
                measured = {role: batch.measured(role) for role in roles}
                terms = {
                    "id_print": ids,
                    "value_print": hashed([pl.Series(ids), *(pl.Series(each.values) for each in measured.values())]),
                    **{f"{role}_sum": each.values * (ids.view(np.int64) / 2.0**63) for role, each in measured.items()},
                    **{f"{role}_margin": 2 * each.slack() for role, each in measured.items()},
                }
                for name, term in terms.items():
                    np.add.at(totals[name], batch.members, np.add.reduceat(term, starts_of(batch.lengths)))
    return pl.DataFrame({"group": task.groups, **totals})
