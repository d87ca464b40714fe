"""Which columns each table needs, and of which types."""

from collections.abc import Callable, Mapping
from functools import lru_cache

import pandera.polars as pa
import polars as pl

from modelrank.contract.rules import failures
from modelrank.errors import InputError
from modelrank.read.roles import MODEL_ROLES, SUMMARY_ROLES, VALUE_ROLES, Found, Headers


def _is_scalar(dtype: pl.DataType) -> bool:
    return not dtype.is_nested() and dtype != pl.Object


def _is_numeric(dtype: pl.DataType) -> bool:
    return _is_scalar(dtype) and not dtype.is_temporal()


def _is_scalar_or_list(dtype: pl.DataType) -> bool:
    inner = getattr(dtype, "inner", dtype)
    return _is_scalar(inner)


def _column(role: str, accepts: Callable[[pl.DataType], bool], name: str) -> pa.Column:
    check = pa.Check(
        lambda data: all(map(accepts, data.lazyframe.select(data.key).collect_schema().dtypes())), name=name
    )
    return pa.Column(checks=check, name=role, required=False, nullable=True)


def _has(needs: Callable[[set[str]], bool], name: str) -> pa.Check:
    return pa.Check(lambda data: needs(set(data.lazyframe.collect_schema())), name=name)


class Columns:
    """Two schemas, since Pandera cannot report an absent column and a failed check together."""

    def __init__(self, columns: list[pa.Column], required: list[str], checks: list[pa.Check], remedy: str) -> None:
        self.presence = pa.DataFrameSchema({role: pa.Column(nullable=True) for role in required})
        self.content = pa.DataFrameSchema({column.name: column for column in columns}, checks=checks)
        self.remedy = remedy


_ID = "one value a row, such as text, a number or a date"
_ABOUT_THE_MODEL = [
    _column("model_id", _is_scalar, _ID),
    _column("by", _is_scalar, _ID),
    *(
        _column(role, _is_scalar_or_list, "text or a list")
        if role in ("terms", "factor_levels")
        else _column(role, _is_scalar, "one value a row")
        for role in MODEL_ROLES
    ),
]
_MAP_IT = "If a column has another name, map it: columns={'role': 'name'}, or --column role=name."

RESIDUAL_COLUMNS = Columns(
    [
        *_ABOUT_THE_MODEL,
        _column("row_id", _is_scalar, _ID),
        *(_column(role, _is_scalar, _ID) for role in ("split", "cluster")),
        *(_column(role, _is_numeric, "numbers") for role in VALUE_ROLES),
    ],
    ["model_id", "row_id"],
    [_has(lambda roles: len(roles & {"y", "fitted", "residual"}) >= 2, "two of y, fitted and residual")],
    _MAP_IT,
)
MODEL_COLUMNS = Columns(_ABOUT_THE_MODEL, ["model_id"], [], _MAP_IT)
SUMMARY_COLUMNS = Columns(
    [*_ABOUT_THE_MODEL, *(_column(role, _is_numeric, "numbers") for role in SUMMARY_ROLES)],
    ["model_id", "n"],
    [_has(lambda roles: "r2" in roles or {"rss", "tss"} <= roles, "rss with tss, nor r2")],
    "A summary table needs model_id, n, n_predictors, and rss with tss or else r2.",
)


def check_columns(
    contract: Columns, found: Found, dtypes: Mapping[str, pl.DataType], headers: Headers, table: str
) -> None:
    # A role with several columns is checked once for each of them.
    for position in range(max(map(len, found.values()), default=1)):
        names = {role: columns[min(position, len(columns) - 1)] if columns else "" for role, columns in found.items()}
        types = tuple((role, dtypes.get(name, pl.String())) for role, name in names.items())
        faults = _faults(contract, types)
        if absent := [what for role, what in faults if role is None]:
            raise headers.lacking(" and no ".join(absent), contract.remedy)
        for role, what in faults:
            name = names[str(role)]
            raise InputError(f"{table}: column {name!r} has the type {dtypes[name]}, but {role} must be {what}.")


@lru_cache(maxsize=256)
def _faults(contract: Columns, types: tuple[tuple[str, pl.DataType], ...]) -> list[tuple[str | None, str]]:
    """Each role of the wrong type with what it must be, and None with each thing that is absent."""
    frame = pl.DataFrame(schema=dict(types))
    absent, failed = failures(contract.presence, frame), failures(contract.content, frame)
    faults = [] if absent is None else [(None, f"{role} column") for role in absent["failure_case"]]
    return [*faults, *([] if failed is None else failed["column", "check"].rows())]
