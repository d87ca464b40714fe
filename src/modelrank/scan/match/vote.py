"""Finds each cell's reference by one vote.

A group has a vote if its ids are unique and its ids, y, weights and clusters are valid. A *class* is the voters
that agree with one *proposer* on all of those. The largest class wins; a draw goes to more rows, and then to the first
model_id. Proposers are taken sharpest first, so the voter with the most digits lends them to the class.

Comparing rows is slow, so the voters are first sorted into *camps* by their digests. A class never spans two camps.
"""

from collections.abc import Callable

import polars as pl

from modelrank.core.ordering import beside
from modelrank.core.roles import SHARED_VALUES

# Groups that differ in their last digits alone share a camp. Past this many classes of those, the best so far wins.
_MOST_ROUNDS = 16
_MARKEDLY = 16
_BLUR = pl.col("blur")
"""How coarse a group's shared values are."""
_AGREES = pl.col("agrees")
_IS_PROPOSER = pl.col("group") == pl.col("reference")
_BEST_FIRST = (-pl.col("votes"), -pl.col("n_rows"), pl.col("model_id"))
_STANDING = {"votes": pl.len().cast(pl.Int64), "n_rows": pl.first("n_rows"), "model_id": pl.min("model_id")}
# A blunter voter may agree with another proposer too, so only these are sure to belong to no other class.
_IS_FIRM = _AGREES & (_MARKEDLY * pl.col("proposer_blur") >= _BLUR)


def likely_references(groups: pl.DataFrame) -> pl.DataFrame:
    """A guess from the census alone, of groups in the order of their models. It nearly always stands."""
    n_alike = pl.len().over("cell", "n_rows").cast(pl.Int64) if groups["n_rows"].n_unique() > 1 else 0
    hopefuls = groups.select_seq("cell", "group", "n_rows", n_alike=n_alike, sharpness=-pl.col("precision"))
    for merit in ("n_alike", "n_rows", "sharpness"):
        if hopefuls[merit].min() != hopefuls[merit].max():
            hopefuls = hopefuls.filter(pl.col(merit) == pl.col(merit).max().over("cell"))
    return hopefuls.unique("cell", keep="first", maintain_order=True).select_seq("cell", reference="group")


def guess_stands(tallies: pl.DataFrame) -> pl.Series:
    """For each group that was compared with the guess: whether that proposes a class that no other can equal."""
    compared = _beside_proposers(tallies.select("group", "reference", "agrees", "blur"))
    has_sharper = (_AGREES & (_MARKEDLY * _BLUR < pl.col("proposer_blur"))).any().over("reference")
    lead = (_IS_FIRM.cast(pl.Int64) - ~_AGREES).sum().over("reference")
    return compared.select(pl.col("proposer_agrees") & ~has_sharper & (lead > 0)).to_series()


def _beside_proposers(compared: pl.DataFrame) -> pl.DataFrame:
    proposers = compared.filter(_IS_PROPOSER).select("reference", proposer_agrees=_AGREES, proposer_blur=_BLUR)
    return beside(compared, proposers, ["reference"])


def elect(voters: pl.DataFrame, agreement: Callable[[pl.DataFrame], pl.DataFrame]) -> pl.DataFrame:
    """The `reference` of each `cell` that has a voter.

    `voters` are the groups with valid values, with their digests. `agreement` reads the rows of each `group`
    and says whether it `agrees` with its `reference`. One that repeats an id does not even agree with itself.
    """
    pool = _in_camps(voters).with_columns(is_classed=False)
    classes = pool.clear().group_by("cell").agg(**_STANDING, reference=pl.first("group"))
    for turn in range(_MOST_ROUNDS):
        # The best camp nearly always wins, so it goes alone. Ever more go together, which keeps the passes few.
        hopeful = _hopeful_camps(pool, classes, most=4**turn)
        if hopeful.is_empty():
            break
        proposers = _next_proposers(pool).join(hopeful, on="camp")
        pairs = pool.join(proposers, on="camp")
        answers = agreement(pairs)
        compared = _beside_proposers(pairs.join(answers, on="group")).filter("proposer_agrees")
        found = compared.filter(_AGREES).group_by("cell", "reference").agg(**_STANDING)
        classes = pl.concat([classes, found.sort("reference").select(classes.columns)])
        untried = pool.join(proposers, on="camp", how="anti")
        still_open = compared.filter(~_IS_FIRM).with_columns(is_classed=pl.col("is_classed") | _AGREES)
        pool = pl.concat([untried, still_open.select(pool.columns)])
    largest_first = classes.sort(*_BEST_FIRST, maintain_order=True)
    return largest_first.unique("cell", keep="first").select("cell", "reference")


def _next_proposers(pool: pl.DataFrame) -> pl.DataFrame:
    """In each camp, the sharpest voter that is in no class yet."""
    n_copies = pl.len().over("camp", "value_hash").cast(pl.Int64)
    unclassed = pool.filter(~pl.col("is_classed")).sort("blur", -n_copies, "model_id")
    return unclassed.unique("camp", keep="first").select("camp", reference="group")


def _in_camps(voters: pl.DataFrame) -> pl.DataFrame:
    """Numbers the camps. Groups of different camps certainly differ, so comparing stays linear."""
    voters = voters.with_columns(camp=pl.struct("cell", "n_rows", "id_hash").rank("dense"))
    for role in (role for role in SHARED_VALUES if f"{role}_sum" in voters.columns):
        low = pl.col(f"{role}_sum") - pl.col(f"{role}_margin")
        high = pl.col(f"{role}_sum") + pl.col(f"{role}_margin")
        starts_camp = (low > high.cum_max().shift().over("camp")).fill_null(True)
        voters = voters.sort("camp", low).with_columns(camp=starts_camp.cum_sum())
    return voters


def _hopeful_camps(pool: pl.DataFrame, classes: pl.DataFrame, most: int) -> pl.DataFrame:
    """Each cell's best few camps that would beat its best class so far, were they one class."""
    camps = pool.filter(~pl.col("is_classed").all().over("camp")).group_by("cell", "camp").agg(**_STANDING)
    both = [classes.with_columns(is_class=True), camps.sort("camp").with_columns(is_class=False)]
    ordered = pl.concat(both, how="diagonal").sort(*_BEST_FIRST, maintain_order=True)
    is_ahead = ~pl.col("is_class").cum_max().over("cell")
    return ordered.filter(is_ahead & (pl.int_range(pl.len()).over("cell") < most)).select("camp")
