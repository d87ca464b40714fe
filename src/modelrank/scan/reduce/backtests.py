"""Recognises backtests, in which one id column is the origin of a forecast, and another its date or its horizon.

The rows of one origin are a *window*. Windows that overlap share their shocks, so they are one piece of evidence.
A *width* is how many origins in a row span one horizon. It is 0 for a reference that is no backtest.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np

from modelrank.core.positions import Floats, Ints, Mask, starts_of
from modelrank.scan.match.reference import References
from modelrank.scan.reduce.id_columns import IdColumn

_NO_COLUMN = -1
_ORIGIN = re.compile(r"cut.?off|origin(?![a-z])", re.IGNORECASE)
_DATE = re.compile(r"^(ds|t)$|date|time|period|day|week|month|year", re.IGNORECASE)
_HORIZON = re.compile(r"^(h|fh|(forecast.?)?steps?|lead(.?(time|days|hours))?)$|horizon|ahead", re.IGNORECASE)
_SAME_RESPONSE = 1e-6
_MOST_WINDOWS = 0.75


@dataclass(frozen=True)
class Backtests:
    """Each field has an item for each reference. Columns are given by their places."""

    origin: Ints
    date: Ints
    """Or the horizon, where there is no date."""
    width: Ints

    def adopt(self, origin: int, date: int, width: Ints, among: Mask) -> None:
        found = among & (width > 0)
        self.origin[found] = origin
        self.date[found] = date
        self.width[found] = width[found]


def find_backtests(columns: Sequence[IdColumn], references: References, is_holdout: Mask) -> Backtests:
    size = len(is_holdout)
    found = Backtests(np.full(size, _NO_COLUMN), np.full(size, _NO_COLUMN), np.zeros(size, dtype=np.int64))
    pairs = [pair for pair in permutations(range(len(columns)), 2) if not columns[pair[1]].is_cluster]
    # Of several pairs of times, such as with the start of training, that with the most values is meant.
    most_values = np.zeros(size, dtype=np.int64)
    for origin, date in pairs if is_holdout.any() else []:
        n_values = columns[origin].n_values + columns[date].n_values
        width = _width_by_times(columns[origin], columns[date])
        is_finer = is_holdout & (width > 0) & (n_values > most_values)
        found.adopt(origin, date, width, is_finer)
        most_values[is_finer] = n_values[is_finer]
    for origin, date in pairs:
        if (is_open := is_holdout & (found.width == 0)).any():
            found.adopt(origin, date, _width_by_numbers(columns[origin], columns[date]), is_open)
    for origin, horizon in pairs:
        is_open = is_holdout & (found.width == 0)
        if is_open.any() and is_horizon(columns[horizon]):
            found.adopt(origin, horizon, _width_by_horizons(columns[origin], columns[horizon], references), is_open)
    return found


def is_horizon(column: IdColumn) -> bool:
    return not column.is_cluster and (column.is_duration or bool(_HORIZON.search(column.header)))


def _width_by_times(origin: IdColumn, date: IdColumn) -> Ints:
    """Any two columns of times are a backtest if the one is never before the other."""
    may_be = date.n_values >= origin.n_values
    if not may_be.any() or origin.times is None or date.times is None:
        return np.zeros_like(origin.n_values)
    windows = _Windows(origin, origin.times, date, date.times)
    return np.where(may_be & windows.look_ahead, windows.width(), 0)


def _width_by_numbers(origin: IdColumn, date: IdColumn) -> Ints:
    """Numbers could be anything. They need the names of a backtest, or windows that count on from their origins."""
    is_named = bool(_ORIGIN.search(origin.header) and _DATE.search(date.header))
    may_be = (date.n_values >= origin.n_values) & (origin.n_values > 0)
    if not may_be.any() or origin.numbers is None or date.numbers is None:
        return np.zeros_like(origin.n_values)
    first_origin = origin.first_of(origin.numbers)
    if not is_named:
        may_be &= date.first_of(date.numbers) == first_origin + 1
        may_be &= (origin.n_values > 1) | (first_origin > 1)  # a lone 0 or 1 is rather a fold than a history
    if not may_be.any():
        return np.zeros_like(origin.n_values)
    windows = _Windows(origin, origin.numbers, date, date.numbers)
    return np.where(may_be & windows.look_ahead & (is_named or windows.count_on()), windows.width(), 0)


class _Windows:
    def __init__(self, origin: IdColumn, origins: Floats, date: IdColumn, dates: Floats) -> None:
        self._origin = origin
        self._origins = origins
        self._dates_of_rows = dates[date.ranks.of_rows]
        self._first_dates = -_greatest(-self._dates_of_rows, origin.ranks.of_rows, len(origins))
        self._last_dates = _greatest(self._dates_of_rows, origin.ranks.of_rows, len(origins))
        never_back = origin.count(self._first_dates >= origins) == origin.n_values
        self.look_ahead: Mask = never_back & (origin.count(self._last_dates > origins) > 0)

    def count_on(self) -> Mask:
        """Whether most windows hold the dates origin + 1, origin + 2 and so on."""
        of_rows = self._origin.ranks.of_rows
        has_second = self._first_dates == self._last_dates
        has_second[of_rows[self._dates_of_rows == self._origins[of_rows] + 2]] = True
        counts_on = (self._first_dates == self._origins + 1) & has_second
        return 2 * self._origin.count(counts_on) > self._origin.n_values

    def width(self) -> Ints:
        """The most origins from any one up to its last date. Origins 0, 7, 14 and 21 with a horizon of 14 give 2."""
        owners = self._origin.owners
        # Complex numbers sort by their real part first, so one search serves every reference.
        origins = np.sort(owners + 1j * np.nan_to_num(self._origins))
        reach = np.searchsorted(origins, owners + 1j * np.nan_to_num(self._last_dates)) - np.arange(len(owners))
        return _greatest(reach, owners, len(self._origin.n_values)).clip(1).astype(np.int64)


def _width_by_horizons(origin: IdColumn, horizon: IdColumn, references: References) -> Ints:
    """A horizon has no unit, so the response shows the overlap: a window's first value recurs in the one before."""
    may_be = origin.reads_as_times | bool(_ORIGIN.search(origin.header))
    if not may_be.any():
        return np.zeros_like(origin.n_values)
    origins, horizons, y = _responses(origin, horizon, references)
    n_origins = len(origin.owners)
    ahead = horizons - starts_of(horizon.n_values)[horizon.owners[horizons]]
    first_y = np.full(n_origins + 1, np.nan)
    first_y[origins[ahead == 0]] = y[ahead == 0]
    has_next = np.append(origin.owners[1:] == origin.owners[:-1], False)
    recurs = (ahead > 0) & has_next[origins] & _are_same(y, first_y[origins + 1])
    n_recurring = np.bincount(horizons[recurs], minlength=len(horizon.owners))
    is_step = n_recurring[horizons] > _MOST_WINDOWS * (origin.n_values - 1)[origin.owners[origins]]
    steps = horizon.n_values.clip(1)
    np.minimum.at(steps, origin.owners[origins[is_step]], ahead[is_step])
    # With one response at all horizons, the column is the date. A horizon then spans one date for each of its steps.
    varies = ~_are_same(y, _greatest(y, origins, n_origins)[origins])
    is_date = np.bincount(origin.owners[origins[varies]], minlength=len(steps)) == 0
    steps[is_date] = 1
    return np.where(may_be, np.ceil(horizon.n_values / steps), 0).astype(np.int64)


def _responses(origin: IdColumn, horizon: IdColumn, references: References) -> tuple[Ints, Ints, Floats]:
    """Each pair of an origin and a horizon, by their ranks, and its y. Of several series, the greatest y."""
    y = references.held["y"].values
    if origin.ranks.has_weight is not None:
        y = y[origin.ranks.has_weight]
    n_horizons = max(1, len(horizon.owners))
    pairs_of_rows = origin.ranks.of_rows.astype(np.int64) * n_horizons + horizon.ranks.of_rows
    pairs, places = np.unique(pairs_of_rows, return_inverse=True)
    origins, horizons = np.divmod(pairs, n_horizons)
    return origins, horizons, _greatest(y, places, len(pairs))


def _are_same(these: Floats, those: Floats) -> Mask:
    return np.isclose(these, those, rtol=_SAME_RESPONSE, atol=0)


def _greatest(values: np.ndarray, places: np.ndarray, n_places: int) -> Floats:
    """Values [3, 5, 4] at the places [0, 0, 1] give [5, 4]. One NaN makes its place NaN."""
    found = np.full(n_places, -np.inf)
    np.maximum.at(found, places, values.astype(np.float64, copy=False))
    return found
