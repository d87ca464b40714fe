"""Loads a table's columns: the stored ones, those that its folders name, and where each row comes from."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from modelrank.core.errors import InputError
from modelrank.core.labels import in_type
from modelrank.core.positions import Ints, per_row, starts_of
from modelrank.core.roles import LABEL_ROLES, POSITION, TABLE_NAME, folded
from modelrank.read.formats.bundles import Bundle
from modelrank.read.formats.table import Column, Handles, Piece, Table
from modelrank.read.ids.convert import as_text
from modelrank.read.ids.spelling import respelled


@dataclass(frozen=True)
class LoadedPiece(Piece):
    """A piece with the columns that are not stored in it. Only a bundle's piece has several tables."""

    stored: Piece
    stored_columns: frozenset[str]
    table_names: Sequence[str]
    sizes: Ints
    """The rows of each table."""
    in_folders: Mapping[str, Sequence[str | None]]
    """A column's value for each table."""
    first_position: int

    def read(self, columns: Collection[str], handles: Handles) -> dict[str, Column]:
        found = self.stored.read([name for name in columns if name in self.stored_columns], handles)
        for name in columns:
            if name == POSITION:
                found[name] = Column(pl.Series(self.first_position + np.arange(self.n_rows)))
            elif name == TABLE_NAME:
                found[name] = self._by_table(self.table_names)
            elif name not in self.stored_columns:
                found[name] = self._by_table(self.in_folders[name])
            elif name in self.in_folders:
                self._refuse_conflict(name, found[name])
        return found

    @property
    def n_parts(self) -> int:
        return self.stored.n_parts

    def around(self, start: int, stop: int) -> tuple[Self, int]:
        stored, first_row = self.stored.around(start, stop)
        if stored.n_rows == self.n_rows:
            return self, 0
        part = replace(self, n_rows=stored.n_rows, stored=stored, sizes=np.array([stored.n_rows]))
        return replace(part, first_position=self.first_position + first_row), first_row

    def stored_form(self, columns: Sequence[str], handles: Handles) -> Iterator[object]:
        yield [self.in_folders.get(name) for name in columns]
        yield self.first_position if POSITION in columns else None
        yield from self.stored.stored_form([name for name in columns if name in self.stored_columns], handles)

    def _by_table(self, values: Sequence[str | None]) -> Column:
        codes = per_row(np.arange(len(values), dtype=np.uint32), self.sizes)
        return Column(pl.Series(values, dtype=pl.String), codes)

    def _refuse_conflict(self, name: str, stored: Column) -> None:
        """A file and its folder may both hold a label. Each row at which either changes is looked at."""
        rows = np.union1d(starts_of(self.sizes), np.flatnonzero(stored.changes()) + 1)
        in_file = stored.at(rows)
        in_folder = self._by_table(self.in_folders[name]).at(rows)
        for row in _conflicts(in_file, in_folder):
            where = self._by_table(self.table_names).at(rows)[row]
            raise InputError(
                f"{where}: its folder says {name} is {in_folder[row]!r}, but the file says {as_text(in_file)[row]!r}. "
                "Move the file, or correct the column."
            )


def load_columns(
    table: Table, roles: Mapping[str, str], first_position: int = 0
) -> tuple[dict[str, pl.DataType], list[LoadedPiece]]:
    """The types of the columns that `roles` maps to their roles, and the pieces from which they can be read."""
    stored = {name: role for name, role in roles.items() if name in table.headers}
    stored_types, stored_pieces = table.load(stored) if stored else ({}, [])
    dtypes = {name: pl.Int64() if name == POSITION else pl.String() for name in roles} | stored_types
    members: Sequence[Table] = table.tables if isinstance(table, Bundle) else [table]
    in_folders = _folder_values(members, [name for name in roles if name not in stored or roles[name] in LABEL_ROLES])
    table_names = [member.name for member in members]
    pieces = []
    for piece in stored_pieces:
        sizes = [member.n_rows for member in table.tables] if isinstance(table, Bundle) else [piece.n_rows]
        pieces.append(
            LoadedPiece(
                piece.n_rows, piece, frozenset(stored), table_names, np.array(sizes), in_folders, first_position
            )
        )
        first_position += piece.n_rows
    return dtypes, pieces


def _folder_values(tables: Sequence[Table], columns: Sequence[str]) -> dict[str, list[str | None]]:
    folders = {folded(name): name for name in tables[0].folder_columns}
    return {
        name: [table.folder_columns[folders[folded(name)]] for table in tables]
        for name in columns
        if folded(name) in folders
    }


def _conflicts(in_file: pl.Series, in_folder: pl.Series) -> pl.Series:
    """The rows on which the two mean different values. `month=01` is a stored 1, and `year=FY24` is no number."""
    if in_file.dtype.is_numeric() or in_file.dtype in (pl.Boolean, pl.Date):
        plain = pl.col("text").str.to_lowercase().str.replace(r"\.0+$", "")
        in_folder = in_folder.to_frame("text").select(in_type(plain, in_file.dtype)).to_series()
    elif in_file.dtype.is_temporal():
        return pl.Series(dtype=pl.UInt32)  # a folder need not give a time's zone
    stored = as_text(in_file)
    named = as_text(in_folder)
    rows = (stored != named).arg_true()
    if rows.is_empty():
        return rows
    return rows.filter(respelled(stored[rows], day_first=True) != respelled(named[rows], day_first=True))
