"""How candidates and segments are named."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from modelrank.core.errors import InputError
from modelrank.core.ordering import beside
from modelrank.core.roles import field_names

CANDIDATE = ["segment", "model_id"]
NO_SEGMENT_VALUE = "%null"
_JOINED = pl.concat_str(pl.when(pl.all() != "").then(pl.all()), separator="/").alias("model_id")
_NOBODY = pl.repeat(False, pl.len())
_ADDED_BY_VIEWS = ("run_id", "as_of", "runner_up", "margin")
OWN = "own:"
"""Goes before the name of a column of the user's own, so that it clashes with no other until it is published."""


@dataclass(frozen=True)
class UserColumns:
    """The selection table's columns that have the user's names: the `by` columns, and those of the models table."""

    segments: pl.DataFrame
    """Each `segment`, with its typed fields."""
    by: Sequence[str]
    own: pl.DataFrame
    """Each listed candidate, with its own columns."""
    reserved: Sequence[str]

    def added_to(self, table: pl.DataFrame) -> pl.DataFrame:
        """The `by` columns follow `segment`, and the own columns come last."""
        if not self.by and self.own.width == len(CANDIDATE):
            return table
        by_values = _values_for(table, self.segments, ["segment"])
        by_names = [free_name(name, self.by, self.reserved) for name in self.by]
        own_values = _values_for(table, self.own, CANDIDATE)
        own_names = free_own_names([each.name.removeprefix(OWN) for each in own_values], [*self.reserved, *by_names])
        by_columns = map(pl.Series.alias, by_values, by_names)
        own_columns = map(pl.Series.alias, own_values, own_names)
        ours = [name for name in table.columns if name != "segment"]
        return table.hstack([*by_columns, *own_columns])["segment", *by_names, *ours, *own_names]


def _values_for(table: pl.DataFrame, other: pl.DataFrame, keys: list[str]) -> list[pl.Series]:
    return beside(table[keys], other, keys).get_columns()[len(keys) :]


def joined_ids(parts: pl.DataFrame) -> pl.Series:
    """The columns joined with `/`, and null where one of them is empty."""
    return parts.select_seq(_JOINED).to_series()


def model_ids(parts: pl.DataFrame) -> pl.Series:
    """Joined ids, of which each stands for one model."""
    if parts.width > 1:
        distinct = joined_ids(parts.unique()).drop_nulls()
        for shared in distinct.filter(distinct.is_duplicated()).sort():
            raise InputError(f"Two different models both get the id {shared!r}. Remove the '/' from their columns.")
    return joined_ids(parts)


def segment_label(names: Mapping[str, str]) -> pl.Expr:
    """`region=north/line=auto`, from text fields and their names. Escapes keep distinct segments distinct."""
    parts = [
        f"{name}=" + pl.col(field).str.replace_many({"%": "%25", "/": "%2F"}).fill_null(NO_SEGMENT_VALUE)
        for field, name in names.items()
    ]
    return (pl.concat_str(parts, separator="/") if parts else pl.lit("")).alias("segment")


def segment_fields(by: Sequence[str]) -> dict[str, str]:
    return dict(zip(field_names("by", len(by)), by, strict=True))


def is_among(others: pl.DataFrame) -> pl.Expr:
    """Whether a row's candidate has a row in the other table."""
    if others.is_empty():
        return _NOBODY  # the usual case, which spares hashing every label
    return pl.struct(CANDIDATE).is_in(others.select(pl.struct(CANDIDATE)).to_series().implode())


def without(table: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    """The rows of the candidates that have no row in the other table."""
    return table if others.is_empty() else table.filter(~is_among(others))


def typed_segments(labels: pl.DataFrame, types: Sequence[pl.DataType]) -> pl.DataFrame:
    """A row for each `segment`, with each of its fields in the type that its column had."""
    fields = field_names("by", len(types))
    values = (in_type(pl.col(field), dtype).alias(field) for field, dtype in zip(fields, types, strict=True))
    return labels.unique("segment", maintain_order=True).select_seq("segment", *values)


def free_name(name: str, by: Sequence[str], columns: Sequence[str]) -> str:
    """SQL ignores letter case, so `Rank` clashes with `rank`."""
    taken = {*columns, *_ADDED_BY_VIEWS, *(other.lower() for other in by if other != name)}
    while name.lower() in taken or not name:
        name = f"by_{name}"
    return name


def free_own_names(names: Sequence[str], columns: Sequence[str]) -> list[str]:
    """A name that is taken, in any letter case, gets the prefix `model_`. Those that are free keep theirs."""
    ours = {name.lower() for name in (*columns, *_ADDED_BY_VIEWS, "")}
    users = {name.lower() for name in names}
    found: list[str] = []
    for name in names:
        free = name
        while free.lower() in ours or (free != name and free.lower() in users):
            free = f"model_{free}"
        ours.add(free.lower())
        found.append(free)
    return found


def own_names_in(columns: Sequence[str]) -> list[str]:
    """Of a selection table as it was ranked or stored: its own columns follow `flags`."""
    return [name for name in columns[columns.index("flags") + 1 :] if name not in _ADDED_BY_VIEWS]


def in_type(text: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """A segment's value in the type that its column had, where that is a number, a date or a truth value."""
    if dtype == pl.Boolean:
        return text.replace_strict({"true": True, "false": False}, default=None)
    if dtype == pl.Date:
        return text.str.to_date("%Y-%m-%d", strict=False)
    return text.cast(dtype, strict=False) if dtype.is_numeric() else text
