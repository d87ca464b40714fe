"""One spelling for each number, date and time that was written as text, whichever tool wrote it."""

import polars as pl

from modelrank.read.ids.convert import spelled
from modelrank.read.ids.dates import moments

# No leading zeros: 007 is a code, and not the number 7.
_NUMBER = r"^[+-]?(0|[1-9]\d*)([.,]\d+([eE][+-]?\d+)?|[eE][+-]\d+|e\d\d?)$"
_THOUSANDS = r"^[1-9]\d{0,2}(,\d{3})+$"
VERSION_NUMBER = r"(^|/)\d+\.\d*[1-9]0+(/|$)"
"""Such as 1.10, which need not be the number 1.1."""
MAY_HAVE_ANOTHER_SPELLING = r"\d[-/.,:eE ]|^\d{8}$|\d[A-Za-z]{3}\d|(^|/)(?i:true|false)(/|$)"
"""A quick test that spares most ids the work of `respelled`."""

_TEXT = pl.col("text")


def respelled(text: pl.Series, day_first: bool) -> pl.Series:
    """As a typed column of the same values would be spelled. Other text stays as it is."""
    value = pl.coalesce(
        pl.when(_TEXT.str.contains(_THOUSANDS)).then(_TEXT.str.replace_all(",", "")),
        pl.when(_TEXT.str.contains(r"^-?[1-9]\d*\.0+$")).then(_TEXT.str.replace(r"\.0+$", "")),
        pl.when(_TEXT.str.contains(_NUMBER)).then(_number()),
        pl.when(_TEXT.str.contains("^(?i:true|false)$")).then(_TEXT.str.to_lowercase()),
        "moment",
        _time_or_duration(),
        _TEXT,
    )
    frame = pl.DataFrame({"text": text, "moment": moments(text, day_first)})
    return frame.select(value.alias("text")).to_series().alias(text.name)


def _number() -> pl.Expr:
    number = _TEXT.str.replace(",", ".").cast(pl.Float64, strict=False)
    as_r_writes_it = pl.when(number == number.floor()).then(number).otherwise(number.round_sig_figs(15))
    return spelled(as_r_writes_it, pl.Float64)


def _time_or_duration() -> pl.Expr:
    """09:30, or pandas' and DuckDB's `1 days 02:00:00`."""
    clock = _TEXT.str.extract(r"^(?:-?\d+ days? \+?)?(\d\d?:\d\d(:\d\d(\.\d+)?)?)$")
    with_seconds = clock.str.replace(r"^(\d+:\d+)$", "${1}:00")
    time = with_seconds.str.to_time("%H:%M:%S%.f", strict=False)
    days = _TEXT.str.extract(r"^(-?\d+) days?( \+?[\d:.]+)?$").cast(pl.Int32, strict=False)
    duration = pl.duration(days=days, microseconds=time.cast(pl.Int64).fill_null(0) // 1000)
    return pl.coalesce(spelled(duration, pl.Duration), spelled(time, pl.Time))
