"""The latest stretch of each series of a backtest, with the choice's and the baseline's forecasts, for a chart.

It takes one more pass, over those two candidates alone. A segment that holds several series has no such stretch.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from modelrank.core.diagnostics import DIAGNOSTICS
from modelrank.core.labels import CANDIDATE
from modelrank.core.positions import Ints, taken
from modelrank.core.roles import MEDIAN
from modelrank.core.workers import Workers
from modelrank.read.catalog.layout import Layout
from modelrank.read.formats.table import Handles
from modelrank.scan.match.matched import matched_batches
from modelrank.scan.match.reference import References
from modelrank.scan.plan.tasks import Pass, Task
from modelrank.scan.reduce.predictions import with_predictions
from modelrank.scan.reduce.timing import Timing
from modelrank.scan.series_points import latest_points
from modelrank.stats.losses import WIS

_POINTS_IN_ALL = 900_000
_FEWEST_POINTS = 8
_MOST_POINTS = 96
_NOT_DRAWN = -1


def latest_series(
    choices: pl.DataFrame, baseline: str | None, tallies: pl.DataFrame, layout: Layout, workers: Workers
) -> pl.DataFrame:
    """The table `series` of DIAGNOSTICS. `choices` has each segment's, and `tallies` a group for each level."""
    curves = _curves(choices, baseline, tallies)
    if curves.is_empty():
        return pl.DataFrame(schema=DIAGNOSTICS["series"])
    n_points = min(max(_POINTS_IN_ALL // curves["segment"].n_unique(), _FEWEST_POINTS), _MOST_POINTS)
    groups = tallies.filter(pl.col("group").is_in(curves["group"].implode()))
    found = Pass("Reading the series", _Work(n_points)).over(groups, layout, workers)
    curves = curves.join(found, on="group", maintain_order="left")

    def curve(name: str, **columns: str) -> pl.DataFrame:
        return curves.filter(curve=name).select("segment", **columns)

    series = curves.filter(pl.col("curve") != "baseline").unique("segment", keep="first", maintain_order=True)
    series = series.select(*CANDIDATE, "date", "starts_window", "actual")
    for more in (
        curve("chosen", chosen="fitted"),
        curve("baseline", baseline_id="model_id", baseline="fitted"),
        curve("low", low="fitted", low_level="level", below="below"),
        curve("high", high="fitted", high_level="level", at_most="at_most"),
    ):
        series = series.join(more, on="segment", how="left", maintain_order="left")
    series = series.with_columns(band_coverage=(pl.col("at_most") - pl.col("below")).clip(0, 1))
    return series.select(pl.col(name).cast(dtype) for name, dtype in DIAGNOSTICS["series"].items())


def _curves(choices: pl.DataFrame, baseline: str | None, tallies: pl.DataFrame) -> pl.DataFrame:
    """The group of each curve. The band lies between the choice's outermost levels."""
    level = pl.col("level")
    groups = tallies.filter(pl.col("window_width") > 0, split="holdout").select("group", *CANDIDATE, "level")
    of_choices = groups.join(choices, on=CANDIDATE, how="semi")
    rivalled = of_choices.filter(pl.col("model_id") != pl.lit(baseline, pl.String))
    of_baseline = groups.filter(model_id=pl.lit(baseline, pl.String), level=MEDIAN)
    banded = of_choices.filter(pl.len().over("segment") > 1)
    curves = {
        "chosen": of_choices.filter((level == MEDIAN) | (pl.len().over("segment") == 1)),
        "baseline": of_baseline.join(rivalled, on="segment", how="semi"),
        "low": banded.filter(level == level.min().over("segment")),
        "high": banded.filter(level == level.max().over("segment")),
    }
    return pl.concat(rows.with_columns(curve=pl.lit(name)) for name, rows in curves.items()).sort("segment", "curve")


@dataclass(frozen=True)
class _Work:
    n_points: int
    __name__ = "series"

    def __call__(self, task: Task) -> pl.DataFrame:
        """A row for each member whose reference is one series."""
        fitted = np.zeros((len(task.members), self.n_points), dtype=np.float32)
        weights = np.zeros((3, len(task.members)))
        with Handles() as handles:
            references = References(task, handles)
            points = latest_points(Timing(task, references), references, self.n_points)
            place_at = np.full(references.sizes.sum(), _NOT_DRAWN, dtype=np.int16)
            place_at[points["position"].to_numpy()] = points["place"].to_numpy()
            for matched in matched_batches(task, references, handles):
                rows = with_predictions(matched.frame, matched.batch, task)
                members = matched.batch.per_row(np.arange(len(task.members)))
                places = taken(place_at, matched.positions)
                drawn = np.flatnonzero(places != _NOT_DRAWN)
                fitted[members[drawn], places[drawn]] = rows["fitted"][drawn].cast(pl.Float32).to_numpy()
                if task.loss == WIS:
                    weights += _weights_by_side(rows, members, len(task.members))

        actual = pl.Series(references.held["y"].values[points["position"].to_numpy()]).cast(pl.Float32)
        lists = points.with_columns(actual=actual).group_by("owner").agg("date", "starts_window", "actual")
        sums = dict(zip(("weight", "below", "at_most"), weights, strict=True))
        own = pl.DataFrame({"group": task.members.groups, "owner": task.reference_of, "fitted": fitted, **sums})
        return own.join(lists, on="owner").with_columns(
            pl.col("below", "at_most") / pl.col("weight"),
            fitted=pl.col("fitted").arr.to_list().list.head(pl.col("actual").list.len()),
        )


def _weights_by_side(rows: pl.DataFrame, members: Ints, n_members: int) -> np.ndarray:
    """For each member: all its weight, that with y below the prediction, and that with y at most the prediction."""
    error = rows["error"].to_numpy()
    weight = rows["sample_weight"].to_numpy() if "sample_weight" in rows.columns else np.ones(rows.height)
    return np.array([np.bincount(members, weight * side, n_members) for side in (1, error < 0, error <= 0)])
