"""A choice, applied to new rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import polars as pl

APPLIED_COLUMNS = {
    "model_id": pl.String,
    "chosen": pl.Float64,
    "source": pl.String,
    "blended": pl.Float64,
    "baseline": pl.Float64,
}
_FOR_OUTCOMES = {field: f"modelrank_{field}" for field in ("segment", "sample_weight", "exposure")}
"""The fields that are stored but not shown, and their names there."""


@dataclass(frozen=True, eq=False)
class Applied:
    rows: pl.DataFrame
    """The fields of `names`, APPLIED_COLUMNS, the `segment`, and the `sample_weight` and `exposure` if given."""
    names: Mapping[str, str]
    """The user's name for each field of the segment, the id and the level."""
    date: str | None
    """The field that is the date."""

    @property
    def table(self) -> pl.DataFrame:
        return shown(self.stored)

    @property
    def stored(self) -> pl.DataFrame:
        """A column that plays two roles stands there once."""
        names = _stored_names(self.names)
        fields = {name: field for field, name in reversed(names.items()) if field in self.rows.columns}
        return pl.DataFrame(
            [self.rows[fields[name]].alias(name) for name in dict.fromkeys(names.values()) if name in fields]
        )

    @classmethod
    def from_stored(cls, table: pl.DataFrame, names: Mapping[str, str], date: str | None) -> Self:
        held = {field: name for field, name in _stored_names(names).items() if name in table.columns}
        return cls(pl.DataFrame({field: table.get_column(name) for field, name in held.items()}), names, date)


def shown(stored: pl.DataFrame) -> pl.DataFrame:
    return stored.drop(_FOR_OUTCOMES.values(), strict=False)


def _stored_names(names: Mapping[str, str]) -> dict[str, str]:
    """A column of the user's gives way to one of ours: `source` becomes `by_source`. SQL ignores letter case."""
    ours = {name: name for name in APPLIED_COLUMNS} | _FOR_OUTCOMES
    free: dict[str, str] = {}
    for given in dict.fromkeys(names.values()):
        taken = {name.lower() for name in (*ours.values(), *free.values(), "")}
        free[given] = given
        while free[given].lower() in taken:
            free[given] = f"by_{free[given]}"
    return {field: free[given] for field, given in names.items()} | ours
