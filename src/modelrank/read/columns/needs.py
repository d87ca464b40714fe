"""Which columns each table needs, and of which types."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import polars as pl

from modelrank.core.errors import InputError
from modelrank.core.roles import STATED_CRITERIA, SUMMARY_ROLES, VALUE_ROLES
from modelrank.core.text import listed
from modelrank.read.columns.headers import Found, Headers, Mapped

_MAP_IT = "If a column has another name, map it: columns={'role': 'name'}, or --column role=name."
_IF_WIDE = "If each model has a column of its own, map y to the response, and candidates to those columns."


@dataclass(frozen=True)
class Needs:
    ways: Mapping[str, tuple[set[str], ...]]
    """Each thing that the table must have, and the sets of roles that would give it."""


_MODEL_ID = {"model_id column": ({"model_id"},)}
MODEL_NEEDS = Needs(_MODEL_ID)
RESIDUAL_NEEDS = Needs(
    {
        **_MODEL_ID,
        "row_id column": ({"row_id"},),
        "two of y, fitted and residual": ({"y", "fitted"}, {"y", "residual"}, {"fitted", "residual"}),
    }
)


def check_columns(needs: Needs, found: Found, dtypes: Mapping[str, pl.DataType], headers: Headers, table: str) -> None:
    absent = [what for what, ways in needs.ways.items() if not any(way <= found.keys() for way in ways)]
    if absent:
        may_be_wide = needs is RESIDUAL_NEEDS and not found.keys() & {"model_id", "fitted", "residual"}
        raise headers.lacking(" and no ".join(absent), f"{_MAP_IT} {_IF_WIDE}" if may_be_wide else _MAP_IT)
    for role, names in found.items():
        for name in names:
            if due := _unless_fit(role, dtypes[name]):
                raise InputError(f"{table}: column {name!r} has the type {dtypes[name]}, but {role} must be {due}.")


def refuse_unfound(mapped: Mapped, found: Collection[str]) -> None:
    """A misspelt name for an optional role would otherwise pass as if the role were absent."""
    for role, names in mapped.items():
        if names and role not in found:
            raise InputError(f"No table has the column {listed(names)}, which is named for {role}. Correct the name.")


def _unless_fit(role: str, dtype: pl.DataType) -> str | None:
    """What the role needs, if the type is not that."""
    if role in ("terms", "factor_levels"):
        return None if _is_one_value(getattr(dtype, "inner", dtype)) else "text or a list"
    if role in (*VALUE_ROLES, *SUMMARY_ROLES, *STATED_CRITERIA):
        return None if _is_one_value(dtype) and not dtype.is_temporal() else "numbers"
    return None if _is_one_value(dtype) else "one value a row"


def _is_one_value(dtype: pl.DataType) -> bool:
    return not dtype.is_nested() and dtype != pl.Object
