"""Each model's errors at each horizon of a backtest, over all segments. It takes one more pass."""

import numpy as np
import polars as pl

from modelrank.core.labels import CANDIDATE
from modelrank.core.positions import taken
from modelrank.core.result import HORIZONS_COLUMNS
from modelrank.core.roles import MEDIAN
from modelrank.core.workers import Workers
from modelrank.read.catalog.layout import Layout
from modelrank.read.formats.table import Handles
from modelrank.scan.match.matched import matched_batches
from modelrank.scan.match.reference import References
from modelrank.scan.plan.tasks import Pass, Task
from modelrank.scan.reduce.predictions import with_predictions
from modelrank.scan.reduce.timing import Timing
from modelrank.stats.arithmetic import ordered_sum, ratio

_SUMS = ("n_rows", "weight", "size", "error", "absolute_error", "squared_error")
_PLANNED_WORKERS = 4


def errors_by_horizon(admitted: pl.DataFrame, tallies: pl.DataFrame, layout: Layout, workers: Workers) -> pl.DataFrame:
    """Of these candidates, where they have a point forecast."""
    groups = tallies.filter(pl.col("window_width") > 0, split="holdout", level=MEDIAN)
    if not groups.select(CANDIDATE).equals(admitted.select(CANDIDATE)):
        groups = groups.join(admitted.select(CANDIDATE), on=CANDIDATE, how="semi")
    if groups.is_empty():
        return pl.DataFrame(schema=HORIZONS_COLUMNS)
    names = groups["model_id"].unique().sort()
    groups = groups.with_columns(place=pl.col("model_id").cast(pl.Enum(names)).to_physical())
    parts = Pass("Summing by horizon", _sums_by_horizon, n_workers=_PLANNED_WORKERS).over(groups, layout, workers)

    sums = parts.group_by("place", "horizon").agg(ordered_sum(pl.col(name)) for name in _SUMS).sort("place", "horizon")
    size = pl.when(pl.col("size") > 0).then("size")
    figures = sums.with_columns(
        model_id=names[sums["place"]],
        rmse=ratio(pl.col("squared_error"), pl.col("weight")).sqrt(),
        wape=ratio(pl.col("absolute_error"), size),
        bias=ratio(0 - pl.col("error"), size),
    )
    return figures.select(pl.col(name).cast(dtype) for name, dtype in HORIZONS_COLUMNS.items())


def _sums_by_horizon(task: Task) -> pl.DataFrame:
    """A member's `place` is the number of its model."""
    places, model_of = np.unique(task.traits.place, return_inverse=True)
    with Handles() as handles:
        references = References(task, handles)
        horizons = Timing(task, references).horizons()
        width = int(horizons.max()) + 1
        sums = np.zeros((len(_SUMS), len(places) * width))
        for matched in matched_batches(task, references, handles):
            rows = with_predictions(matched.frame, matched.batch, task)
            slots = matched.batch.per_row(model_of * width) + taken(horizons, matched.positions)
            for total, terms in zip(sums, _terms(rows), strict=True):
                total += np.bincount(slots, terms, len(total))

    model, horizon = np.divmod(np.arange(sums.shape[1]), width)
    found = pl.DataFrame({"place": places[model], "horizon": horizon, **dict(zip(_SUMS, sums, strict=True))})
    return found.filter(pl.col("horizon") > 0, pl.col("n_rows") > 0)


def _terms(rows: pl.DataFrame) -> list[np.ndarray | None]:
    """In the order of _SUMS. None counts each row as 1. As in MAE, absolute errors are a lognormal median's."""
    error = rows["error"].to_numpy()
    absolute_error = np.abs(rows.get_column("median_error", default=rows["error"]).to_numpy())
    terms = [np.abs(rows["y"].to_numpy()), error, absolute_error, error * error]
    if "sample_weight" not in rows.columns:
        return [None, None, *terms]
    weight = rows["sample_weight"].to_numpy()
    return [None, weight, *(term * weight for term in terms)]
