"""Shows how each run's choice really did, once the actuals have arrived."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl

from modelrank.core.errors import InputError
from modelrank.core.labels import free_name
from modelrank.core.published import SELECTION_COLUMNS, STAMP
from modelrank.core.roles import role_of
from modelrank.core.text import listed
from modelrank.core.tuning import Tuning
from modelrank.read.actuals import LackingColumnError, read_later_actuals
from modelrank.read.ids.convert import as_text
from modelrank.read.inputs import Input
from modelrank.store.history import DamageError, StoredRun, published_runs
from modelrank.store.request import output_place
from modelrank.store.stored import stamped
from modelrank.use.delivered import PREDICTED, StoredWeightError, delivered
from modelrank.use.observed import VALUES, Dates, Observed
from modelrank.use.ranking import layout_settings

log = logging.getLogger(__name__)

LOSSES = ("promised_loss", *(f"{name}_loss" for name in PREDICTED))
_FIGURES = {
    "model_id": pl.String,
    **dict.fromkeys(("n_rows", "n_fallbacks"), pl.Int64),
    "total_weight": pl.Float64,
    "actual_to_expected": pl.Float64,
    "loss": pl.String,
    **dict.fromkeys(LOSSES, pl.Float64),
}


def outcomes(output_dir: str | os.PathLike[str], actuals: object) -> pl.DataFrame:
    """For each run and segment with an observed row, the loss that was promised and those that were delivered.

    `actuals` has the `by` columns, ids and `y`, by the residual table's names. Writes nothing.
    """
    return outcomes_of(published_runs(output_place(output_dir)), actuals)


def outcomes_of(runs: Sequence[StoredRun], actuals: object) -> pl.DataFrame:
    """The oldest run first. One run's predictions are in memory at a time."""
    alike = defaultdict(list)
    for run in runs:
        if run.facts.predicted:
            alike[_Reading.of(run)].append(run)
    if not alike:
        raise InputError(f"No run of {runs[-1].place} has predictions. Name them under [input] in the job's config.")
    source = Input("table of actuals", actuals, Tuning())
    found: dict[str, pl.DataFrame] = {}
    unfit = {}
    with source.unchanged():
        for reading, own in alike.items():
            try:
                found |= _judged(own, source, reading)
            except LackingColumnError as error:
                unfit[reading] = error
    for reading, problem in reversed(unfit.items()):
        if len(unfit) == len(alike):
            raise InputError(str(problem))
        log.warning("Left out: run %s. %s", listed((run.facts.run_id for run in alike[reading]), 5), problem)
    latest = [run for run in runs if run.facts.predicted][-1]
    return _as_one([found[run.facts.run_id] for run in runs if run.facts.run_id in found], latest.by)


def by_run(table: pl.DataFrame) -> pl.DataFrame:
    """Each run's losses as weighted means. So that they compare, a segment that lacks one of them is left out."""
    is_whole = [pl.col(name).is_not_null() | pl.col(name).is_null().all().over("run_id") for name in LOSSES]
    weight = pl.col("total_weight")
    means = {name.removesuffix("_loss"): (pl.col(name) * weight / weight.sum()).sum() for name in LOSSES}
    counted = table.filter(pl.all_horizontal(is_whole) | ~pl.all_horizontal(is_whole).any().over("run_id"))
    return counted.group_by("run_id", "as_of", maintain_order=True).agg(
        n_segments=pl.len().cast(pl.Int64),
        n_rows=pl.sum("n_rows"),
        **{name: pl.when(~pl.col(f"{name}_loss").has_nulls()).then(mean) for name, mean in means.items()},
    )


@dataclass(frozen=True)
class _Reading:
    """What runs must share to be judged by one reading of the actuals."""

    names: tuple[tuple[str, str], ...]
    date: str | None
    values: tuple[tuple[str, tuple[str, ...]], ...]

    @classmethod
    def of(cls, run: StoredRun) -> Self:
        columns = layout_settings(run).columns
        names = tuple((field, name) for field, name in run.facts.predicted.items() if field != "quantile")
        return cls(names, run.facts.predicted_date, tuple((role, columns[role]) for role in VALUES if role in columns))


def _judged(runs: Sequence[StoredRun], source: Input, reading: _Reading) -> Iterator[tuple[str, pl.DataFrame]]:
    names = dict(reading.names)
    pieces = read_later_actuals(source, layout_settings(runs[-1]), names, reading.date)
    if not pieces:
        return
    dates = None
    if reading.date and (of_each_run := [rows[reading.date].unique() for _, rows in _stored(runs, quiet=True)]):
        dates = Dates.of(reading.date, names[reading.date], of_each_run)
    observed = Observed(pieces, names, dates)
    unweighted = []
    for run, predicted in _stored(runs, quiet=False):
        rows = observed.beside(predicted)
        try:
            figures = delivered(rows, run.winners(), observed.described)
        except StoredWeightError as error:
            log.warning("Run %s is left out: %s", run.facts.run_id, error)
            continue
        if figures.height:
            yield run.facts.run_id, stamped(_named(figures, names), run.facts.run_id, run.facts.as_of)
            if run.facts.is_weighted and not any(name.endswith("sample_weight") for name in rows.columns):
                unweighted.append(run.facts.run_id)
    if unweighted:
        log.warning(
            "Run %s was ranked with weights, which neither its predictions nor the actuals have. "
            "Each row counts as 1, so the losses do not compare with the promised one.",
            listed(unweighted, 5),
        )


def _stored(runs: Sequence[StoredRun], *, quiet: bool) -> Iterator[tuple[StoredRun, pl.DataFrame]]:
    for run in runs:
        try:
            yield run, run.applied().rows
        except DamageError as error:
            if not quiet:
                log.warning("Run %s is left out: %s", run.facts.run_id, error)


def _named(figures: pl.DataFrame, names: Mapping[str, str]) -> pl.DataFrame:
    by = [name for field, name in names.items() if role_of(field) == "by"]
    return pl.DataFrame([each.alias(_free(names[each.name], by)) if each.name in names else each for each in figures])


def _free(name: str, by: Sequence[str]) -> str:
    return free_name(name, by, [*SELECTION_COLUMNS, *_FIGURES])


def _as_one(tables: Sequence[pl.DataFrame], latest_by: Sequence[str]) -> pl.DataFrame:
    """A `by` column whose type differs from run to run is text."""
    if not tables:
        log.warning("No prediction has its actual yet. If some are due, check that their segments and ids are alike.")
        by = {_free(name, latest_by): pl.String for name in latest_by}
        return pl.DataFrame(schema={**STAMP, "segment": pl.String, **by, **_FIGURES})
    types = defaultdict(set)
    for table in reversed(tables):
        for name, dtype in table.schema.items():
            types[name].add(dtype)
    alike = (
        pl.DataFrame(
            [each if len(types[each.name]) == 1 else as_text(each.alias("text")).alias(each.name) for each in table]
        )
        for table in tables
    )
    whole = pl.concat(alike, how="diagonal")
    by_names = [name for name in types if name not in (*STAMP, "segment", *_FIGURES)]
    return pl.DataFrame([whole.get_column(name) for name in (*STAMP, "segment", *by_names, *_FIGURES)])
