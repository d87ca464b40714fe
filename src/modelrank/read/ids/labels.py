"""Makes each segment and model one label, however its tables spell it, or says why it cannot."""

import re
from collections.abc import Collection, Mapping

import polars as pl

from modelrank.core.errors import InputError
from modelrank.core.text import as_seen
from modelrank.read.ids.spelling import ISO_MOMENT, VERSION_NUMBER, DateHabits, respelled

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
    is_one_table: bool,
) -> Spellings:
    """For `model_id` and each segment field, the labels to replace. `others` is the models table."""
    spellings = {}
    for field, name in {"model_id": "model_id", **by}.items():
        tables = [table for table in (labels, others) if table is not None and field in table.columns]
        given, kinds = pl.concat(table[field] for table in tables).drop_nulls().unique().sort(), types.get(field, ())
        is_partly_numeric = len(kinds) > 1 and any(kind.is_numeric() for kind in kinds)
        spellings[field] = changes = _spellings(given, name, field in by)
        if changes and not is_partly_numeric:
            spellings[field] = _but_for_codes(changes, field, labels.select("model_id", *by), others, is_one_table)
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


def _spellings(given: pl.Series, name: str, is_segment: bool) -> dict[str, str]:
    """A label stays as typed, unless another spelling of its value stands beside it or is sure to turn up one day."""
    if not given.str.contains(r"\d[-/.,:eE ]|^\d{8}$|\d[A-Za-z]{3}\d|(^|/)(?i:true|false)(/|$)").any():
        return {}
    habits = DateHabits.of(given) if is_segment else DateHabits()
    old, new = pl.col("given"), pl.col("value")
    values = respelled(given, habits.is_day_first(habits, name))
    frame = pl.DataFrame({"given": given, "value": values if is_segment else _part_by_part(values)})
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
    return dict(frame.filter(is_due & (old != new)).iter_rows())


def _part_by_part(ids: pl.Series) -> pl.Series:
    """A model's id may be joined from several columns."""
    parts = ids.str.split("/").to_frame("part").with_row_index().explode("part", empty_as_null=False)
    parts = parts.with_columns(respelled(parts["part"], True))
    return parts.group_by("index", maintain_order=True).agg(pl.col("part").str.join("/"))["part"]


def _but_for_codes(
    changes: dict[str, str], field: str, labels: pl.DataFrame, others: pl.DataFrame | None, is_one_table: bool
) -> dict[str, str]:
    """Leaves out the labels that only look like another's value, as version 1.10 looks like 1.1."""

    def without(pattern: str) -> dict[str, str]:
        return {label: value for label, value in changes.items() if not re.search(pattern, label)}

    def unites(table: pl.DataFrame, pattern: str) -> bool:
        tried = {label: value for label, value in changes.items() if re.search(pattern, label)}
        return bool(tried) and with_spellings(table, {field: tried}).n_unique() < table.n_unique()

    if field == "model_id":
        tables = [labels] if others is None else [labels, others.select("model_id", r"^by:\d+$")]
        return {} if any(unites(table, "") for table in tables) else without(VERSION_NUMBER)
    # Where a candidate has rows under both spellings, they are not one number.
    if unites(labels, _MAY_BE_A_CODE):
        return without(_MAY_BE_A_CODE)
    is_listed_alike = others is None or field not in others.columns or set(others[field]) <= set(labels[field])
    may_be_one = not is_one_table and unites(labels.drop("model_id"), VERSION_NUMBER)  # one table has one habit
    return changes if may_be_one or not is_listed_alike else without(VERSION_NUMBER)
