"""One spelling for each number, date and time that was written as text, whichever tool wrote it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from string import digits
from typing import Self

import polars as pl

from modelrank.core.errors import InputError
from modelrank.read.ids.convert import as_text, spelled

# No leading zeros: 007 is a code, and not the number 7.
_NUMBER = r"^[+-]?(0|[1-9]\d*)([.,]\d+([eE][+-]?\d+)?|[eE][+-]\d+|e\d\d?)$"
_THOUSANDS = r"^[1-9]\d{0,2}(,\d{3})+$"
_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?"
_YEAR_LAST = r"\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d\d[-.]\d\d[-.]\d\d"
_NAMED_MONTH = r"\d\d?[- ]?[A-Za-z]{3,9}[- ]?\d{4}|\d\d?-[A-Za-z]{3}-\d\d|[A-Za-z]{3,9} \d\d?, \d{4}"
_CLOCK = r"(?<hour>\d\d?):(?<minute>\d\d)(:(?<second>\d\d)([.,](?<fraction>\d*?)0*)?)?( ?(?<half>[AaPp])[Mm])?"
_ZONE = r"( ?(Z|UTC|GMT|(?<sign>[+-])(?<east>\d\d):?(?<east_minutes>\d\d)?))?(\[[\w/+-]+\])?"
_MOMENT = rf"^((?<year_first>{_YEAR_FIRST})|(?<year_last>{_YEAR_LAST})|(?<named>{_NAMED_MONTH}))([T ]{_CLOCK}{_ZONE})?$"
# No tool that writes a zone's offset leaves out both the T and the seconds.
_TIME_SLOT = r" \d\d?:\d\d ?-\d\d:\d\d$"
_PERIOD = r"^(19|20)\d\d($|[-/Q]|(0[1-9]|1[0-2])(\d\d)?$)"
_WORD = r"([A-Za-z][A-Za-z _#:/-]*)?"
VERSION_NUMBER = r"(^|/)\d+\.\d*[1-9]0+(/|$)"
"""Such as 1.10, which need not be the number 1.1."""
ISO_MOMENT = r"^\d{4}-\d\d-\d\d([T ]\d\d:|$)"


@dataclass(frozen=True)
class DateHabits:
    """What some values of a column show about the way it writes dates."""

    day_first: bool = False
    month_first: bool = False
    unambiguous: str | None = None
    """A date with its year first, or its month named."""
    ambiguous: str | None = None
    """A date such as 01/02/2026."""

    @classmethod
    def of(cls, text: pl.Series) -> Self:
        parts = _with_parts(text)
        by_day, by_month = _year_last(day_first=True), _year_last(day_first=False)
        return cls(
            *parts.select(
                day_first=(by_day.is_not_null() & by_month.is_null()).any(),
                month_first=(by_day.is_null() & by_month.is_not_null()).any(),
                unambiguous=pl.col("text").filter(pl.coalesce("year_first", "named").is_not_null()).min(),
                ambiguous=pl.col("text").filter(by_day != by_month).min(),
            ).row(0)
        )

    def __or__(self, other: Self) -> Self:
        return type(self)(
            *(own or others for own, others in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    @property
    def is_mixed(self) -> bool:
        return self.day_first + self.month_first + (self.unambiguous is not None) > 1 or bool(
            self.unambiguous and self.ambiguous
        )

    def is_day_first(self, run: Self, column: str) -> bool:
        """How to read a table's dates: by its own habits, or else by those of the whole run."""
        for habits in (self, run):
            if habits.day_first != habits.month_first:
                return habits.day_first
        if self.ambiguous and run.is_mixed:
            readings = (respelled(pl.Series([self.ambiguous]), day_first)[0] for day_first in (True, False))
            raise InputError(
                f"{column} is {self.ambiguous!r}, which could be {' or '.join(readings)}, and other dates are written "
                f"in another way{f', as in {run.unambiguous!r}' if run.unambiguous else ''}. Save them year first."
            )
        return True


def respelled(text: pl.Series, day_first: bool) -> pl.Series:
    """As a typed column of the same values would be spelled. Other text stays as it is."""
    value = pl.col("text")
    number = value.str.replace(",", ".").cast(pl.Float64, strict=False)
    number = pl.when(number == number.floor()).then(number).otherwise(number.round_sig_figs(15))  # R writes no more
    return (
        _with_parts(text)
        .select(
            pl.coalesce(
                pl.when(value.str.contains(_THOUSANDS)).then(value.str.replace_all(",", "")),
                pl.when(value.str.contains(r"^-?[1-9]\d*\.0+$")).then(value.str.replace(r"\.0+$", "")),
                pl.when(value.str.contains(_NUMBER)).then(spelled(number, pl.Float64)),
                pl.when(value.str.contains("^(?i:true|false)$")).then(value.str.to_lowercase()),
                _moment(day_first),
                _time_or_duration(value),
                value,
            ).alias("text")
        )
        .to_series()
        .alias(text.name)
    )


