"""From the tables to a verdict on each candidate."""

from dataclasses import dataclass, replace

import polars as pl

from modelrank.contract.actuals import date_column, past_violations, with_scales
from modelrank.contract.enforce import Verdict, check_declarations, enforce, with_due_losses
from modelrank.contract.weightless import without_weightless_segments
from modelrank.core.evidence import Evidence
from modelrank.core.labels import UserColumns
from modelrank.core.settings import Settings
from modelrank.core.workers import Workers
from modelrank.read.actuals import read_actuals
from modelrank.read.catalog.catalog import Catalog, Tables, catalogue
from modelrank.read.catalog.layout import Layout
from modelrank.read.ids.segments import without_columns
from modelrank.read.inputs import Input
from modelrank.scan.gather import gather
from modelrank.scan.past import read_pasts
from modelrank.scan.reduce.tally import LacksResponseError


@dataclass(frozen=True)
class Examined:
    verdict: Verdict
    user_columns: UserColumns
    evidence: Evidence
    layout: Layout


def examine(tables: Tables, settings: Settings, workers: Workers) -> Examined:
    """The scan stops at the first hold-out row without a y. Such rows are then set apart, and it starts again."""
    try:
        return _examine(catalogue(tables, settings, workers), settings, workers)
    except LacksResponseError:
        pass
    return _examine(catalogue(tables.telling_unobserved_rows(), settings, workers), settings, workers)


def _examine(catalog: Catalog, settings: Settings, workers: Workers) -> Examined:
    """Gathers the evidence, and holds it to the contract. Once more, if the verdict changes a segment's loss."""
    declarations = check_declarations(catalog, settings)
    evidence, layout = gather(catalog, declarations.facts, settings.in_sample, workers)
    facts, evidence = without_weightless_segments(declarations.facts, evidence)
    declarations = replace(declarations, facts=facts)
    verdict = enforce(catalog, declarations, evidence, settings)

    corrected = with_due_losses(declarations, verdict, settings)
    if corrected is not None:
        evidence, layout = gather(catalog, corrected.facts, settings.in_sample, workers)
        verdict = enforce(catalog, corrected, evidence, settings)
    return Examined(verdict, catalog.user_columns, evidence, layout)


def scaled(examined: Examined, actuals: Input | None, settings: Settings, workers: Workers) -> Verdict:
    """With the scales that each segment's past gives."""
    verdict = examined.verdict
    candidates = verdict.candidates
    if actuals is None or candidates["excluded"].all():
        return replace(verdict, candidates=candidates.with_columns(past_scale=None, past_root_scale=None))
    date = date_column(candidates, examined.layout.pieces[0].binding)
    of_series = settings.model_copy(update={"by": settings.series_by})
    catalog = catalogue(Tables(read_actuals(actuals, of_series, [date]), None), Settings(by=of_series.by), workers)
    first_dates = candidates.select("segment", "first_date").drop_nulls().unique(maintain_order=True)
    series = without_columns(first_dates["segment"], set(settings.by) - set(of_series.by))
    pasts = read_pasts(catalog, first_dates.with_columns(series=series), date, settings.season, workers)
    found = past_violations(pasts)
    violations = pl.concat([verdict.violations, found])
    return replace(verdict, candidates=with_scales(candidates, pasts, found), violations=violations)
