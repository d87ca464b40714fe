"""Each model's errors at each horizon of a backtest, over all segments. It takes one more pass."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from modelrank.core.labels import CANDIDATE
from modelrank.core.positions import Ints, taken
from modelrank.core.result import HORIZONS_COLUMNS
from modelrank.core.roles import MEDIAN
from modelrank.core.workers import Workers
from modelrank.read.catalog.layout import Layout
from modelrank.read.formats.table import Handles
from modelrank.read.ids.order import as_numbers
from modelrank.scan.groups import plain_groups
from modelrank.scan.match.matched import matched_batches
from modelrank.scan.match.reference import References
from modelrank.scan.plan.tasks import Pass, Task
from modelrank.scan.reduce.backtests import NO_COLUMN
from modelrank.scan.reduce.id_ranks import ranks_of_repeated
from modelrank.scan.reduce.predictions import with_predictions
from modelrank.stats.arithmetic import ordered_sum, ratio

_SUMS = ("n_rows", "weight", "size", "error", "absolute_error", "squared_error")
_PLANNED_WORKERS = 4


def errors_by_horizon(admitted: pl.DataFrame, tallies: pl.DataFrame, layout: Layout, workers: Workers) -> pl.DataFrame:
    """Of these candidates, where they have a point forecast."""
    step_place = pl.when(pl.col("horizon_place") == NO_COLUMN).then("date_place").otherwise("horizon_place")
    origin_place = pl.when(pl.col("horizon_place") == NO_COLUMN).then("origin_place").otherwise(NO_COLUMN)
    groups = tallies.with_columns(step_place=step_place, origin_place=origin_place)
    groups = groups.filter(pl.col("window_width") > 0, pl.col("step_place") != NO_COLUMN, split="holdout", level=MEDIAN)
    if not groups.select(CANDIDATE).equals(admitted.select(CANDIDATE)):
        groups = groups.join(admitted.select(CANDIDATE), on=CANDIDATE, how="semi")
    if groups.is_empty():
        return pl.DataFrame(schema=HORIZONS_COLUMNS)
    names = groups["model_id"].unique().sort()
    groups = groups.with_columns(place=pl.col("model_id").cast(pl.Enum(names)).to_physical())
    unobserved = _unobserved_ids(admitted, groups, layout, workers)
    parts = []
    for (origin, step), alike in groups.group_by("origin_place", "step_place", maintain_order=True):
        summing = Pass("Summing by horizon", _Work(origin, step, unobserved), n_workers=_PLANNED_WORKERS)
        part = summing.over(alike, layout, workers)
        parts.append(part.with_columns(horizon=_counted_from_one(part["horizon"])))

    sums = pl.concat(parts).group_by("place", "horizon").agg(ordered_sum(pl.col(name)) for name in _SUMS)
    sums = sums.sort("place", "horizon")
    size = pl.when(pl.col("size") > 0).then("size")
    figures = sums.with_columns(
        model_id=names[sums["place"]],
        rmse=ratio(pl.col("squared_error"), pl.col("weight")).sqrt(),
        wape=ratio(pl.col("absolute_error"), size),
        bias=ratio(0 - pl.col("error"), size),
    )
    return figures.select(pl.col(name).cast(dtype) for name, dtype in HORIZONS_COLUMNS.items())


def _counted_from_one(horizons: pl.Series) -> pl.Series:
    """Whole numbers from 1 up stay as they are. Others are numbered in their order, over all segments."""
    are_counts = horizons.dtype.is_numeric() and bool(((horizons >= 1) & (horizons % 1 == 0)).all())
    return (horizons if are_counts else horizons.rank("dense")).cast(pl.Int64)


def _unobserved_ids(admitted: pl.DataFrame, groups: pl.DataFrame, layout: Layout, workers: Workers) -> pl.DataFrame:
    """Those of each `reference` whose y is missing. They keep their places in their windows."""
    lacking = admitted.select("segment", group="unobserved_group").drop_nulls().unique("segment", keep="first")
    lacking = lacking.join(groups.select("segment", "model_id", of="reference").unique("segment"), on="segment")
    if lacking.is_empty():
        return pl.DataFrame(schema={"reference": pl.Int64})
    found = Pass("Reading unobserved rows", _ids).over(plain_groups(lacking), layout, workers)
    return found.with_columns(pl.col("reference").replace_strict(lacking["group"], lacking["of"].cast(pl.Int64)))


def _ids(task: Task) -> pl.DataFrame:
    with Handles() as handles:
        return _ids_by_reference(task, References(task, handles)).drop_nulls()


def _ids_by_reference(task: Task, references: References) -> pl.DataFrame:
    owners = np.repeat(task.references.groups.astype(np.int64), references.sizes)
    return pl.DataFrame(references.ids).with_columns(reference=owners)


@dataclass(frozen=True)
class _Work:
    origin: int
    step: int
    """The places of two id columns: an origin and a date, or no origin and a horizon."""
    unobserved: pl.DataFrame
    __name__ = "horizons"

    def __call__(self, task: Task) -> pl.DataFrame:
        """A member's `place` is the number of its model."""
        places, model_of = np.unique(task.traits.place, return_inverse=True)
        with Handles() as handles:
            references = References(task, handles)
            horizons, distinct = self._horizons(task, references)
            width = len(distinct)
            sums = np.zeros((len(_SUMS), len(places) * width))
            for matched in matched_batches(task, references, handles):
                rows = with_predictions(matched.frame, matched.batch, task)
                slots = matched.batch.per_row(model_of * width) + taken(horizons, matched.positions)
                for total, terms in zip(sums, _terms(rows), strict=True):
                    total += np.bincount(slots, terms, len(total))

        model, horizon = np.divmod(np.arange(sums.shape[1]), width)
        found = pl.DataFrame(
            {"place": places[model], "horizon": distinct[horizon], **dict(zip(_SUMS, sums, strict=True))}
        )
        return found.filter(pl.col("n_rows") > 0)

    def _horizons(self, task: Task, references: References) -> tuple[Ints, pl.Series]:
        """Which of the distinct horizons each row has. Those of a column of numbers or durations are its values."""
        ids = references.ids[self.step]
        values = ids if ids.dtype == pl.Duration else as_numbers(ids)
        if self.origin != NO_COLUMN or values.has_nulls():
            places = self._places(task, references)
            return places, pl.Series(np.arange(places.max() + 1.0))
        distinct = values.unique().sort()
        return distinct.search_sorted(values).to_numpy().astype(np.int64), distinct

    def _places(self, task: Task, references: References) -> Ints:
        """For each row, its place among its segment's dates or horizons, from 1 at the start of its window."""
        ids = _ids_by_reference(task, references)
        unobserved = self.unobserved.filter(pl.col("reference").is_in(task.references.groups.tolist()))
        rows = pl.concat([ids, unobserved], how="diagonal")
        owners = pl.Series(task.references.groups.searchsorted(rows["reference"].to_numpy()))

        def ranks_of(place: int) -> Ints:
            return ranks_of_repeated(pl.DataFrame({"owner": owners, "id": rows.to_series(place)})).astype(np.int64)

        steps = ranks_of(self.step)
        windows = owners.to_numpy() if self.origin == NO_COLUMN else ranks_of(self.origin)
        starts = np.full(windows.max() + 1, len(steps))
        np.minimum.at(starts, windows, steps)
        return (steps - starts[windows] + 1)[: ids.height]


def _terms(rows: pl.DataFrame) -> list[np.ndarray | None]:
    """In the order of _SUMS. None counts each row as 1. As in MAE, absolute errors are a lognormal median's."""
    error = rows["error"].to_numpy()
    absolute_error = np.abs(rows.get_column("median_error", default=rows["error"]).to_numpy())
    terms = [np.abs(rows["y"].to_numpy()), error, absolute_error, error * error]
    if "sample_weight" not in rows.columns:
        return [None, None, *terms]
    weight = rows["sample_weight"].to_numpy()
    return [weight > 0, weight, *(np.where(weight > 0, term * weight, 0) for term in terms)]
