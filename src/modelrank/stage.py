"""The stage from end to end: read, check, sum, rank, compare."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from contextlib import nullcontext
from dataclasses import replace
from typing import Literal

import polars as pl

from modelrank import limits
from modelrank.conclusion import marked_if, ranked_or_refused, selection_of
from modelrank.contract.candidates import CANDIDATES, with_counts_from_leverage
from modelrank.contract.declared import in_segments, settle_facts
from modelrank.contract.rows import label_violations, row_violations
from modelrank.contract.verdict import refusal
from modelrank.errors import ConfigError, InputError
from modelrank.labels import CANDIDATE, segment_fields
from modelrank.read.inputs import Input
from modelrank.read.models import read_models
from modelrank.read.residuals import read_residuals
from modelrank.read.roles import listed
from modelrank.scan.bins import residual_bins
from modelrank.scan.census import Census, take_census
from modelrank.scan.paired import paired_differences
from modelrank.scan.vote import compare_groups
from modelrank.scan.workers import Workers
from modelrank.score.contenders import pairs_to_compare, with_contenders, with_losses
from modelrank.score.sums import candidate_sums
from modelrank.selection import Selection
from modelrank.settings import Settings, settings_from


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
        raise ConfigError("executor must be a concurrent.futures.Executor. For Dask: client.get_executor(pure=False).")
    settings = settings_from(
        by=by, rank_by=rank_by, columns=columns, on_violation=on_violation, out_of_sample=out_of_sample
    )
    return rank_residuals(residuals, models, settings, Workers(executor))


def rank_residuals(
    residuals: object, models: object, settings: Settings, workers: Workers, *, with_bins: bool = False
) -> Selection:
    models_input = None if models is None else Input("models table", models)
    model_files = models_input.files if models_input else []
    residual_input = Input("residual table", residuals, apart_from=model_files)
    with residual_input.unchanged(), models_input.unchanged() if models_input else nullcontext():
        model_rows = read_models(models_input, settings) if models_input else None
        read = read_residuals(residual_input, settings)
        _refuse_unused_mappings(settings, read.roles.union(() if model_rows is None else model_rows.columns))
        census = take_census(read.pieces, settings, workers)
        segments = census.groups.select("segment", *segment_fields(settings.by)).unique("segment")
        if model_rows is not None:
            limits.CANDIDATES.enforce(model_rows.height * (1 if "by:0" in model_rows.columns else segments.height))
            model_rows = in_segments(model_rows, segments, settings.by, read.segment_types)
            segments = pl.concat([segments, model_rows.select(segments.columns)]).unique("segment")
        ranked, found = ranked_or_refused(*_checked_candidates(census, model_rows, settings, workers), settings)
        ranked = with_losses(ranked)
        pairs = pairs_to_compare(ranked)
        ranked = with_contenders(ranked, None if pairs.is_empty() else paired_differences(census, pairs, workers))
        bins = _winners_bins(census, ranked, settings, workers) if with_bins else None
    selection = selection_of(ranked, found, segments, read.segment_types, settings, residual_input.files + model_files)
    return replace(selection, residual_bins=bins)


def _refuse_unused_mappings(settings: Settings, found: set[str]) -> None:
    """A misspelt name for an optional role would otherwise pass as if the role were absent."""
    for role, names in settings.columns.items():
        if names and role not in found:
            raise InputError(f"No table has the column {listed(names)}, which is named for {role}. Correct the name.")


def _checked_candidates(
    census: Census, model_rows: pl.DataFrame | None, settings: Settings, workers: Workers
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """One row of facts and sums for each candidate, and the violations."""
    fields, in_sample = list(segment_fields(settings.by)), settings.criterion.in_sample
    labelled = census.groups
    if model_rows is not None:
        unnamed = model_rows.filter(pl.col("model_id").is_null()).select(*CANDIDATE, *fields)
        labelled = pl.concat([labelled, unnamed.with_columns(split=pl.lit("train"), n_rows=1)], how="diagonal_relaxed")
    found = label_violations(labelled, fields, settings.out_of_sample)
    declared = census.declared if model_rows is None else pl.concat([census.declared, model_rows], how="diagonal")
    facts, misdeclared = settle_facts(declared)
    if census.groups.drop_nulls().is_empty():
        raise refusal(found, facts.height)
    tallies = compare_groups(census, workers)
    found = pl.concat([found, row_violations(tallies, ranks_on_test_rows=not in_sample)])
    candidates = facts.join(candidate_sums(tallies), on=CANDIDATE, how="left")
    candidates = marked_if(candidates, census.groups, "has_rows")
    candidates = marked_if(candidates, facts if model_rows is None else model_rows, "is_declared")
    candidates = marked_if(marked_if(candidates, found, "has_bad_rows"), misdeclared, "is_misdeclared")
    # What follows from another fault is not reported as one more.
    has_sum = pl.col("leverage_sum").is_not_null()
    is_explained = pl.col("is_misdeclared") | ~pl.col("is_declared") | (pl.col("has_bad_rows") & has_sum)
    candidates = with_counts_from_leverage(
        candidates.with_columns(
            needs_count=pl.col("n").is_not_null() & ~is_explained & in_sample,
            leverage_sum=pl.when(~is_explained).then("leverage_sum"),
            has_test_rows=pl.col("n_holdout").is_not_null(),
            n_due=pl.when(in_sample).then(pl.col("n").max().over("segment")),
            rows_unverified=False,
        )
    )
    return candidates, pl.concat([found, misdeclared, CANDIDATES.violations(candidates)])


def _winners_bins(census: Census, ranked: pl.DataFrame, settings: Settings, workers: Workers) -> pl.DataFrame:
    group = "train_group" if settings.criterion.in_sample else "test_group"
    winners = ranked.filter("selected").select("segment", group=group)
    bins = residual_bins(census, winners["group"], workers)
    return winners.join(bins, on="group").drop("group").sort(pl.all())
