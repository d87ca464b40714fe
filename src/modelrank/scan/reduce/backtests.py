"""Finds which id columns are a backtest's origin, date and horizon: as they are declared, or else by the rows.

Windows that overlap share their shocks, so they are one piece of evidence. A *width* is how many origins in a row
span one horizon. It is 0 for a reference that is no backtest. No column's name plays a part.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from modelrank.core.positions import Floats, Ints, Mask
from modelrank.core.roles import TIME_ROLES
from modelrank.scan.reduce.id_columns import IdColumn
from modelrank.scan.reduce.overlap import follow_on, width_by_recurring_y, width_without_dates, width_without_origins
from modelrank.scan.reduce.windows import NEARLY_ALL, Windows, first_windows

NO_COLUMN = -1
_BY_CHANCE = 1e-6


@dataclass(frozen=True)
class Backtests:
    """Each field has an item for each reference. Columns are given by their places."""

    origin: Ints
    date: Ints
    horizon: Ints
    width: Ints

    @classmethod
    def none(cls, size: int) -> Self:
        origin, date, horizon = np.full((3, size), NO_COLUMN)
        return cls(origin, date, horizon, np.zeros(size, dtype=np.int64))

    @property
    def windows(self) -> Ints:
        """The column whose values are joined into blocks. Without an origin, the date stands in."""
        return np.where((self.origin == NO_COLUMN) & (self.width > 0), self.date, self.origin)

    def adopt(self, width: Ints, among: Mask, **places: int) -> None:
        found = among & (width > 0)
        self.width[found] = width[found]
        for role in TIME_ROLES:
            getattr(self, role)[found] = places.get(role, NO_COLUMN)


def find_backtests(columns: Sequence[IdColumn], declared: Mapping[str, int], y: Floats, is_holdout: Mask) -> Backtests:
    """`declared` has the place of each role that is mapped, and `y` is of the rows that have weight."""
    found = Backtests.none(len(is_holdout))
    if not is_holdout.any():
        return found
    if len(declared) > 1:
        mapped = {role: columns[place] for role, place in declared.items()}
        found.adopt(_width_as_declared(mapped, y, is_holdout), is_holdout, **declared)
        return found

    free = [place for place in range(len(columns)) if place not in declared.values()]
    origins = [declared["origin"]] if "origin" in declared else free
    free = [place for place in free if not columns[place].is_cluster]
    dates = [declared["date"]] if "date" in declared else [] if "horizon" in declared else free
    horizons = [declared["horizon"]] if "horizon" in declared else [] if "date" in declared else free
    readings = [(_as_one_axis, "date", dates), (_as_moving_windows, "date", dates), (_as_horizons, "horizon", horizons)]

    for width_of, role, others in readings:
        is_open = is_holdout & (found.width == 0)
        best_merit = np.full(len(is_open), -np.inf)
        for origin, other in product(origins, others):
            if origin != other and is_open.any():
                width, merit = width_of(columns[origin], columns[other], y, is_open)
                is_better = is_open & (width > 0) & (merit > best_merit)
                found.adopt(width, is_better, origin=origin, **{role: other})
                best_merit[is_better] = merit[is_better]
    if "origin" in declared:
        found.adopt(np.ones_like(found.width), is_holdout & (found.width == 0), **declared)
    return found


def _width_as_declared(columns: Mapping[str, IdColumn], y: Floats, is_holdout: Mask) -> Ints:
    if "origin" not in columns:
        return width_without_origins(columns["date"], columns["horizon"])
    origin = columns["origin"]
    if "date" in columns:
        windows = Windows(origin, columns["date"])
        return np.maximum(windows.n_sharing_dates(), _width_on_one_axis(windows, origin, columns["date"]))
    return width_without_dates(origin, columns["horizon"], y, is_holdout)


def _width_on_one_axis(windows: Windows, origin: IdColumn, date: IdColumn) -> Ints:
    """A forecast's error builds up from its origin, also over dates that it does not predict."""
    width = np.zeros_like(origin.n_values)
    if (are_times := windows.look_ahead_in_time()).any():
        width[are_times] = windows.n_origins_ahead(origin.times, date.times)[are_times]
    if not are_times.all() and (are_numbers := windows.count_on_from_origins() & ~are_times).any():
        width[are_numbers] = windows.n_origins_ahead(origin.numbers, date.numbers)[are_numbers]
    return width


def _as_one_axis(origin: IdColumn, date: IdColumn, y: Floats, is_open: Mask) -> tuple[Ints, Ints]:
    """Of several such pairs, as with the start of training, that with the most values is meant."""
    merit = origin.n_values + date.n_values
    may_be = is_open & (date.n_values >= origin.n_values)
    if not may_be.any():
        return np.zeros_like(merit), merit
    windows = Windows(origin, date)
    width = _width_on_one_axis(windows, origin, date) * may_be
    # Rows that are dealt out to folds in turn count on too, but leave gaps.
    if (are_numbers := (width > 0) & ~windows.look_ahead_in_time()).any():
        width[are_numbers & (origin.n_rows < NEARLY_ALL * windows.n_dates_spanned())] = 0
    return np.where(width > 0, np.maximum(width, windows.n_sharing_dates()), 0), merit


def _as_moving_windows(origin: IdColumn, date: IdColumn, y: Floats, is_open: Mask) -> tuple[Ints, Ints]:
    """Unbroken windows that move on. They share dates and the y of those, or they are equal stretches of time."""
    merit = origin.n_values
    may_be = is_open & (date.n_values > origin.n_values)
    if not may_be.any():
        return np.zeros_like(merit), merit
    windows = Windows(origin, date)
    may_be &= windows.move_on() & (origin.n_rows >= NEARLY_ALL * windows.n_dates_spanned())
    if not may_be.any():
        return np.zeros_like(merit), merit
    width = windows.n_sharing_dates()
    is_backtest = may_be & (width == 1) & windows.are_of_one_length() & date.reads_as_times
    if (overlap := may_be & (width > 1)).any():
        n_shared, n_differing = first_windows(origin, date, y, overlap).against_the_next(np.zeros_like(width))
        is_backtest |= overlap & (n_shared - n_differing > NEARLY_ALL * n_shared)
    return width * is_backtest, merit


def _as_horizons(origin: IdColumn, horizon: IdColumn, y: Floats, is_open: Mask) -> tuple[Ints, Ints]:
    """Windows a step apart look the same with the columns swapped. A horizon counts from about 1.

    Where both do, the fewer values are taken for origins, which claims the less evidence.
    """
    if not horizon.is_duration and horizon.numbers is None:
        return np.zeros_like(origin.n_values), origin.n_values
    is_near = is_open if horizon.numbers is None else horizon.first_of(horizon.numbers) <= 1
    width = width_by_recurring_y(origin, horizon, y, is_open, _BY_CHANCE)
    if (is_left := is_open & (width == 0)).any():
        width[is_left & (horizon.is_duration or follow_on(origin, horizon))] = 1
    return width, np.where(is_near, 0, -origin.n_rows) - origin.n_values
