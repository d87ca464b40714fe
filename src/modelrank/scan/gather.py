"""Makes the passes over the rows: one as a rule, and more where candidates disagree or look wrong."""

import numpy as np
import polars as pl

from modelrank.core.evidence import Evidence
from modelrank.core.labels import CANDIDATE, without
from modelrank.core.ordering import abreast, beside, in_order_of, rows_at, with_constants
from modelrank.core.row_rules import DESCRIPTIONS, ROW_RULES
from modelrank.core.tables import Tallies
from modelrank.core.workers import Workers
from modelrank.read.catalog.catalog import Catalog
from modelrank.read.catalog.layout import Layout
from modelrank.read.catalog.respelling import with_ids_as_values
from modelrank.scan.groups import groups_to_read
from modelrank.scan.levels import merged_levels
from modelrank.scan.match.digests import digests
from modelrank.scan.match.vote import elect, guess_stands, likely_references
from modelrank.scan.plan.tasks import Pass
from modelrank.scan.reduce.tally import explain, tally, with_zeros
from modelrank.scan.second_looks import second_looks

_TALLY = Pass("Checking rows", tally)
_DIGESTS = Pass("Comparing candidates", digests)
_EXPLAIN = Pass("Finding faulty rows", explain, bytes_per_row=32)

_AGREES = pl.col("is_complete") & (pl.sum_horizontal(rule.fault for rule in ROW_RULES if rule.is_shared) == 0)
_HAS_A_VOTE = pl.sum_horizontal(rule.fault for rule in ROW_RULES if rule.costs_the_vote) == 0
_IS_OFFENDER = ~_AGREES | pl.any_horizontal(rule.is_violated for rule in ROW_RULES)
# How coarse the shared values are. A y rebuilt from a diverged fit has lost digits besides.
_BLUR = pl.col("precision") * pl.max_horizontal("rebuilt_from", "size_of_y").clip(1e-100)
_NO_EXAMPLES = pl.DataFrame(schema={**dict.fromkeys(("group", "missing", "repeated"), pl.Int64), **DESCRIPTIONS})
_N_STRANGE_ROWS = pl.sum_horizontal("extra", "other_cluster").sum()


def gather(catalog: Catalog, facts: pl.DataFrame, in_sample: bool, workers: Workers) -> tuple[Evidence, Layout]:
    """The layout is as the rows were read, which may be with their ids respelled. May raise LacksResponseError."""
    groups = groups_to_read(catalog, facts, workers)
    guesses = beside(groups.drop("reference"), likely_references(groups), ["cell"])
    layout, tallies = _in_the_best_spelling(guesses, catalog.layout, workers)
    tallies = _against_elected_references(tallies, groups.drop("reference"), layout, workers)
    offenders = tallies.clear() if tallies["is_clean"].all() else tallies.filter(_IS_OFFENDER)
    examples = _explained(offenders, layout, workers)
    if offenders.height:
        # The main pass only finds that a group is incomplete. It takes the explaining pass to count its rows.
        counts = beside(tallies.select("group"), examples.select("group", "missing", "repeated"), ["group"])
        tallies = tallies.with_columns(counts.drop("group").fill_null(0))
        offenders = tallies.filter(_IS_OFFENDER)
    merged = merged_levels(tallies) if (facts["loss"] == "wis").any() else tallies
    looks = second_looks(without(merged, offenders), facts, in_sample, layout, workers)
    return Evidence(merged, tallies, examples["group", *DESCRIPTIONS], **looks), layout


def _tallied(groups: pl.DataFrame, layout: Layout, workers: Workers) -> pl.DataFrame:
    found = _TALLY.over(groups, layout, workers)
    row_of_group = np.empty(len(layout.n_rows), dtype=np.uint32)
    row_of_group[found["group"].to_numpy()] = np.arange(found.height)
    found = rows_at(with_constants(found.drop("group")), pl.Series(row_of_group[groups["group"].to_numpy()]))
    tallies = with_zeros(abreast(groups, found))
    agrees = pl.col("is_clean") if tallies["is_clean"].all() else _AGREES
    return Tallies.of(tallies.with_columns_seq(agrees=agrees, blur=_BLUR, is_y_rebuilt=pl.col("rebuilt_from") >= 0))


def _in_the_best_spelling(guesses: pl.DataFrame, layout: Layout, workers: Workers) -> tuple[Layout, pl.DataFrame]:
    """Ids are compared as typed. Where that leaves rows unmatched, they are tried as the values that they spell."""
    as_typed = _tallied(guesses, layout, workers)
    respelled = with_ids_as_values(layout, workers) if as_typed.select_seq(_N_STRANGE_ROWS).item() else None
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
    if tallies["agrees"].all() and tallies["precision"].n_unique() == 1 and not tallies["is_y_rebuilt"].any():
        return tallies  # and none is sharper than the guess
    stands = guess_stands(tallies)
    if stands.all():
        return tallies
    voters = tallies.filter(~stands).filter(_HAS_A_VOTE).select(*groups.columns, "blur")
    if voters.is_empty():
        return tallies
    voters = voters.join(_DIGESTS.over(voters.with_columns(reference="group"), layout, workers), on="group")
    elected = elect(voters, lambda pairs: _tallied(pairs, layout, workers).select("group", "agrees"))
    changed = elected.join(tallies, on=["cell", "reference"], how="anti")
    if changed.is_empty():
        return tallies
    again = _tallied(groups.join(changed, on="cell"), layout, workers)
    both = pl.concat([tallies.join(changed, on="cell", how="anti"), again], how="diagonal")
    return in_order_of(both, [*CANDIDATE, "split", "level"])


def _explained(offenders: pl.DataFrame, layout: Layout, workers: Workers) -> pl.DataFrame:
    if offenders.is_empty():
        return _NO_EXAMPLES
    return pl.concat([_NO_EXAMPLES, _EXPLAIN.over(offenders, layout, workers)], how="diagonal")
