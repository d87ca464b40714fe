"""What the ids of a task's references say about time. It is worked out once, for the paired test and the yardstick."""

from functools import cached_property

import numpy as np
import polars as pl

from modelrank.core.positions import Ints, Mask
from modelrank.core.roles import TIME_ROLES
from modelrank.read.ids.axis import as_clear_text
from modelrank.scan.match.reference import References
from modelrank.scan.plan.tasks import Task
from modelrank.scan.reduce.backtests import NO_COLUMN, Backtests, find_backtests
from modelrank.scan.reduce.id_columns import IdColumn
from modelrank.scan.reduce.windows import Responses
from modelrank.stats.signs import FEWEST_SEGMENTS


class Timing:
    """Arrays have an item for each reference. Nothing is worked out until it is asked for."""

    def __init__(self, task: Task, references: References) -> None:
        self._task = task
        self._references = references
        self.has_unseen_rows = self._of_references(task.traits.has_unseen_rows)
        self.is_holdout = self.has_unseen_rows & self._of_references(task.traits.is_holdout)

    @cached_property
    def columns(self) -> list[IdColumn]:
        return [IdColumn(ids, self._references) for ids in self._references.ids]

    @cached_property
    def backtests(self) -> Backtests:
        if not self.is_holdout.any():
            return Backtests.none(len(self.is_holdout))
        fields = [ids.name for ids in self._references.ids]
        declared = {role: fields.index(field) for role, field in self._task.binding.times.items()}
        return find_backtests(self.columns, declared, self._y, self.is_holdout)

    def tells_series_apart(self, place: int) -> Mask:
        """False for a backtest's times, and for a column that adds nothing to them, such as one more horizon."""
        is_a_time = np.any([getattr(self.backtests, role) == place for role in TIME_ROLES], axis=0)
        tells_apart: Mask = ~is_a_time & ~self._is_one_series
        return tells_apart

    def of_members(self) -> dict[str, np.ndarray | pl.Series]:
        """The columns of Tallies that are about time."""
        found = {f"{role}_place": getattr(self.backtests, role) for role in TIME_ROLES}
        found |= {"window_width": self.backtests.width, "has_few_series": self._has_few_series()}
        of_members = {name: values[self._task.reference_of] for name, values in found.items()}
        return {**of_members, "first_date": self._first_dates()[self._task.reference_of]}

    def _first_dates(self) -> pl.Series:
        """As text. The date is a backtest's, or the one that is mapped, or the only id."""
        found = pl.Series(dtype=pl.String).clear(len(self.is_holdout))
        if not self.is_holdout.any():
            return found
        ids = self._references.ids
        fields = [column.name for column in ids]
        otherwise = fields.index(date) if (date := self._task.binding.plain_date) else NO_COLUMN
        places = np.where(self.backtests.width > 0, self.backtests.date, otherwise)
        for place in np.unique(places[places != NO_COLUMN]):
            among = np.flatnonzero(self.is_holdout & (places == place) & (self.columns[place].n_values > 0))
            firsts = self.columns[place].first_ids(among)
            found = found.scatter(among, as_clear_text(firsts, ids[place]))
        return found

    @cached_property
    def _y(self) -> np.ndarray:
        y = self._references.held["y"].values
        has_weight = self._references.has_weight
        return y if has_weight is None else y[has_weight]

    @cached_property
    def _is_one_series(self) -> Mask:
        """Whether a backtest has one row for each window and date."""
        windows = self.backtests.windows
        within = np.where(self.backtests.date == windows, self.backtests.horizon, self.backtests.date)
        within = np.where(within == NO_COLUMN, self.backtests.horizon, within)
        found = np.zeros(len(windows), dtype=bool)
        if len(self.columns) <= 2:
            return found
        for first, second in np.unique([windows[within != NO_COLUMN], within[within != NO_COLUMN]], axis=1).T:
            among = (windows == first) & (within == second)
            origin = self.columns[first]
            n_cells = Responses(origin, self.columns[second], self._y, among[origin.owners]).count()
            found |= among & (n_cells == origin.n_rows)
        return found

    def _has_few_series(self) -> Mask:
        """Whether hold-out rows follow one another in time, in too few series to be independent evidence."""
        if not self.is_holdout.any():
            return self.is_holdout
        is_timed = self.backtests.width > 0
        n_series: Ints = np.ones_like(self.backtests.width)
        for place, column in enumerate(self.columns):
            is_series = self.tells_series_apart(place)
            if is_series.any():
                is_time = column.reads_as_times | (
                    self._references.ids[place].name in self._task.binding.times.values()
                )
                is_timed = is_timed | is_time
                n_series = np.maximum(n_series, column.n_values * (is_series & ~is_time))
        has_few: Mask = self.is_holdout & is_timed & (n_series < FEWEST_SEGMENTS)
        return has_few

    def _of_references(self, of_members: Mask) -> Mask:
        found = np.zeros(len(self._references.sizes), dtype=bool)
        found[self._task.reference_of[of_members]] = True
        return found
