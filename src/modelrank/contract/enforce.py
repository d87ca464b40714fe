"""Holds the evidence to the contract, rulebook by rulebook. What follows from an earlier fault is not reported."""

from dataclasses import dataclass, replace

import polars as pl

from modelrank.contract.candidates import candidate_violations, with_sums
from modelrank.contract.criterion import criterion_violations, with_criterion
from modelrank.contract.declared import settle_facts
from modelrank.contract.fit_kind import least_squares_signs, scale_signs
from modelrank.contract.labels import label_violations
from modelrank.contract.levels import level_violations
from modelrank.contract.likelihoods import IS_RANKED_BY_LIKELIHOOD, doubts_about, likelihood_violations
from modelrank.contract.refusal import refusal
from modelrank.contract.rows import row_violations
from modelrank.contract.signs import nothing_weighed, sign_violations
from modelrank.contract.spread import spread_violations
from modelrank.contract.unjudged import without_unjudged_segments
from modelrank.contract.unobserved import with_unobserved_counts, without_unobserved_segments
from modelrank.contract.yardstick import with_judged_rows, with_levels, with_loss, with_times
from modelrank.core.evidence import Evidence
from modelrank.core.labels import CANDIDATE, is_among, without
from modelrank.core.ordering import where
from modelrank.core.settings import Settings
from modelrank.core.tables import SUM_COLUMNS, Facts
from modelrank.read.catalog.catalog import UNOBSERVED, Catalog
from modelrank.stats.arithmetic import SEGMENT_INDEX
from modelrank.stats.signs import SIGNS

_DECLARES_SIZE = pl.coalesce("n_predictors", "declared_n_parameters").is_not_null()


@dataclass(frozen=True)
class Declarations:
    """What is settled before any value is read."""

    facts: pl.DataFrame
    """A row of Facts for each candidate."""
    violations: pl.DataFrame


@dataclass(frozen=True)
class Verdict:
    candidates: pl.DataFrame
    """With their sums and their yardstick. An excluded candidate has no sums."""
    violations: pl.DataFrame
    flagged: pl.DataFrame
    """The signs that refuse nothing."""


def check_declarations(catalog: Catalog, settings: Settings) -> Declarations:
    declared, misdeclared = settle_facts(catalog.stated, settings.family)
    groups = catalog.groups
    if catalog.unobserved.height:
        groups = pl.concat([groups, catalog.unobserved.with_columns(pl.col("split").str.strip_suffix(UNOBSERVED))])
    facts = declared.with_columns_seq(has_rows=True if catalog.models is None else is_among(groups))
    unnamed = None if catalog.models is None else catalog.models.filter(pl.col("model_id").is_null())
    violations = pl.concat([label_violations(groups, unnamed), misdeclared])
    if settings.loss == "wis":
        violations = pl.concat([violations, level_violations(catalog.groups)])
    if violations.height and groups.drop_nulls().is_empty():
        raise refusal(violations, facts.height)

    # Only the rows show leverage and backtests. Where this guess changes a loss, `with_due_losses` puts it right.
    may_have_leverage = pl.col("family").is_not_null() & ("leverage" in catalog.layout.roles)
    expected = facts.with_columns_seq(
        **_holdout_of(groups), is_backtest=False, has_size=_DECLARES_SIZE | may_have_leverage
    )
    has_say = ~is_among(violations) & pl.col("has_rows")
    expected = with_loss(with_judged_rows(expected, has_say, settings), has_say, settings)
    judged = without_unjudged_segments(without_unobserved_segments(expected, catalog), catalog, has_say)
    return Declarations(Facts.of(judged), violations)


def enforce(catalog: Catalog, declarations: Declarations, evidence: Evidence, settings: Settings) -> Verdict:
    tallies = evidence.tallies
    found = pl.concat([declarations.violations, row_violations(evidence.by_level, evidence.examples)])
    summed = with_unobserved_counts(with_sums(declarations.facts, tallies), catalog)
    summed = with_times(summed, evidence.by_level, catalog.layout).with_columns_seq(
        **_holdout_of(tallies), has_size=_DECLARES_SIZE | pl.col("edf").is_not_null()
    )
    summed = with_judged_rows(summed, ~is_among(found) & pl.col("has_rows"), settings)
    in_sample = where(summed, ~summed["ranks_holdout"])

    found = pl.concat([found, spread_violations(tallies, in_sample["segment"], settings)])
    found = pl.concat([found, candidate_violations(summed, catalog.models, found)])
    off_scale = scale_signs(without(tallies, found), evidence.scales)
    found = pl.concat([found, sign_violations(off_scale, settings.accept)])
    other_fits = least_squares_signs(without(in_sample, found), evidence.rounding)
    found = pl.concat([found, sign_violations(other_fits, settings.accept)])
    if found.height:
        found = found.unique(maintain_order=True)
    verdict = verdict_on(summed, found, settings, pl.concat([off_scale, other_fits]), evidence.likelihoods)
    return replace(verdict, candidates=with_levels(verdict.candidates, evidence.by_level))


