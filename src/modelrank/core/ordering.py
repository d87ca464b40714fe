"""Puts tables of many rows and columns in order, and beside each other, with as few copies as may be."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import polars as pl
from polars.dataframe.group_by import GroupBy

from modelrank.core.positions import Ints, Mask

_TALL = 10_000
_DIFFERS = pl.any_horizontal(pl.all().ne_missing(pl.all().shift()))
_PLAIN = pl.col(pl.Boolean, pl.Int8, pl.Int64, pl.Float64, pl.String)


def text_ranks(texts: pl.Series) -> Ints:
    """Each text's place among the distinct ones, with null first. b, a, b give 2, 1, 2, since 0 is kept for null."""
    if (texts == texts[:1]).sum() == len(texts):
        return np.ones(len(texts), dtype=np.int64)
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
    """A left join on the unique `keys` of `other`. Tables that are in one order, as most are, need none."""
    if other.width == len(keys):
        return table
    added = other[[name for name in other.columns if name not in keys]]
    if other.is_empty():
        return with_nulls(table, added)
    own_keys = table[keys]
    if own_keys.equals(other[keys]):
        return abreast(table, added)
    is_first = starts_anew(own_keys)
    if is_first.sum() == other.height and own_keys[np.flatnonzero(is_first)].equals(other[keys]):
        rows = pl.Series(np.cumsum(is_first, dtype=np.uint32) - 1)
        return abreast(table, with_constants(added, table.height)[rows])
    return table.join(other, on=keys, how="left", maintain_order="left")


def starts_anew(keys: pl.DataFrame) -> Mask:
    """For each row, whether it differs from the one before. The first does."""
    is_first = keys.select_seq(_DIFFERS).to_series().to_numpy(writable=True)
    is_first[:1] = True
    return is_first


def by_stretch(table: pl.DataFrame, keys: list[str]) -> GroupBy:
    """Groups rows that have equal keys and follow one another, without hashing the keys."""
    numbers = pl.Series(starts_anew(table[keys]).cumsum()).set_sorted()
    return table.group_by(stretch=numbers, maintain_order=True)


def without_repeats(table: pl.DataFrame) -> pl.DataFrame:
    """Of rows that follow one another."""
    return where(table, pl.Series(starts_anew(table)))


def with_constants(table: pl.DataFrame, height: int | None = None) -> pl.DataFrame:
    """Holds each column that has one value as a constant, which takes no memory and is never copied.

    That pays for a tall table, or for one that is to be repeated to such a `height`.
    """
    if (height or table.height) < _TALL:
        return table
    has_one_value = table.select(_PLAIN.eq_missing(_PLAIN.first()).all())
    return table.with_columns_seq(pl.first(column.name) for column in has_one_value if column.item())


def with_nulls(table: pl.DataFrame, like: pl.DataFrame) -> pl.DataFrame:
    """With the columns of the other table, all null. As constants they take no memory."""
    return table.with_columns_seq(_nulls(tuple(like.columns), tuple(like.dtypes)))


@lru_cache(maxsize=64)
def _nulls(names: tuple[str, ...], dtypes: tuple[pl.DataType, ...]) -> list[pl.Expr]:
    return [pl.lit(None, dtype).alias(name) for name, dtype in zip(names, dtypes, strict=True)]
