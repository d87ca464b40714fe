"""Holds the evidence to the contract, rulebook by rulebook. What follows from an earlier fault is not reported."""

from dataclasses import dataclass

import polars as pl

from modelrank.contract.candidates import candidate_violations, with_sums
from modelrank.contract.criterion import criterion_violations, likelihood_violations, with_criterion
from modelrank.contract.declared import settle_facts
from modelrank.contract.fit_kind import fit_violations
from modelrank.contract.labels import label_violations
from modelrank.contract.refusal import refusal
from modelrank.contract.rows import row_violations
from modelrank.core.labels import CANDIDATE, is_among
from modelrank.core.settings import Settings
from modelrank.core.tables import Candidates, DataFrame
from modelrank.read.catalog.catalog import Catalog
from modelrank.stats.sums import SUMS


@dataclass(frozen=True)
class Declarations:
    """What is settled before any value is read."""

    facts: pl.DataFrame
    """A row of Declared for each candidate, with the `loss` on which it is scored."""
    violations: pl.DataFrame


@dataclass(frozen=True)
class Verdict:
    candidates: pl.DataFrame
    """With their sums and their criterion. An excluded candidate has no sums."""
    violations: pl.DataFrame


def check_declarations(catalog: Catalog, settings: Settings) -> Declarations:
    facts, misdeclared = settle_facts(catalog.stated, settings.family)
    unnamed = None if catalog.models is None else catalog.models.filter(pl.col("model_id").is_null())
    violations = pl.concat([label_violations(catalog.groups, unnamed, settings.out_of_sample), misdeclared])
    if catalog.groups.drop_nulls().is_empty():
        raise refusal(violations, facts.height)
    families = facts.filter(~is_among(violations), is_among(catalog.groups))["family"]
    return Declarations(facts.with_columns(loss=pl.lit(str(settings.loss_for(families)))), violations)


def enforce(
    catalog: Catalog, declarations: Declarations, tallies: pl.DataFrame, examples: pl.DataFrame, settings: Settings
) -> Verdict:
    summed = with_sums(declarations.facts, tallies)
    found = pl.concat([declarations.violations, row_violations(tallies, examples, settings)])
    found = pl.concat([found, candidate_violations(summed, catalog.groups, catalog.models, found, settings.in_sample)])
    found = pl.concat([found, fit_violations(tallies, found)])
    return verdict_on(summed, found.unique(maintain_order=True), settings)


def verdict_on(summed: pl.DataFrame, found: pl.DataFrame, settings: Settings) -> Verdict:
    """Which likelihoods must compare depends on the criterion, and the criterion on who is left."""
    candidates = with_criterion(_without_sums_of(found, summed), settings)
    if settings.in_sample and (unlike := likelihood_violations(candidates)).height:
        found = pl.concat([found, unlike])
        candidates = with_criterion(_without_sums_of(found, summed), settings)
    return Verdict(candidates, found)


def without_a_say(declarations: Declarations, verdict: Verdict, settings: Settings) -> Declarations | None:
    """An excluded candidate must not decide the loss. If one did, gives the declarations to start again from."""
    if settings.on_violation != "exclude" or verdict.violations.is_empty():
        return None
    # Whether y has to vary depends on the loss, so that is judged again.
    lasting = verdict.violations.filter(pl.col("rule") != "constant_response")
    facts = declarations.facts
    families = facts.filter(~is_among(verdict.violations))["family"]
    if families.is_empty():
        families = facts.filter(~is_among(lasting))["family"]
    loss = str(settings.loss_for(families))
    if families.is_empty() or loss == facts["loss"][0]:
        return None
    return Declarations(facts.with_columns(loss=pl.lit(loss)), lasting)


def admitted(verdict: Verdict) -> DataFrame[Candidates]:
    """Raises where there is nothing to rank by."""
    if verdict.candidates["ranked_by"].has_nulls():
        found = pl.concat([verdict.violations, criterion_violations(verdict.candidates)])
        raise refusal(found, verdict.candidates.height)
    return Candidates.of(verdict.candidates)


def _without_sums_of(found: pl.DataFrame, summed: pl.DataFrame) -> pl.DataFrame:
    """Offenders stay, without their sums, so that they leave no trace in the figures of the rest."""
    marked = summed.with_columns(excluded=is_among(found)).sort(CANDIDATE)
    if found.is_empty():
        return marked
    sums = pl.col(*SUMS, "^test_.*$", "blocks", "declared_log_lik")
    return marked.with_columns(pl.when(~pl.col("excluded")).then(sums).name.keep())
