"""Small aggregates of each chosen candidate's rows, from which the report draws its charts."""

import polars as pl

from modelrank.core.labels import CANDIDATE, is_among
from modelrank.core.result import DIAGNOSTICS
from modelrank.core.workers import Workers
from modelrank.scan.gather import Evidence
from modelrank.scan.leaders.side_by_side import SideBySide, of_leaders

_GRID = {"fitted": 24, "residual": 16}
_BANDS = 10
_WEIGHT = pl.col("sample_weight")


def winners_bins(winners: pl.DataFrame, split: str, evidence: Evidence, workers: Workers) -> dict[str, pl.DataFrame]:
    """Counts on a grid of fitted value by residual, and actual against expected by band of prediction."""
    groups = evidence.tallies.filter(is_among(winners), split=split)
    if groups.is_empty():
        return {}
    tables = of_leaders({"residual_bins": _grid, "lift": _bands}, groups, evidence.layout, workers)
    labels = groups.select(*CANDIDATE, "group")
    return {
        name: labels.join(table, on="group")
        .select(*DIAGNOSTICS[name])
        .cast(pl.Schema(DIAGNOSTICS[name]))
        .sort(pl.all())
        for name, table in tables.items()
    }


def _rows(chosen: SideBySide) -> pl.LazyFrame:
    return chosen.rows.lazy().with_columns(fitted="fitted_0", residual=pl.col("y") - pl.col("fitted_0"))


def _by_group(of_cells: pl.LazyFrame, chosen: SideBySide) -> pl.DataFrame:
    return of_cells.collect().join(chosen.leaders.select("cell", "group"), on="cell")


def _grid(chosen: SideBySide) -> pl.DataFrame:
    scales = _scales(_rows(chosen)).collect()
    bins = {}
    edges = {}
    for axis, n_bins in _GRID.items():
        start = pl.lit(scales[f"{axis}_start"]).gather("cell")
        width = pl.lit(scales[f"{axis}_width"]).gather("cell")
        bins[axis] = ((pl.col(axis) - start) / width).clip(0, n_bins - 1).cast(pl.UInt8)
        edges[f"{axis}_low"] = start + pl.col(axis) * width
        edges[f"{axis}_high"] = start + (pl.col(axis) + 1) * width
    counts = _rows(chosen).select("cell", **bins).group_by("cell", *_GRID).agg(n_rows=pl.len())
    return _by_group(counts.with_columns(**edges), chosen)


def _scales(rows: pl.LazyFrame) -> pl.LazyFrame:
    """A row for each cell, in order: where the first bin of each axis starts, and how wide its bins are."""
    extents = rows.group_by("cell").agg(
        *(pl.min(axis).alias(f"{axis}_least") for axis in _GRID),
        *((pl.max(axis) - pl.min(axis)).alias(f"{axis}_range") for axis in _GRID),
    )
    narrowest = (1e-3 * pl.max_horizontal(f"{axis}_range" for axis in _GRID)).clip(1e-300)
    scales = {}
    for axis, n_bins in _GRID.items():
        extent = pl.col(f"{axis}_range")
        width = pl.max_horizontal(extent * (1 + 1e-9), narrowest) / n_bins
        middle = pl.col(f"{axis}_least") + extent / 2
        # One value but for float noise, such as a mean-only model's, lies inside a bin and not on an edge.
        shift = pl.when(extent < 0.01 * narrowest).then(0.5).otherwise(0.0)
        scales[f"{axis}_start"] = middle - width * (n_bins / 2 + shift)
        scales[f"{axis}_width"] = width
    return extents.sort("cell").select(**scales)


def _bands(chosen: SideBySide) -> pl.DataFrame:
    """Tenths of the rows, by their prediction for a unit of exposure. Equal predictions stay together."""
    rate = (pl.col("fitted") / pl.col("exposure")).cast(pl.Float32)  # so that float noise parts no equal predictions
    n_lower = rate.rank("min").cast(pl.Int64) - 1
    weight = (_WEIGHT * pl.col("exposure")).sum()
    bands = (
        _rows(chosen)
        .with_columns(band=(n_lower * _BANDS // pl.len()).over("cell") + 1)
        .group_by("cell", "band")
        .agg(
            n_rows=pl.len(),
            weight=weight,
            expected=(_WEIGHT * pl.col("fitted")).sum() / weight,
            actual=(_WEIGHT * pl.col("y")).sum() / weight,
            coverage=pl.lit(None),
            std_error=((_WEIGHT * pl.col("residual")) ** 2).sum().sqrt() / weight,
        )
    )
    return _by_group(bands, chosen)
