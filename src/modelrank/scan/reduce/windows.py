"""Reads two id columns as the origins and the dates of forecasts, or as their origins and horizons.

The rows of one origin are a *window*. Arrays have an item for each reference, unless they say otherwise.
"""

from functools import cached_property

import numpy as np

from modelrank.core.positions import Floats, Ints, Mask, places_within, starts_of, starts_of_equals
from modelrank.scan.reduce.id_columns import IdColumn

NEARLY_ALL = 0.75
_SAME_RESPONSE = 1e-6
_WINDOWS_COMPARED = 64


class Windows:
    """Of an origin and a date."""

    def __init__(self, origin: IdColumn, date: IdColumn) -> None:
        self._origin = origin
        self._date = date
        self._firsts = np.full(len(origin.owners), len(date.owners), dtype=np.uint32)
        self._lasts = np.zeros(len(origin.owners), dtype=np.uint32)
        """The ranks of each window's first and last date."""
        np.minimum.at(self._firsts, origin.ranks.of_rows, date.ranks.of_rows)
        np.maximum.at(self._lasts, origin.ranks.of_rows, date.ranks.of_rows)

    @cached_property
    def _spans(self) -> Ints:
        return self._lasts.astype(np.int64) - self._firsts + 1

    def n_dates_spanned(self) -> Floats:
        """Summed over the windows."""
        return np.bincount(self._origin.owners, self._spans, len(self._origin.n_values)).astype(np.float64)

    def move_on(self) -> Mask:
        """Whether there are several, and each starts later than the one before, or each earlier."""
        steps = np.diff(self._firsts.astype(np.int64), append=0)
        n_steps = self._origin.n_values - 1
        moves = (self._origin.count(self._origin.has_next & (steps * way > 0)) == n_steps for way in (1, -1))
        move_on: Mask = (n_steps > 0) & np.logical_or(*moves)
        return move_on

    def are_of_one_length(self) -> Mask:
        """Of several dates. The last may be cut short."""
        longest = greatest(self._spans, self._origin.owners, len(self._origin.n_values))
        n_full = self._origin.count(self._spans == longest[self._origin.owners])
        are_alike: Mask = (longest > 1) & (n_full >= np.maximum(self._origin.n_values - 1, 2))
        return are_alike

    def look_ahead_in_time(self) -> Mask:
        """Whether both columns hold times, and each window lies mostly after its origin. It may begin before it."""
        origins = self._origin.times
        dates = None if origins is None else self._date.times
        if origins is None or dates is None:
            return np.zeros(len(self._origin.n_values), dtype=bool)
        lead = dates[self._firsts] + dates[self._lasts] - 2 * origins
        # The last windows may have only their first dates observed.
        n_ahead = self._origin.count(lead > 0)
        look_ahead: Mask = (self._origin.count(~np.isnan(lead)) == self._origin.n_values) & (n_ahead > 0)
        return look_ahead & (2 * self._origin.count(lead >= 0) > self._origin.n_values)

    def count_on_from_origins(self) -> Mask:
        """Whether both columns hold numbers, and most windows begin one step after their origin: 101, 102 after 100."""
        origin = self._origin
        origins = origin.numbers
        dates = None if origins is None else self._date.numbers
        if origins is None or dates is None:
            return np.zeros(len(origin.n_values), dtype=bool)
        gaps = np.where(self._date.has_next, np.diff(dates, append=0), np.inf)
        step = -greatest(-gaps, self._date.owners, len(origin.n_values))
        step[np.isinf(step)] = 1
        n_counting = origin.count(np.isclose(dates[self._firsts] - origins, step[origin.owners]))
        is_history = (origin.n_values > 1) | (origin.first_of(origins) > 1)  # a lone 0 or 1 is rather a fold
        count_on: Mask = is_history & (2 * n_counting > origin.n_values)
        return count_on

    def n_sharing_dates(self) -> Ints:
        """The most windows that begin within any one, itself included."""
        order = np.argsort(self._firsts, kind="stable")
        return _most(self._origin, np.searchsorted(self._firsts[order], self._lasts[order], "right"))

    def n_origins_ahead(self, origins: Floats | None, dates: Floats | None) -> Ints:
        """The most origins from any one up to its last date. Origins 0, 7, 14 and 21 with a horizon of 14 give 2."""
        if origins is None or dates is None:
            return np.ones_like(self._origin.n_values)
        return n_origins_before(self._origin, origins, dates[self._lasts])


