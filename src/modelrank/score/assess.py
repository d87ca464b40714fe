"""Scores, ranks and compares the candidates: all that does not depend on the incumbents."""

import logging
from dataclasses import dataclass

import polars as pl

from modelrank.core.errors import ConfigError
from modelrank.core.labels import UserColumns
from modelrank.core.published import SELECTION_COLUMNS
from modelrank.core.settings import Settings
from modelrank.core.tables import Candidates, DataFrame, Scores
from modelrank.core.text import listed
from modelrank.score.conditions import meets, sizes
from modelrank.score.contenders import compare
from modelrank.score.paired_test import PairedTest
from modelrank.score.pooling import pooling
from modelrank.score.ranking import rank_on
from modelrank.stats.arithmetic import SEGMENT_INDEX, ratio
from modelrank.stats.figures import FINAL_FIGURES, with_figures
from modelrank.stats.flags import flag_lists
from modelrank.stats.policies import POLICIES

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Assessment:
    candidates: pl.DataFrame
    """By segment and model: the columns of Scores, Ranks and Comparison, and those that `assess` adds."""
    test: PairedTest


def assess(candidates: DataFrame[Candidates], user_columns: UserColumns, settings: Settings) -> Assessment:
    policy = POLICIES[settings.choose]
    scores = Scores.of(with_figures(candidates.lazy()))
    ranks = rank_on(scores)
    test = PairedTest(scores, candidates["blocks"])
    compared = scores.hstack([*ranks, *compare(scores, ranks, test)])
    compared = compared.with_columns(skill=_skill(compared, settings.baseline))
    compared = compared.with_columns(
        pl.lit(None, pl.Float64).alias(name) for name in ("skill_low", "skill_high", "final_skill")
    )
    found = _with_flags(compared, ~scores["excluded"])
    if settings.require:
        is_met = meets(settings.require, _as_users_see_it(found, user_columns))
        found = _with_flags(compared, found["is_eligible"] & is_met)
    if "size" in policy.reads:
        found = found.with_columns(size=sizes(settings.size_by, _as_users_see_it(found, user_columns)))
    return Assessment(found.hstack(pooling(found, across_segments="pooled_score" in policy.reads)), test)


def _skill(candidates: pl.DataFrame, baseline: str | None) -> pl.Expr:
    if baseline is None:
        return pl.lit(None, pl.Float64)
    if not (candidates["model_id"] == baseline).any():
        models = listed(candidates["model_id"].unique().sort(), 10)
        raise ConfigError(f"baseline is {baseline!r}, which is no candidate. The candidates are {models}.")
    if not candidates.filter(model_id=baseline)["unseen_loss"].count():
        log.warning("The baseline %r is excluded or has no loss on unseen rows, so there is no skill.", baseline)
    loss = pl.col("unseen_loss")
    of_baseline = pl.when(model_id=baseline).then(loss).max().over(SEGMENT_INDEX)
    return pl.when(loss == of_baseline).then(0.0).when(of_baseline > 0).then(1 - ratio(loss, of_baseline))


def _with_flags(candidates: pl.DataFrame, is_eligible: pl.Series) -> pl.DataFrame:
    candidates = candidates.with_columns(is_eligible=is_eligible)
    return candidates.with_columns(flag_lists(candidates))


def _as_users_see_it(candidates: pl.DataFrame, user_columns: UserColumns) -> pl.DataFrame:
    """The columns that a choice may rest on. The final test is not among them."""
    known = [name for name in SELECTION_COLUMNS if name in candidates.columns and name not in FINAL_FIGURES]
    return user_columns.added_to(candidates.select(known))
