"""Actual against expected at each level of the columns that the user names."""

from collections.abc import Mapping

import polars as pl

from modelrank.core.positions import Floats
from modelrank.scan.leaders.levels import levels
from modelrank.scan.leaders.order import Order
from modelrank.scan.leaders.side_by_side import NO_GROUP, Place, SideBySide


def slices(leaders: SideBySide, order: Order, names: Mapping[str, str]) -> pl.DataFrame:
    """`names` has the user's name for each field."""
    losses = [_weighted_losses(place, leaders) for place in leaders.places]
    tables = []
    for field, name in names.items():
        labels, parts = levels(leaders.slices[field], order)
        for place, own_losses in zip(leaders.places, losses, strict=True):
            table = labels.hstack(parts.against(place.fitted, leaders.loss)).with_columns(
                group=place.groups[labels["cell"].to_numpy()],
                slice=pl.lit(name),
                deviance=pl.Series(parts.sums(own_losses)).fill_nan(None),
            )
            tables.append(table.filter(pl.col("group") != NO_GROUP))
    return pl.concat(tables)


def _weighted_losses(place: Place, leaders: SideBySide) -> Floats:
    """NaN where the loss does not allow the prediction."""
    row = leaders.loss.moved_inside(leaders.loss.row(pl.col("fitted")), pl.lit(True))
    loss = pl.when(leaders.loss.kind.allows_fitted(row)).then(leaders.loss.kind.of_row(row))
    frame = pl.LazyFrame({"y": leaders.rows.y, "fitted": place.judged})
    # Streaming keeps the many steps of a deviance small in memory.
    return leaders.rows.weighted(frame.select(loss).collect(engine="streaming").to_series().to_numpy())
