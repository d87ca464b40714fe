"""Makes each segment and model one label, however its tables spell it, or says why it cannot."""

import re
from collections.abc import Collection, Mapping

import polars as pl

from modelrank.model.errors import InputError
from modelrank.model.text import as_seen
from modelrank.read.spelling import ISO_MOMENT, DateHabits, respelled

Spellings = Mapping[str, Mapping[str, str]]
_ALWAYS = rf"{ISO_MOMENT}|[eE][+-]\d\d$"
_MAY_BE_A_CODE = r"^[\d.,]+$"
_TYPED_AS: dict[object, str] = {
    **dict.fromkeys((pl.Date, pl.Datetime), r"^\d{4}-\d\d-\d\d( [\d:.]+)?$"),
    pl.Time: r"^\d\d:\d\d:\d\d",
    pl.Duration: "^-?P",
}


def label_spellings(
    labels: pl.DataFrame,
    others: pl.DataFrame | None,
    by: Mapping[str, str],
    types: Mapping[str, Collection[pl.DataType]],
) -> Spellings:
    """For `model_id` and each segment field, the labels to replace. `others` is the models table."""
    spellings = {}
    for field, name in {"model_id": "model_id", **by}.items():
        tables = [table for table in (labels, others) if table is not None and field in table.columns]
        given, kinds = pl.concat(table[field] for table in tables).drop_nulls().unique().sort(), types.get(field, ())
        is_partly_numeric = len(kinds) > 1 and any(kind.is_numeric() for kind in kinds)
        spellings[field] = _spellings(
            given, None if is_partly_numeric else labels.select("model_id", *by), name, field in by
        )
        values = given.replace(spellings[field])
        if pair := lookalikes(values, any_case=field in by):
            raise InputError(f"{name} is {pair[0]!a} in one place and {pair[1]!a} in another. {ALIKE}")
        for form in filter(None, (_TYPED_AS.get(kind.base_type()) for kind in kinds)):
            if len(unread := values.filter(values.str.contains(r"\d") & ~values.str.contains(form))):
                example = values.filter(values.str.contains(form)).first()
                raise InputError(
                    f"{name} is typed in one table, as {example!r}, and {unread[0]!r} in another. Save both alike."
                )
    return spellings


def as_labelled_today(choices: Mapping[str, str]) -> dict[str, str]:
    """Segments' labels with their times and exponents in the one spelling that they always get."""
    values = pl.Series(list({value for label in choices for value in re.findall("=([^/]*)", label)}), dtype=pl.String)
    values = values.filter(values.str.contains(_ALWAYS))
    new = dict(zip(values, respelled(values, True), strict=True)) if len(values) else {}
    return {
        re.sub("(?<==)[^/]*", lambda value: new.get(value[0], value[0]), label): model
        for label, model in choices.items()
    }


def with_spellings(table: pl.DataFrame, spellings: Spellings) -> pl.DataFrame:
    return table.with_columns(
        pl.col(field).replace(new) for field, new in spellings.items() if new and field in table.columns
    )


ALIKE = "They differ only in letter case, spaces or the encoding of an accent. Spell them alike, or rename one."


def lookalikes(labels: pl.Series, *, any_case: bool) -> tuple[str, str] | None:
    """Two labels that would silently split one candidate or segment in two, in the order given."""
    distinct = labels.drop_nulls().unique(maintain_order=True).to_frame("label")
    seen = as_seen(pl.col("label"))
    pairs = distinct.select(pl.col("label").first().over(seen.str.to_lowercase() if any_case else seen), other="label")
    return next(pairs.filter(pl.col("label") != pl.col("other")).iter_rows(), None)


def _spellings(given: pl.Series, labels: pl.DataFrame | None, name: str, is_segment: bool) -> dict[str, str]:
    """A label stays as typed, unless another spelling of its value stands beside it or is sure to turn up one day."""
    if not given.str.contains(r"\d[-/.,:eE ]|^\d{8}$|\d[A-Za-z]{3}\d|^(?i:true|false)$").any():
        return {}
    habits = DateHabits.of(given) if is_segment else DateHabits()
    old, new = pl.col("given"), pl.col("value")
    frame = pl.DataFrame({"given": given, "value": respelled(given, habits.is_day_first(habits, name))})
    # 1,125 and 20261231 have a second reading, which holds where another table has that value.
    second = old.str.replace(r"^(\d+),(\d*[1-9])0*$", "${1}.${2}").str.replace(
        r"^(\d{4})(\d\d)(\d\d)$", "${1}-${2}-${3}"
    )
    frame = frame.with_columns(value=pl.when((second != old) & second.is_in(new.implode())).then(second).otherwise(new))
    is_due = (
        new.is_duplicated()
        | (new.str.contains(ISO_MOMENT) & habits.is_mixed)
        | (old.str.contains(_ALWAYS) & is_segment)
    )
    changes = dict(frame.filter(is_due & (old != new)).iter_rows())
    # Where a candidate has rows under 1.1 and again under 1.10, those are codes or versions, and not one number.
    codes = {label: value for label, value in changes.items() if re.match(_MAY_BE_A_CODE, label)}
    if codes and labels is not None and with_spellings(labels, {given.name: codes}).n_unique() < labels.n_unique():
        return {label: value for label, value in changes.items() if label not in codes}
    return changes
