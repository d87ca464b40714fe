"""Puts tables of many rows and columns in order, and beside each other, with as few copies as may be."""

from collections.abc import Sequence
from functools import lru_cache

import polars as pl

from modelrank.core.positions import Ints


def text_ranks(texts: pl.Series) -> Ints:
    """Each text's place among the distinct ones, with null first. b, a, b give 2, 1, 2, since 0 is kept for null."""
    in_order = texts.drop_nulls().unique().sort()
    ranks: Ints = texts.cast(pl.Enum(in_order)).to_physical().cast(pl.Int64).fill_null(-1).to_numpy() + 1
    return ranks


def in_order_of(table: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """Nulls come last, and rows with equal keys keep their order."""
    return rows_at(table, table.select_seq(pl.arg_sort_by(keys, nulls_last=True, maintain_order=True)).to_series())


def rows_at(table: pl.DataFrame, order: pl.Series) -> pl.DataFrame:
    """`order` has each row once. Polars would copy every column, even if no row moves."""
    if order.is_sorted():
        return table
    return table[order]


def where(table: pl.DataFrame, holds: pl.Expr | pl.Series) -> pl.DataFrame:
    """A filter for a table of many columns. Polars would visit each, even if all rows or none are kept."""
    if table.is_empty():
        return table
    is_kept = holds if isinstance(holds, pl.Series) else table.select_seq(holds).to_series()
    if not is_kept.any():
        return table.clear()
    return table if is_kept.sum() == table.height else table.filter(is_kept)


def abreast(*tables: pl.DataFrame) -> pl.DataFrame:
    """Of equal height. `hstack` would spell out the constants of those that it adds."""
    return pl.concat(tables, how="horizontal_extend")


def beside(table: pl.DataFrame, other: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """A left join on the unique `keys` of `other`. Tables that are row for row already, as most are, need none."""
    if other.width == len(keys):
        return table
    added = other[[name for name in other.columns if name not in keys]]
    if other.is_empty():
        return table.with_columns_seq(_nulls(tuple(added.columns), tuple(added.dtypes)))
    if table[keys].equals(other[keys]):
        return abreast(table, added)
    return table.join(other, on=keys, how="left", maintain_order="left")


@lru_cache(maxsize=64)
def _nulls(names: tuple[str, ...], dtypes: tuple[pl.DataType, ...]) -> list[pl.Expr]:
    return [pl.lit(None, dtype).alias(name) for name, dtype in zip(names, dtypes, strict=True)]
