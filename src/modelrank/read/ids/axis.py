"""Puts dates on one axis, whether they are typed, text, periods or plain numbers."""

from dataclasses import dataclass
from typing import Self

import polars as pl

from modelrank.core.errors import InputError
from modelrank.read.ids.convert import as_text
from modelrank.read.ids.dates import date_styles, moments
from modelrank.read.ids.order import as_numbers, as_times

_ZONE = r"(:\d\d(?:[.,]\d+)?) ?(Z|UTC|GMT|[+-]\d\d:?(\d\d)?)(\[[\w/+-]+\])?$"
_SHORT_YEAR = r"^\d\d?[/.]\d\d?[/.]\d\d($| )"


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


def has_zone(dates: pl.Series) -> bool:
    """By the first of them."""
    if dates.dtype == pl.String:
        return bool(dates.head(1).str.contains(_ZONE).any())
    return isinstance(dates.dtype, pl.Datetime) and dates.dtype.time_zone is not None


def by_the_clock(dates: pl.Series) -> pl.Series:
    """Times that have a zone, as its clocks show them."""
    return dates.str.replace(_ZONE, "${1}") if dates.dtype == pl.String else dates.dt.replace_time_zone(None)


def as_clear_text(dates: pl.Series, column: pl.Series) -> pl.Series:
    """Some dates of a column, spelled to be read without the others, which may show that the day comes first."""
    if dates.dtype != pl.String:
        return dates.dt.to_string("iso:strict") if has_zone(dates) else as_text(dates)
    distinct = dates.unique()
    if not (date_styles(distinct) == "either").any():
        return dates
    orders = _orders_shown(date_styles(column.unique()))
    return moments(dates, "day_first" in orders).fill_null(dates) if len(orders) == 1 else dates


def _orders_shown(styles: pl.Series) -> set[str]:
    return {"day_first", "month_first"} & set(styles.unique())


def _is_day_first(texts: pl.Series, table: str, column: str) -> bool:
    styles = date_styles(texts)
    orders = _orders_shown(styles)
    in_doubt = texts.filter((styles.eq_missing("either") & (len(orders) != 1)) | texts.str.contains(_SHORT_YEAR))
    if len(in_doubt):
        raise InputError(f"{table}: {column} is {in_doubt.min()!r}, whose order is unclear. Save it as in 2026-01-31.")
    return "month_first" not in orders
