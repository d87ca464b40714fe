"""Applies the settings that name the table's columns: the SQL conditions of `require`, and `size_by`."""

import difflib
import re
from collections.abc import Sequence

import polars as pl

from modelrank.core.errors import ConfigError
from modelrank.core.published import SELECTION_COLUMNS
from modelrank.core.text import listed

_UNKNOWN_COLUMN = re.compile(r'Referenced (?:column|table) "(.*?)" (?:was )?not found')
_ORDER = "row order"


def meets(conditions: Sequence[str], table: pl.DataFrame) -> pl.Series:
    """Whether each row meets them all. A condition that is null is not met."""
    import duckdb

    is_met = pl.repeat(True, table.height, eager=True)
    with duckdb.connect(config={"enable_external_access": False, "autoload_known_extensions": False}) as connection:
        rows = connection.from_arrow(table.with_row_index(_ORDER).to_arrow())
        for condition in conditions:
            try:
                tested = rows.select(duckdb.SQLExpression(condition).alias("is_met"), duckdb.ColumnExpression(_ORDER))
                found = tested.order(f'"{_ORDER}"').pl()
            except duckdb.Error as error:
                cause = _cause_of(str(error), condition, table)
                raise ConfigError(f"require has the condition {condition!r}, {cause}") from None
            if found.shape != (table.height, 2) or found["is_met"].dtype != pl.Boolean:
                raise ConfigError(f"require has {condition!r}, which is no condition. Write one such as 'n >= 200'.")
            is_met &= found["is_met"].fill_null(False)
    return is_met


def sizes(size_by: str | None, table: pl.DataFrame) -> pl.Series:
    """What `simplest` makes least."""
    if size_by is None:
        found = table.select(pl.coalesce("edf", "n_parameters")).to_series()
        lacking = "Declare n_predictors, or name a column of the models table as size_by."
    else:
        found = _numbers_named(size_by, table)
        lacking = f"Fill in {size_by}, which size_by names."
    if not found.count() and table["rank"].count():
        raise ConfigError(f"choose = simplest needs the candidates' sizes, and none has one. {lacking}")
    return found


def _numbers_named(name: str, table: pl.DataFrame) -> pl.Series:
    column = next((each for each in table if each.name.lower() == name.lower()), None)
    if column is None:
        raise ConfigError(f"size_by is {name!r}, but {_no_such_column(name, table)}")
    if not column.dtype.is_numeric():
        raise ConfigError(f"size_by is {name!r}, which must hold numbers, and has the type {column.dtype}.")
    return column.alias("size").cast(pl.Float64).fill_nan(None)


def _cause_of(error: str, condition: str, table: pl.DataFrame) -> str:
    unknown = _UNKNOWN_COLUMN.search(error)
    if unknown:
        return f"but {_no_such_column(unknown[1], table)}"
    for column in table.select(pl.col(pl.String)):
        no_numbers = column.filter(column.cast(pl.Float64, strict=False).is_null()).drop_nulls()
        if "VARCHAR" in error and column.name in condition and len(no_numbers):
            return f"but {column.name} is text, since it holds {no_numbers[0]!r}, which is not a number."
    return f"which fails: {error}"


def _no_such_column(name: str, table: pl.DataFrame) -> str:
    if name.lower() in SELECTION_COLUMNS:
        return f"{name} may play no part in the choice, since it follows from it or judges it."
    alike = difflib.get_close_matches(name, table.columns, n=3, cutoff=0.75)
    own = [each for each in table.columns if each not in SELECTION_COLUMNS]
    hint = f"Did you mean {listed(alike)}?" if alike else f"Your own columns are {listed(own) or 'none'}."
    return f"there is no column {name!r}. {hint} Columns of your own come from the models table."
