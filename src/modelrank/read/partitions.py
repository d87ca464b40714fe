"""Checks that a file and its folder agree on a label that both hold."""

from collections.abc import Callable

import polars as pl

from modelrank.core.errors import InputError
from modelrank.core.labels import in_type
from modelrank.read.ids.convert import as_text
from modelrank.read.ids.spelling import respelled


def refuse_conflict(stored: pl.Series, said: pl.Series, column: str, file_of: Callable[[int], str]) -> None:
    """Where a file and its folder both hold a label. `month=01` is a stored 1, and `year=FY24` is no number at all."""
    if stored.dtype.is_numeric() or stored.dtype in (pl.Boolean, pl.Date):
        plain = pl.col("said").str.to_lowercase().str.replace(r"\.0+$", "")
        meant = said.to_frame("said").select(in_type(plain, stored.dtype)).to_series()
    elif stored.dtype.is_temporal():
        return  # a folder need not give a time's zone
    else:
        meant = said
    own, meant = as_text(stored), as_text(meant)
    if len(rows := (own != meant).arg_true()):
        for row in rows.filter(respelled(own[rows], True) != respelled(meant[rows], True)):
            raise InputError(
                f"{file_of(row)}: its folder says {column} is {said[row]!r}, but the file says {own[row]!r}. "
                "Move the file, or correct the column."
            )
