"""The canonical form: pieces whose fields have fixed names and types, whatever they were read from."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import starmap, zip_longest
from operator import eq
from typing import cast

import polars as pl

from modelrank.core import limits
from modelrank.core.errors import InputError
from modelrank.core.roles import FIT_ROLES, ID_ROLES, VALUE_ROLES, role_of
from modelrank.core.tuning import Tuning
from modelrank.read.formats.table import Column, Handles, Piece
from modelrank.read.ids.convert import as_key, as_text
from modelrank.read.ids.spelling import respelled
from modelrank.stats.arithmetic import FIFTEEN_DIGITS


@dataclass(frozen=True, slots=True)
class Binding:
    """Where one table keeps each field."""

    table: str
    columns: Mapping[str, str]
    constants: Mapping[str, str | None]
    """Fields with one value for the whole table, from a folder's name or a wide table's header."""
    precisions: Mapping[str, float]
    key_types: Mapping[str, pl.DataType]
    """The types that all tables share for row ids and clusters."""
    day_first: Mapping[str, bool] | None = None
    """For text ids that are read as the values they spell: how to read 01/02/2026."""

    def has(self, field: str) -> bool:
        return field in self.columns or field in self.constants

    def precision(self, field: str) -> float:
        return self.precisions.get(field, FIFTEEN_DIGITS)

    @property
    def fit_precision(self) -> float:
        return max(map(self.precision, FIT_ROLES))

    @property
    def keys(self) -> list[str]:
        return [field for field in self.key_types if field != "cluster"]

    @property
    def labels(self) -> list[str]:
        """The stored fields that say which candidate a row belongs to, or describe that candidate."""
        return [field for field in self.columns if field not in self.key_types and field not in VALUE_ROLES]


@dataclass(frozen=True, slots=True)
class BoundPiece:
    binding: Binding
    stored: Piece
    tuning: Tuning

    @property
    def n_rows(self) -> int:
        return self.stored.n_rows

    def read(self, fields: Sequence[str], handles: Handles) -> dict[str, Column]:
        """Those of the fields that the piece has, still in their stored types."""
        stored = {field: self.binding.columns[field] for field in fields if field in self.binding.columns}
        decoded = self.stored.read(dict.fromkeys(stored.values()), handles)
        columns = {field: decoded[name] for field, name in stored.items()}
        for field, column in columns.items():
            if role_of(field) in ID_ROLES:
                refuse_long_ids(column.values, self.binding.table, stored[field])
        for field in fields:
            if field in self.binding.constants and field not in columns:
                constant = self.binding.constants[field]
                columns[field] = Column(pl.repeat(constant, self.n_rows, dtype=pl.String, eager=True))
        return columns

    def canonical(self, field: str, values: pl.Series) -> pl.Series:
        if field in self.binding.key_types:
            keys = as_key(values, self.binding.key_types[field])
            day_first = (self.binding.day_first or {}).get(field)
            return keys if day_first is None else respelled(keys, day_first)
        return as_number(values, self.binding.table, self.binding.columns[field])

    def is_stored_as(self, form: list[object] | None, fields: Sequence[str], handles: Handles) -> bool:
        """Whether the fields are byte for byte those of the piece that `form` is from, which proves them equal."""
        return form is not None and all(starmap(eq, zip_longest(form, self.stored_form(fields, handles))))

    def stored_form(self, fields: Sequence[str], handles: Handles) -> Iterator[object]:
        """Items that are all equal for two pieces only if they have the same of these fields, with the same values."""
        if self.n_rows < self.tuning.worth_comparing or not self.tuning.shortcuts:
            yield object()
            return
        stored = [field for field in fields if field in self.binding.columns]
        yield (
            stored,
            self.binding.day_first,
            {field: self.binding.constants[field] for field in fields if field in self.binding.constants},
        )
        yield from self.stored.stored_form([self.binding.columns[field] for field in stored], handles)


def refuse_long_ids(values: pl.Series, table: str, column: str) -> None:
    is_short = values.dtype == pl.String and values.estimated_size() <= limits.ID_BYTES.most  # needs no query
    if not is_short and values.dtype in (pl.String, pl.Binary, pl.Categorical, pl.Enum):
        sizes = values.bin.size() if values.dtype == pl.Binary else values.cast(pl.String).str.len_bytes()
        limits.ID_BYTES.enforce(cast(int, sizes.max() or 0), f"{table}: {column!r}")


def as_number(values: pl.Series, table: str, column: str) -> pl.Series:
    if values.dtype.is_numeric() or values.dtype in (pl.Boolean, pl.Null):
        return values.cast(pl.Float64)
    text = as_text(values).str.strip_chars()
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() > text.null_count():
        example = text.filter(numbers.is_null()).drop_nulls()[0]
        raise InputError(f"{table}: column {column!r} holds {example[:60]!r}, which is not a number.")
    return numbers
