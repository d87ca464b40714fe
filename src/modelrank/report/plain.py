"""Frames as the plain lists that the page's script reads."""

from typing import Any

import polars as pl

from modelrank.core.text import printable

BySegment = dict[str, Any]


def lists(frame: pl.DataFrame, *columns: str, digits: int = 5, key: str = "segment") -> BySegment:
    """For each value of the key, a list of each column."""
    grouped = frame.group_by(key, maintain_order=True).agg(*columns)
    return {row[key]: {name: plain(row[name], digits) for name in columns} for row in grouped.iter_rows(named=True)}


def plain(value: object, digits: int) -> object:
    """Few digits keep the page small, and JSON has no infinity."""
    if isinstance(value, float):
        rounded = float(f"{value:.{digits}g}")
        if not abs(rounded) < 1e300:
            return None
        return int(rounded) if rounded.is_integer() and abs(rounded) < 1e9 else rounded
    if isinstance(value, list):
        return [plain(each, digits) for each in value]
    return printable(value) if isinstance(value, str) else value
