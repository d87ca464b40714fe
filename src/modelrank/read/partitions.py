"""The columns that hive-partitioned paths keep in their folder names."""

import os
from collections.abc import Callable, Sequence
from urllib.parse import unquote

import polars as pl

from modelrank.core.errors import InputError
from modelrank.core.files import File
from modelrank.core.labels import in_type
from modelrank.read.ids.convert import as_text
from modelrank.read.ids.spelling import respelled

NULL_FOLDER = "__HIVE_DEFAULT_PARTITION__"


def folder_columns(files: Sequence[File]) -> dict[File, dict[str, str | None]]:
    """As text. Folders above the data set say nothing of its rows: those that all files share, up to a plain one."""
    paths = [os.path.normpath(file.path).split("/")[:-1] for file in files]
    shared = os.path.commonprefix(paths)  # noqa: RUF071 - on lists it compares whole folders
    above = max((depth for depth, folder in enumerate(shared) if "=" not in folder), default=0)
    return {
        file: {
            unquote(name): None if value == NULL_FOLDER else unquote(value)
            for name, value in (folder.split("=", 1) for folder in folders[above:] if "=" in folder)
        }
        for file, folders in zip(files, paths, strict=True)
    }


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
