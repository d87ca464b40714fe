"""Makes the passes over the rows: one as a rule, and more where candidates disagree or look wrong."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import polars as pl

from modelrank.core.labels import CANDIDATE, is_among
from modelrank.core.ordering import beside, in_order_of, rows_at
from modelrank.core.row_rules import DESCRIPTIONS, ROW_RULES
from modelrank.core.workers import Workers
from modelrank.read.catalog.catalog import Catalog
from modelrank.read.catalog.layout import Layout
from modelrank.read.catalog.respelling import with_ids_as_values
from modelrank.scan.match.digests import digests
from modelrank.scan.match.vote import elect, guess_stands, likely_references
from modelrank.scan.plan.tasks import Pass
from modelrank.scan.reduce.link_scales import undone_links
from modelrank.scan.reduce.lognormal import log_errors, lognormal_traits
from modelrank.scan.reduce.rounding import export_errors
from modelrank.scan.reduce.shortcuts import signs_of_shortcuts
from modelrank.scan.reduce.tally import explain, tally, with_zeros
from modelrank.stats.families import FAMILIES, read_family, read_loss
from modelrank.stats.losses import SQUARED
from modelrank.stats.rounding import OF_ROUNDING, may_be_rounded
from modelrank.stats.scales import OF_SCALE, may_be_on_a_link_scale
from modelrank.stats.shortcuts import may_take_a_shortcut
from modelrank.stats.sums import OF_SHORTCUTS

_LOG_ERRORS = Pass("Measuring lognormal fits", log_errors)
_TALLY = Pass("Checking rows", tally)
_DIGESTS = Pass("Comparing candidates", digests)
_EXPLAIN = Pass("Finding faulty rows", explain, bytes_per_row=32)
_EXPORT_ERRORS = Pass("Checking fits", export_errors)
_SHORTCUTS = Pass("Checking likelihoods", signs_of_shortcuts)
_UNDONE_LINKS = Pass("Checking scales", undone_links)

_AGREES = pl.col("is_complete") & (pl.sum_horizontal(rule.fault for rule in ROW_RULES if rule.is_shared) == 0)
_HAS_A_VOTE = pl.sum_horizontal(rule.fault for rule in ROW_RULES if rule.costs_the_vote) == 0
_IS_OFFENDER = ~_AGREES | pl.any_horizontal(rule.is_violated for rule in ROW_RULES)
# How coarse the shared values are. A y rebuilt from a diverged fit has lost digits besides.
_BLUR = pl.col("precision") * pl.max_horizontal("rebuilt_from", "size_of_y").clip(1e-100)
_N_STRANGE_ROWS = pl.sum_horizontal("extra", "other_cluster").sum()


@dataclass(frozen=True)
class Evidence:
    tallies: pl.DataFrame
    """By candidate, a row for each fully labelled group: its reference, its sums, and its counts of faulty rows."""
    examples: pl.DataFrame
    """For each `group` that has faulty rows, the ids of the first few."""
    layout: Layout
    """As the rows were read, which may be with their ids respelled."""


def gather(catalog: Catalog, declared: pl.DataFrame, in_sample: bool, workers: Workers) -> Evidence:
    """`declared` has the settled facts of each candidate, and the `loss` on which it is scored."""
    groups = _with_traits(catalog.groups.drop_nulls(), declared)
    groups = _with_lognormal_traits(groups, catalog.layout, workers)
    guesses = beside(groups, likely_references(groups), ["cell"])
    layout, tallies = _in_the_best_spelling(guesses, catalog.layout, workers)
    tallies = _against_elected_references(tallies, groups, layout, workers)
    examples = _explained(tallies.filter(_IS_OFFENDER), layout, workers)
    # The main pass only finds that a group is incomplete. How many rows it lacks or repeats takes the explaining pass.
    counts = beside(tallies.select("group"), examples.select("group", "missing", "repeated"), ["group"])
    tallies = tallies.with_columns(counts.drop("group").fill_null(0))
    tallies = _with_second_look(tallies, in_sample, layout, workers)
    return Evidence(tallies, examples.select("group", *DESCRIPTIONS), layout)


def _with_traits(groups: pl.DataFrame, declared: pl.DataFrame) -> pl.DataFrame:
    """What the tasks, and the choice of suspects, need to know of each group."""
    facts = declared.select(
        *CANDIDATE,
        "loss",
        "has_intercept",
        has_form=pl.col("model_form").is_not_null(),
        family=pl.col("family").fill_null("gaussian"),
        gaussian_log_lik=pl.when(pl.col("family").fill_null("gaussian") == "gaussian").then("declared_log_lik"),
        declares_nothing=pl.col("family").is_null() & pl.col("declared_log_lik").is_null(),
    )
    kinds = []
    for name, loss in facts.select("family", "loss").unique().iter_rows():
        family = read_family(name)
        kinds.append(
            {
                "family": name,
                "loss": loss,
                "family_number": list(FAMILIES).index(family.name),
                "parameter": family.parameter or 0.0,
                "has_own_loss": family.loss not in (read_loss(loss), SQUARED),
                "is_glm_on_its_loss": family.loss == read_loss(loss) != SQUARED,
                # A quantile is neither a median nor a mean, so under such a loss the values stay as given.
                "is_lognormal": family.name == "lognormal" and read_loss(loss).kind.pearson is not None,
            }
        )
    facts = beside(facts, pl.DataFrame(kinds), ["family", "loss"]).drop("family")
    is_holdout = pl.col("split") != "train"
    return beside(groups, facts, CANDIDATE).with_columns(
        is_holdout=is_holdout,
        has_holdout=(pl.col("split") == "holdout").any().over("segment"),
        needs_null_score=pl.col("is_glm_on_its_loss") & ~pl.col("has_form") & ~is_holdout,
    )


def _with_lognormal_traits(groups: pl.DataFrame, layout: Layout, workers: Workers) -> pl.DataFrame:
    lognormal = groups.filter("is_lognormal").with_columns(reference="group")
    if lognormal.is_empty():
        return groups
    traits = lognormal_traits(lognormal.join(_LOG_ERRORS.over(lognormal, layout, workers), on="group"))
    groups = beside(groups, traits, CANDIDATE)
    return groups.with_columns(
        pl.col("to_median").fill_null(1.0), pl.col("given_variance", "log_variance").fill_null(0.0)
    )


def _tallied(groups: pl.DataFrame, layout: Layout, workers: Workers) -> pl.DataFrame:
    found = _TALLY.over(groups, layout, workers)
    row_of_group = np.empty(len(layout.n_rows), dtype=np.uint32)
    row_of_group[found["group"].to_numpy()] = np.arange(found.height)
    found = rows_at(found.drop("group"), pl.Series(row_of_group[groups["group"].to_numpy()]))
    tallies = groups.hstack(with_zeros(found))
    return tallies.with_columns(agrees=_AGREES, blur=_BLUR, is_y_rebuilt=pl.col("rebuilt_from") >= 0)


def _in_the_best_spelling(guesses: pl.DataFrame, layout: Layout, workers: Workers) -> tuple[Layout, pl.DataFrame]:
    """Ids are compared as typed. Where that leaves rows unmatched, they are tried as the values that they spell."""
    as_typed = _tallied(guesses, layout, workers)
    respelled = with_ids_as_values(layout, workers) if as_typed.select(_N_STRANGE_ROWS).item() else None
    if respelled is None:
        return layout, as_typed
    as_values = _tallied(guesses, respelled, workers)
    # Ids such as 1.1 and 1.10 are better left as typed, which shows in the count.
    n_faults = _N_STRANGE_ROWS + (~pl.col("is_complete")).sum()
    if as_values.select(n_faults).item() < as_typed.select(n_faults).item():
        return respelled, as_values
    return layout, as_typed


def _against_elected_references(
    tallies: pl.DataFrame, groups: pl.DataFrame, layout: Layout, workers: Workers
) -> pl.DataFrame:
    """Where nobody has a vote the guess stays, and every group is blamed for a fault of its own."""
    voters = tallies.filter(~guess_stands(tallies)).filter(_HAS_A_VOTE).select(*groups.columns, "blur")
    if voters.is_empty():
        return tallies
    voters = voters.join(_DIGESTS.over(voters.with_columns(reference="group"), layout, workers), on="group")
    elected = elect(voters, lambda pairs: _tallied(pairs, layout, workers).select("group", "agrees"))
    changed = elected.join(tallies, on=["cell", "reference"], how="anti")
    if changed.is_empty():
        return tallies
    again = _tallied(groups.join(changed, on="cell"), layout, workers)
    both = pl.concat([tallies.join(changed, on="cell", how="anti"), again], how="diagonal")
    return in_order_of(both, [*CANDIDATE, "split"])


def _explained(offenders: pl.DataFrame, layout: Layout, workers: Workers) -> pl.DataFrame:
    nothing = pl.DataFrame(schema={**dict.fromkeys(("group", "missing", "repeated"), pl.Int64), **DESCRIPTIONS})
    if offenders.is_empty():
        return nothing
    return pl.concat([nothing, _EXPLAIN.over(offenders, layout, workers)], how="diagonal")


def _with_second_look(tallies: pl.DataFrame, in_sample: bool, layout: Layout, workers: Workers) -> pl.DataFrame:
    """The sums that settle a suspicion are null for the other groups."""
    offenders = tallies.filter(_IS_OFFENDER)
    out_of_range = offenders.filter(pl.col("fitted_out_of_range") > 0)
    tallies = tallies.with_columns(
        is_sound=~is_among(offenders), has_link_scale_peer=pl.col("segment").is_in(out_of_range["segment"].implode())
    )
    check_scale = pl.col("group").is_in(may_be_on_a_link_scale(tallies).implode())
    tallies = tallies.with_columns(check_rounding=may_be_rounded() & in_sample, check_scale=check_scale)
    tallies = _with_sums(OF_ROUNDING, _EXPORT_ERRORS, tallies.filter("check_rounding"), tallies, layout, workers)
    unlike_rows = tallies.filter(may_take_a_shortcut()).with_columns(reference="group")
    tallies = _with_sums(OF_SHORTCUTS, _SHORTCUTS, unlike_rows, tallies, layout, workers)
    off_scale = tallies.filter("check_scale").with_columns(reference="group")
    return _with_sums(OF_SCALE, _UNDONE_LINKS, off_scale, tallies, layout, workers)


def _with_sums(
    names: Iterable[str], look: Pass, suspects: pl.DataFrame, tallies: pl.DataFrame, layout: Layout, workers: Workers
) -> pl.DataFrame:
    if suspects.is_empty():
        return tallies.with_columns(pl.lit(None, pl.Float64).alias(name) for name in names)
    return tallies.join(look.over(suspects, layout, workers), on="group", how="left", maintain_order="left")