def sort_keys(ids: pl.Series, within: str) -> list[pl.Expr]:
    """The natural order of ids, the same whether they came typed or as text: numbers, dates, and s9 before s10."""
    text = pl.col(ids.name)
    if ids.dtype != pl.String:
        return [text]
    # Serial numbers behind one word are the commonest ids, and this gives their order far sooner.
    word = "".join(ids.head(1).drop_nulls()).rstrip(digits)
    if re.fullmatch(_WORD, word) and ids.str.contains(f"^{pl.escape_regex(word)}[0-9]{{1,18}}$").all():
        return [text.str.strip_prefix(word).cast(pl.Int64), text]
    value, has_moments = text, ids.str.contains(_MOMENT).any()
    if not has_moments and ids.str.len_bytes().n_unique() == 1 and not ids.cast(pl.Float64, strict=False).count():
        return [text]
    if has_moments:
        parts = _parts(text).struct
        by_day, by_month = (
            parts.with_fields(moment=_moment(order, pl.field)).struct["moment"] for order in (True, False)
        )
        days, months = (
            parts.with_fields(date=_year_last(order, pl.field)).struct["date"].count() for order in (True, False)
        )
        value = pl.when((months > days).over(within)).then(by_month).otherwise(by_day).fill_null(text)
    # Ids of one length, such as hashes, are in order as they are. So are the digits of a fraction.
    length = text.str.len_bytes()
    uneven = pl.when((length.min() != length.max()).over(within)).then(value)
    padded = uneven.str.replace_all(r"(^|[^.\d])(\d+)", "${1}" + "0" * 19 + "${2}").str.replace_all(
        r"0*(\d{20})", "${1}"
    )
    return [text.cast(pl.Float64, strict=False), padded.fill_null(value), text]


def are_times(ids: pl.Series) -> pl.Series:
    """For each id, whether it reads as a moment, a date or a period such as 2026Q1, however it is stored."""
    distinct = ids.unique()
    times = distinct.filter(as_text(distinct).str.contains(f"{_MOMENT}|{_PERIOD}"))
    return ids.is_in(times.implode()).fill_null(False)


def _parts(text: pl.Expr) -> pl.Expr:
    return pl.when(~text.str.contains(_TIME_SLOT)).then(text).str.extract_groups(_MOMENT)


def _with_parts(text: pl.Series) -> pl.DataFrame:
    return text.to_frame("text").with_columns(parts=_parts(pl.col("text"))).unnest("parts")


def _date(text: pl.Expr, *formats: str) -> pl.Expr:
    return pl.coalesce(text.str.to_date(each, strict=False) for each in formats)


def _with_century(date: pl.Expr) -> pl.Expr:
    """As POSIX has it, two digits are a year from 1969 to 2068."""
    return date.str.replace(r"([-/])(69|[7-9]\d)$", "${1}19${2}").str.replace(r"([-/])(\d\d)$", "${1}20${2}")


def _time_or_duration(text: pl.Expr) -> pl.Expr:
    """09:30, or pandas' and DuckDB's `1 days 02:00:00`."""
    clock = text.str.extract(r"^(?:-?\d+ days? \+?)?(\d\d?:\d\d(:\d\d(\.\d+)?)?)$").str.replace(
        r"^(\d+:\d+)$", "${1}:00"
    )
    time, days = clock.str.to_time("%H:%M:%S%.f", strict=False), text.str.extract(r"^(-?\d+) days?( \+?[\d:.]+)?$")
    duration = pl.duration(
        days=days.cast(pl.Int32, strict=False), microseconds=time.cast(pl.Int64).fill_null(0) // 1000
    )
    return pl.coalesce(spelled(duration, pl.Duration), spelled(time, pl.Time))


def _year_last(day_first: bool, part: Callable[[str], pl.Expr] = pl.col) -> pl.Expr:
    text = part("year_last").str.replace_all("[-.]", "/").pipe(_with_century)
    return _date(text, "%d/%m/%Y" if day_first else "%m/%d/%Y")


def _moment(day_first: bool, part: Callable[[str], pl.Expr] = pl.col) -> pl.Expr:
    day = pl.coalesce(
        _date(part("year_first").str.replace_all("[/.]", "-"), "%Y-%m-%d"),
        _year_last(day_first, part),
        _year_last(not day_first, part),
        _date(
            part("named").pipe(_with_century).str.replace_all("[-, ]+", " "),
            "%d %B %Y",
            "%d%b%Y",
            "%B %d %Y",
        ),
    )
    hour, minute, second, east, east_minutes = (
        part(name).cast(pl.Int64).fill_null(0) for name in ("hour", "minute", "second", "east", "east_minutes")
    )
    half = part("half").str.to_lowercase().replace_strict({"a": 0, "p": 12}, default=None)
    offset = (60 * east + east_minutes) * pl.when(part("sign") == "-").then(-1).otherwise(1)
    since_midnight = pl.duration(hours=(hour % 12 + half).fill_null(hour), minutes=minute - offset, seconds=second)
    fraction = part("fraction").replace("", None)
    digits = ("." + fraction.str.pad_end((fraction.str.len_chars() + 2) // 3 * 3, "0")).fill_null("")
    moment = (day.cast(pl.Datetime("ms")) + since_midnight).dt.to_string("%Y-%m-%d %H:%M:%S")
    return (moment + digits).str.strip_suffix(" 00:00:00")
