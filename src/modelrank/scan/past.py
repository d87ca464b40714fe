"""Reads each segment's actuals, for the scales of MASE and RMSSE: how much y changed in a season, in its past."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from modelrank.core.limits import LARGEST_VALUE
from modelrank.core.positions import Floats, Ints, counts_in, starts_of
from modelrank.core.workers import Workers
from modelrank.read.catalog.catalog import Catalog
from modelrank.read.formats.table import Handles
from modelrank.read.ids.axis import Axis, by_the_clock, has_zone
from modelrank.read.ids.convert import as_text
from modelrank.read.ids.segments import segments_named
from modelrank.scan.groups import plain_groups
from modelrank.scan.match.reference import References
from modelrank.scan.plan.tasks import Pass, Task
from modelrank.scan.reduce.steps import Steps, Weeks, weeks_with_closed_times

_BYTES_PER_ROW = 40
_FAULTS = ("unread_date", "repeated_date", "invalid_y")
_SCALES = dict.fromkeys(("past_scale", "past_root_scale"), pl.Float64())
_FOUND = {**_SCALES, **dict.fromkeys(_FAULTS, pl.String())}
_OF_A_PAST = {**_SCALES, "step": pl.Float64(), "span": pl.Float64(), "places": pl.List(pl.Int64)}


def read_pasts(actuals: Catalog, first_dates: pl.DataFrame, date: str, season: int, workers: Workers) -> pl.DataFrame:
    """For each `segment` of `first_dates` that has actuals: its two scales, and the date of each kind of fault.

    Segments of one `series` share its past, which ends before the first date of any.
    """
    of_series = _earliest(first_dates, date)
    labels = of_series["series"].alias("segment")
    groups = actuals.groups.drop_nulls("segment")
    if not labels.is_in(groups["segment"].implode()).all():
        respelled = segments_named(groups["segment"].to_list(), labels.to_list())
        groups = groups.with_columns(pl.col("segment").replace(respelled))

    ends = _Ends.of(of_series["first_date"], date)
    groups = groups.join(labels.to_frame().with_row_index("end"), on="segment", maintain_order="left")
    if groups.is_empty():
        return pl.DataFrame(schema={"segment": pl.String, **_FOUND})
    end_of_group = np.zeros(len(actuals.layout.n_rows), dtype=np.int64)
    end_of_group[groups["group"].to_numpy()] = groups["end"].to_numpy()

    def read(series: pl.DataFrame, weeks: Weeks) -> pl.DataFrame:
        work = _Work(ends, end_of_group, season, weeks)
        return Pass("Reading the actuals", work, _BYTES_PER_ROW).over(plain_groups(series), actuals.layout, workers)

    found = read(groups, {})
    if weeks := weeks_with_closed_times(found):
        closes = pl.col("step").is_in(list(weeks)).fill_null(False)
        again = read(groups.join(found.filter(closes), on="group", how="semi"), weeks)
        found = pl.concat([found.filter(~closes), again])
    pasts = groups.select("group", series="segment").join(found, on="group", maintain_order="left")
    return first_dates.join(pasts, on="series", maintain_order="left").select("segment", *_FOUND)


def _earliest(first_dates: pl.DataFrame, column: str) -> pl.DataFrame:
    if first_dates["series"].equals(first_dates["segment"]):
        return first_dates
    places = _Ends.of(first_dates["first_date"], column).places
    return first_dates.sort(pl.Series(places)).unique("series", keep="first", maintain_order=True)


@dataclass(frozen=True)
class _Ends:
    """The first judged date of each segment."""

    axis: Axis
    has_zone: bool
    places: Floats
    clock: Floats

    @classmethod
    def of(cls, dates: pl.Series, column: str) -> Self:
        axis = Axis.of(dates)
        return cls(axis, has_zone(dates), *_places_and_clock(axis, dates, "The residual table", column))


def _places_and_clock(axis: Axis, dates: pl.Series, table: str, column: str) -> tuple[Floats, Floats]:
    """The two are one, but for times that have a zone."""
    places = axis.places(dates, table, column).to_numpy()
    return places, axis.places(by_the_clock(dates), table, column).to_numpy() if has_zone(dates) else places


@dataclass(frozen=True)
class _Work:
    ends: _Ends
    end_of_group: Ints
    season: int
    weeks: Weeks
    __name__ = "past"

    def __call__(self, task: Task) -> pl.DataFrame:
        with Handles() as handles:
            references = References(task, handles)
        ids = references.ids[0]
        sizes = references.sizes
        dates, clock = _places_and_clock(self.ends.axis, ids, task.binding.table, task.binding.columns[ids.name])
        y = references.held["y"].values

        is_later = np.append(True, dates[1:] > dates[:-1])
        is_later[references.starts] = True
        if not is_later.all():
            order = np.lexsort((dates, np.repeat(np.arange(len(sizes)), sizes)))
            ids, dates, clock, y = ids[order], dates[order], clock[order], y[order]
            is_later[1:] = dates[1:] != dates[:-1]
            is_later[references.starts] = True
        faults = dict(zip(_FAULTS, (np.isnan(dates), ~is_later, np.abs(y) > LARGEST_VALUE), strict=True))
        examples = {name: _first_ids(ids, rows, sizes) for name, rows in faults.items()}

        ends = self.end_of_group[task.members.groups]
        is_past = (dates < np.repeat(self.ends.places[ends], sizes)) & is_later
        if has_zone(ids) != self.ends.has_zone:  # the table without one may mean UTC, or the local time
            is_past &= clock < np.repeat(self.ends.clock[ends], sizes)
        n_past = counts_in(is_past, sizes)
        found = pl.DataFrame({"group": task.members.groups, **examples})
        if not n_past.any():
            return found.with_columns(pl.lit(None, dtype).alias(name) for name, dtype in _OF_A_PAST.items())
        past = dates[is_past]
        clock = clock[is_past] if has_zone(ids) else past
        of_pasts = self._of_pasts(past, clock, y[is_past], n_past[n_past > 0], self.ends.clock[ends[n_past > 0]])
        return found.join(of_pasts.with_columns(group=found["group"].filter(n_past > 0)), on="group", how="left")

    def _of_pasts(self, dates: Floats, clock: Floats, y: Floats, lengths: Ints, ends: Floats) -> pl.DataFrame:
        """A row without a y still shows that its date is a step."""
        steps = Steps(dates, lengths, self.ends.axis.is_time)
        lasts = np.cumsum(lengths) - 1
        y[lasts[steps.run_up_to(clock[lasts], ends)]] = np.nan  # it is the first judged period, dated by its start
        numbers = steps.numbers_within(self.weeks, clock) if self.weeks else steps.numbers
        mean, root = _scales(y, numbers, lengths, min(self.season, int(numbers[-1]) + 1))
        return pl.DataFrame({"past_scale": mean, "past_root_scale": root, **steps.open_times(clock)}, nan_to_null=True)


def _first_ids(ids: pl.Series, is_faulty: np.ndarray, sizes: Ints) -> pl.Series:
    """Of each series, as text. Null where it has no faulty row."""
    rows = np.flatnonzero(is_faulty)
    series, firsts = np.unique(np.searchsorted(starts_of(sizes), rows, "right") - 1, return_index=True)
    return pl.Series(dtype=pl.String).clear(len(sizes)).scatter(series, as_text(ids[rows[firsts]]).fill_null(""))


def _scales(y: Floats, steps: Ints, lengths: Ints, season: int) -> Floats:
    """For each series, the mean size of y less the y a season before, and its root mean square."""
    starts = starts_of(lengths)
    if steps[-1] - steps[0] == len(steps) - 1:
        before = np.arange(-season, len(y) - season)
        is_paired = before >= np.repeat(starts, lengths)
    else:
        before = np.searchsorted(steps, steps - season)
        is_paired = (before >= np.repeat(starts, lengths)) & (steps[before] == steps - season)
    with np.errstate(all="ignore"):
        changes = np.abs(y - y.take(before, mode="clip"))
        is_paired &= ~np.isnan(changes)
        changes[~is_paired] = 0
        n_pairs = counts_in(is_paired, lengths)
        means = [np.add.reduceat(terms, starts) / n_pairs for terms in (changes, changes * changes)]
    return np.array([means[0], np.sqrt(means[1])])