def verdict_on(
    summed: pl.DataFrame,
    found: pl.DataFrame,
    settings: Settings,
    signs: pl.DataFrame | None = None,
    likelihoods: pl.DataFrame | None = None,
) -> Verdict:
    """`summed` is in order of segment and model.

    Which likelihoods must hold depends on the criterion, and the criterion on who is left.
    """
    signs = nothing_weighed() if signs is None else signs
    summed = summed.with_columns_seq(pl.col("segment").rle_id().set_sorted().alias(SEGMENT_INDEX))
    admitted = _excluding(is_among(found), summed)
    doubts = doubts_about(admitted, likelihoods)
    candidates = with_criterion(admitted, settings)
    if settings.in_sample:
        telling = doubts.signs
        if telling.height:
            telling = telling.join(candidates.filter(IS_RANKED_BY_LIKELIHOOD), on=CANDIDATE, how="semi")
        signs = pl.concat([signs, telling])
        doubted = pl.concat([sign_violations(telling, settings.accept), likelihood_violations(candidates)])
        if doubted.height:
            found = pl.concat([found, doubted])
            candidates = with_criterion(_excluding(is_among(found), summed), settings)
    if (unrankable := criterion_violations(candidates, settings)).height:
        found = pl.concat([found, unrankable])
        candidates = _excluding(pl.col("excluded") | pl.col("lacks_criterion"), candidates)

    flagged = without(signs, found)
    candidates = doubts.added_to(candidates, settings.accept).with_columns_seq(
        **{f"shows_{rule}": is_among(flagged.filter(rule=rule) if flagged.height else flagged) for rule in SIGNS},
        compares_holdout=pl.col("holdout_n").is_not_null().any().over(SEGMENT_INDEX),
    )
    return Verdict(candidates, found, flagged)


def _holdout_of(groups: pl.DataFrame) -> dict[str, pl.Expr]:
    holdout = where(groups[*CANDIDATE, "split_name"], groups["split"] == "holdout")
    validation = where(holdout, holdout["split_name"] == "validation")
    if holdout.height == groups.height and validation.is_empty():
        return {"has_holdout": pl.col("has_rows"), "has_validation": pl.lit(False)}  # which spares hashing every label
    return {"has_holdout": is_among(holdout), "has_validation": is_among(validation)}


def with_due_losses(declarations: Declarations, verdict: Verdict, settings: Settings) -> Declarations | None:
    """The declarations to start again from, if those who are left call for another loss than was used."""
    if settings.on_violation == "fail" and verdict.violations["model_id"].count():
        return None
    due = with_loss(verdict.candidates, ~pl.col("excluded"), settings)
    if due["loss"].equals(verdict.candidates["loss"]):
        return None
    # Those whose exclusion changed the loss stay out. All else is judged again, since faults can depend on the loss.
    has_no_say = pl.col("family").is_null() & pl.col("ranks_holdout")
    lasting = verdict.violations.filter(pl.col("rule") != "constant_response").drop_nulls("model_id")
    lasting = lasting.join(verdict.candidates.filter(has_no_say), on=CANDIDATE, how="anti")
    lasting = pl.concat([declarations.violations, lasting]).unique(maintain_order=True)
    return Declarations(declarations.facts.with_columns(due["loss"]), lasting)


def _excluding(is_excluded: pl.Expr, summed: pl.DataFrame) -> pl.DataFrame:
    """Offenders stay, without their sums, so that they leave no trace in the figures of the rest."""
    marked = summed.with_columns(excluded=is_excluded)
    if not marked["excluded"].any():
        return marked
    sums = pl.col(*SUM_COLUMNS, "blocks", "declared_log_lik")
    return marked.with_columns(pl.when(~pl.col("excluded")).then(sums).name.keep())
