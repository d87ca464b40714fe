"""The natural order of ids, which is the same whether they came typed or as text."""

import re
from functools import cache
from string import digits
from typing import TypeVar

import numpy as np
import polars as pl

from modelrank.read.ids.convert import as_text
from modelrank.read.ids.dates import MOMENT, date_styles, moments

Text = TypeVar("Text", pl.Series, pl.Expr)

_PERIOD = r"^(19|20)\d\d($|[-/Q]| [QW]\d|(0[1-9]|1[0-2])(\d\d)?$)"
_SHORT_YEAR = r"^(\d\d?/\d\d?/|\d\d\.\d\d\.|\d\d?-[A-Za-z]{{3}}-)({year})($| )"
_YEAR = r"((?:19|20)\d\d)"
_MONTH = "((?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*)"
_MILLISECONDS_A_DAY = 86_400_000
_WORD = r"([A-Za-z][A-Za-z _#:/-]*)?"


def numbers_first(ids: pl.DataFrame) -> list[pl.Expr]:
    """What to sort the ids of examples by. Text ids that are numbers sort as numbers: 6, 11, 96."""
    keys = []
    for name, dtype in ids.schema.items():
        if dtype == pl.String:
            keys.append(pl.col(name).cast(pl.Float64, strict=False))
        keys.append(pl.col(name))
    return keys


def sort_keys(ids: pl.Series, owners: pl.Series) -> list[pl.Series]:
    """Keys that order numbers and dates by value, and s9 before s10. Each owner's ids are ordered on their own."""
    if ids.dtype != pl.String:
        return [ids]
    if (serial_numbers := _serial_numbers(ids)) is not None:
        return [serial_numbers, ids]
    has_dates = ids.to_frame("id").select_seq(_has_dates()).item()
    numbers = ids.cast(pl.Float64, strict=False)
    if not has_dates and ids.str.len_bytes().n_unique() == 1 and not numbers.count():
        return [ids]
    values = _dates_as_iso(ids, owners) if has_dates else ids
    frame = pl.DataFrame({"id": ids, "value": values, "owner": owners})
    # Ids of one length, such as hashes, are in order as they are.
    length = pl.col("id").str.len_bytes()
    is_uneven = (length.min() != length.max()).over("owner")
    padded = _with_padded_numbers(pl.when(is_uneven).then("value")).fill_null(pl.col("value"))
    return [numbers, frame.select(padded).to_series(), ids]


def are_times(ids: pl.Series) -> pl.Series:
    """For each id, whether it reads as a moment, a date or a period such as 2026Q1, however it is stored."""
    if ids.dtype in (pl.Date, pl.Datetime):
        return ids.is_not_null()
    distinct = ids.unique()
    times = distinct.filter(_completed(as_text(distinct)).str.contains(f"{MOMENT}|{_PERIOD}"))
    return ids.is_in(times.implode()).fill_null(False)


def as_times(ids: pl.Series, owners: pl.Series) -> pl.Series:
    """Milliseconds since 1970, and null for an id that is no time. A period is its start. A bare year is a number."""
    if ids.dtype == pl.Date:  # dt.epoch would go through a slow cast to Datetime
        return pl.Series(ids.to_physical().to_numpy() * np.float64(_MILLISECONDS_A_DAY), nan_to_null=True)
    if ids.dtype != pl.Datetime:
        text = _dates_as_iso(as_text(ids), owners)
        distinct = text.unique()
        ids = text.replace_strict(distinct, distinct.to_frame("text").select(_start(pl.col("text"))).to_series())
    return ids.dt.epoch("ms").cast(pl.Float64)


def as_numbers(ids: pl.Series) -> pl.Series:
    """Null for an id that is no number."""
    if ids.dtype.is_temporal():
        return pl.Series(dtype=pl.Float64).clear(len(ids))
    return (ids if ids.dtype.is_numeric() else as_text(ids)).cast(pl.Float64, strict=False)


def _start(text: pl.Expr) -> pl.Expr:
    """Of an ISO moment, or of a period: 2026Q1, 2026-01, 202601, 20260131, 2026-W05 or 2026-01-26/2026-02-01."""
    iso = text.str.replace_many({f"Q{quarter}": f"-{3 * quarter - 2:02}" for quarter in (1, 2, 3, 4)})
    iso = iso.str.replace(r"^((?:19|20)\d\d)[-/M ]*(\d\d)$", "${1}-${2}-01")
    iso = iso.str.replace(r"^((?:19|20)\d\d)(\d\d)(\d\d)$", "${1}-${2}-${3}")
    iso = iso.str.replace(r"^(\d{4}-\d\d-\d\d)(/.*)?$", "${1} 00:00:00")
    monday = (text.str.replace(" W", "-W") + "-1").str.to_date("%G-W%V-%u", strict=False).cast(pl.Datetime("ms"))
    return pl.coalesce(iso.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="ms", strict=False), monday)


def _serial_numbers(ids: pl.Series) -> pl.Series | None:
    """Of ids such as POL-7 and POL-12. They are the commonest, and this gives their order far sooner."""
    word = "".join(ids.head(1).drop_nulls()).rstrip(digits)
    if re.fullmatch(_WORD, word) and ids.str.contains(f"^{pl.escape_regex(word)}[0-9]{{1,18}}$").all():
        return ids.str.strip_prefix(word).cast(pl.Int64)
    return None


@cache
def _has_dates() -> pl.Expr:
    return _completed(pl.col("id")).str.contains(MOMENT).any()


def _completed(text: Text) -> Text:
    """Only to put dates in order. A month gets its first day. As in POSIX, the years 69 to 99 come before 00."""
    text = text.str.replace(rf"^{_YEAR}[ -]{_MONTH}$", "1 ${2} ${1}")
    text = text.str.replace(rf"^{_MONTH}[ -]{_YEAR}$", "1 ${1} ${2}")
    text = text.str.replace(rf"^{_MONTH}-(\d\d)$", "1-${1}-${2}")  # as Excel shows a month
    before_2000 = text.str.replace(_SHORT_YEAR.format(year=r"69|[789]\d"), "${1}19${2}${3}")
    return before_2000.str.replace(_SHORT_YEAR.format(year=r"\d\d"), "${1}20${2}${3}")


def _dates_as_iso(ids: pl.Series, owners: pl.Series) -> pl.Series:
    distinct = ids.unique()
    text = _completed(distinct)
    readings = pl.DataFrame(
        {"id": distinct, "style": date_styles(text), "by_day": moments(text, True), "by_month": moments(text, False)}
    )
    frame = pl.DataFrame({"owner": owners, "id": ids}).join(readings, on="id", how="left", maintain_order="left")
    is_month_first = (pl.col("style") == "month_first").sum() > (pl.col("style") == "day_first").sum()
    moment = pl.when(is_month_first.over("owner")).then("by_month").otherwise("by_day")
    return frame.select(moment).to_series().fill_null(ids)


def _with_padded_numbers(text: pl.Expr) -> pl.Expr:
    """Each whole number in the text gets 20 digits. The digits of a fraction are in order as they are."""
    overlong = text.str.replace_all(r"(^|[^.\d])(\d+)", "${1}" + "0" * 19 + "${2}")
    return overlong.str.replace_all(r"0*(\d{20})", "${1}")
