"""Makes each segment and model one label, however its tables spell it, or says why it cannot.

A label stays as typed, unless another table spells its value in another way. Two texts of one table are two labels.
"""

import logging
from collections.abc import Mapping

import polars as pl

from modelrank.core.errors import InputError
from modelrank.core.ordering import where
from modelrank.core.text import as_seen
from modelrank.read.ids.dates import month_first_tables
from modelrank.read.ids.spelling import MAY_HAVE_ANOTHER_SPELLING, VERSION_NUMBER, respelled

log = logging.getLogger(__name__)

Spellings = Mapping[str, Mapping[str, str]]
ALIKE = "They differ only in letter case, spaces or the encoding of an accent. Spell them alike, or rename one."

_ISO_MOMENT = r"^\d{4}-\d\d-\d\d([T ]\d\d:|$)"
_BY_A_PROGRAM = rf"{_ISO_MOMENT}|[eE][+-]\d\d$"
_FLOAT_BY_A_PROGRAM = r"^-?(0|[1-9]\d*)\.(0|\d*[1-9])$|e[+-]\d\d$"
_MAY_BE_A_CODE = r"^[\d.,]+$|^\d+e\d+$"
_TYPED_FORMS = {"moment": r"^\d{4}-\d\d-\d\d( [\d:.]+)?$", "time": r"^\d\d:\d\d:\d\d", "duration": "^-?P"}
_TEXT = pl.col("text")
_VALUE = pl.col("value")


def label_texts(field: str, tables: pl.Series, texts: pl.Series, stored_as: pl.DataType | None) -> pl.DataFrame:
    """What `label_spellings` needs: each distinct text of each table. A folder's name is `stored_as` None."""
    rows = pl.DataFrame({"number": tables.rle_id(), "text": texts, "table": tables})
    return (
        rows.unique(["number", "text"])
        .drop_nulls()
        .select_seq(field=pl.lit(field), table="table", text="text", kind=pl.lit(_kind_of(stored_as)))
    )


def label_spellings(texts: pl.DataFrame, candidates: pl.DataFrame, by: Mapping[str, str]) -> Spellings:
    """For `model_id` and each segment field, the labels to replace. `candidates` has those that go together."""
    spellings = {}
    for field, name in {"model_id": "model_id", **by}.items():
        own = where(texts, texts["field"] == field).unique().sort("text", "table")
        spellings[field] = _replacements(own, field, name, candidates[["model_id", *by]])
        labels = own["text"].replace(spellings[field]) if spellings[field] else own["text"]
        if pair := lookalikes(labels, any_case=field in by):
            raise InputError(f"{name} is {pair[0]!a} in one place and {pair[1]!a} in another. {ALIKE}")
        _refuse_text_beside_times(labels, own["kind"], name)
    return spellings


def with_spellings(table: pl.DataFrame, spellings: Spellings) -> pl.DataFrame:
    return table.with_columns(
        pl.col(field).replace(new) for field, new in spellings.items() if new and field in table.columns
    )


def lookalikes(labels: pl.Series, *, any_case: bool) -> tuple[str, str] | None:
    """Two labels that would silently split one candidate or segment in two, in the order given."""
    distinct = labels.drop_nulls().unique(maintain_order=True).to_frame("label")
    seen = as_seen(pl.col("label"))
    distinct = distinct.with_columns_seq(seen=seen.str.to_lowercase() if any_case else seen)
    if distinct["seen"].n_unique() == distinct.height:
        return None
    pairs = distinct.select(pl.col("label").first().over("seen"), other="label")
    return next(pairs.filter(pl.col("label") != pl.col("other")).iter_rows(), None)


def model_id_values(ids: pl.Series) -> pl.Series:
    """A model's id may be joined from several columns, so it is respelled part by part. A version stays as it is."""
    parts = ids.str.split("/").to_frame("part").with_row_index().explode("part", empty_as_null=False)
    parts = parts.with_columns(respelled(parts["part"], day_first=True))
    joined = parts.group_by("index", maintain_order=True).agg(pl.col("part").str.join("/"))["part"]
    return ids.zip_with(ids.str.contains(VERSION_NUMBER), joined)


def _kind_of(dtype: pl.DataType | None) -> str:
    if dtype is None:
        return "folder"
    if dtype.is_numeric():
        return "number"
    if dtype in (pl.Date, pl.Datetime):
        return "moment"
    if dtype == pl.Time:
        return "time"
    return "duration" if dtype == pl.Duration else "text"


