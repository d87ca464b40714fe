"""Says where the policy had no incumbent to keep, so that a challenger was chosen without beating one."""

from collections.abc import Iterator

import polars as pl

from modelrank.core.result import Result
from modelrank.core.text import plural
from modelrank.show.passages import Line
from modelrank.stats.policies import POLICIES

_IS_INCUMBENT = pl.col("is_incumbent")
# The first that holds in a segment is said.
_CAUSES = {
    "there was no incumbent among the candidates": ~_IS_INCUMBENT.any(),
    "the incumbent is excluded, ineligible or unranked": ~(
        _IS_INCUMBENT & pl.col("is_eligible") & pl.col("rank").is_not_null()
    ).any(),
    "the incumbent could not be tested against the choice": (
        _IS_INCUMBENT & pl.col("p_behind_selected").is_null()
    ).any(),
}


def missing_incumbents(result: Result) -> Iterator[Line]:
    if "is_incumbent" not in POLICIES[result.settings.choose].reads:
        return
    is_new = (pl.col("selected") & ~_IS_INCUMBENT & (pl.col("reason") != "pinned")).any()
    cause = pl.coalesce(pl.when(is_new & holds).then(pl.lit(words)) for words, holds in _CAUSES.items())
    causes = result.workings.group_by("segment").agg(cause=cause)["cause"]
    for words in _CAUSES:
        if n_segments := int((causes == words).sum()):
            where = f"in {plural(n_segments, 'segment')} " if len(causes) > 1 else ""
            yield Line(f"Warning: {where}{words}, so the best was chosen, however small its lead.", "yellow")
