"""The passes over the rows: one as a rule, and more where candidates disagree."""

import polars as pl

from modelrank.model.row_rules import DESCRIPTIONS, ROW_RULES
from modelrank.scan.census import Census
from modelrank.scan.match.prints import fingerprints
from modelrank.scan.plan import scan
from modelrank.scan.tally import explain, tally
from modelrank.scan.vote import elect, guess_stands, likely_references
from modelrank.scan.workers import Workers

_FAULTY_ROW_BYTES = 24  # for each row of an offender, to find the rows that it lacks
_AGREES = pl.col("is_complete") & (pl.sum_horizontal(rule.fault for rule in ROW_RULES if rule.is_shared) == 0)
_HAS_VALID_VALUES = pl.sum_horizontal(rule.fault for rule in ROW_RULES if rule.costs_the_vote) == 0
_IS_OFFENDER = ~_AGREES | pl.any_horizontal(rule.is_violated for rule in ROW_RULES)
# How coarse the shared values are. A y rebuilt from a diverged fit has lost digits besides.
_BLUR = pl.col("precision") * (pl.col("rebuilt_from") / pl.col("size_of_y")).fill_nan(1).clip(1, 1e100)


def tally_groups(census: Census, workers: Workers) -> pl.DataFrame:
    """The Tallies of all fully labelled groups, each against its cell's reference."""
    groups = census.groups.drop_nulls()

    def tallied(pairs: pl.DataFrame) -> pl.DataFrame:
        found = pairs.join(scan("Checking rows", tally, census, pairs, workers), on="group")
        return found.with_columns(agrees=_AGREES, blur=_BLUR)

    tallies = tallied(groups.join(likely_references(groups), on="cell"))
    voters = tallies.filter(~guess_stands(), _HAS_VALID_VALUES).select(*groups.columns, "blur")
    if not voters.is_empty():
        prints = scan("Comparing candidates", fingerprints, census, voters.select("group"), workers)
        elected = elect(voters.join(prints, on="group"), lambda pairs: tallied(pairs).select("group", "agrees"))
        # Where nobody has a vote the guess stays, and every group is blamed for a fault of its own.
        changed = elected.join(tallies, on=["cell", "reference"], how="anti")
        if not changed.is_empty():
            tallies = pl.concat(
                [tallies.join(changed, on="cell", how="anti"), tallied(groups.join(changed, on="cell"))]
            )
    tallies = pl.concat([tallies, pl.DataFrame(schema=DESCRIPTIONS)], how="diagonal")
    if not (offenders := tallies.filter(_IS_OFFENDER)).is_empty():
        tallies = tallies.update(
            scan("Finding faulty rows", explain, census, offenders, workers, _FAULTY_ROW_BYTES), on="group"
        )
    return tallies.sort("group")
