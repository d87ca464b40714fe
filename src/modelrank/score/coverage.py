"""The coverage of each quantile that a candidate forecasts."""

import polars as pl

from modelrank.core.labels import CANDIDATE, is_among
from modelrank.core.result import COVERAGE_COLUMNS
from modelrank.stats.coverage import coverage


def coverage_table(workings: pl.DataFrame, by_level: pl.DataFrame) -> pl.DataFrame:
    """On hold-out rows, of the candidates that are not excluded."""
    if not workings["quantiles"].count():
        return pl.DataFrame(schema=COVERAGE_COLUMNS)
    levels = by_level.select(*CANDIDATE, "split", quantile="level", coverage=coverage())
    return levels.filter(~is_among(workings.filter("excluded")), split="holdout").drop("split")
