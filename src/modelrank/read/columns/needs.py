"""Which columns each table needs, and of which types."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import polars as pl

from modelrank.core.errors import InputError
from modelrank.core.roles import SUMMARY_ROLES, VALUE_ROLES
from modelrank.core.text import listed
from modelrank.read.columns.headers import Found, Headers, Mapped

_MAP_IT = "If a column has another name, map it: columns={'role': 'name'}, or --column role=name."


@dataclass(frozen=True)
class Columns:
    needs: Mapping[str, tuple[set[str], ...]]
    """Each thing that the table must have, and the sets of roles that would give it."""
    remedy: str = _MAP_IT


_MODEL_ID = {"model_id column": ({"model_id"},)}
MODEL_COLUMNS = Columns(_MODEL_ID)
RESIDUAL_COLUMNS = Columns(
    {
        **_MODEL_ID,
        "row_id column": ({"row_id"},),
        "two of y, fitted and residual": ({"y", "fitted"}, {"y", "residual"}, {"fitted", "residual"}),
    }
)
SUMMARY_COLUMNS = Columns(
    {**_MODEL_ID, "n column": ({"n"},), "rss with tss, nor r2, nor log_lik": ({"r2"}, {"rss", "tss"}, {"log_lik"})},
    "A summary table needs model_id, n, n_predictors, and rss with tss or else r2; or log_lik and n_parameters.",
)


def check_columns(
    contract: Columns, found: Found, dtypes: Mapping[str, pl.DataType], headers: Headers, table: str
) -> None:
    if absent := [what for what, ways in contract.needs.items() if not any(way <= found.keys() for way in ways)]:
        raise headers.lacking(" and no ".join(absent), contract.remedy)
    for role, names in found.items():
        for name in names:
            if name in dtypes and (due := _unless_fit(role, dtypes[name])):
                raise InputError(f"{table}: column {name!r} has the type {dtypes[name]}, but {role} must be {due}.")


def refuse_unfound(mapped: Mapped, found: Collection[str]) -> None:
    """A misspelt name for an optional role would otherwise pass as if the role were absent."""
    for role, names in mapped.items():
        if names and role not in found:
            raise InputError(f"No table has the column {listed(names)}, which is named for {role}. Correct the name.")


def _unless_fit(role: str, dtype: pl.DataType) -> str | None:
    may_be_list, is_number = role in ("terms", "factor_levels"), role in (*VALUE_ROLES, *SUMMARY_ROLES)
    item = getattr(dtype, "inner", dtype) if may_be_list else dtype
    if item.is_nested() or item == pl.Object or (is_number and item.is_temporal()):
        return "numbers" if is_number else "text or a list" if may_be_list else "one value a row"
    return None
