"""Reads dates and times that were written as text. A year of two digits is never read, since 10.11.12 may be a code."""

import polars as pl

from modelrank.core.errors import InputError

_YEAR_FIRST = r"\d{4}[-/.]\d\d?[-/.]\d\d?"
_YEAR_LAST = r"\d\d?[-/.]\d\d?[-/.]\d{4}"
_NAMED_MONTH = r"\d\d?[- ]?[A-Za-z]{3,9}[- ]?\d{4}|[A-Za-z]{3,9} \d\d?, \d{4}"
_CLOCK = r"(?<hour>\d\d?):(?<minute>\d\d)(:(?<second>\d\d)([.,](?<fraction>\d*?)0*)?)?( ?(?<half>[AaPp])[Mm])?"
_ZONE = r"( ?(Z|UTC|GMT|(?<sign>[+-])(?<east>\d\d):?(?<east_minutes>\d\d)?))?(\[[\w/+-]+\])?"
MOMENT = rf"^((?<year_first>{_YEAR_FIRST})|(?<year_last>{_YEAR_LAST})|(?<named>{_NAMED_MONTH}))([T ]{_CLOCK}{_ZONE})?$"
# No tool that writes a zone's offset leaves out both the T and the seconds.
_TIME_SLOT = r" \d\d?:\d\d ?-\d\d:\d\d$"
_STYLE = pl.col("style")


def moments(text: pl.Series, day_first: bool) -> pl.Series:
    """Each date or time as a typed column would spell it, in UTC, and null for other text."""
    return _parts(text).select(_moment(day_first)).to_series()


def date_styles(text: pl.Series) -> pl.Series:
    """What each text shows of its writer's habit: `day_first`, `month_first`, `either`, `unambiguous` or null."""
    by_day = _year_last(day_first=True)
    by_month = _year_last(day_first=False)
    holds = {
        "day_first": by_day.is_not_null() & by_month.is_null(),
        "month_first": by_day.is_null() & by_month.is_not_null(),
        "either": by_day != by_month,
        "unambiguous": pl.coalesce("year_first", "named").is_not_null(),
    }
    style = pl.coalesce(pl.when(is_so).then(pl.lit(name)) for name, is_so in holds.items())
    return _parts(text).select(style=style).to_series()


def month_first_tables(texts: pl.DataFrame, column: str) -> set[str]:
    """Which `table` of those that hold each `text` puts the month first: by its own dates, or else by all tables'."""
    styled = texts.with_columns(date_styles(texts["text"]))
    order = pl.coalesce(_shown_order().over("table"), _shown_order())
    styled = styled.with_columns(order=order).sort("text", "table")
    in_doubt = styled.filter(pl.col("order").is_null(), _STYLE == "either")
    others = styled.filter(_STYLE != "either")
    if in_doubt.height and others.height:
        text = in_doubt["text"].head(1)
        raise InputError(
            f"{in_doubt['table'][0]}: {column} is {text[0]!r}, which could be {moments(text, True)[0]} or "
            f"{moments(text, False)[0]}, and other dates are written in another way, as in {others['text'][0]!r}. "
            "Save them year first."
        )
    return set(styled.filter(order="month_first")["table"])


def _shown_order() -> pl.Expr:
    """The one order that some dates show, and null if they show none or both."""
    orders = _STYLE.filter(_STYLE.is_in(["day_first", "month_first"]))
    return pl.when(orders.n_unique() == 1).then(orders.first())


def _parts(text: pl.Series) -> pl.DataFrame:
    value = pl.col("text")
    parts = pl.when(~value.str.contains(_TIME_SLOT)).then(value).str.extract_groups(MOMENT)
    return text.to_frame("text").select(parts).unnest("text")


def _date(text: pl.Expr, *formats: str) -> pl.Expr:
    return pl.coalesce(text.str.to_date(each, strict=False) for each in formats)


def _year_last(day_first: bool) -> pl.Expr:
    text = pl.col("year_last").str.replace_all("[-.]", "/")
    return _date(text, "%d/%m/%Y" if day_first else "%m/%d/%Y")


def _moment(day_first: bool) -> pl.Expr:
    day = pl.coalesce(
        _date(pl.col("year_first").str.replace_all("[/.]", "-"), "%Y-%m-%d"),
        _year_last(day_first),
        _year_last(not day_first),
        _date(pl.col("named").str.replace_all("[-, ]+", " "), "%d %B %Y", "%d%b%Y", "%B %d %Y"),
    )
    moment = day.cast(pl.Datetime("ms")) + _since_midnight()
    text = moment.dt.to_string("%Y-%m-%d %H:%M:%S") + _fraction()
    return text.str.strip_suffix(" 00:00:00")


def _number(part: str) -> pl.Expr:
    return pl.col(part).cast(pl.Int64).fill_null(0)


def _since_midnight() -> pl.Expr:
    half_day = pl.col("half").str.to_lowercase().replace_strict({"a": 0, "p": 12}, default=None)
    hour = (_number("hour") % 12 + half_day).fill_null(_number("hour"))
    sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    offset = sign * (60 * _number("east") + _number("east_minutes"))
    return pl.duration(hours=hour, minutes=_number("minute") - offset, seconds=_number("second"))


def _fraction() -> pl.Expr:
    """Of a second, padded to 3, 6 or 9 digits."""
    digits = pl.col("fraction").replace("", None)
    width = (digits.str.len_chars() + 2) // 3 * 3
    return ("." + digits.str.pad_end(width, "0")).fill_null("")
