"""Follows each segment's choice and loss through the recent runs."""

from collections.abc import Sequence

import polars as pl

from modelrank.core.published import LOSS_AND_QUANTILES
from modelrank.stats.worsening import worsening
from modelrank.store.history import StoredRun
from modelrank.store.succession import winners_in_turn
from modelrank.use.outcomes import LOSSES, outcomes_of


def nights_of(runs: Sequence[StoredRun]) -> pl.DataFrame:
    """A row for each `run` and each segment of the last run, by its label there.

    `mean_loss` is null in a run that judged the segment by another loss.
    """
    of_runs = [
        winners.select(
            "segment_number", "model_id", "mean_loss", stored_as="segment", loss=LOSS_AND_QUANTILES, run=place
        )
        for place, winners in enumerate(winners_in_turn(runs))
    ]
    latest = of_runs[-1].select("segment_number", segment="stored_as", latest_loss="loss")
    nights = pl.concat(of_runs).join(latest, on="segment_number", maintain_order="left")
    is_comparable = pl.col("loss") == pl.col("latest_loss")
    return nights.select("run", "segment", "stored_as", "model_id", pl.when(is_comparable).then("mean_loss"))


def worsening_of(nights: pl.DataFrame, table: pl.DataFrame, yardsticks: pl.DataFrame) -> pl.DataFrame:
    """Windows that overlap judge the same actuals, so those count once."""
    choices = table.filter("selected").join(yardsticks.select("segment", "window_width"), on="segment", how="left")
    n_rows = pl.coalesce("n_holdout", "n") / pl.col("window_width").fill_null(1).clip(1)
    return worsening(nights, choices.select("segment", n_rows=n_rows))


def outcomes_by_night(runs: Sequence[StoredRun], nights: pl.DataFrame, actuals: Sequence[str]) -> pl.DataFrame:
    """A segment that is gone keeps the label that it had."""
    places = {run.facts.run_id: place for place, run in enumerate(runs)}
    found = outcomes_of(runs, list(actuals)).select("run_id", "as_of", "segment", "n_rows", "total_weight", *LOSSES)
    found = found.with_columns(run=pl.col("run_id").replace_strict(places, return_dtype=nights["run"].dtype))
    today = nights.select("run", today="segment", segment="stored_as")
    found = found.join(today, on=["run", "segment"], how="left", maintain_order="left")
    return found.with_columns(segment=pl.coalesce("today", "segment")).drop("today")
