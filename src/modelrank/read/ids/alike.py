"""Brings one column of ids from several tables to one type and spelling, and numbers them."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from modelrank.core.ordering import starts_anew
from modelrank.core.positions import Ints
from modelrank.read.ids.convert import as_key, shared_key_type
from modelrank.read.ids.dates import month_first_tables
from modelrank.read.ids.spelling import MAY_HAVE_ANOTHER_SPELLING, respelled

_TEXT = pl.col("text")
_VALUE = pl.col("value")


def numbered(keys: pl.DataFrame) -> tuple[Ints, Ints]:
    """The first row of each distinct key, and each row's key by that order: b, a, b give [0, 1] and [0, 1, 0]."""
    if not keys.width:
        return np.zeros(1, np.int64), np.zeros(keys.height, np.int64)
    is_anew = starts_anew(keys)
    if 2 * np.count_nonzero(is_anew) < keys.height:  # a row that repeats the one before needs no hashing
        starts = np.flatnonzero(is_anew)
        first_starts, numbers = numbered(keys[starts])
        return starts[first_starts], np.repeat(numbers, np.diff(starts, append=keys.height))
    query = keys.lazy().with_row_index("line").select(pl.col("line").min().over(keys.columns))
    firsts = query.collect(engine="in-memory").to_series().to_numpy()
    is_first = firsts == np.arange(keys.height, dtype=firsts.dtype)
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[firsts]


def in_one_type(parts: Sequence[pl.Series]) -> pl.Series:
    """One after the other. Integers keep a type that all parts share, so that users can join on them."""
    dtype = shared_key_type(part.dtype for part in parts)
    if dtype == pl.Int64 and len({part.dtype for part in parts}) == 1:
        dtype = parts[0].dtype
    return pl.concat([as_key(part.alias("ids"), dtype) for part in parts], rechunk=True)


def spelled_alike(ids: pl.Series, tables: pl.Series, column: str) -> pl.Series:
    """An id stays as typed, unless another table spells its value in another way. Two texts of one table stay two.

    `tables` names the table of each id.
    """
    if ids.dtype != pl.String or tables.n_unique() == 1:
        return ids
    if not ids.unique().str.contains(MAY_HAVE_ANOTHER_SPELLING).any():
        return ids
    rows = pl.DataFrame({"text": ids, "table": tables})
    firsts, numbers = numbered(rows)
    texts = rows[firsts].cast(pl.String)
    is_month_first = texts["table"].is_in(month_first_tables(texts.drop_nulls(), column))
    values = respelled(texts["text"], day_first=False).zip_with(is_month_first, respelled(texts["text"], True))
    is_due = (_TEXT.n_unique().over("value") > 1) | (_VALUE.n_unique().over("text") > 1)
    texts = texts.with_columns(value=values).with_columns(has_namesake=pl.len().over("table", "value") > 1)
    spelled = pl.when(is_due, ~pl.col("has_namesake").any().over("value")).then(_VALUE).otherwise(_TEXT)
    return texts.select(spelled).to_series()[numbers]


def places_among(ids: pl.Series, known: pl.Series, tables: tuple[str, str], column: str) -> pl.Series:
    """Where each id stands among the `known` ones, which are distinct. Null if it is not there in any spelling."""
    firsts, numbers = numbered(ids.to_frame("ids"))
    both = in_one_type([ids[firsts], known])
    places = _places(both, len(firsts))
    if places.has_nulls():
        names = pl.Series(tables)[np.repeat([0, 1], [len(firsts), len(known)])]
        places = _places(spelled_alike(both, names, column), len(firsts))
    return places[numbers]


def _places(both: pl.Series, n_sought: int) -> pl.Series:
    sought = both[:n_sought].to_frame("ids")
    known = both[n_sought:].to_frame("ids").with_row_index("place").unique("ids", keep="first")
    return sought.join(known, on="ids", how="left", nulls_equal=True, maintain_order="left")["place"]
