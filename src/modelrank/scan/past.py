"""Reads each segment's actuals, for the scales of MASE and RMSSE: how much y changed in a season, in its past."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from modelrank.core.limits import LARGEST_VALUE
from modelrank.core.positions import Floats, Ints, counts_in, starts_of
from modelrank.core.workers import Workers
from modelrank.read.catalog.catalog import Catalog
from modelrank.read.formats.table import Handles
from modelrank.read.ids.axis import Axis
from modelrank.read.ids.convert import as_text
from modelrank.read.ids.segments import segments_named
from modelrank.scan.groups import plain_groups
from modelrank.scan.match.reference import References
from modelrank.scan.plan.tasks import Pass, Task
from modelrank.scan.reduce.steps import step_numbers

_BYTES_PER_ROW = 40
FAULTS = ("unread_date", "repeated_date", "invalid_y")


def read_pasts(actuals: Catalog, first_dates: pl.DataFrame, date: str, season: int, workers: Workers) -> pl.DataFrame:
    """For each `segment` of `first_dates` that has actuals: its two scales, and the date of each kind of fault."""
    labels = first_dates["segment"]
    groups = actuals.groups
    if not labels.is_in(groups["segment"].implode()).all():
        respelled = segments_named(groups["segment"].to_list(), labels.to_list())
        groups = groups.with_columns(pl.col("segment").replace(respelled))

    axis = Axis.of(first_dates["first_date"])
    ends = first_dates.with_columns(end=axis.places(first_dates["first_date"], "The residual table", date))
    groups = groups.join(ends.select("segment", "end"), on="segment", maintain_order="left")
    if groups.is_empty():
        return groups.select(
            "segment", past_scale=0.0, past_root_scale=0.0, **dict.fromkeys(FAULTS, pl.lit(""))
        ).clear()
    end_of_group = np.zeros(len(actuals.layout.n_rows))
    end_of_group[groups["group"].to_numpy()] = groups["end"].to_numpy()
    work = _Work(axis, end_of_group, season)
    found = Pass("Reading the actuals", work, _BYTES_PER_ROW).over(plain_groups(groups), actuals.layout, workers)
    return groups.select("segment", "group").join(found, on="group", maintain_order="left").drop("group")


@dataclass(frozen=True)
class _Work:
    axis: Axis
    end_of_group: Floats
    season: int
    __name__ = "past"

    def __call__(self, task: Task) -> pl.DataFrame:
        with Handles() as handles:
            references = References(task, handles)
        ids = references.ids[0]
        sizes = references.sizes
        dates = self.axis.places(ids, task.binding.table, task.binding.columns[ids.name]).to_numpy()
        y = references.held["y"].values

        is_later = np.append(True, dates[1:] > dates[:-1])
        is_later[references.starts] = True
        if not is_later.all():
            order = np.lexsort((dates, np.repeat(np.arange(len(sizes)), sizes)))
            ids, dates, y = ids[order], dates[order], y[order]
            is_later[1:] = dates[1:] != dates[:-1]
            is_later[references.starts] = True
        faults = dict(zip(FAULTS, (np.isnan(dates), ~is_later, np.abs(y) > LARGEST_VALUE), strict=True))
        examples = {name: _first_ids(ids, rows, sizes) for name, rows in faults.items()}

        # A row without a y still shows that its date is a step.
        is_past = (dates < np.repeat(self.end_of_group[task.members.groups], sizes)) & is_later
        n_past = counts_in(is_past, sizes)
        scales = np.full((2, len(sizes)), np.nan)
        if n_past.any():
            lengths = n_past[n_past > 0]
            steps = step_numbers(dates[is_past], lengths, self.axis.is_time)
            scales[:, n_past > 0] = _scales(y[is_past], steps, lengths, self.season)
        found = {"group": task.members.groups, "past_scale": scales[0], "past_root_scale": scales[1]}
        return pl.DataFrame(found | examples, nan_to_null=True)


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
