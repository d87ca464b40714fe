"""Actual against expected at each level of the columns that the user names."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from modelrank.core.positions import Floats
from modelrank.read.ids.convert import spelled
from modelrank.scan.leaders.order import N_BANDS, Order
from modelrank.scan.leaders.parts import Parts
from modelrank.scan.leaders.side_by_side import NO_GROUP, SideBySide

_MOST_LEVELS = 30
_RARE_ROWS = 30
_RARE_SHARE = 0.01
_BOUND_DIGITS = 6

_VALUE = pl.col("value")
_UNITS = pl.col("units")
_HAS_VALUE = _VALUE.is_not_null()
_POSITION = pl.int_range(pl.len())
_POOLED = 2**62  # a key after that of any value


def slices(leaders: SideBySide, order: Order, names: Mapping[str, str]) -> pl.DataFrame:
    """`names` has the user's name for each field."""
    levels = {name: _levels(leaders.slices[field], order) for field, name in names.items()}
    tables = []
    for place in leaders.places:
        losses = _weighted_losses(place.judged, leaders)
        for name, (labels, parts) in levels.items():
            table = labels.hstack(parts.against(place.fitted, leaders.loss)).with_columns(
                group=place.groups[labels["cell"].to_numpy()],
                slice=pl.lit(name),
                deviance=pl.Series(parts.sums(losses)).fill_nan(None),
            )
            tables.append(table.filter(pl.col("group") != NO_GROUP))
    return pl.concat(tables)


def _weighted_losses(fitted: Floats, leaders: SideBySide) -> Floats:
    """NaN where the loss does not allow the prediction."""
    row = leaders.loss.row(pl.col("fitted"))
    loss = pl.when(leaders.loss.kind.allows_fitted(row)).then(leaders.loss.kind.of_row(row))
    frame = pl.LazyFrame({"y": leaders.rows.y, "fitted": fitted})
    # Streaming keeps the many steps of a deviance small in memory.
    return leaders.rows.weighted(frame.select(loss).collect(engine="streaming").to_series().to_numpy())


def _levels(values: pl.Series, order: Order) -> tuple[pl.DataFrame, Parts]:
    """Each part's `cell`, `level` and `level_number`. Null is a level of its own, and the last."""
    cells = order.rows.per_row(np.arange(len(order.rows.sizes), dtype=np.uint32))
    rows = pl.DataFrame({"cell": np.ascontiguousarray(cells), "value": values, "units": order.units})
    distinct = rows.group_by("cell", "value").agg(_UNITS.sum(), n_rows=pl.len()).sort("cell", "value", nulls_last=True)
    has_order = values.dtype != pl.String
    key = pl.when(_HAS_VALUE).then(_band_or_value() if has_order else _pool_or_value())
    distinct = distinct.with_columns(key=key.over("cell"))
    levels = distinct.group_by("cell", "key").agg(least=_VALUE.min(), most=_VALUE.max(), n_values=pl.len())
    levels = levels.sort("cell", "key", nulls_last=True).with_row_index("part")
    distinct = distinct.join(levels.select("cell", "key", "part"), on=["cell", "key"], nulls_equal=True)
    found = rows.select("cell", "value").join(
        distinct.select("cell", "value", "part"),
        on=["cell", "value"],
        how="left",
        nulls_equal=True,
        maintain_order="left",
    )
    labels = levels.select("cell", level=_label(values.dtype), level_number=_POSITION.over("cell") + 1)
    return labels, Parts(order.rows, found["part"].cast(pl.Int64).to_numpy(), levels.height)


def _band_or_value() -> pl.Expr:
    """Over the distinct values of a cell, in order: a key that those of one level share."""
    units = _UNITS * _HAS_VALUE.cast(pl.Int64)
    twice_middle = 2 * units.cum_sum() - units
    band = (twice_middle * N_BANDS // (2 * units.sum()).clip(1)).clip(0, N_BANDS - 1)
    return pl.when(_VALUE.count() > _MOST_LEVELS).then(band).otherwise(_POSITION)


def _pool_or_value() -> pl.Expr:
    """The same for text."""
    is_rare = (pl.col("n_rows") < _RARE_ROWS) & (_UNITS < _RARE_SHARE * _UNITS.sum())
    place_by_weight = pl.when(_HAS_VALUE).then(_UNITS).rank("ordinal", descending=True)
    return pl.when(is_rare | (place_by_weight > _MOST_LEVELS)).then(_POOLED).otherwise(_POSITION)


def _label(dtype: pl.DataType) -> pl.Expr:
    least = pl.col("least")
    most = pl.col("most")
    if dtype == pl.String:
        of_several = pl.format("({} other levels)", "n_values")
    else:
        of_several = pl.format("{} to {}", spelled(least, dtype), spelled(most, dtype))
    if dtype.is_float():
        short = pl.format("{} to {}", _shortened(least, dtype), _shortened(most, dtype))
        of_several = pl.when(short.is_unique().all().over("cell")).then(short).otherwise(of_several)
    return pl.when(pl.col("n_values") > 1).then(of_several).otherwise(spelled(least, dtype))


def _shortened(bound: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    is_long = bound.abs() >= 10**_BOUND_DIGITS
    return spelled(pl.when(is_long).then(bound.round()).otherwise(bound.round_sig_figs(_BOUND_DIGITS)), dtype)