def _replacements(texts: pl.DataFrame, field: str, name: str, candidates: pl.DataFrame) -> dict[str, str]:
    """The texts that give way to their value: "07" to "7" where another table has "7.0", but not where none has."""
    if not texts["text"].str.contains(MAY_HAVE_ANOTHER_SPELLING).any():
        return {}
    values = model_id_values(texts["text"]) if field == "model_id" else _segment_values(texts, name)
    readings = texts.with_columns(value=values).with_columns(value=_with_second_readings())
    is_due = _TEXT.n_unique().over("value") > 1
    if field != "model_id":
        is_due |= _is_surely_a_value()
    has_namesake = _TEXT.n_unique().over("table", "value") > 1
    readings = readings.with_columns(is_due=is_due, has_namesake=has_namesake)
    _report_doubtful_dates(readings, name)
    is_two_labels = pl.col("has_namesake").any().over("value")  # 1.1 and 1.10 in one table
    is_a_code = _VALUE.is_in(_codes(readings, field, candidates).implode())
    stays_as_typed = is_two_labels | is_a_code
    due = readings.filter("is_due", ~stays_as_typed).filter(_TEXT != _VALUE)
    return dict(due.select("text", "value").iter_rows())


def _report_doubtful_dates(readings: pl.DataFrame, name: str) -> None:
    for text in readings.filter(_VALUE.n_unique().over("text") > 1)["text"].head(1):
        raise InputError(f"{name} is {text!r} in tables that differ in the order of day and month. Save it year first.")
    twice = readings.filter("has_namesake", _VALUE.str.contains(_ISO_MOMENT)).sort("value", "table", "text")
    if twice.height:
        first, second = twice["text"].head(2)
        log.warning("%s is both %r and %r in %s, which are two labels.", name, first, second, twice["table"][0])


def _segment_values(texts: pl.DataFrame, name: str) -> pl.Series:
    """In one table nothing is united, so it does not matter how its dates are read."""
    month_first = month_first_tables(texts, name) if texts["table"].n_unique() > 1 else set()
    by_day = respelled(texts["text"], day_first=True)
    by_month = respelled(texts["text"], day_first=False)
    return by_month.zip_with(texts["table"].is_in(month_first), by_day)


def _with_second_readings() -> pl.Expr:
    """1,125 may be a decimal and 20261231 a date, which holds where that value stands beside them."""
    as_decimal = _TEXT.str.replace(r"^(\d+),(\d*[1-9])0*$", "${1}.${2}")
    second = as_decimal.str.replace(r"^(\d{4})(\d\d)(\d\d)$", "${1}-${2}-${3}")
    return pl.when(second != _TEXT, second.is_in(_VALUE.implode())).then(second).otherwise(_VALUE)


def _is_surely_a_value() -> pl.Expr:
    """Such a segment is spelled as a typed column would spell it, so that its label is the same from any source."""
    is_date_beside_typed = _VALUE.str.contains(_ISO_MOMENT) & (pl.col("kind") == "moment").any()
    is_float_in_folders = (pl.col("kind") == "folder") & _TEXT.str.contains(_FLOAT_BY_A_PROGRAM).all().over("kind")
    return _TEXT.str.contains(_BY_A_PROGRAM) | is_date_beside_typed | is_float_in_folders


def _codes(readings: pl.DataFrame, field: str, candidates: pl.DataFrame) -> pl.Series:
    """The values that only look like one: a segment has two such models, or a model two such untyped segments."""
    partners = [name for name in candidates.columns if name != field] if field == "model_id" else ["model_id"]
    if field != "model_id":
        readings = readings.filter(_TEXT.str.contains(_MAY_BE_A_CODE), ~(pl.col("kind") == "number").any())
    values = readings.filter("is_due").select("text", "value").unique()
    held = candidates.select(*partners, text=field).join(values, on="text")
    return held.filter(_TEXT.n_unique().over("value", *partners) > 1)["value"]


def _refuse_text_beside_times(labels: pl.Series, kinds: pl.Series, name: str) -> None:
    """Such text may well be the same moment, written in a way that cannot be read."""
    for kind in _TYPED_FORMS.keys() & set(kinds.unique()):
        is_read = labels.str.contains(_TYPED_FORMS[kind])
        for unread in labels.filter(labels.str.contains(r"\d") & ~is_read):
            raise InputError(
                f"{name} is typed in one table, as {labels.filter(is_read)[0]!r}, and {unread!r} in another. "
                "Save both alike, and any year with four digits."
            )
