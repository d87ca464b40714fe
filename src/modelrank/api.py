"""The stage from end to end: read, check, sum, rank, compare."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from contextlib import nullcontext
from dataclasses import replace
from typing import Literal

import polars as pl

from modelrank.contract.candidates import admitted, candidate_violations, with_sums
from modelrank.contract.declared import in_segments, settle_facts
from modelrank.contract.rows import label_violations, row_violations
from modelrank.contract.segments import segment_violations
from modelrank.contract.summary import checked_summaries
from modelrank.contract.verdict import refusal, violation_table
from modelrank.model.errors import ConfigError
from modelrank.model.labels import is_among, segment_fields, with_segment_columns
from modelrank.model.result import File
from modelrank.model.settings import Settings, settings_from
from modelrank.model.tables import Comparison, DataFrame, Scores, Tallies, Violations
from modelrank.model.tuning import Tuning
from modelrank.read.inputs import Input
from modelrank.read.labels import with_spellings
from modelrank.read.models import read_models, read_summaries
from modelrank.read.residuals import read_residuals
from modelrank.scan.bins import residual_bins
from modelrank.scan.census import take_census
from modelrank.scan.paired import paired_differences
from modelrank.scan.passes import tally_groups
from modelrank.scan.workers import Workers
from modelrank.score.choice import choose
from modelrank.score.contenders import compare
from modelrank.score.nested import nested_tests
from modelrank.score.output import details, selection_table
from modelrank.score.ranking import rank_on
from modelrank.score.scores import score
from modelrank.selection import Selection


def rank(
    residuals: object,
    models: object = None,
    *,
    by: str | Sequence[str] = (),
    rank_by: str | None = None,
    columns: Mapping[str, str | Sequence[str] | None] | None = None,
    on_violation: Literal["fail", "exclude"] = "fail",
    out_of_sample: bool = False,
    executor: Executor | None = None,
) -> Selection:
    """Check that the candidates share their rows, response and weights, and rank them. Writes nothing.

    `residuals` has one row per candidate and observation, and `models` one per candidate. Each is a path,
    folder, glob, S3 URL, frame, or a list of those. `columns` maps roles to your column names, and `by`
    names the columns whose values make segments. An `executor` runs the work in place of local threads.
    """
    if executor is not None and not isinstance(executor, Executor):
        raise ConfigError("executor must be a concurrent.futures.Executor. For Dask: client.get_executor().")
    settings = settings_from(
        by=by, rank_by=rank_by, columns=columns, on_violation=on_violation, out_of_sample=out_of_sample
    )
    return rank_residuals(residuals, models, settings, Workers(executor))


def rank_summaries(summaries: object, *, by: str | Sequence[str] = (), rank_by: str | None = None) -> Selection:
    """Rank from `model_id`, `n`, `n_predictors`, and `rss` with `tss` or else `r2`."""
    return rank_summary_table(summaries, settings_from(by=by, rank_by=rank_by))


def rank_residuals(
    residuals: object, models: object, settings: Settings, workers: Workers, *, with_bins: bool = False
) -> Selection:
    models_input = None if models is None else Input("models table", models, workers.tuning)
    model_files = models_input.files if models_input else []
    residual_input = Input("residual table", residuals, workers.tuning, apart_from=model_files)
    in_sample = settings.criterion.in_sample
    with residual_input.unchanged(), models_input.unchanged() if models_input else nullcontext():
        listed = read_models(models_input, settings) if models_input else None
        read = read_residuals(residual_input, settings, () if listed is None else listed.columns)
        census = take_census(read.pieces, listed, settings, workers)
        segments = census.groups.select("segment", *segment_fields(settings.by)).unique("segment")
        if listed is not None:
            listed = in_segments(with_spellings(listed, census.spellings), segments, settings.by)
            segments = pl.concat([segments, listed.select(segments.columns)]).unique("segment")
        unnamed = None if listed is None else listed.filter(pl.col("model_id").is_null())
        stated = census.declared if listed is None else pl.concat([census.declared, listed], how="diagonal")
        declared, misdeclared = settle_facts(stated)
        found = pl.concat([label_violations(census.groups, unnamed, settings.out_of_sample), misdeclared])
        if census.groups.drop_nulls().is_empty():
            raise refusal(Violations.of(found), declared.height)
        census, tallied = tally_groups(census, workers)
        tallies = Tallies.of(tallied)
        found = pl.concat([found, row_violations(tallies, ranks_on_test_rows=not in_sample)])
        summed = with_sums(declared, tallies)
        found = pl.concat([found, candidate_violations(summed, census.groups, listed, found, in_sample)])
        scores = score(admitted(summed, found), settings)
        comparison = compare(scores, tallies, lambda pairs: paired_differences(census, pairs, workers))
        selection = _concluded(scores, comparison, found, settings, residual_input.files + model_files)
        if with_bins:
            winners = tallies.filter(is_among(selection.winners), split="train" if in_sample else "test")
            selection = replace(selection, residual_bins=residual_bins(census, winners, workers))
    return replace(selection, table=with_segment_columns(selection.table, segments, settings.by, read.segment_types))


def rank_summary_table(summaries: object, settings: Settings) -> Selection:
    source = Input("summary table", summaries, Tuning())
    with source.unchanged():
        rows, segment_types = read_summaries(source, settings)
    summed, found = checked_summaries(rows)
    if settings.criterion.in_sample and not (
        settings.criterion.is_scale_free or summed["has_scale"].all() or len(found)
    ):
        raise ConfigError(f"{settings.rank_by} needs rss and tss, and a segment has only r2. Rank by adj_r2 or cp.")
    scores = score(admitted(summed, found), settings)
    selection = _concluded(scores, compare(scores, None, None), found, settings, source.files)
    return replace(
        selection, table=with_segment_columns(selection.table, rows.unique("segment"), settings.by, segment_types)
    )


def _concluded(
    scores: DataFrame[Scores],
    comparison: DataFrame[Comparison],
    found: pl.DataFrame,
    settings: Settings,
    inputs: Sequence[File],
) -> Selection:
    ranks = rank_on(scores, settings.criterion)
    choice = choose(ranks)
    table = selection_table(scores, ranks, comparison, choice, nested_tests(scores, choice))
    violations = Violations.of(pl.concat([found, segment_violations(table)]))
    if not table["selected"].any() or (settings.on_violation == "fail" and not violations.is_empty()):
        raise refusal(violations, table.height)
    return Selection(table, violation_table(violations), settings, inputs, details(scores, comparison, table))
