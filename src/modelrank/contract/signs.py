"""Turns signs into violations where a model shows them throughout, and into flags elsewhere."""

import logging
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

import polars as pl

from modelrank.contract.rules import Breach, Rulebook, no_violations
from modelrank.core.labels import CANDIDATE
from modelrank.core.tables import PerCandidate
from modelrank.core.text import listed, plural
from modelrank.core.validation import collected
from modelrank.stats.signs import SIGNS, shows_in_many, shows_in_most

log = logging.getLogger(__name__)


class Weighed(PerCandidate):
    """A row for each sign that a candidate shows, or that its model shows throughout."""

    rule: pl.String
    problem: pl.String
    remedy: pl.String
    is_proof: pl.Boolean
    is_throughout: pl.Boolean


class _Judged(Weighed):
    is_refused: pl.Boolean


def _breach(rule: str) -> Breach:
    way_out = pl.format(f"{{}} If the model is right as it is, set accept to {rule}.", "remedy")
    remedy = pl.when("is_proof").then("remedy").otherwise(way_out)
    return Breach(rule, pl.col("is_refused") & (pl.col("rule") == rule), pl.col("problem"), remedy)


_SIGNS = Rulebook(_Judged, [_breach(rule) for rule in SIGNS])


@dataclass(frozen=True, eq=False)
class Reading:
    """One way in which candidates may be wrong. Each condition reads a table of all those that could be."""

    rule: str
    problem: str | pl.Expr
    remedy: str
    shows: pl.Expr | bool
    """The sign, as chance seldom gives it."""
    _: KW_ONLY
    is_proof: pl.Expr | bool = False
    vote: pl.Expr | None = None
    """For a sign that has a weaker form: 1 where that shows, and -1 where its opposite does."""
    is_enough: pl.Expr | bool = True
    """Where the rows of one segment are evidence enough."""


def weighed(candidates: pl.DataFrame, readings: Sequence[Reading], *apart: str) -> pl.DataFrame:
    """Rows of Weighed. Of the readings that hold for a candidate, the first that would refuse it is kept.

    A model's rows are weighed separately for each value of the columns `apart`.
    """
    found = [nothing_weighed()]
    for each in readings:
        vote = each.shows if each.vote is None else each.vote
        marks = {"shows": each.shows, "is_proof": each.is_proof, "vote": vote, "is_enough": each.is_enough}
        marked = collected(candidates.lazy().with_columns(**marks).with_columns(pl.col(*marks).fill_null(False)))
        if not (marked["shows"].any() or marked["is_proof"].any() or (marked["vote"].cast(pl.Int8) > 0).any()):
            continue
        in_most = shows_in_most(pl.col("shows") & pl.col("is_enough"), *apart)
        worded = marked.with_columns(
            is_throughout=shows_in_many(pl.col("vote"), *apart) | in_most,
            rule=pl.lit(each.rule),
            problem=pl.lit(each.problem) if isinstance(each.problem, str) else each.problem,
            remedy=pl.lit(each.remedy),
        )
        found.append(Weighed.narrowed(worded.filter(pl.any_horizontal("shows", "is_proof", "is_throughout"))))
    return _strongest(pl.concat(found))


def nothing_weighed() -> pl.DataFrame:
    return Weighed.without_rows()


def _strongest(signs: pl.DataFrame) -> pl.DataFrame:
    in_order = signs.sort("is_proof", "is_throughout", descending=True, maintain_order=True)
    return in_order.unique([*CANDIDATE, "rule"], keep="first", maintain_order=True)


def is_refused(accepted: Sequence[str]) -> pl.Expr:
    return pl.col("is_proof") | (pl.col("is_throughout") & ~pl.col("rule").is_in(accepted))


def sign_violations(signs: pl.DataFrame, accepted: Sequence[str]) -> pl.DataFrame:
    if signs.is_empty():
        return no_violations()
    return _SIGNS.violations(signs.with_columns(is_refused=is_refused(accepted)))


def warn_of_signs(flagged: pl.DataFrame, accepted: Sequence[str]) -> None:
    """A wrong export ranks low, where its flag is easily missed."""
    for rule in sorted(set(flagged["rule"]).difference(accepted)):
        signs = flagged.filter(rule=rule)
        log.warning(
            "In %s, the flag %s is on %s: %s. It is ranked as it is.",
            plural(signs["segment"].n_unique(), "segment"),
            rule,
            listed(signs["model_id"].unique().sort(), 5),
            SIGNS[rule].meaning,
        )
