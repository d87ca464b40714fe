"""What every kind of input offers: headers first, then pieces that can be read on their own."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from modelrank.core.positions import Rows, taken
from modelrank.core.roles import VALUE_ROLES, folded
from modelrank.read.columns.headers import Headers

ALL_ROWS = slice(None)


@dataclass(frozen=True)
class Column:
    """A decoded column. With `codes` it is still dictionary-encoded, and `values` is the dictionary."""

    values: pl.Series
    codes: NDArray[np.integer] | None = None

    def at(self, rows: Rows) -> pl.Series:
        # Indexing calls Rust directly. Most Series methods, gather among them, run a query, which is slow per batch.
        if self.codes is None:
            return self.values[rows]
        return self.values[taken(self.codes, rows).astype(np.uint32)]

    def changes(self) -> NDArray[np.bool_]:
        """For each row but the first, whether it is stored otherwise than the one before."""
        values = self.values
        if self.codes is None and (values.has_nulls() or not values.dtype.is_integer() or values.dtype == pl.Int128):
            return values[1:].ne_missing(values[:-1]).to_numpy()
        numbers = values.to_numpy() if self.codes is None else self.codes
        if not numbers.strides[0]:  # one value, which is broadcast
            return np.zeros(len(numbers) - 1, dtype=bool)
        return np.asarray(numbers[1:] != numbers[:-1])

    def starts(self) -> NDArray[np.intp]:
        """The first row, and each that is stored otherwise than the one before: a, a, b, a gives 0, 2, 3."""
        return np.flatnonzero(np.append(True, self.changes()))


class Handles(ExitStack):
    """Keeps the file that was read last open, since the next piece is usually in it."""

    key: Hashable = None
    handle: Any = None


@dataclass(frozen=True, slots=True)
class Piece(ABC):
    """Some rows of a table. Pieces of files are small to pickle."""

    n_rows: int

    @abstractmethod
    def read(self, columns: Collection[str], handles: Handles) -> dict[str, Column]: ...

    @property
    def n_parts(self) -> int:
        """Of those that can be decoded on their own."""
        return 1

    def around(self, start: int, stop: int) -> tuple[Self, int]:
        """The fewest parts that hold these rows, and the row at which they start."""
        return self, 0

    def stored_form(self, columns: Sequence[str], handles: Handles) -> Iterator[object]:
        """Items, the cheap ones first, that are all equal for two pieces only if those columns are."""
        yield object()


class Table(ABC):
    name: str
    headers: list[str]
    folder_columns: Mapping[str, str | None] = {}
    index_columns: Sequence[str] = ()
    """Columns that hold a pandas index."""
    frequencies: Mapping[str, str | None] = {}
    """Of the loaded columns that hold pandas periods."""
    has_range_index = False
    """Whether pandas numbered the rows by position, which identifies nothing."""

    def header_names(self) -> list[str]:
        """The stored columns, and those in folder names. A folder is a label and never a value: `y=2024` is a year."""
        taken = {*map(folded, self.headers), *map(folded, VALUE_ROLES)}
        return self.headers + [name for name in self.folder_columns if folded(name) not in taken]

    def all_headers(self) -> Headers:
        return Headers(self.name, self.header_names())

    def in_its_type(self, values: pl.Series) -> pl.Series:
        """A column that plays no role, as a reader of this format would take it."""
        return values

    @abstractmethod
    def load(self, columns: Mapping[str, str]) -> tuple[dict[str, pl.DataType], Sequence[Piece]]:
        """The types and pieces of the given stored columns. `columns` maps each to its role."""


@dataclass(frozen=True)
class FramePiece(Piece):
    frame: pl.DataFrame

    def read(self, columns: Collection[str], handles: Handles) -> dict[str, Column]:
        # Polars takes a name such as ^a$ for a pattern, even in a method of a Series.
        return {name: Column(self.frame.get_column(name).alias("values")) for name in columns}
