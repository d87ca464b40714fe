"""Ranks a residual table or a summary table, from start to end."""

import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace

from modelrank.contract.enforce import verdict_on
from modelrank.contract.summary import checked_summaries
from modelrank.core.errors import ConfigError
from modelrank.core.labels import UserColumns, typed_segments
from modelrank.core.published import SELECTION_COLUMNS
from modelrank.core.settings import Settings
from modelrank.core.workers import Workers
from modelrank.read.catalog.catalog import Tables, open_tables
from modelrank.read.inputs import Input
from modelrank.read.models import read_summaries
from modelrank.read.own_columns import own_by_candidate
from modelrank.score.coverage import coverage_table
from modelrank.selection import Selection
from modelrank.steps.diagnose import diagnosed
from modelrank.steps.examine import examine, scaled
from modelrank.steps.select import Findings, findings_of, select


@dataclass(frozen=True)
class Sources:
    """What to read: each a path, folder, glob, URL or frame, or a list of those."""

    residuals: object
    models: object = None
    actuals: object = None


def rank_residuals(
    sources: Sources,
    settings: Settings,
    workers: Workers,
    incumbents: Mapping[str, str] | None = None,
    *,
    with_fingerprints: bool = False,
    diagnoses: bool = False,
) -> tuple[Selection, Findings]:
    started = time.perf_counter()
    _refuse_unmet_needs(sources, settings)
    models = None if sources.models is None else Input("models table", sources.models, workers.tuning)
    actuals = None if sources.actuals is None else Input("table of actuals", sources.actuals, workers.tuning)
    others = [each for each in (models, actuals) if each]
    residuals = Input(
        "residual table", sources.residuals, workers.tuning, [file for each in others for file in each.files]
    )
    with ExitStack() as stack:
        for each in (residuals, *others):
            stack.enter_context(each.unchanged())
        tables = open_tables(residuals, models, settings)
        settings = _as_the_tables_need(settings, tables)
        examined = examine(tables, settings, workers)
        verdict = scaled(examined, actuals, settings, workers)
        # Much of the scoring keeps only one core busy.
        listings = [
            stack.enter_context(each.fingerprinting(workers, is_wanted=with_fingerprints))
            for each in (residuals, *others)
        ]
        findings = findings_of(verdict, examined.user_columns, settings)
        selection = select(findings, incumbents or {})
        selection = replace(selection, coverage=coverage_table(selection.workings, examined.evidence.by_level))
        if diagnoses:
            selection = diagnosed(selection, examined, workers)
        inputs = [source for listing in listings for source in listing()]
    return replace(selection, inputs=inputs, seconds=time.perf_counter() - started), findings


def rank_summary_table(summaries: object, settings: Settings) -> Selection:
    started = time.perf_counter()
    workers = Workers()
    source = Input("summary table", summaries, workers.tuning)
    with source.unchanged(), source.fingerprinting(workers, is_wanted=True) as list_sources:
        listing = read_summaries(source, settings)
        sources = list_sources()
    summed, violations = checked_summaries(listing.rows, settings)
    segments = typed_segments(listing.rows, list(listing.segment_types.values()))
    user_columns = UserColumns(segments, settings.by, own_by_candidate(listing.rows), list(SELECTION_COLUMNS))
    findings = findings_of(verdict_on(summed, violations, settings), user_columns, settings)
    return replace(select(findings, {}), inputs=sources, seconds=time.perf_counter() - started)


def _refuse_unmet_needs(sources: Sources, settings: Settings) -> None:
    if sources.actuals is None and settings.rank_by in ("holdout_mase", "holdout_rmsse"):
        raise ConfigError(f"{settings.rank_by} is scaled by each series' past, so give that as actuals.")
    if sources.actuals is None and settings.season != 1:
        raise ConfigError("season has no effect without actuals. Give each series' past as actuals.")


def _as_the_tables_need(settings: Settings, tables: Tables) -> Settings:
    if tables.residuals.has_levels:
        return settings.for_quantile_forecasts()
    if settings.loss == "wis" or settings.rank_by == "holdout_wis":
        raise ConfigError(
            "wis judges quantile forecasts. Map quantile in a long table, or give quantiles for a wide one."
        )
    return settings
