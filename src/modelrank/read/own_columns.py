"""The user's own columns of a models table or summary table. They are carried to the output, and never evaluated."""

import logging
import re

import polars as pl
from polars.datatypes import DataTypeClass

from modelrank.core.labels import CANDIDATE, OWN
from modelrank.core.roles import folded
from modelrank.core.text import listed
from modelrank.read.columns.headers import Found
from modelrank.read.formats.table import Table
from modelrank.read.ids.convert import as_text

log = logging.getLogger(__name__)

_ROW_NUMBERS = ("column1", "unnamed:0", "...1")
_STORABLE = (pl.Boolean, pl.String, pl.Float32, pl.Float64, pl.Date, pl.Datetime, pl.Time, pl.Duration, pl.Decimal)


def own_headers(table: Table, found: Found) -> list[str]:
    """Those that play no role. Row numbers that a writer has added are no data of the user's."""
    taken = {*table.index_columns, *(name for names in found.values() for name in names)}
    return [name for name in dict.fromkeys(table.headers) if name not in taken and folded(name) not in _ROW_NUMBERS]


def storable(values: pl.Series) -> pl.Series:
    """A type that Parquet, DuckDB and JSON cannot all hold becomes text."""
    if isinstance(values.dtype, pl.Array):
        values = values.arr.to_list()
    if _is_storable(values.dtype):
        return values
    if values.dtype == pl.Object or values.dtype.is_nested():
        return pl.Series([None if each is None else str(each) for each in values.to_list()], dtype=pl.String)
    return as_text(values)


def own_by_candidate(listed_rows: pl.DataFrame) -> pl.DataFrame:
    """A row for each candidate. Where its rows disagree on a column, none of them is picked."""
    own = [name for name in listed_rows.columns if name.startswith(OWN) and not _is_stray(listed_rows[name])]
    if not own:
        return listed_rows[CANDIDATE].clear()
    rows = listed_rows.select(*CANDIDATE, *own).drop_nulls("model_id")
    if not rows.select(CANDIDATE).is_duplicated().any():
        return rows.unique(CANDIDATE)
    counts = rows.group_by(CANDIDATE).agg(pl.col(own).drop_nulls().n_unique())
    varying = [name for name in own if (counts[name] > 1).any()]
    if varying:
        names = listed(name.removeprefix(OWN) for name in varying)
        log.warning("Not carried, since a candidate has several values in the models table: %s.", names)
    return rows.drop(varying).group_by(CANDIDATE).agg(pl.all().drop_nulls().first())


def _is_stray(column: pl.Series) -> bool:
    """A separator at the end of each line makes a column with no header and no values."""
    return not column.count() and re.fullmatch(r"column\d+", column.name.removeprefix(OWN)) is not None


def _is_storable(dtype: pl.DataType | DataTypeClass) -> bool:
    if isinstance(dtype, pl.List):
        return _is_storable(dtype.inner)
    if isinstance(dtype, pl.Struct):
        return bool(dtype.fields) and all(_is_storable(field.dtype) for field in dtype.fields)
    return dtype in _STORABLE or (dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128))
