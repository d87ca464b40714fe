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
from modelrank.stats.misses import is_beyond_chance, miss_size, power_of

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
    names = groups.select("group", *CANDIDATE, "first_id", "place", "loss", "is_lognormal").sort(CANDIDATE)
    tables = {column.name: _named(column.explode(empty_as_null=False).struct.unnest(), names) for column in found}
    duels = tables["double_lift"].rename({"model_id": "rival_id", "first_id": "model_id"})
    tables |= {"double_lift": duels.filter(place=1), "challenger_lift": duels.filter(pl.col("place") > 1)}
    tables |= _with_misses({name: tables[name] for name in ("lift", "slices") if name in tables})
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


def _with_misses(tables: Mapping[str, pl.DataFrame]) -> dict[str, pl.DataFrame]:
    """A leader's bands and levels are tested together. Only a prediction of the mean is held to the mean."""
    predicts_means = pl.col("coverage").is_null() & ~pl.col("is_lognormal") & (pl.col("loss") != "lognormal")
    size = pl.when(predicts_means).then(miss_size(power_of(pl.col("loss"))))
    sized = {name: table.with_columns(size=size) for name, table in tables.items()}
    counts = (
        pl.concat(table.select("group", "size") for table in sized.values()).group_by("group").agg(pl.count("size"))
    )
    n_tests = pl.col("group").replace_strict(counts["group"], counts["size"])
    return {
        name: table.with_columns(is_miss=is_beyond_chance(pl.col("size"), n_tests)) for name, table in sized.items()
    }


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
