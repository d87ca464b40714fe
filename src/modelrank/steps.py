"""The steps in order. Each takes plain data from the one before, and none holds a way back."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

import polars as pl

from modelrank.contract.actuals import date_column, past_violations, with_scales
from modelrank.contract.enforce import Verdict, check_declarations, enforce, verdict_on, with_due_losses
from modelrank.contract.refusal import refusal, violation_table
from modelrank.contract.segments import segment_violations
from modelrank.contract.signs import warn_of_signs
from modelrank.contract.summary import checked_summaries
from modelrank.core.errors import ConfigError
from modelrank.core.evidence import Evidence
from modelrank.core.files import Source
from modelrank.core.labels import UserColumns, typed_segments
from modelrank.core.ordering import in_order_of
from modelrank.core.published import SELECTION_COLUMNS
from modelrank.core.settings import Settings
from modelrank.core.tables import Candidates, SelectionTable, Violations, Workings
from modelrank.core.workers import Workers
from modelrank.read.actuals import read_actuals
from modelrank.read.catalog.catalog import Catalog, Tables, catalogue, open_tables
from modelrank.read.catalog.layout import Layout
from modelrank.read.inputs import Input
from modelrank.read.models import read_summaries
from modelrank.read.own_columns import own_by_candidate
from modelrank.scan.gather import gather
from modelrank.scan.horizons import errors_by_horizon
from modelrank.scan.leaders.diagnose import diagnose
from modelrank.scan.past import read_pasts
from modelrank.scan.reduce.tally import LacksResponseError
from modelrank.score.assess import Assessment, assess
from modelrank.score.choice import choose
from modelrank.score.coverage import coverage_table
from modelrank.score.deciding_rows import warn_of_deciding_rows
from modelrank.score.leaders import leaders_of, still_fitting, with_diagnostics
from modelrank.score.nested import nested_tests
from modelrank.selection import Selection
from modelrank.stats.arithmetic import SEGMENT_INDEX
from modelrank.stats.policies import POLICIES


@dataclass(frozen=True)
class Findings:
    """All that the rows had to say. A job that is overtaken chooses again from this."""

    assessment: Assessment
    violations: pl.DataFrame
    user_columns: UserColumns
    settings: Settings


@dataclass(frozen=True)
class Sources:
    """What to read: each a path, folder, glob, URL or frame, or a list of those."""

    residuals: object
    models: object = None
    actuals: object = None


@dataclass(frozen=True)
class _Examined:
    verdict: Verdict
    user_columns: UserColumns
    evidence: Evidence
    layout: Layout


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
    with _unchanged([residuals, *others]):
        tables = open_tables(residuals, models, settings)
        settings = _as_the_tables_need(settings, tables)
        examined = _examine_observed_rows(tables, settings, workers)
        findings = _findings(_scaled(examined, actuals, settings, workers), examined.user_columns, settings)
        selection = select(findings, incumbents or {})
        selection = replace(selection, coverage=coverage_table(selection.workings, examined.evidence.by_level))
        if diagnoses:
            selection = _diagnosed(selection, examined, workers)
        inputs = _sources([residuals, *others], workers, with_fingerprints)
    return replace(selection, inputs=inputs, seconds=time.perf_counter() - started), findings


def rank_summary_table(summaries: object, settings: Settings) -> Selection:
    started = time.perf_counter()
    workers = Workers()
    source = Input("summary table", summaries, workers.tuning)
    with source.unchanged():
        listing = read_summaries(source, settings)
        sources = _sources([source], workers, with_fingerprints=True)
    summed, violations = checked_summaries(listing.rows, settings)
    segments = typed_segments(listing.rows, list(listing.segment_types.values()))
    user_columns = UserColumns(segments, settings.by, own_by_candidate(listing.rows), list(SELECTION_COLUMNS))
    findings = _findings(verdict_on(summed, violations, settings), user_columns, settings)
    return replace(select(findings, {}), inputs=sources, seconds=time.perf_counter() - started)


def select(findings: Findings, incumbents: Mapping[str, str]) -> Selection:
    """Chooses in each segment, and raises if the contract does not let the result stand."""
    settings = findings.settings
    choice = choose(findings.assessment, incumbents, settings)
    chosen = findings.assessment.candidates.hstack(choice)
    tested = chosen.hstack(nested_tests(chosen)).with_columns(gini=None)
    # Those that are alike in these stay in the order of their ids.
    workings = Workings.of(in_order_of(tested, [SEGMENT_INDEX, "rank", "n_parameters"]))
    table = SelectionTable.of(workings)
    violations = Violations.of(
        pl.concat([findings.violations, segment_violations(workings, POLICIES[settings.choose])])
    )
    if not table["selected"].any() or (settings.on_violation == "fail" and violations.height):
        raise refusal(violations, table.height)
    warn_of_deciding_rows(workings)
    return Selection(
        table=findings.user_columns.added_to(table),
        violations=violation_table(violations),
        settings=settings,
        workings=workings,
        incumbents=incumbents,
    )


def select_again(earlier: Selection, findings: Findings, incumbents: Mapping[str, str]) -> Selection:
    """No row is read again, so a candidate that becomes a leader has no diagnostics."""
    selection = select(findings, incumbents)
    selection = with_diagnostics(selection, still_fitting(earlier, leaders_of(selection)))
    unchanged = {name: getattr(earlier, name) for name in ("inputs", "horizons", "coverage", "seconds")}
    return replace(selection, **unchanged)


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


def _examine_observed_rows(tables: Tables, settings: Settings, workers: Workers) -> _Examined:
    """The scan stops at the first hold-out row without a y. Such rows are then set apart, and it starts again."""
    try:
        return _examine(catalogue(tables, settings, workers), settings, workers)
    except LacksResponseError:
        pass
    return _examine(catalogue(tables.telling_unobserved_rows(), settings, workers), settings, workers)


def _examine(catalog: Catalog, settings: Settings, workers: Workers) -> _Examined:
    """Gathers the evidence, and holds it to the contract. Once more, if the verdict changes a segment's loss."""
    declarations = check_declarations(catalog, settings)
    evidence, layout = gather(catalog, declarations.facts, settings.in_sample, workers)
    verdict = enforce(catalog, declarations, evidence, settings)

    corrected = with_due_losses(declarations, verdict, settings)
    if corrected is not None:
        evidence, layout = gather(catalog, corrected.facts, settings.in_sample, workers)
        verdict = enforce(catalog, corrected, evidence, settings)
    return _Examined(verdict, catalog.user_columns, evidence, layout)


