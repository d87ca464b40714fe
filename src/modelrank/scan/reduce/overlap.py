"""How far a backtest's windows overlap, where a horizon stands in place of its date or its origin.

A horizon of 12 has no unit. So y or the calendar has to show how many steps lie between two origins. Where neither
can, the origins are taken to be one step apart, which claims the least evidence.
"""

import numpy as np

from modelrank.core.positions import Floats, Ints, Mask
from modelrank.scan.reduce.id_columns import IdColumn
from modelrank.scan.reduce.windows import NEARLY_ALL, first_windows, greatest, n_origins_before

_MILLISECONDS_AN_HOUR = 3_600_000
_UNITS_IN_HOURS = 24 * np.array([1 / 24, 1, 7, 365.25 / 12, 365.25 / 4, 365.25])


def width_without_origins(date: IdColumn, horizon: IdColumn) -> Ints:
    """In dates."""
    return np.maximum(horizon.n_values, _width_by_the_horizon(date, horizon))


def width_without_dates(origin: IdColumn, horizon: IdColumn, y: Floats, among: Mask) -> Ints:
    """Of roles that are mapped."""
    width = _width_by_the_horizon(origin, horizon)
    if horizon.durations is not None and origin.times is not None:
        return width
    by_y = width_by_recurring_y(origin, horizon, y, among, by_chance=1)
    gap = _even_gap(horizon)
    # Were such windows to overlap, the next one would hold some of the same dates.
    are_unbroken = (horizon.n_values > 1) & ((gap == 1) | ((gap > 0) & _span_the_gaps(origin, horizon)))
    if (is_open := among & are_unbroken & (by_y == 0) & (origin.n_values > 1)).any():
        are_apart = is_open & ~_may_be_one_step_apart(origin, horizon, y, is_open)
        width[are_apart] = np.ceil(_n_steps(horizon) / horizon.n_values.clip(1))[are_apart]
    return np.where((by_y > 0) & (gap > 0), by_y, np.minimum(width, origin.n_values)).clip(1)


def width_by_recurring_y(origin: IdColumn, horizon: IdColumn, y: Floats, among: Mask, by_chance: float) -> Ints:
    """One window's values recur in the next, so many steps earlier. 0 where they do not."""
    from scipy import special

    width = np.zeros_like(origin.n_values)
    among = among & (origin.n_values > 1) & (horizon.n_values > 1)
    if not among.any():
        return width
    responses = first_windows(origin, horizon, y, among)
    n_unshifted, n_unlike = responses.against_the_next(np.zeros_like(width))
    usually_differ = n_unlike / (n_unshifted + 1)
    for way in (-1, 1):
        steps = responses.likeliest_shifts(way)
        n_pairs, n_differing = responses.against_the_next(steps, way)
        recurs = (steps > 0) & (n_pairs > 0) & (n_differing <= (1 - NEARLY_ALL) * usually_differ * n_pairs)
        recurs &= special.bdtr(n_differing, n_pairs, usually_differ) <= by_chance
        width[recurs] = np.maximum(width, np.ceil(_n_steps(horizon) / steps.clip(1)))[recurs]
    return width


def follow_on(origin: IdColumn, horizon: IdColumn) -> Mask:
    """Whether each window ends as the next begins: origins 14 days apart, and the horizons 1 to 14."""
    if horizon.numbers is None:
        return np.zeros(len(origin.n_values), dtype=bool)
    counts_on = (_even_gap(horizon) == 1) & (horizon.first_of(horizon.numbers) <= 1)
    tile: Mask = counts_on & _span_the_gaps(origin, horizon)
    return tile


def _may_be_one_step_apart(origin: IdColumn, horizon: IdColumn, y: Floats, among: Mask) -> Mask:
    """Where no y recurs exactly, as when actuals are revised. A y that never changes leaves it to the calendar."""
    responses = first_windows(origin, horizon, y, among)
    unshifted = responses.distance_to_the_next(0)
    is_near = responses.distance_to_the_next(1) <= (1 - NEARLY_ALL) * unshifted
    return np.where(unshifted > 0, is_near, is_near & ~_span_the_gaps(origin, horizon))


def _width_by_the_horizon(windows: IdColumn, horizon: IdColumn) -> Ints:
    if horizon.durations is None or windows.times is None:
        return _last(horizon)
    longest = greatest(horizon.durations, horizon.owners, len(horizon.n_values))
    return n_origins_before(windows, windows.times, windows.times + longest[windows.owners])


def _span_the_gaps(origin: IdColumn, horizon: IdColumn) -> Mask:
    """Whether the last horizon, in some unit of the calendar, is the time from each origin to the next."""
    if origin.times is None:
        return np.zeros(len(origin.n_values), dtype=bool)
    hours_per_step = np.diff(origin.times, append=0) / _MILLISECONDS_AN_HOUR / _last(horizon)[origin.owners]
    is_a_unit = np.isclose(hours_per_step[:, None], _UNITS_IN_HOURS, rtol=0.03).any(axis=1)
    spans: Mask = (origin.count(origin.has_next & is_a_unit) == origin.n_values - 1) & (origin.n_values > 1)
    return spans


def _last(horizon: IdColumn) -> Ints:
    """Horizons 10, 11, 12 give 12, and so do 0 to 11."""
    if horizon.numbers is None:
        return horizon.n_values.copy()
    last = np.ceil(greatest(horizon.numbers, horizon.owners, len(horizon.n_values)))
    found: Ints = np.fmax(last, horizon.n_values).clip(max=np.iinfo(np.int32).max).astype(np.int64)
    return found


def _even_gap(horizon: IdColumn) -> Floats:
    """Between its values, and 0 if they have no one gap. Values that are no numbers are taken to count on."""
    if horizon.numbers is None:
        return (horizon.n_values > 1).astype(np.float64)
    gaps = np.diff(horizon.numbers, append=0)
    first = np.where(horizon.n_values > 1, horizon.first_of(gaps), 0)
    is_even = horizon.count(horizon.has_next & np.isclose(gaps, first[horizon.owners])) == horizon.n_values - 1
    return np.where(np.isnan(first), 1, first * is_even)


def _n_steps(horizon: IdColumn) -> Floats:
    """From the origin to the last horizon, in its gaps. 24, 48, 72 gives 3, and 10, 11, 12 gives 12."""
    gap = _even_gap(horizon)
    n_steps: Floats = np.maximum(horizon.n_values, _last(horizon) / np.where(gap >= 1, gap, np.inf))
    return n_steps
