"""The `by` columns of every segment in history. They are read from the labels, so that old selections stay unread."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from modelrank.core.labels import NO_SEGMENT_VALUE, free_name, in_type
from modelrank.core.published import SELECTION_COLUMNS
from modelrank.core.roles import folded
from modelrank.store.history import DamageError, StoredRun

_CODE_WITH_LEADING_ZERO = r"^0\d"


@dataclass(frozen=True)
class _Column:
    name: str
    dtype: pl.DataType


def segment_columns(runs: Sequence[StoredRun], last_seen: pl.DataFrame) -> pl.DataFrame:
    """`last_seen` has each `segment_number`, with the `run_id` and the `segment` under which it was last ranked.

    A column has the name and type of the last run that has it.
    """
    runs_by: dict[tuple[str, ...], list[StoredRun]] = defaultdict(list)
    for run in reversed(runs):
        runs_by[tuple(run.by)].append(run)
    columns: dict[str, _Column] = {}
    parts = []
    for by, alike in runs_by.items():
        keys = _keys(by)
        if not columns.keys() >= set(keys):
            for key, column in zip(keys, _columns_of(alike[0]), strict=True):
                columns.setdefault(key, column)
        segments = last_seen.filter(pl.col("run_id").is_in([run.facts.run_id for run in alike]))
        parts.append(segments.select("segment_number", **dict(zip(keys, _values_in_label(by), strict=True))))
    texts = pl.concat(parts, how="diagonal")
    found = [texts["segment_number"]]
    for key, column in columns.items():
        name = free_name(column.name, [], [earlier.name.lower() for earlier in found])
        found.append(_typed(texts[key], column.dtype).alias(name))
    return pl.DataFrame(found)


def with_free_names(segments: pl.DataFrame, taken: Sequence[str]) -> pl.DataFrame:
    """The same table, with names that can stand beside those that are taken."""
    renamed = segments.clone()
    renamed.columns = [free_name(name, segments.columns, taken) for name in segments.columns]
    return renamed


def _keys(by: Sequence[str]) -> list[str]:
    """What a column is known by in all runs: `Sales Area` and `sales_area` are one, unless a run has both."""
    names = [folded(name) for name in by]
    return [f"by:{name if names.count(name) == 1 else given}" for name, given in zip(names, by, strict=True)]


def _columns_of(run: StoredRun) -> list[_Column]:
    try:
        stored = list(run.column_types("selection").items())
    except DamageError:
        return [_Column(free_name(name, run.by, list(SELECTION_COLUMNS)), pl.String()) for name in run.by]
    return [_Column(name, dtype) for name, dtype in stored[1 : 1 + len(run.by)]]


def _values_in_label(by: Sequence[str]) -> list[pl.Expr]:
    """Undoes `segment_label`: `line=home%2Fcontents/year=%null` has the values `home/contents` and null."""
    pattern = "/".join(f"{pl.escape_regex(name)}=([^/]*)" for name in by)
    escaped = [pl.col("segment").str.extract(f"^{pattern}$", group) for group in range(1, 1 + len(by))]
    return [value.replace(NO_SEGMENT_VALUE, None).str.replace_many({"%25": "%", "%2F": "/"}) for value in escaped]


def _typed(text: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Where the values of earlier runs do not fit the type, numbers become floats, and anything else stays text."""
    if dtype.is_numeric() and text.str.contains(_CODE_WITH_LEADING_ZERO).any():
        return text
    for wanted in [dtype, pl.Float64()] if dtype.is_numeric() else [dtype]:
        values = text.to_frame("text").select(in_type(pl.col("text"), wanted)).to_series()
        if values.null_count() == text.null_count():
            return values
    return text
