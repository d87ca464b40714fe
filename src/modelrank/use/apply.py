"""Applies a choice to every model's predictions of new rows."""

import logging
import os
from urllib.parse import unquote

import polars as pl

from modelrank.core.applied import Applied
from modelrank.core.result import Result
from modelrank.core.text import listed, plural
from modelrank.core.tuning import Tuning
from modelrank.read.inputs import Input
from modelrank.read.predictions import read_predictions
from modelrank.stats.losses import LOSSES
from modelrank.use.ranking import Ranking, ranking_in
from modelrank.use.serve import serve

log = logging.getLogger(__name__)

PREDICTIONS = "table of predictions"


def apply(source: Result | str | os.PathLike[str], predictions: object, *, run_id: str | None = None) -> pl.DataFrame:
    """The chosen, blended and baseline prediction of each new row. Writes nothing.

    `source` is a Selection or an output folder, whose latest run counts unless `run_id` names another. `predictions`
    holds those of every model, laid out as the residual table was. docs/using.md describes the result.
    """
    ranking = ranking_in(source, run_id)
    given = Input(PREDICTIONS, predictions, Tuning())
    with given.unchanged():
        read = read_predictions(given, ranking.layout)
    applied = serve(ranking, read)
    log_fallbacks(applied, ranking)
    return applied.table


def log_fallbacks(applied: Applied, ranking: Ranking) -> None:
    rows = applied.rows
    fallen = rows.select("segment", "source").filter(pl.col("source") != "choice")
    is_known = pl.col("segment").is_in(ranking.table["segment"].unique().implode())
    is_overall = pl.col("source") == "overall"
    causes = {
        "a runner-up, because the choice has no prediction for them": ~is_overall,
        "the overall standing, because the run made no choice there": is_overall & is_known,
        "the overall standing, because the run did not see their segment": is_overall & ~is_known,
    }
    for cause, holds in causes.items():
        segments = fallen.filter(holds)["segment"]
        if len(segments):
            names = [unquote(label) for label in segments.unique(maintain_order=True) if label]
            where = f": {listed(names, 5)}" if names else ""
            log.warning("%s of %s fell back on %s%s.", f"{len(segments):,}", plural(rows.height, "row"), cause, where)
    _warn_of_medians(ranking, rows["model_id"])
    log.info("Predicted %s, %s of them by the choice.", plural(rows.height, "row"), f"{rows.height - fallen.height:,}")


def _warn_of_medians(ranking: Ranking, used: pl.Series) -> None:
    """A run that was stored without a fit's variance cannot give its mean."""
    fits = ranking.table["model_id", "family", "loss", "blend_weight"].filter(ranking.details["log_variance"].is_null())
    fits = fits.filter(family="lognormal")
    counts = pl.col("model_id").is_in(used.unique().implode()) | (pl.col("blend_weight") > 0)
    judges_means = (
        pl.col("loss").str.extract(r"^(\w+)").is_in([name for name, kind in LOSSES.items() if kind.judges_means])
    )
    models = fits.filter(counts, judges_means)["model_id"].unique().sort()
    if len(models):
        log.warning(
            "The lognormal fit %s was ranked by its mean, but the run lacks its variance, so it is used as given. "
            "If they are medians, multiply them by exp(σ²/2) first.",
            listed(models, 5),
        )
