"""The passes over the rows: one as a rule, and more where candidates disagree."""

from dataclasses import replace

import polars as pl

from modelrank.core.labels import CANDIDATE
from modelrank.core.row_rules import DESCRIPTIONS, ROW_RULES
from modelrank.scan.census import Census
from modelrank.scan.match.prints import fingerprints
from modelrank.scan.plan import scan
from modelrank.scan.respelling import with_ids_as_values
from modelrank.scan.scoring import family_traits
from modelrank.scan.tally import explain, scrutinise, tally
from modelrank.scan.vote import elect, guess_stands, likely_references
from modelrank.scan.workers import Workers
from modelrank.stats.losses import Loss

_FAULTY_ROW_BYTES = 24  # for each row of an offender, to find the rows that it lacks
_AGREES = pl.col("is_complete") & (pl.sum_horizontal(rule.fault for rule in ROW_RULES if rule.is_shared) == 0)
_HAS_VALID_VALUES = pl.sum_horizontal(rule.fault for rule in ROW_RULES if rule.costs_the_vote) == 0
_IS_OFFENDER = ~_AGREES | pl.any_horizontal(rule.is_violated for rule in ROW_RULES)
# How coarse the shared values are. A y rebuilt from a diverged fit has lost digits besides.
_BLUR = pl.col("precision") * pl.max_horizontal("rebuilt_from", "size_of_y").clip(1e-100)


def with_families(census: Census, declared: pl.DataFrame, loss: Loss) -> Census:
    groups = census.groups.join(declared.select(*CANDIDATE, "family"), on=CANDIDATE, how="left", maintain_order="left")
    is_test = pl.col("split").eq_missing("test")
    splits = groups.select(is_test=is_test, has_test_rows=is_test.any().over("segment"))
    return replace(census, traits=[*splits, *family_traits(groups["family"], loss)], loss=loss)


def second_look(census: Census, sound: pl.DataFrame, workers: Workers) -> pl.DataFrame | None:
    """The sums that settle each suspicion, or None where there is none."""
    checks = ("check_rounding", "check_scale")
    if (pairs := sound.filter(pl.any_horizontal(checks))).is_empty():
        return None
    due = census.groups.select("group").join(pairs, on="group", how="left", maintain_order="left").select(checks)
    return scan(
        "Checking fits", scrutinise, replace(census, traits=[*census.traits, *due.fill_null(False)]), pairs, workers
    )


def tally_groups(census: Census, workers: Workers) -> tuple[Census, pl.DataFrame]:
    """The Tallies of all fully labelled groups, each against its cell's reference, and the census as it was read."""
    groups = census.groups.drop_nulls()
    guesses = groups.join(likely_references(groups), on="cell")
    tallies = _tallied(census, guesses, workers)
    n_strange = pl.sum_horizontal("extra", "other_cluster").sum()
    if tallies.select(n_strange).item() and (as_values := with_ids_as_values(census, workers)):
        again = _tallied(as_values, guesses, workers)
        # Ids such as 1.1 and 1.10 are better left as typed, which shows in the count.
        n_faults = n_strange + (~pl.col("is_complete")).sum()
        if again.select(n_faults).item() < tallies.select(n_faults).item():
            census, tallies = as_values, again
    tallies = pl.concat([_by_vote(census, tallies, workers), pl.DataFrame(schema=DESCRIPTIONS)], how="diagonal")
    if not (offenders := tallies.filter(_IS_OFFENDER)).is_empty():
        explained = scan("Finding faulty rows", explain, census, offenders, workers, _FAULTY_ROW_BYTES)
        tallies = tallies.update(explained, on="group")
    return census, tallies.sort("group")


def _tallied(census: Census, pairs: pl.DataFrame, workers: Workers) -> pl.DataFrame:
    found = pairs.join(scan("Checking rows", tally, census, pairs, workers), on="group")
    return found.with_columns(agrees=_AGREES, blur=_BLUR)


def _by_vote(census: Census, tallies: pl.DataFrame, workers: Workers) -> pl.DataFrame:
    """Where nobody has a vote the guess stays, and every group is blamed for a fault of its own."""
    voters = tallies.filter(~guess_stands(), _HAS_VALID_VALUES).select(*census.groups.columns, "blur")
    if voters.is_empty():
        return tallies
    prints = scan("Comparing candidates", fingerprints, census, voters.select("group"), workers)
    elected = elect(
        voters.join(prints, on="group"), lambda pairs: _tallied(census, pairs, workers).select("group", "agrees")
    )
    changed = elected.join(tallies, on=["cell", "reference"], how="anti")
    if changed.is_empty():
        return tallies
    again = _tallied(census, tallies.select(census.groups.columns).join(changed, on="cell"), workers)
    return pl.concat([tallies.join(changed, on="cell", how="anti"), again])
