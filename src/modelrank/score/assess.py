"""Scores, ranks and compares the candidates: all that does not depend on the incumbents."""

from dataclasses import dataclass

import polars as pl

from modelrank.core.labels import with_segment_columns
from modelrank.core.published import SELECTION_COLUMNS
from modelrank.core.settings import Settings
from modelrank.core.tables import Candidates, DataFrame, Scores
from modelrank.core.validation import collected
from modelrank.score.blocks import PairedTest
from modelrank.score.contenders import compare
from modelrank.score.eligibility import meets
from modelrank.score.ranking import rank_on
from modelrank.stats.figures import with_figures
from modelrank.stats.flags import flag_list


@dataclass(frozen=True)
class Assessment:
    candidates: pl.DataFrame
    """By segment and model: the columns of Scores, Ranks and Comparison, `is_eligible`, and `flags`."""
    test: PairedTest


def assess(candidates: DataFrame[Candidates], segments: pl.DataFrame, settings: Settings) -> Assessment:
    scores = Scores.of(with_figures(candidates.lazy()))
    ranks = rank_on(scores)
    test = PairedTest(scores, candidates["blocks"])
    compared = scores.hstack([*ranks, *compare(scores, ranks, test)])
    found = _with_flags(compared, ~scores["excluded"])
    if settings.require:
        known = found.select(name for name in SELECTION_COLUMNS if name in found.columns)
        is_met = meets(settings.require, with_segment_columns(known, segments, settings.by))
        found = _with_flags(compared, found["is_eligible"] & is_met)
    return Assessment(found, test)


def _with_flags(candidates: pl.DataFrame, is_eligible: pl.Series) -> pl.DataFrame:
    return collected(candidates.with_columns(is_eligible=is_eligible).lazy().with_columns(flags=flag_list()))
