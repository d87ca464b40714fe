"""Counts the steps of series, so that a gap in the dates pairs no wrong seasons."""

import numpy as np

from modelrank.core.positions import Floats, Ints, Mask, starts_of

_DAY = 86_400_000
_WEEK = 7 * _DAY
_MONTH = 365.2425 / 12 * _DAY


def step_numbers(dates: Floats, lengths: Ints, is_time: bool) -> Ints:
    """Rising dates, series after series, each with a row at least. The dates 10, 12, 18 give 0, 1, 4.

    A series' step is its shortest gap. Numbers go on from one series to the next.
    """
    starts = starts_of(lengths)
    gaps = np.diff(dates, prepend=0.0)
    gaps[starts] = np.inf
    steps = np.minimum.reduceat(gaps, starts)
    gaps[starts] = 0
    is_uneven = np.maximum.reduceat(gaps, starts) > steps
    if not is_uneven.any():
        return np.arange(len(dates))

    if is_time:
        is_calendar = np.logical_or.reduceat(gaps % np.repeat(steps, lengths) != 0, starts)
        steps = np.where(is_calendar, _in_whole_units(steps), steps)
    n_steps = np.rint(gaps / np.repeat(steps, lengths)).astype(np.int64)
    n_steps[starts] = 1
    if is_time:
        spans = dates[starts + lengths - 1] - dates[starts]
        for step in np.unique(steps[is_uneven & (steps <= _DAY) & (spans >= 2 * _WEEK)]):
            among = (steps == step) & (spans >= 2 * _WEEK)
            _skip_closed_times(n_steps, np.repeat(among, lengths), lengths[among], step)
    return np.cumsum(n_steps.clip(1))


def _in_whole_units(steps: Floats) -> Floats:
    """February is a short month, and a day that changes the clocks a short day."""
    units = np.select([steps >= 28 * _DAY, steps >= 23 / 24 * _DAY], [_MONTH, _DAY], steps)
    with np.errstate(invalid="ignore"):
        whole: Floats = np.rint(steps / units) * units
    return whole


def _skip_closed_times(n_steps: Ints, rows: Mask, lengths: Ints, step: float) -> None:
    """A time of the week at which a series never has a row, such as a Sunday, is no step of it."""
    per_week = round(_WEEK / step)
    if per_week * step != _WEEK or per_week * len(lengths) > 4 * lengths.sum():
        return
    starts = starts_of(lengths)
    counted = np.cumsum(n_steps[rows])
    weeks, slots = np.divmod(counted - np.repeat(counted[starts], lengths), per_week)
    series = np.repeat(np.arange(len(lengths)), lengths)
    is_open = np.zeros((len(lengths), per_week), dtype=bool)
    is_open[series, slots] = True
    n_open_so_far = is_open.cumsum(axis=1)
    skipping = np.diff(weeks * n_open_so_far[series, -1] + n_open_so_far[series, slots], prepend=0)
    skipping[starts] = 1
    n_steps[rows] = skipping