def n_origins_before(origin: IdColumn, origins: Floats, ends: Floats) -> Ints:
    """The most origins from any one up to its end."""
    # Complex numbers sort by their real part first, so one search serves every reference.
    in_order = np.sort(origin.owners + 1j * np.nan_to_num(origins))
    return _most(origin, np.searchsorted(in_order, origin.owners + 1j * np.nan_to_num(ends)))


def _most(origin: IdColumn, stops: Ints) -> Ints:
    reach = stops - np.arange(len(stops))
    return greatest(reach, origin.owners, len(origin.n_values)).clip(1).astype(np.int64)


class Responses:
    """The y of each window at each rank of the other column. Of several series, the greatest."""

    def __init__(self, origin: IdColumn, other: IdColumn, y: Floats, windows: Mask) -> None:
        """`y` is of the rows that have weight, and `windows` marks those to look at."""
        self._origin = origin
        self._other = other
        self._stride = max(1, len(other.owners))
        rows = np.flatnonzero(windows[origin.ranks.of_rows])
        keys = origin.ranks.of_rows[rows].astype(np.int64) * self._stride + other.ranks.of_rows[rows]
        self._keys, places = np.unique(keys, return_inverse=True)
        self._windows, self._ranks = np.divmod(self._keys, self._stride)
        self._owners = origin.owners[self._windows]
        self._y = greatest(y[rows], places, len(self._keys))

    def count(self, among: Mask | slice = slice(None)) -> Ints:
        return np.bincount(self._owners[among], minlength=len(self._origin.n_values))

    def against_the_next(self, shifts: Ints, way: int = 1) -> tuple[Ints, Ints]:
        """How many values the next window has so many ranks earlier, and how many of those differ.

        With a `way` of -1 the windows are numbered from the latest back.
        """
        is_paired, places = self._in_the_next(shifts[self._owners], way)
        return self.count(is_paired), self.count(is_paired & ~_are_same(self._y, self._y[places]))

    def distance_to_the_next(self, shift: int) -> Floats:
        """How far those values differ in all."""
        is_paired, places = self._in_the_next(shift, way=1)
        distances = np.abs(self._y - self._y[places])[is_paired]
        return np.bincount(self._owners[is_paired], distances, len(self._origin.n_values)).astype(np.float64)

    def _in_the_next(self, shifts: Ints | int, way: int) -> tuple[Mask, Ints]:
        sought = self._keys + way * self._stride - shifts
        places = np.searchsorted(self._keys, sought).clip(max=len(sought) - 1)
        is_paired = (self._keys[places] == sought) & (self._owners[places] == self._owners)
        return is_paired & (self._windows[places] == self._windows + way), places

    def likeliest_shifts(self, way: int) -> Ints:
        """By where each window's first y that is not 0 recurs in the window before. 0 if it never does."""
        telling = np.flatnonzero(self._y != 0)
        firsts = telling[starts_of_equals(self._windows[telling])] if len(telling) else telling
        first_of_window = np.full(len(self._origin.owners) + 1, -1)
        first_of_window[self._windows[firsts]] = firsts
        anchors = first_of_window[self._windows + way]
        shifts = self._ranks - self._ranks[anchors]
        recurs = (anchors >= 0) & (self._owners[anchors] == self._owners) & (shifts > 0)
        recurs &= _are_same(self._y, self._y[anchors])

        starts = starts_of(self._other.n_values)
        votes = np.bincount(starts[self._owners[recurs]] + shifts[recurs], minlength=len(self._other.owners))
        has_most = np.flatnonzero(votes == greatest(votes, self._other.owners, len(starts))[self._other.owners])
        owners = self._other.owners[has_most]
        found = self._other.n_values.copy()
        np.minimum.at(found, owners, has_most - starts[owners])
        return found


def first_windows(origin: IdColumn, other: IdColumn, y: Floats, among: Mask) -> Responses:
    return Responses(origin, other, y, among[origin.owners] & (places_within(origin.n_values) < _WINDOWS_COMPARED))


def _are_same(these: Floats, those: Floats) -> Mask:
    return np.isclose(these, those, rtol=_SAME_RESPONSE, atol=0)


def greatest(values: np.ndarray, places: np.ndarray, n_places: int) -> Floats:
    """Values [3, 5, 4] at the places [0, 0, 1] give [5, 4]. One NaN makes its place NaN."""
    found = np.full(n_places, -np.inf)
    np.maximum.at(found, places, values.astype(np.float64, copy=False))
    return found
