"""The policies that `choose` can name, one entry each. docs/architecture.md lists the columns that they may read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from modelrank.stats.arithmetic import FLOAT_NOISE, SEGMENT_INDEX


@dataclass(frozen=True, eq=False)
class Pick:
    """The first candidate of a segment, by `order` and then by rank, that is `among` those allowed.

    Both see every candidate of every segment, so they may look across segments.
    """

    reason: str
    why: str
    """Why the choice is not {top}, which ranks higher."""
    among: pl.Expr
    order: tuple[pl.Expr, ...] = ()


@dataclass(frozen=True, eq=False)
class DeadEnd:
    """Why a policy may find nothing in a segment that has eligible candidates, and what to do about it."""

    holds: pl.Expr
    problem: str
    remedy: str


@dataclass(frozen=True, eq=False)
class Policy:
    picks: Sequence[Pick]
    """The first that finds a candidate in a segment decides there."""
    if_nothing: Sequence[DeadEnd] = ()
    """The first that holds is reported."""

    @cached_property
    def reads(self) -> set[str]:
        return {name for pick in self.picks for each in (pick.among, *pick.order) for name in each.meta.root_names()}


_MAY = pl.col("may_be_chosen")
_CONTENDER = pl.col("contender")
_IS_TOP = pl.col("rank") == pl.when(_MAY).then("rank").min().over(SEGMENT_INDEX)
_TOP = Pick("best", "{top} ranks higher, but fails a requirement", _IS_TOP)
_HAS_HOLDOUT = pl.col("n_holdout").is_not_null()
_RIVAL_HAS_HOLDOUT = (_MAY & _HAS_HOLDOUT).any().over(SEGMENT_INDEX)
# A mixed fit has no leverage to give, so leave-one-out errors cannot speak against its likelihood.
_OWES_A_TEST = _RIVAL_HAS_HOLDOUT | pl.col("declared_log_lik").is_null()
_HAS_ELIGIBLE_CONTENDER = (_MAY & _CONTENDER).any().over(SEGMENT_INDEX)
_RIVAL_IS_PROVEN = _HAS_ELIGIBLE_CONTENDER | (_RIVAL_HAS_HOLDOUT & ~_HAS_HOLDOUT)
_HOLDS_UP = _CONTENDER.fill_null(~(_OWES_A_TEST & _RIVAL_IS_PROVEN))
_TESTED = Pick("best_contender", "{top} ranks higher, but unseen rows rule it out or cannot test it", _MAY & _CONTENDER)
# The top stands where the user named the criterion, or where its only fault is on a loss that is not its own.
_BEST = [
    replace(_TOP, among=_IS_TOP & (pl.col("top_stands") | _HOLDS_UP)),
    _TESTED,
    replace(_TESTED, among=_MAY & _HAS_HOLDOUT & _CONTENDER.is_null()),
    _TOP,
]
_IS_COMPARED = _CONTENDER.is_not_null().any().over(SEGMENT_INDEX)
_NOTHING_IS_COMPARED = _CONTENDER.is_null().all()
_TOP_IS_COMPARED = (_IS_TOP & _CONTENDER.is_not_null()).any().over(SEGMENT_INDEX)
_POOLED_SCORE = pl.when(_MAY).then("pooled_score")
# Scores that differ only by rounding are tied, and the rank decides between them.
_IS_POOLED_BEST = _POOLED_SCORE - _POOLED_SCORE.min().over(SEGMENT_INDEX) <= FLOAT_NOISE


def _best_where(holds: pl.Expr) -> list[Pick]:
    return [replace(pick, among=pick.among & holds) for pick in _BEST]


def _needs_a_comparison(policy: str) -> DeadEnd:
    return DeadEnd(
        pl.lit(True),
        f"choose = {policy} needs a comparison on unseen rows, and none is possible",
        "Give all candidates hold-out rows or leverage, with 8 distinct ids or two forecast windows that do not "
        "overlap. Or choose best.",
    )


# One short new series must not stop a run, so a segment without a comparison gets `best`, unless all are such.
POLICIES = {
    "best": Policy(_BEST),
    "simplest": Policy(
        [
            Pick(
                "simplest",
                "it is the smallest within one standard error of the best predictor, though {top} ranks higher",
                _MAY & pl.col("is_within_one_error") & pl.col("size").is_not_null() & _TOP_IS_COMPARED,
                (pl.col("size"),),
            ),
            # By chance alone, an ineligible candidate often leads all others by more than one standard error.
            *_best_where((_TOP_IS_COMPARED & _HAS_ELIGIBLE_CONTENDER) | (~_IS_COMPARED & ~_NOTHING_IS_COMPARED)),
        ],
        [
            DeadEnd(
                _TOP_IS_COMPARED,
                "no contender is both ranked and eligible",
                "Those that may be chosen predict clearly worse than another. Relax require, or choose best.",
            ),
            _needs_a_comparison("simplest"),
        ],
    ),
    "incumbent": Policy(
        [
            Pick(
                "incumbent",
                "it is the incumbent and its challenger is not clearly better, though {top} ranks higher",
                _MAY & pl.col("is_incumbent") & _IS_COMPARED & (pl.col("is_best") | ~pl.col("is_behind_best")),
            ),
            *_best_where(~_NOTHING_IS_COMPARED),
        ],
        [_needs_a_comparison("incumbent")],
    ),
    "pooled": Policy(
        [
            replace(_TOP, among=_IS_POOLED_BEST & (pl.col("rank") == 1)),
            Pick(
                "pooled",
                "it predicts best once all segments are weighed in, though {top} ranks higher",
                _IS_POOLED_BEST,
            ),
            *_best_where(pl.col("pooled_score").is_not_null().any()),
        ],
        [
            DeadEnd(
                pl.lit(True),
                "choose = pooled needs losses on unseen rows, and there are none",
                "Give the candidates hold-out rows or leverage, or choose best.",
            )
        ],
    ),
}
PINNED = Pick(
    "pinned", "it is pinned, though {top} ranks higher", (pl.col("model_id") == pl.col("pin")) & ~pl.col("excluded")
)
REASONS = {pick.reason: pick.why for policy in POLICIES.values() for pick in (*policy.picks, PINNED)}
