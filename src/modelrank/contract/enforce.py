"""Holds the evidence to the contract, rulebook by rulebook. What follows from an earlier fault is not reported."""

from dataclasses import dataclass

import polars as pl

from modelrank.contract.candidates import candidate_violations, with_sums
from modelrank.contract.criterion import criterion_violations, with_criterion
from modelrank.contract.declared import settle_facts
from modelrank.contract.fit_kind import fit_violations
from modelrank.contract.labels import label_violations
from modelrank.contract.likelihoods import likelihood_violations
from modelrank.contract.refusal import refusal
from modelrank.contract.rows import row_violations
from modelrank.contract.spread import spread_violations
from modelrank.contract.yardstick import with_judged_rows, with_loss
from modelrank.core.labels import CANDIDATE, is_among
from modelrank.core.ordering import in_order_of
from modelrank.core.settings import Settings
from modelrank.read.catalog.catalog import Catalog
from modelrank.stats.arithmetic import SEGMENT_INDEX
from modelrank.stats.sums import SUMS

_DECLARES_SIZE = pl.coalesce("n_predictors", "declared_n_parameters").is_not_null()


@dataclass(frozen=True)
class Declarations:
    """What is settled before any value is read."""

    facts: pl.DataFrame
    """A row of Declared for each candidate, with whether it `has_rows`, and the `loss` on which it is scored."""
    violations: pl.DataFrame


@dataclass(frozen=True)
class Verdict:
    candidates: pl.DataFrame
    """With their sums and their criterion. An excluded candidate has no sums."""
    violations: pl.DataFrame


def check_declarations(catalog: Catalog, settings: Settings) -> Declarations:
    declared, misdeclared = settle_facts(catalog.stated, settings.family)
    facts = declared.with_columns(has_rows=is_among(catalog.groups))
    unnamed = None if catalog.models is None else catalog.models.filter(pl.col("model_id").is_null())
    violations = pl.concat([label_violations(catalog.groups, unnamed, settings.out_of_sample), misdeclared])
    if catalog.groups.drop_nulls().is_empty():
        raise refusal(violations, facts.height)
    # Only the rows show who has leverage. Where this guess changes a loss, `with_due_losses` puts it right.
    may_have_leverage = pl.col("family").is_not_null() & ("leverage" in catalog.layout.roles)
    expected = facts.with_columns(
        has_holdout=is_among(catalog.groups.filter(split="holdout")), has_size=_DECLARES_SIZE | may_have_leverage
    )
    has_say = ~is_among(violations) & pl.col("has_rows")
    expected = with_loss(with_judged_rows(expected, has_say, settings), has_say, settings)
    return Declarations(facts.with_columns(expected["loss"]), violations)


def enforce(
    catalog: Catalog, declarations: Declarations, tallies: pl.DataFrame, examples: pl.DataFrame, settings: Settings
) -> Verdict:
    found = pl.concat([declarations.violations, row_violations(tallies, examples)])
    summed = with_sums(declarations.facts, tallies).with_columns(
        has_holdout=pl.col("holdout_n").is_not_null(), has_size=_DECLARES_SIZE | pl.col("edf").is_not_null()
    )
    summed = with_judged_rows(summed, ~is_among(found) & pl.col("has_rows"), settings)
    by_holdout = summed["segment"].filter(summed["ranks_holdout"]).unique()
    tallies = tallies.with_columns(ranks_holdout=pl.col("segment").is_in(by_holdout.implode()))
    found = pl.concat([found, spread_violations(tallies, settings)])
    found = pl.concat([found, candidate_violations(summed, catalog.models, found)])
    found = pl.concat([found, fit_violations(tallies, found)])
    return verdict_on(summed, found.unique(maintain_order=True), settings)


def verdict_on(summed: pl.DataFrame, found: pl.DataFrame, settings: Settings) -> Verdict:
    """Which likelihoods must hold depends on the criterion, and the criterion on who is left."""
    summed = in_order_of(summed, CANDIDATE).with_columns(pl.col("segment").rle_id().alias(SEGMENT_INDEX))
    candidates = with_criterion(_excluding(is_among(found), summed), settings)
    if settings.in_sample and (doubted := likelihood_violations(candidates)).height:
        found = pl.concat([found, doubted])
        candidates = with_criterion(_excluding(is_among(found), summed), settings)
    if (unrankable := criterion_violations(candidates, settings)).height:
        found = pl.concat([found, unrankable])
        candidates = _excluding(pl.col("excluded") | pl.col("lacks_criterion"), candidates)
    compares_holdout = pl.col("holdout_n").is_not_null().any().over(SEGMENT_INDEX)
    return Verdict(candidates.with_columns(compares_holdout=compares_holdout), found)


def with_due_losses(declarations: Declarations, verdict: Verdict, settings: Settings) -> Declarations | None:
    """The declarations to start again from, if those who are left call for another loss than was used."""
    if settings.on_violation == "fail" and verdict.violations.drop_nulls("model_id").height:
        return None
    due = with_loss(verdict.candidates, ~pl.col("excluded"), settings)
    if due["loss"].equals(verdict.candidates["loss"]):
        return None
    # Those whose exclusion changed the loss stay out. All else is judged again, since faults can depend on the loss.
    has_no_say = pl.col("family").is_null() & pl.col("ranks_holdout")
    lasting = verdict.violations.filter(pl.col("rule") != "constant_response").drop_nulls("model_id")
    lasting = lasting.join(verdict.candidates.filter(has_no_say), on=CANDIDATE, how="anti")
    lasting = pl.concat([declarations.violations, lasting]).unique(maintain_order=True)
    return Declarations(declarations.facts.drop("loss").join(due.select(*CANDIDATE, "loss"), on=CANDIDATE), lasting)


def _excluding(is_excluded: pl.Expr, summed: pl.DataFrame) -> pl.DataFrame:
    """Offenders stay, without their sums, so that they leave no trace in the figures of the rest."""
    marked = summed.with_columns(excluded=is_excluded)
    if not marked["excluded"].any():
        return marked
    sums = pl.col(*SUMS, "^(holdout|final)_.*$", "blocks", "declared_log_lik")
    return marked.with_columns(pl.when(~pl.col("excluded")).then(sums).name.keep())
