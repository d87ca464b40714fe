"""Puts dates on one axis, whether they are typed, text, periods or plain numbers."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from modelrank.core.errors import InputError
from modelrank.read.ids.convert import as_text
from modelrank.read.ids.dates import date_styles, moments
from modelrank.read.ids.order import as_numbers, as_times


@dataclass(frozen=True)
class Axis:
    is_time: bool
    """Then it counts milliseconds."""

    @classmethod
    def of(cls, dates: pl.Series) -> Self:
        return cls(not cls(is_time=True)._read(dates.drop_nulls().unique(), day_first=True).has_nulls())

    def places(self, dates: pl.Series, table: str, column: str) -> pl.Series:
        """Null for a date that does not lie on it."""
        if dates.dtype in (pl.Date, pl.Datetime) or not self.is_time:
            return self._read(dates, day_first=True)
        distinct = dates.drop_nulls().unique()
        places = self._read(distinct, _is_day_first(as_text(distinct), table, column))
        return dates.replace_strict(distinct, places, default=None, return_dtype=pl.Float64)

    def _read(self, dates: pl.Series, day_first: bool) -> pl.Series:
        if not self.is_time:
            return as_numbers(dates)
        if dates.dtype == pl.String:
            dates = moments(dates, day_first).fill_null(dates)
        return as_times(dates, pl.zeros(len(dates), pl.Int8, eager=True))


def _is_day_first(texts: pl.Series, table: str, column: str) -> bool:
    styles = date_styles(texts)
    orders = {"day_first", "month_first"} & set(styles.unique())
    in_doubt = texts.filter(styles.eq_missing("either")).sort()
    if len(in_doubt) and len(orders) != 1:
        raise InputError(f"{table}: {column} is {in_doubt[0]!r}, whose day and month are unclear. Save it year first.")
    return "month_first" not in orders