def _scaled(examined: _Examined, actuals: Input | None, settings: Settings, workers: Workers) -> Verdict:
    """With the scales that each segment's past gives."""
    verdict = examined.verdict
    candidates = verdict.candidates
    if actuals is None or candidates["excluded"].all():
        return replace(verdict, candidates=candidates.with_columns(past_scale=None, past_root_scale=None))
    date = date_column(candidates, examined.layout.pieces[0].binding)
    by_alone = Settings(by=settings.by)
    catalog = catalogue(Tables(read_actuals(actuals, settings, [date]), None), by_alone, workers)
    first_dates = candidates.select("segment", "first_date").drop_nulls().unique(maintain_order=True)
    pasts = read_pasts(catalog, first_dates, date, settings.season, workers)
    found = past_violations(pasts)
    violations = pl.concat([verdict.violations, found])
    return replace(verdict, candidates=with_scales(candidates, pasts, found), violations=violations)


def _diagnosed(selection: Selection, examined: _Examined, workers: Workers) -> Selection:
    """A backtest gets its horizons, and the leaders' diagnostics only if they are asked for."""
    settings = selection.settings
    tallies = examined.evidence.tallies
    admitted = examined.verdict.candidates.filter(~pl.col("excluded"))
    selection = replace(selection, horizons=errors_by_horizon(admitted, tallies, examined.layout, workers))
    if not settings.diagnoses(by_default=False):
        tallies = tallies.filter(~(pl.col("window_width") > 0).any().over("segment"))
    if tallies.is_empty():
        return selection
    return with_diagnostics(
        selection, diagnose(leaders_of(selection), tallies, examined.layout, settings.slices, workers)
    )


def _findings(verdict: Verdict, user_columns: UserColumns, settings: Settings) -> Findings:
    warn_of_signs(verdict.flagged, settings.accept)
    assessment = assess(Candidates.of(verdict.candidates), user_columns, settings)
    return Findings(assessment, verdict.violations, user_columns, settings)


def _sources(inputs: Sequence[Input], workers: Workers, with_fingerprints: bool) -> list[Source]:
    return [source for each in inputs for source in each.sources(workers.map, with_fingerprints)]


@contextmanager
def _unchanged(inputs: Sequence[Input]) -> Iterator[None]:
    with ExitStack() as stack:
        for each in inputs:
            stack.enter_context(each.unchanged())
        yield
