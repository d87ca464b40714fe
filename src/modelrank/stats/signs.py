"""Weighs *signs*: what a wrong export shows, and an honest fit may show by chance.

A wrong export is a fault of a model, so its signs are weighed once, over all of its segments.
"""

from dataclasses import dataclass

import polars as pl

FEWEST_SEGMENTS = 10
_FEWEST_VOTES = 5


@dataclass(frozen=True)
class Sign:
    meaning: str
    """Of the flag that has the rule's name."""
    doubt: str


SIGNS = {
    "wrong_scale": Sign("its predictions look as if they were on another scale than y", "perhaps on a wrong scale"),
    "likelihood_differs": Sign(
        "its log_lik looks as if it were not that of all of y", "declared with a log_lik that is in doubt"
    ),
    "unknown_family": Sign(
        "its errors do not look like those of least squares, and it declares no family", "perhaps no least-squares fit"
    ),
}
"""The rules that have signs, which `accept` can name."""


def shows_in_many(vote: pl.Expr, *within: str) -> pl.Expr:
    """Whether a model's segments that show a sign outnumber those that show the opposite, by over a quarter of all.

    `vote` is 1, 0 or -1 for each candidate. Each segment is one piece of evidence, however its rows hang together.
    """
    lead = vote.sum()
    return ((pl.len() >= FEWEST_SEGMENTS) & (lead >= _FEWEST_VOTES) & (4 * lead > pl.len())).over("model_id", *within)


def shows_in_most(is_sure: pl.Expr, *within: str) -> pl.Expr:
    """For a sign that chance seldom gives: whether over half of a model's segments show it, which may be one of one."""
    return (2 * is_sure.sum() > pl.len()).over("model_id", *within)
