"""Applies `require`: SQL conditions on the table's columns."""

from collections.abc import Sequence

import polars as pl

from modelrank.core.errors import ConfigError


def meets(conditions: Sequence[str], table: pl.DataFrame) -> pl.Series:
    """Whether each row meets them all. A condition that is null is not met."""
    import duckdb

    is_met = pl.repeat(True, table.height, eager=True)
    with duckdb.connect(config={"enable_external_access": False, "autoload_known_extensions": False}) as connection:
        rows = connection.from_arrow(table.with_row_index("row order").to_arrow())
        for condition in conditions:
            try:
                tested = rows.select(
                    duckdb.SQLExpression(condition).alias("is_met"), duckdb.SQLExpression('"row order"')
                )
                found = tested.order('"row order"').pl()
            except duckdb.Error as error:
                raise ConfigError(f"require has the condition {condition!r}, which fails: {error}") from None
            if found.shape != (table.height, 2) or found["is_met"].dtype != pl.Boolean:
                raise ConfigError(f"require has {condition!r}, which is no condition. Write one such as 'n >= 200'.")
            is_met &= found["is_met"].fill_null(False)
    return is_met
