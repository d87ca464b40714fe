"""The canonical form: fields with fixed names and types, whatever table they are read from."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import starmap, zip_longest
from operator import eq

import polars as pl

from modelrank.core.roles import FIT_ROLES, ID_ROLES, LACKS, VALUE_ROLES, role_of
from modelrank.read.formats.table import ALL_ROWS, Column, Handles
from modelrank.read.ids.convert import as_key, as_number, refuse_long_ids
from modelrank.read.ids.spelling import respelled
from modelrank.read.loading import LoadedPiece
from modelrank.read.slices import as_levels
from modelrank.stats.arithmetic import FIFTEEN_DIGITS


@dataclass(frozen=True, slots=True)
class Binding:
    """Which column of one table holds each field. A wide table has a binding for each candidate."""

    table: str
    columns: Mapping[str, str]
    precisions: Mapping[str, float]
    key_types: Mapping[str, pl.DataType]
    """The types that all tables share for row ids and clusters."""
    times: Mapping[str, str]
    """For each role of time that is mapped, its field among the row id's."""
    candidate: str | None = None
    """In a wide table, the model's id."""
    level: float | None = None
    """In a wide table of quantiles, that of the column."""
    day_first: Mapping[str, bool] = field(default_factory=dict)
    """For the text ids that are read as the values they spell: how to read 01/02/2026."""
    slice_types: Mapping[str, pl.DataType] = field(default_factory=dict)
    """The types that all tables share for the columns of the slices."""

    def has(self, field: str) -> bool:
        return field in self.columns

    def precision(self, field: str) -> float:
        return self.precisions.get(field, FIFTEEN_DIGITS)

    @property
    def fit_precision(self) -> float:
        return max(map(self.precision, FIT_ROLES))

    @property
    def keys(self) -> list[str]:
        """The fields of the row id."""
        return [field for field in self.key_types if field != "cluster"]

    @property
    def plain_date(self) -> str | None:
        """The field that dates the rows of a table that is no backtest: the one that is mapped, or the only id."""
        return self.times.get("date", self.keys[0] if len(self.keys) == 1 else None)

    @property
    def id_fields(self) -> list[str]:
        """The fields that tell how rows hang together: those of the row id, and then the cluster."""
        return sorted(self.key_types, key=lambda field: field == "cluster")

    @property
    def labels(self) -> list[str]:
        """The fields that say which candidate a row belongs to, or describe that candidate."""
        others = {*self.key_types, *self.slice_types, *VALUE_ROLES}
        return [field for field in self.columns if field not in others]

    def telling_unobserved_rows(self) -> "Binding":
        """With labels that tell the rows without a y. A residual makes up for it."""
        lacks = {label: self.columns[role] for label, role in LACKS.items() if self.has(role) and self.has("y")}
        return replace(self, columns={**self.columns, **lacks})

    def canonical(self, field: str, values: pl.Series) -> pl.Series:
        """An id or a level in the type that all tables share, or a value as a Float64."""
        if field in self.slice_types:
            return as_levels(values, self.slice_types[field])
        if field not in self.key_types:
            return as_number(values, self.table, self.columns[field])
        keys = as_key(values, self.key_types[field])
        return respelled(keys, self.day_first[field]) if field in self.day_first else keys


@dataclass(frozen=True, slots=True)
class BoundPiece:
    """A piece that is read by fields, and not by its table's own names."""

    binding: Binding
    loaded: LoadedPiece

    @property
    def n_rows(self) -> int:
        return self.loaded.n_rows

    def read(self, fields: Sequence[str], handles: Handles) -> dict[str, Column]:
        """Those of the fields that the piece has, still in their stored types."""
        names = self._names_of(fields)
        decoded = self.loaded.read(dict.fromkeys(names.values()), handles)
        for each, name in names.items():
            if role_of(each) in ID_ROLES:
                refuse_long_ids(decoded[name].values, self.binding.table, name)
        found = {each: decoded[name] for each, name in names.items()}
        for label in LACKS.keys() & found.keys():
            numbers = as_number(found[label].at(ALL_ROWS), self.binding.table, names[label])
            found[label] = Column(numbers.is_nan().fill_null(True).cast(pl.Int8))
        return found

    def has_same_columns(self, other: "BoundPiece", fields: Sequence[str]) -> bool:
        """Whether both read these fields from the very same cells, as the candidates of a wide table do."""
        return self.loaded is other.loaded and self._names_of(fields) == other._names_of(fields)

    def stored_form(self, fields: Sequence[str], handles: Handles) -> Iterator[object]:
        """Items that are all equal for two pieces only if they have the same of these fields, with the same values."""
        names = self._names_of(fields)
        yield list(names)
        yield self.binding.day_first
        yield from self.loaded.stored_form(list(names.values()), handles)

    def is_stored_as(self, form: list[object], fields: Sequence[str], handles: Handles) -> bool:
        """Whether the fields are byte for byte those of the piece that `form` is from, which proves them equal."""
        return all(starmap(eq, zip_longest(form, self.stored_form(fields, handles))))

    def _names_of(self, fields: Sequence[str]) -> dict[str, str]:
        return {each: self.binding.columns[each] for each in fields if self.binding.has(each)}
