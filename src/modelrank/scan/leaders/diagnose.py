"""Makes the diagnostics in one pass over the leaders' rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from modelrank.core.diagnostics import DIAGNOSTICS
from modelrank.core.labels import CANDIDATE
from modelrank.core.roles import MEDIAN, field_names
from modelrank.core.workers import Workers
from modelrank.read.catalog.layout import Layout
from modelrank.scan.leaders.grid import residual_bins
from modelrank.scan.leaders.lift import double_lift, gini_and_lift
from modelrank.scan.leaders.order import Order
from modelrank.scan.leaders.side_by_side import side_by_side
from modelrank.scan.leaders.slices import slices
from modelrank.scan.plan.tasks import Pass, Task
from modelrank.stats.arithmetic import FLOAT_NOISE

_BYTES_PER_ROW = 100


def diagnose(
    leaders: pl.DataFrame, tallies: pl.DataFrame, layout: Layout, sliced: Sequence[str], workers: Workers
) -> dict[str, pl.DataFrame]:
    """The tables of DIAGNOSTICS, and `gini`, for the `leaders`. Their rows are in the order of the candidates."""
    labels = leaders.select(*CANDIDATE, "split", "place", "first_id")
    groups = tallies.drop("place").join(labels, on=[*CANDIDATE, "split"])
    # Of a quantile forecast, the median is looked at.
    groups = groups.filter(level=MEDIAN).with_columns(pl.col("loss").replace("wis", "absolute"))
    if groups.is_empty():
        return {}
    work = _Work(dict(zip(field_names("slices", len(sliced)), sliced, strict=True)), _noise(layout))
    found = Pass("Reading the leaders' rows", work, _BYTES_PER_ROW, keeps_cells_whole=True).over(
        groups, layout, workers
    )
    names = groups.select("group", *CANDIDATE, "first_id").sort(CANDIDATE)
    tables = {column.name: _named(column.explode(empty_as_null=False).struct.unnest(), names) for column in found}
    tables["double_lift"] = tables["double_lift"].rename({"model_id": "rival_id", "first_id": "model_id"})
    diagnostics = {name: pl.DataFrame(schema=types) for name, types in DIAGNOSTICS.items()}
    for name in DIAGNOSTICS.keys() & tables.keys():
        diagnostics[name] = tables[name].select(*DIAGNOSTICS[name]).cast(diagnostics[name].schema)
    return {**diagnostics, "gini": tables["gini"].select(*CANDIDATE, "gini")}


@dataclass(frozen=True)
class _Work:
    slice_names: Mapping[str, str]
    noise: float
    __name__ = "diagnose"

    def __call__(self, task: Task) -> pl.DataFrame:
        """One row, with each table as a list. Every row of a table has the `group` that it is about."""
        leaders = side_by_side(task)
        order = Order(leaders.rows, self.noise)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):  # for empty bands, and predictions of 0
            gini, lift = gini_and_lift(leaders, order)
            tables = {"gini": gini, "lift": lift, "double_lift": double_lift(leaders, order)}
            tables["residual_bins"] = residual_bins(leaders)
            if self.slice_names:
                tables["slices"] = slices(leaders, order, self.slice_names)
        return pl.DataFrame({name: table.to_struct().implode() for name, table in tables.items()})


def _noise(layout: Layout) -> float:
    """One rate times several exposures is rounded in several ways when it is stored."""
    if "exposure" not in layout.roles:
        return FLOAT_NOISE
    bindings = (piece.binding for piece in layout.pieces)
    return max(FLOAT_NOISE, *(2 * (each.fit_precision + each.precision("exposure")) for each in bindings))


def _named(table: pl.DataFrame, names: pl.DataFrame) -> pl.DataFrame:
    """With the names of each `group`, and in their order. The rows of one group keep theirs."""
    groups = names["group"].to_numpy()
    row_of_group = np.empty(groups.max() + 1, dtype=np.uint32)
    row_of_group[groups] = np.arange(len(groups))
    rows = row_of_group[table["group"].to_numpy()]
    order = np.argsort(rows, kind="stable")
    named: pl.DataFrame = names[rows[order]]
    return named.hstack(table.drop("group")[order])
