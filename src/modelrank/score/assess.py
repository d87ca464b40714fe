"""Scores, ranks and compares the candidates: all that does not depend on the incumbents."""

from dataclasses import dataclass

import polars as pl

from modelrank.core.labels import UserColumns
from modelrank.core.ordering import abreast
from modelrank.core.published import SELECTION_COLUMNS
from modelrank.core.settings import Settings
from modelrank.core.tables import Assessed, Candidates, DataFrame, Scores
from modelrank.score.conditions import meets, sizes
from modelrank.score.contenders import compare
from modelrank.score.paired_test import PairedTest
from modelrank.score.pooling import pooling
from modelrank.score.ranking import rank_on
from modelrank.score.rare_events import event_dispersions
from modelrank.score.skill import skill_on, skills
from modelrank.score.totals import SUMS_OF_MISSES
from modelrank.stats.arithmetic import floats
from modelrank.stats.evaluation import with_figures
from modelrank.stats.figures import FINAL_FIGURES
from modelrank.stats.flags import flag_lists
from modelrank.stats.policies import POLICIES


@dataclass(frozen=True)
class Assessment:
    candidates: pl.DataFrame
    """Assessed, by segment and model."""
    sums: pl.DataFrame
    """Row for row, those that are needed after the choice."""
    test: PairedTest


def assess(candidates: DataFrame[Candidates], user_columns: UserColumns, settings: Settings) -> Assessment:
    policy = POLICIES[settings.choose]
    scores = Scores.of(with_figures(candidates))
    ranks = rank_on(scores)
    dispersions = event_dispersions(candidates)
    test = PairedTest(scores, candidates["blocks"], dispersions)
    compared = abreast(scores, ranks, compare(scores, ranks, test), floats(event_dispersion=dispersions))
    compared = abreast(compared, skills(compared, candidates["blocks"], settings.baseline))
    found = _with_flags(compared, ~scores["excluded"])
    if settings.require:
        is_met = meets(settings.require, _as_users_see_it(found, user_columns))
        found = _with_flags(compared, found["is_eligible"] & is_met)
    size = sizes(settings.size_by, _as_users_see_it(found, user_columns)) if "size" in policy.reads else None
    # Only now, so that neither `require` nor `size_by` can read it.
    found = found.with_columns_seq(size=size, final_skill=skill_on("final_deviance", settings.baseline))
    pooled = abreast(found, pooling(found, across_segments="pooled_score" in policy.reads))
    return Assessment(Assessed.of(pooled), candidates[SUMS_OF_MISSES], test)


def _with_flags(candidates: pl.DataFrame, is_eligible: pl.Series) -> pl.DataFrame:
    candidates = candidates.hstack([is_eligible.alias("is_eligible")])
    return candidates.hstack([flag_lists(candidates)])


def _as_users_see_it(candidates: pl.DataFrame, user_columns: UserColumns) -> pl.DataFrame:
    """The columns that a choice may rest on. The final test is not among them."""
    known = [name for name in SELECTION_COLUMNS if name in candidates.columns and name not in FINAL_FIGURES]
    return user_columns.added_to(candidates.select(known))
