"""The second look at declared likelihoods that are not those of their rows: the sums that show what they leave out."""

import numpy as np
import polars as pl

from modelrank.core.positions import Ints, Mask, places_within, taken
from modelrank.read.formats.table import Handles
from modelrank.scan.match.matched import matched_batches
from modelrank.scan.match.reference import References
from modelrank.scan.plan.tasks import Task
from modelrank.scan.reduce.id_ranks import id_ranks
from modelrank.scan.reduce.predictions import errors_from
from modelrank.scan.reduce.totals import Totals
from modelrank.stats.partial_likelihoods import OF_PARTIAL_LIKELIHOODS


def partial_likelihoods(task: Task) -> pl.DataFrame:
    totals = Totals(OF_PARTIAL_LIKELIHOODS, len(task.members))
    with Handles() as handles, np.errstate(all="ignore"):
        references = References(task, handles)
        turns = _turns(task, references)
        last_turns = np.repeat(references.sizes - 1, references.sizes)
        marks: dict[str, Mask] = {"is_first": turns == 0, "is_second": turns == 1, "is_last": turns == last_turns}
        for matched in matched_batches(task, references, handles):
            rows = matched.frame.with_columns(**errors_from(matched.frame.columns))
            rows = rows.with_columns(**{name: taken(mark, matched.positions) for name, mark in marks.items()})
            totals.add(rows, matched.batch.members, matched.batch.lengths)
    return pl.DataFrame({"group": task.members.groups, **totals.values}, nan_to_null=True)


def _turns(task: Task, references: References) -> Ints:
    """Each row's place in its reference, by its date where that is mapped, and then by its ids."""
    keys = [column for column in references.ids if column.name != "cluster"]
    keys.sort(key=lambda column: column.name != task.binding.times.get("date"))
    ranks = [id_ranks(column, references) for column in reversed(keys)]
    owners = np.repeat(np.arange(len(references.sizes)), references.sizes)
    order = np.lexsort([*(each.on_rows(np.arange(each.n_distinct.sum())) for each in ranks), owners])
    turns = np.empty_like(order)
    turns[order] = places_within(references.sizes)
    return turns
