"""The policies that `choose` can name, one entry each. docs/architecture.md lists the columns that they may read."""

from dataclasses import dataclass, replace

import polars as pl


@dataclass(frozen=True, eq=False)
class Pick:
    """The first candidate `among` those of a segment, by `order` and then by rank. A policy tries its picks in turn."""

    reason: str
    why: str
    """Why the choice is not {top}, which ranks higher."""
    among: pl.Expr
    order: tuple[pl.Expr, ...] = ()


_MAY, _CONTENDER = pl.col("may_be_chosen"), pl.col("contender")
_IS_TOP = pl.col("rank") == pl.when(_MAY).then("rank").min().over("segment")
_TOP = Pick("best", "{top} ranks higher, but fails a requirement", _IS_TOP)
# The top stands where the user named the criterion, or where its only fault is on a loss that is not its own.
_BEST = [
    replace(_TOP, among=_IS_TOP & (pl.col("top_stands") | _CONTENDER.fill_null(True))),
    Pick("best_contender", "{top} ranks higher, but predicts unseen rows clearly worse", _MAY & _CONTENDER),
    _TOP,
]
_STANDS, _IS_COMPARED = _MAY & pl.col("is_incumbent"), _CONTENDER.is_not_null().any().over("segment")
_P_BEHIND = pl.col("p_behind_best")
_IS_OPEN = _IS_COMPARED & (~_STANDS | (_P_BEHIND < 0.05).fill_null(False)).all().over("segment")

POLICIES = {
    "best": _BEST,
    "simplest": [
        Pick(
            "simplest",
            "it is the smallest candidate that cannot be told from the best predictor, though {top} ranks higher",
            _MAY & _CONTENDER & (_IS_TOP & _CONTENDER.is_not_null()).any().over("segment"),
            (pl.coalesce("edf", "n_parameters"), pl.col("n_parameters")),
        )
    ],
    "incumbent": [
        Pick(
            "incumbent",
            "it was the choice before and its challenger is not clearly better, though {top} ranks higher",
            _STANDS & _IS_COMPARED & (pl.col("is_best") | (_P_BEHIND >= 0.05)),
        ),
        *(replace(pick, among=pick.among & _IS_OPEN) for pick in _BEST),
    ],
}
PINNED = Pick(
    "pinned", "it is pinned, though {top} ranks higher", (pl.col("model_id") == pl.col("pin")) & ~pl.col("excluded")
)
REASONS = {pick.reason: pick.why for picks in (*POLICIES.values(), [PINNED]) for pick in picks}


def columns_read_by(policy: str) -> set[str]:
    return {name for pick in POLICIES[policy] for each in (pick.among, *pick.order) for name in each.meta.root_names()}
