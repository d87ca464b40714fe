"""How the previous run's choices stand in a run, which is what explains a change."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import polars as pl

from modelrank.store.history import DamageError, StoredRun
from modelrank.store.stored import winners_table


def all_winners(runs: Sequence[StoredRun]) -> pl.DataFrame:
    """A run stores this beside its winners. It is worked out again only where another run has since come between."""
    tables = [run.read("winners") for run in runs[:1]]
    for before, run in pairwise(runs):
        stored = run.read("winners")
        if run.facts.follows != before.identity:
            stored = _worked_out_again(run, before.choices(), stored)
        tables.append(stored)
    return pl.concat(tables)


def _worked_out_again(run: StoredRun, previous: Mapping[str, str], stored: pl.DataFrame) -> pl.DataFrame:
    if previous.items() <= run.choices().items():
        return stored
    try:
        return winners_table(run.read("selection", keep=False), run.read("details", keep=False), previous)
    except DamageError:
        unknown = ("previous_margin", "previous_p_behind", "previous_p_ahead")
        return stored.with_columns(previous_may_stay=True, **dict.fromkeys(unknown, pl.lit(None, pl.Float64)))
