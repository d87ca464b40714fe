"""The report's pictures, as images that need no script and no network."""

import base64
import io
import warnings
from typing import Any

import numpy as np
import polars as pl
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from modelrank.model.text import printable

_BLUE, _ORANGE, _GREY = "#1f5fa8", "#c8590a", "#7b8490"
_LONGEST_LABEL = 18
# Text stays text, so that the browser's fonts draw any script, and a $ in a name is no formula.
_STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "modelrank", "text.parse_math": False, "font.size": 9}


def complexity(path: pl.DataFrame) -> str:
    """R², adjusted R² and predicted R² of the best candidate of each size."""
    with rc_context(_STYLE):
        axes = _axes("number of predictors", "")
        sizes = path["n_predictors"].to_numpy()
        for name, label, colour in (
            ("r2", "R²", _GREY),
            ("adj_r2", "adjusted", _BLUE),
            ("pred_r2", "predicted", _ORANGE),
        ):
            if path[name].count():
                marker = "o" if path.height <= 40 else None
                axes.plot(sizes, path[name].to_numpy(), marker=marker, markersize=3, color=colour, label=label)
        for size, peak in path.filter("is_peak").select("n_predictors", "adj_r2").iter_rows():
            axes.plot(size, peak, "o", markersize=11, fillstyle="none", color=_BLUE, label="peak")
        if axes.get_ylim()[0] < -1 < float(path["r2"].to_numpy().max()):
            axes.set_ylim(-1, 1.05)  # one wild predicted R² would flatten the rest
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.legend(frameon=False)
        return _image(axes)


def gaps(candidates: pl.DataFrame) -> str:
    """Each candidate's extra out-of-sample loss, with the margin that its test allows."""
    with rc_context(_STYLE):
        axes = _axes("squared error above the best predictor's", "", left=0.38)
        for position, (gap, margin, is_contender) in enumerate(
            candidates["gap", "gap_margin", "contender"].iter_rows()
        ):
            axes.errorbar(gap, position, xerr=margin, fmt="o", markersize=4, color=_BLUE if is_contender else _GREY)
        names = [printable(name) for name in candidates["model_id"]]
        half = _LONGEST_LABEL // 2
        axes.set_yticks(
            range(len(names)), [n if len(n) <= _LONGEST_LABEL else f"{n[:half]}…{n[1 - half :]}" for n in names]
        )
        axes.set_ylim(len(names) - 0.5, -0.5)
        axes.axvline(0, color="black", linewidth=0.6)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        return _image(axes)


def residuals(bins: pl.DataFrame) -> str:
    """The winner's residuals against its fitted values. Darker bins hold more rows."""
    with rc_context(_STYLE):
        axes = _axes("fitted", "residual")
        left, right, low, high = bins["fitted_low", "fitted_high", "residual_low", "residual_high"].to_numpy().T
        corners = np.array([[left, low], [right, low], [right, high], [left, high]]).transpose(2, 0, 1)
        counts = bins["n_rows"].to_numpy()
        shades = LinearSegmentedColormap.from_list("blues", ["#bcd3ee", "#0b2f5c"])
        tiles = PolyCollection(list(corners), array=counts, cmap=shades, norm=LogNorm(1, max(2, counts.max())))
        axes.add_collection(tiles)
        axes.autoscale()
        axes.axhline(0, color=_ORANGE, linewidth=0.8)
        axes.locator_params(nbins=5)
        return _image(axes)


def _axes(x_label: str, y_label: str, left: float = 0.17) -> Axes:
    axes = Figure(figsize=(4, 2.9)).add_axes((left, 0.16, 0.95 - left, 0.78), xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _image(axes: Axes) -> str:
    svg = io.BytesIO()
    figure = axes.get_figure(root=True)
    assert figure is not None
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None, "Format": None, "Type": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()
