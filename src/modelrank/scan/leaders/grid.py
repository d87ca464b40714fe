"""Counts the first leader's rows on a grid of fitted value by residual, from which the report draws a heat map."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from modelrank.core.positions import Floats, Ints
from modelrank.scan.leaders.side_by_side import Rows, SideBySide

_N_BINS = {"fitted": 24, "residual": 16}


@dataclass(frozen=True)
class _Axis:
    """For each cell, where its first bin starts, and how wide its bins are."""

    start: Floats
    width: Floats
    n_bins: int

    def bins(self, values: Floats, rows: Rows) -> Ints:
        steps = values - rows.per_row(self.start)
        steps /= rows.per_row(self.width)
        bins: Ints = steps.clip(0, self.n_bins - 1, out=steps).astype(np.int64)
        return bins

    def edges(self, cells: Ints, bins: Ints) -> Floats:
        return self.start[cells] + bins * self.width[cells]


def residual_bins(leaders: SideBySide) -> pl.DataFrame:
    rows = leaders.rows
    first = leaders.places[0]
    values = {"fitted": first.fitted, "residual": rows.y - first.fitted}
    axes = _axes(values, rows)
    shape = (len(rows.sizes), *_N_BINS.values())
    coordinates = [rows.per_row(np.arange(len(rows.sizes))), *(axes[name].bins(values[name], rows) for name in axes)]
    filled, counts = np.unique(np.ravel_multi_index(coordinates, shape), return_counts=True)
    cells, *bins = np.unravel_index(filled, shape)
    edges = {}
    for (name, axis), own in zip(axes.items(), bins, strict=True):
        edges[f"{name}_low"] = axis.edges(cells, own)
        edges[f"{name}_high"] = axis.edges(cells, own + 1)
    return pl.DataFrame({"group": first.groups[cells], **edges, "n_rows": counts})


def _axes(values: dict[str, Floats], rows: Rows) -> dict[str, _Axis]:
    least = {name: rows.least(own) for name, own in values.items()}
    extents = {name: rows.most(own) - least[name] for name, own in values.items()}
    narrowest = (1e-3 * np.maximum(*extents.values())).clip(1e-300)
    axes = {}
    for name, n_bins in _N_BINS.items():
        width = np.maximum(extents[name] * (1 + 1e-9), narrowest) / n_bins
        middle = least[name] + extents[name] / 2
        # One value but for float noise, such as a mean-only model's, lies inside a bin and not on an edge.
        shift = np.where(extents[name] < 0.01 * narrowest, 0.5, 0.0)
        axes[name] = _Axis(middle - width * (n_bins / 2 + shift), width, n_bins)
    return axes
