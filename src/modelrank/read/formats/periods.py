"""pandas periods, which Arrow and Parquet store as bare counts since 1970, spelled as pandas spells them."""

import json
import re

import polars as pl
import pyarrow as pa

from modelrank.core.errors import InputError
from modelrank.read.ids.convert import spelled

_WEEKDAYS = ["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"]
_MICROSECONDS = {"h": 3_600_000_000, "min": 60_000_000, "s": 1_000_000, "ms": 1_000, "us": 1}
_OLDER_NAMES = {"A": "Y", "H": "h", "T": "min", "S": "s", "L": "ms", "U": "us", "N": "ns"}


def frequency_of(field: pa.Field) -> str | None:
    """Where pandas is loaded, the type is its extension type. Otherwise the field's metadata say the same."""
    if getattr(field.type, "extension_name", None) == "pandas.period":
        return str(field.type.freq)
    metadata = field.metadata or {}
    is_period = metadata.get(b"ARROW:extension:name") == b"pandas.period"
    return str(json.loads(metadata[b"ARROW:extension:metadata"])["freq"]) if is_period else None


def as_periods(counts: pl.Series, frequency: str) -> pl.Series:
    unit, _, anchor = re.sub(r"^\d+", "", frequency).partition("-")
    unit = _OLDER_NAMES.get(unit, unit)
    count = pl.col("count")
    if unit == "Y":
        text = (1970 + count).cast(pl.String)
    elif unit == "Q":
        text = pl.format("{}Q{}", 1970 + count // 4, count % 4 + 1)
    elif unit == "M":
        text = pl.format("{}-{}", 1970 + count // 12, (count % 12 + 1).cast(pl.String).str.zfill(2))
    elif unit == "W":
        last_day = _last_day_of_week(count, anchor or "SUN")
        text = pl.format("{}/{}", (last_day - 6).cast(pl.Date), last_day.cast(pl.Date))
    elif unit == "D":
        text = count.cast(pl.Date).cast(pl.String)
    elif unit == "B":
        text = _business_day(count).cast(pl.Date).cast(pl.String)
    elif unit in (*_MICROSECONDS, "ns"):
        dtype = pl.Datetime("ns" if unit == "ns" else "us")
        text = spelled((count * _MICROSECONDS.get(unit, 1)).cast(dtype), dtype)
    else:
        raise InputError(f"pandas periods of the frequency {frequency!r} cannot be read. Save them as text.")
    return counts.to_frame("count").select(text).to_series()


def _last_day_of_week(week: pl.Expr, last_weekday: str) -> pl.Expr:
    """In days since 1970. Week 1 of those that end on Sunday ends on day 3, which is 4 January."""
    days_after_sunday = (_WEEKDAYS.index(last_weekday) + 1) % 7
    return 7 * week + days_after_sunday - 4


def _business_day(count: pl.Expr) -> pl.Expr:
    """In days since Thursday, 1 January 1970. Business day 2 is the next Monday, day 4."""
    since_monday = count + 3
    return since_monday // 5 * 7 + since_monday % 5 - 3
