"""Small aggregates of each chosen candidate's rows, from which the report draws its charts."""

import numpy as np
import polars as pl

from modelrank.model.result import BINS
from modelrank.model.roles import FIT_ROLES
from modelrank.model.sums import Sum
from modelrank.read.table import Handles
from modelrank.scan.batches import read_batches
from modelrank.scan.census import Census
from modelrank.scan.plan import Task, scan
from modelrank.scan.scoring import with_errors
from modelrank.scan.totals import Totals
from modelrank.scan.workers import Workers

_GRID = {"fitted": 24, "residual": 16}
_BANDS = 10
_ROW_BYTES = 100
_FITTED, _ERROR, _EXPOSURE = pl.col("fitted"), pl.col("residual"), pl.col("exposure")
_OF_BAND = {
    "weight": Sum(_EXPOSURE),
    "expected": Sum(_FITTED),
    "actual": Sum(_FITTED + _ERROR),
    "squares": Sum((pl.col("sample_weight") * _ERROR) ** 2, is_weighted=False),
}


def winners_bins(census: Census, groups: pl.DataFrame, workers: Workers) -> dict[str, pl.DataFrame]:
    """Counts on a grid of fitted value by residual, and actual against expected by band of prediction."""
    if groups.is_empty():
        return {}
    found = scan("Binning residuals", _aggregates, census, groups.select("group"), workers, _ROW_BYTES)
    found = groups.select("segment", "group").join(found, on="group")
    return {
        name: found.select(*schema).cast(pl.Schema(schema)).drop_nulls().sort(pl.all()) for name, schema in BINS.items()
    }


def _aggregates(task: Task) -> pl.DataFrame:
    frames = []
    with Handles() as handles:
        for visit in task.visits:
            for batch in read_batches(visit, [*FIT_ROLES, "sample_weight", "exposure"], handles):
                y, weights, exposure = (batch.measured(role).values for role in ("y", "sample_weight", "exposure"))
                rows = with_errors(pl.DataFrame({**batch.fit, "y": y, "given_y": y}))
                rows = rows.select(
                    "fitted",
                    residual="error",
                    group=batch.of_groups(task.groups),
                    sample_weight=weights,
                    exposure=exposure,
                )
                frames.append(rows.filter(pl.col("sample_weight") > 0))
    rows = pl.concat(frames)
    return pl.concat([_grid(rows), _bands(rows)], how="diagonal_relaxed")


def _grid(rows: pl.DataFrame) -> pl.DataFrame:
    spans = {axis: pl.col(axis).max() - pl.col(axis).min() for axis in _GRID}
    scales: dict[str, pl.Expr] = {}
    for axis, n_bins in _GRID.items():
        # One value but for float noise, such as a mean-only model's, lies in the middle of one narrow bin.
        least = (1e-3 * pl.max_horizontal(spans.values())).clip(1e-300)
        width = pl.max_horizontal(spans[axis] * (1 + 1e-9), least) * (1 / n_bins)
        middle = (pl.col(axis).max() + pl.col(axis).min()) / 2
        scales |= {
            f"{axis}_width": width,
            f"{axis}_start": middle - width * (n_bins + (spans[axis] < 0.01 * least)) / 2,
        }
    places = {
        axis: ((pl.col(axis) - pl.col(f"{axis}_start")) / pl.col(f"{axis}_width")).cast(pl.Int16).clip(0, n_bins - 1)
        for axis, n_bins in _GRID.items()
    }
    of_groups = rows.group_by("group").agg(**scales)
    counts = (
        rows.lazy()
        .join(of_groups.lazy(), on="group")
        .with_columns(**places)
        .group_by("group", *places)
        .agg(n_rows=pl.len())
        .collect()
    )
    edges = {
        f"{axis}_{edge}": pl.col(f"{axis}_start") + (pl.col(axis) + step) * pl.col(f"{axis}_width")
        for axis in _GRID
        for step, edge in enumerate(("low", "high"))
    }
    return counts.join(of_groups, on="group").select("group", "n_rows", **edges)


def _bands(rows: pl.DataFrame) -> pl.DataFrame:
    """Tenths of the rows, by their prediction for a unit of exposure. Equal predictions stay together."""
    rate = (_FITTED / _EXPOSURE).cast(pl.Float32)
    band = ((rate.rank("min") - 1).cast(pl.Int64) * _BANDS // pl.len()).over("group")
    ordered = rows.with_columns(band=band).sort("group", "band", maintain_order=True)
    bands = ordered.group_by("group", "band", maintain_order=True).agg(n_rows=pl.len())
    totals = Totals(_OF_BAND, bands.height)
    totals.add(ordered, np.arange(bands.height), bands["n_rows"].to_numpy().astype(np.int64))
    sums = totals.values
    means = {name: sums[name] / sums["weight"] for name in ("expected", "actual")}
    return bands.with_columns(weight=sums["weight"], **means, standard_error=np.sqrt(sums["squares"]) / sums["weight"])
