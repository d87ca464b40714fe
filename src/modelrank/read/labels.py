"""Makes each segment and model one label, however its tables spell it, or says why it cannot."""

from collections.abc import Mapping

import polars as pl

from modelrank.model.errors import InputError
from modelrank.model.text import as_seen
from modelrank.read.spelling import ISO_MOMENT, DateHabits, respelled

Spellings = Mapping[str, Mapping[str, str]]
_MAY_BE_A_VERSION = r"^\d+\.\d*[1-9]0+$"


def label_spellings(labels: pl.DataFrame, others: pl.DataFrame | None, by: Mapping[str, str]) -> Spellings:
    """For `model_id` and each segment field, the labels to replace. `others` is the models table."""
    spellings = {}
    for field, name in {"model_id": "model_id", **by}.items():
        tables = [table for table in (labels, others) if table is not None and field in table.columns]
        typed = pl.concat(table[field] for table in tables).drop_nulls().unique().sort()
        spellings[field] = _spellings(typed, labels.select("model_id", *by), name, is_segment=field in by)
        if pair := lookalikes(typed.replace(spellings[field]), any_case=field in by):
            raise InputError(f"{name} is {pair[0]!a} in one place and {pair[1]!a} in another. {ALIKE}")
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


def _spellings(typed: pl.Series, labels: pl.DataFrame, name: str, is_segment: bool) -> dict[str, str]:
    """A label stays as typed, unless another spelling of its value stands beside it or is sure to turn up one day."""
    if not typed.str.contains(r"\d[-/.,eE ]|\d{4}|^(?i:true|false)$").any():
        return {}
    habits = DateHabits.of(typed) if is_segment else DateHabits()
    frame = pl.DataFrame({"typed": typed, "value": respelled(typed, habits.is_day_first(habits, name))})
    old, new = pl.col("typed"), pl.col("value")
    is_due = new.is_duplicated() | (new.str.contains(ISO_MOMENT) & habits.is_mixed)
    is_due |= old.str.contains(rf"{ISO_MOMENT}|[eE][+-]\d\d$") & is_segment
    changes = dict(frame.filter(is_due & (old != new)).iter_rows())
    if habits.unambiguous:
        days = frame.filter(new.str.contains(r"^\d{4}-\d\d-\d\d$")).select(new.str.replace_all("-", ""), day=new)
        changes |= dict(days.filter(new.is_in(typed.implode())).iter_rows())
    # Where one table has all of its rows under 1.1 and again under 1.10, those are versions, and not one number.
    versions = {
        label: changes[label] for label in typed.filter(typed.str.contains(_MAY_BE_A_VERSION)) if label in changes
    }
    if versions and with_spellings(labels, {typed.name: versions}).n_unique() < labels.n_unique():
        return {label: value for label, value in changes.items() if label not in versions}
    return changes
