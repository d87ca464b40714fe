"""How well predictions put the rows in order: the Gini index, the lift and the double lift."""

from dataclasses import replace

import numpy as np
import polars as pl

from modelrank.core.positions import Floats, Ints
from modelrank.scan.leaders.order import N_BANDS, Order, bands_of
from modelrank.scan.leaders.parts import Parts
from modelrank.scan.leaders.side_by_side import NO_GROUP, Place, Rows, SideBySide


def gini_and_lift(leaders: SideBySide, order: Order) -> tuple[pl.DataFrame, pl.DataFrame]:
    rows = leaders.rows
    perfect = _perfect_areas(order)
    ginis = []
    lifts = []
    for place in leaders.places:
        balances = order.balances(rows.rates(place.fitted))
        gini = np.clip(_areas(order, balances) / perfect, -1, 1)
        ginis.append(pl.DataFrame({"group": place.groups, "gini": gini}).fill_nan(None))
        bands = _as_parts(order, balances)
        del balances
        lifts.append(_labelled(bands.against(place.fitted, leaders.loss), place))
    return pl.concat(ginis).filter(pl.col("group") != NO_GROUP), pl.concat(lifts)


def double_lift(leaders: SideBySide, order: Order) -> pl.DataFrame:
    """The first leader against each other. Its rows go by the `group` of the other."""
    choice, *rivals = leaders.places
    tables = []
    for rival in rivals or [replace(choice, groups=np.full_like(choice.groups, NO_GROUP))]:
        bands = _as_parts(order, order.balances(_disagreement(choice.fitted, rival.fitted, leaders.rows)))
        means = {"expected": bands.mean_rates(choice.fitted), "rival_expected": bands.mean_rates(rival.fitted)}
        tables.append(_labelled(bands.shared().with_columns(**means), rival))
    return pl.concat(tables)


def _areas(order: Order, balances: Ints) -> Floats:
    """For each cell, the area between the Lorenz curve and the diagonal, up to a factor that no order changes."""
    rows = order.rows
    # The balances have a weighted mean of 0, so a rate can be taken off all rows. That keeps digits where y is large.
    rates = rows.rates(rows.y)
    terms = rates - rows.per_row(rows.least(rates))
    terms *= order.units
    terms *= balances
    return rows.sums(terms)


def _perfect_areas(order: Order) -> Floats:
    """NaN where there is no Gini index: where some y is negative, or all rates are equal."""
    rows = order.rows
    has_no_negative = rows.least(rows.y) >= 0
    if not has_no_negative.any():
        return np.full(len(rows.sizes), np.nan)
    areas = _areas(order, order.balances(rows.rates(rows.y)))
    return np.where(has_no_negative & (areas > 0), areas, np.nan)


def _disagreement(own: Floats, other: Floats, rows: Rows) -> Floats:
    """The ratio of two predictions. In a cell with a negative one a ratio means nothing, and the difference serves."""
    ratios = np.where(own == other, 1.0, np.abs(own / other))
    has_negative = np.minimum(rows.least(own), rows.least(other)) < 0
    if not has_negative.any():
        return ratios
    return np.where(rows.per_row(has_negative), rows.rates(own - other), ratios)


def _as_parts(order: Order, balances: Ints) -> Parts:
    """N_BANDS parts for each cell."""
    rows = order.rows
    first_parts = N_BANDS * np.arange(len(rows.sizes))
    cells = np.repeat(np.arange(len(rows.sizes)), N_BANDS)
    return Parts(rows, rows.per_row(first_parts) + bands_of(balances, order.totals), cells)


def _labelled(bands: pl.DataFrame, place: Place) -> pl.DataFrame:
    numbers = np.tile(np.arange(1, N_BANDS + 1), len(place.groups))
    labelled = bands.with_columns(group=np.repeat(place.groups, N_BANDS), band=numbers)
    return labelled.filter(pl.col("n_rows") > 0, pl.col("group") != NO_GROUP)
