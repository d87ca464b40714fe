"""Reads the rows once more, after the choice."""

from dataclasses import replace

import polars as pl

from modelrank.core.labels import CANDIDATE
from modelrank.core.workers import Workers
from modelrank.scan.horizons import errors_by_horizon
from modelrank.scan.leaders.diagnose import diagnose
from modelrank.scan.series import latest_series
from modelrank.score.leaders import leaders_of, with_diagnostics
from modelrank.selection import Selection
from modelrank.steps.examine import Examined


def diagnosed(selection: Selection, examined: Examined, workers: Workers) -> Selection:
    """A backtest gets its horizons and series, and the leaders' diagnostics only if they are asked for."""
    settings = selection.settings
    tallies = examined.evidence.tallies
    admitted = examined.verdict.candidates.filter(~pl.col("excluded"))
    selection = replace(selection, horizons=errors_by_horizon(admitted, tallies, examined.layout, workers))
    if not settings.diagnoses(by_default=False):
        tallies = tallies.filter(~(pl.col("window_width") > 0).any().over("segment"))
    tables = {}
    if tallies.height:
        tables = diagnose(leaders_of(selection), tallies, examined.layout, settings.slices, workers)
    choices = selection.workings.filter("selected", "is_backtest").select(CANDIDATE)
    if choices.height:
        by_level = examined.evidence.by_level
        tables["series"] = latest_series(choices, settings.baseline, by_level, examined.layout, workers)
    return with_diagnostics(selection, tables)
