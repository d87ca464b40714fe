"""Counts the steps of series, so that a gap in the dates pairs no wrong seasons.

Dates rise within a series, and come series after series. Each series has a row at least.
"""

from collections.abc import Mapping

import numpy as np
import polars as pl

from modelrank.core.positions import Floats, Ints, Mask, starts_of

_DAY = 86_400_000
_WEEK = 7 * _DAY
_MONTH = 365.2425 / 12 * _DAY
_FEWEST_WEEKS = 2  # in fewer, one gap would pass for a closed time

Weeks = Mapping[float, Ints]
"""For a length of step, the places in the week at which some series has a row. No other place is a step."""


class Steps:
    """The dates 10, 12, 18 have a step of 2, and the `numbers` 0, 1, 4. Those go on from one series to the next."""

    def __init__(self, dates: Floats, lengths: Ints, is_time: bool) -> None:
        self._lengths = lengths
        self._starts = starts = starts_of(lengths)
        self._is_time = is_time
        gaps = np.diff(dates, prepend=0.0)
        gaps[starts] = np.inf
        self._step = np.minimum.reduceat(gaps, starts)
        gaps[starts] = 0
        self._is_even = np.maximum.reduceat(gaps, starts) <= self._step
        self.numbers = np.arange(len(dates))
        if not self._is_even.all():
            self._step = self._uneven_steps(gaps)
            self.numbers = np.cumsum(self._in(self._step, gaps).clip(1))

    def open_times(self, clock: Floats) -> dict[str, np.ndarray | pl.Series]:
        """The `step` and `span` of each series, and the `places` in the week of its rows. Null for all or no places."""
        spans = clock[self._starts + self._lengths - 1] - clock[self._starts]
        is_weekly = self._is_time & (self._step <= _DAY) & (_WEEK % self._step == 0)
        may_close = is_weekly & ~(self._is_even & (spans >= _WEEK))
        places = pl.Series(dtype=pl.List(pl.Int64)).clear(len(spans))
        if may_close.any():
            series = np.repeat(np.arange(len(spans)), self._lengths)
            rows = pl.DataFrame({"series": series, "place": self._in_weeks(clock)[1]}).filter(may_close[series])
            found = rows.group_by("series").agg(pl.col("place").unique())
            each = pl.DataFrame({"series": np.arange(len(spans))})
            places = each.join(found, on="series", how="left", maintain_order="left")["place"]
        return {"step": np.where(is_weekly, self._step, np.nan), "span": spans, "places": places}

    def numbers_within(self, weeks: Weeks, clock: Floats) -> Ints:
        """Those of series whose steps are all among `weeks`. Friday to Monday may then be one step."""
        week, place = self._in_weeks(clock)
        counted = np.zeros(len(clock), dtype=np.int64)
        for step, places in weeks.items():
            rows = np.repeat(self._step == step, self._lengths)
            counted[rows] = week[rows] * len(places) + np.searchsorted(places, place[rows])
        n_steps = np.diff(counted, prepend=0)
        n_steps[self._starts] = 1
        return np.cumsum(n_steps.clip(1))

    def run_up_to(self, lasts: Floats, ends: Floats) -> Mask:
        """Whether each series' last date is the first day of a week, month or quarter whose last day is its end."""
        nexts = ends + _DAY
        are_months = (self._step >= 28 * _DAY) & _is_first_of_a_month(lasts) & _is_first_of_a_month(nexts)
        is_one_step = np.where(are_months, nexts - lasts < 1.5 * self._step, nexts - lasts == _WEEK)
        run_up: Mask = self._is_time & is_one_step & (are_months | (self._step == _WEEK))
        return run_up

    def _uneven_steps(self, gaps: Floats) -> Floats:
        """The shortest gap, if most are that one. In a sparse series, the longest that goes into all its gaps."""
        shortest = np.where(self._lengths > 1, self._step, 1)
        units = np.ones(len(shortest))
        steps = shortest
        if self._is_time:
            # February is a short month, and a day that changes the clocks a short day.
            is_calendar = np.logical_or.reduceat(gaps % np.repeat(shortest, self._lengths) != 0, self._starts)
            units = np.select([is_calendar & (shortest >= 28 * _DAY), shortest >= 23 / 24 * _DAY], [_MONTH, _DAY], 1)
            steps = np.where(is_calendar, np.rint(shortest / units).clip(1) * units, shortest)
        n_single = np.add.reduceat(self._in(steps, gaps) == 1, self._starts, dtype=np.int64)
        is_sparse = (2 * n_single < self._lengths) & (self._lengths > 1) & (self._is_time | (shortest % 1 == 0))
        if is_sparse.any():
            steps = np.where(is_sparse, np.gcd.reduceat(self._in(units, gaps), self._starts).clip(1) * units, steps)
        return np.where(self._lengths > 1, steps, np.inf)

    def _in(self, units: Floats, spans: Floats) -> Ints:
        """How many of its series' unit each row's span is."""
        counts: Ints = np.rint(spans / np.repeat(units, self._lengths)).astype(np.int64)
        return counts

    def _in_weeks(self, clock: Floats) -> tuple[Ints, Ints]:
        """Each row's week, and its place in that."""
        steps = np.minimum(self._step, _DAY)
        firsts = clock[self._starts]
        since_first = self._in(steps, clock - np.repeat(firsts, self._lengths))
        since_1970 = since_first + np.repeat(firsts // steps, self._lengths).astype(np.int64)
        return np.divmod(since_1970, np.repeat(_WEEK // steps, self._lengths).astype(np.int64))


def _is_first_of_a_month(dates: Floats) -> Mask:
    days = (dates // _DAY).astype("datetime64[D]")
    is_first: Mask = days == days.astype("datetime64[M]")
    return is_first


def weeks_with_closed_times(open_times: pl.DataFrame) -> Weeks:
    """Series with one step share a week: a shop that shuts on Sundays lacks a day only if other shops are open."""
    weeks = {}
    for (step,), alike in open_times.drop_nulls("step").group_by("step"):
        if not alike["places"].has_nulls() and (alike["span"] >= _FEWEST_WEEKS * _WEEK).any():
            places = np.unique(alike["places"].list.explode(keep_nulls=False, empty_as_null=False).to_numpy())
            if len(places) * step < _WEEK:
                weeks[step] = places
    return weeks
