"""The criterion of a run that names none."""

import polars as pl

from modelrank.core.settings import Settings
from modelrank.core.tables import DataFrame, Scores
from modelrank.stats.figures import CRITERIA, Criterion


def criterion_for(scores: DataFrame[Scores], settings: Settings) -> Criterion | None:
    """One for the whole run. None where nothing in the training rows can compare the candidates."""
    if settings.rank_by:
        return CRITERIA[settings.rank_by]
    if settings.out_of_sample:
        return CRITERIA["holdout_r2" if scores["loss"][0] == "squared" else "holdout_deviance"]
    fits = scores.filter(~pl.col("excluded"))
    if (fits["family_name"] == "gaussian").all() and not fits["declared_log_lik"].count():
        return CRITERIA["adj_r2"]
    # A saturated fit has no likelihood in any case, and is left unranked.
    if fits.select((pl.col("log_lik").is_not_null() | (pl.col("n") <= pl.col("edf")).fill_null(False)).all()).item():
        return CRITERIA["aic"]
    return CRITERIA["cp"] if fits["family"].n_unique() == 1 and fits["family"].count() else None
