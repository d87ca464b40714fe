"""Which rows of a backtest draw a series: its latest whole windows, leaving out those that would overlap."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from modelrank.core.positions import Ints, Mask, places_within, starts_of
from modelrank.read.ids.convert import as_text
from modelrank.scan.match.reference import References
from modelrank.scan.reduce.backtests import NO_COLUMN
from modelrank.scan.reduce.id_columns import IdColumn
from modelrank.scan.reduce.timing import Timing
from modelrank.scan.reduce.windows import Windows, greatest


def latest_points(timing: Timing, references: References, most: int) -> pl.DataFrame:
    """The `position`, `owner`, `date` and `starts_window` of each, and its `place` among its owner's, in time."""
    backtests = timing.backtests
    places = np.column_stack([backtests.origin, backtests.date, backtests.horizon])
    has_weight = references.has_weight
    positions = np.arange(references.sizes.sum()) if has_weight is None else np.flatnonzero(has_weight)
    found = []
    for alike in np.unique(places[backtests.width > 0], axis=0):
        origin, date, horizon = (None if place == NO_COLUMN else timing.columns[place] for place in alike)
        owners = np.repeat(np.arange(len(places)), timing.columns[alike.max()].n_rows)
        windows, times, stride = _windows_and_times(origin, date, horizon, backtests.width)
        last = greatest(windows, owners, len(places)).clip(0).astype(np.int64)
        is_apart = (last[owners] - windows) % stride.clip(1)[owners] == 0
        rows = _latest(is_apart & (places == alike).all(axis=1)[owners], times, owners, most)
        named = [alike[1]] if date else alike[alike != NO_COLUMN]
        found.append(
            pl.DataFrame({"position": positions[rows], "owner": owners[rows], "window": windows[rows]}).with_columns(
                date=pl.concat_str(
                    _texts([references.ids[place] for place in named], positions[rows]), separator=" + "
                ),
                place=pl.Series(places_within(np.bincount(owners[rows]))),
            )
        )
    starts_window = (pl.col("place") == 0) | (pl.col("window").diff() != 0)
    return pl.concat(found).with_columns(starts_window=starts_window).drop("window")


def _windows_and_times(
    origin: IdColumn | None, date: IdColumn | None, horizon: IdColumn | None, width: Ints
) -> tuple[Ints, Ints, Ints]:
    """Each row's window and time as numbers, and for each reference how many windows in a row share times."""
    windows, dates, steps = (
        np.zeros(1, dtype=np.int64) if column is None else column.ranks.of_rows.astype(np.int64)
        for column in (origin, date, horizon)
    )
    if origin and date:
        return windows, dates, Windows(origin, date).n_sharing_dates()
    if horizon:
        steps = places_within(horizon.n_values)[steps]
    if date:
        return dates + steps.max() - steps, dates, width
    return windows, windows * (steps.max() + 1) + steps, width


def _latest(is_kept: Mask, times: Ints, owners: Ints, most: int) -> Ints:
    """The last rows of each owner, in order. An owner with two rows at one time has several series, and gets none."""
    rows = np.flatnonzero(is_kept)
    rows = rows[np.argsort(times[rows], kind="stable")]
    counts = np.bincount(owners[rows], minlength=owners[-1] + 1)
    firsts = starts_of(counts) + (counts - most).clip(0)
    firsts[owners[rows[1:]][np.diff(times[rows]) == 0]] = len(rows)
    latest: Ints = rows[np.arange(len(rows)) >= np.repeat(firsts, counts)]
    return latest


def _texts(columns: list[pl.Series], positions: Ints) -> Iterator[pl.Expr]:
    """Series share their dates, so each is spelled once."""
    for ids in columns:
        values = ids[positions]
        distinct = values.unique().sort()
        yield pl.lit(as_text(distinct)[distinct.search_sorted(values)])
