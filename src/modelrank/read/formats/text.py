"""Delimited text, as people and spreadsheets save it. Every cell is read as text first, so ids stay as typed."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

import numpy as np
import polars as pl

from modelrank.core.errors import InputError
from modelrank.core.files import File
from modelrank.core.positions import Ints
from modelrank.core.roles import LABEL_ROLES, MODEL_ROLES, NUMBER_ROLES, TOTAL_WORDS, folded
from modelrank.read.formats.ahead import read_ahead
from modelrank.read.formats.delimited import Delimited, EscapedQuotesError
from modelrank.read.formats.numbers import (
    NO_VALUE,
    NotPlainError,
    are_plain_numbers,
    as_bare_numbers,
    as_numbers,
    decimal_mark,
    evident_mark,
)
from modelrank.read.formats.spool import Spool, SpoolWriter
from modelrank.read.formats.table import Column, Piece, Table
from modelrank.read.ids.labels import ALIKE, lookalikes

_TOTAL = rf"^\s*(?i:{'|'.join(TOTAL_WORDS)})\s*:?\s*$"
_CODE = r"^0\d|^\d{19,}$"  # a number would lose digits
_ID_ROLES = ("model_id", "row_id", "by")
_SAMPLED_ROWS = 1000


class TextTable(Table):
    def __init__(self, file: File, id_headers: Collection[str], by: Collection[str], spool: Spool) -> None:
        self.name = file.path
        self._text = Delimited(file, id_headers)
        self._spool = spool
        self._fast_paths = spool.tuning.fast_paths
        self._by = {folded(name).strip("()") for name in by}
        self.headers = self._text.used_headers

    def load(self, columns: Mapping[str, str]) -> tuple[dict[str, pl.DataType], Sequence[Piece]]:
        roles = {str(self._text.headers.index(name)): role for name, role in columns.items()}
        with suppress(EscapedQuotesError):
            return self._load_with_its_mark(roles)
        return self._load_with_its_mark(roles)

    def _load_with_its_mark(self, roles: Mapping[str, str]) -> tuple[dict[str, pl.DataType], Sequence[Piece]]:
        numbers = [field for field, role in roles.items() if role in NUMBER_ROLES]
        if self._text.separator != ";":  # where 1.500 is as likely a thousand and a half
            with suppress(NotPlainError):
                return self._load(roles, numbers, mark=None)
        sample = next(self._number_cells(roles, numbers), pl.DataFrame()).head(_SAMPLED_ROWS)
        if self._fast_paths and (mark := evident_mark(sample)):
            with suppress(NotPlainError):
                return self._load(roles, numbers, mark)
        return self._load(roles, numbers, decimal_mark(self._number_cells(roles, numbers), self._place_of))

    def in_its_type(self, values: pl.Series) -> pl.Series:
        """Numbers and truth values become such. A column with anything else, such as the code 007, stays text."""
        cells = values.alias("cell").str.strip_chars().replace(dict.fromkeys(NO_VALUE))
        if not cells.count() or cells.str.contains(_CODE).any():
            return values
        if (integers := _as_plain_integers(cells)) is not None:
            return integers
        if cells.str.contains("^(?i:true|false)$").all():
            return cells.str.to_lowercase() == "true"
        if self._text.separator != ";":
            with suppress(NotPlainError):
                return as_numbers(cells.to_frame(), ["cell"], mark=None).to_series()
        try:
            mark = decimal_mark([cells.to_frame()], lambda *_: self.name)
        except InputError:
            return values
        return as_numbers(cells.to_frame(), ["cell"], mark).to_series()

    def _number_cells(self, roles: Mapping[str, str], numbers: list[str]) -> Iterator[pl.DataFrame]:
        return (_cleaned(text, roles).select(numbers) for text in self._text.batches(self._fast_paths))

    def _parsed(
        self, roles: Mapping[str, str], numbers: list[str], mark: str | None
    ) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
        """Each batch as cleaned text, and with its numbers read."""
        for text in self._text.batches(self._fast_paths):
            bare = _bare_columns(text, numbers, mark) if self._fast_paths else {}
            cleaned = _cleaned(text, {field: role for field, role in roles.items() if field not in bare})
            others = [field for field in numbers if field not in bare]
            yield cleaned, as_numbers(cleaned.with_columns(bare.values()), others, mark)

    def _load(
        self, roles: Mapping[str, str], numbers: list[str], mark: str | None
    ) -> tuple[dict[str, pl.DataType], Sequence[Piece]]:
        """Ids and candidates that are all plain integers count as such. That saves memory, and shows a horizon."""
        review = _Review(roles)
        writer = SpoolWriter(self._spool)
        integers = [field for field, role in roles.items() if role in ("row_id", "candidates")]
        empty = [field for field, role in roles.items() if role == "candidates"]
        numeric_slices = [field for field, role in roles.items() if role == "slices"]
        for text, cells in read_ahead(self._parsed(roles, numbers, mark)):
            review.add(cells)
            whole = {field: found for field in integers if (found := _as_plain_integers(text[field])) is not None}
            integers = list(whole)
            empty = [field for field in empty if not cells[field].count()]
            numeric_slices = [field for field in numeric_slices if are_plain_numbers(text[field], mark or ".")]
            kept = {field: cells[field] for field in roles}
            kept |= {field: whole[field] for field in whole if self._may_be_kept_whole(field, roles[field])}
            writer.add(pl.DataFrame({self._header(field): values for field, values in kept.items()}))
        for row, field, problem in review.problems(cells for _, cells in self._parsed(roles, numbers, mark)):
            raise InputError(f"{self._place_of(row, field)} {problem}")
        dtypes: dict[str, pl.DataType] = {self._header(field): pl.String() for field in roles}
        dtypes |= {self._header(field): pl.Float64() for field in (*numbers, *numeric_slices)}
        dtypes |= {self._header(field): pl.Int64() for field in integers}
        dtypes |= {self._header(field): pl.Null() for field in empty}
        return dtypes, writer.finish()

    def _may_be_kept_whole(self, field: str, role: str) -> bool:
        """Plain integers give back their text, should a later id be none. A segment's type bears on its spelling."""
        return self._fast_paths and role == "row_id" and folded(self._header(field)).strip("()") not in self._by

    def _header(self, field: str) -> str:
        return self._text.headers[int(field)]

    def _place_of(self, row: int, field: str) -> str:
        return f"{self._text.place_of(row)}: {self._header(field)}"


def _bare_columns(text: pl.DataFrame, fields: list[str], mark: str | None) -> dict[str, pl.Series]:
    """The numbers of those columns that need no cleaning."""
    numbers = {field: as_bare_numbers(text[field], mark) for field in fields}
    return {field: values for field, values in numbers.items() if values is not None}


def _cleaned(text: pl.DataFrame, roles: Mapping[str, str]) -> pl.DataFrame:
    """Null for an empty label, and for a value that is missing."""
    values = [field for field, role in roles.items() if role in (*NUMBER_ROLES, *MODEL_ROLES)]
    with_gaps = [field for field in roles if field not in values and (text[field] == "").any()]
    return text.with_columns(
        pl.col(values).str.strip_chars().replace(dict.fromkeys(NO_VALUE)), pl.col(with_gaps).replace("", None)
    )


def _as_plain_integers(cells: pl.Series) -> pl.Series | None:
    """None unless each is written just as its integer is: 7, but not 007, +7 or 7.0."""
    integers = cells.cast(pl.Int64, strict=False)
    if integers.null_count() > cells.null_count():
        return None
    # Any other spelling is longer.
    return integers if cells.str.len_bytes().sum() == _length_as_text(integers.drop_nulls().to_numpy()) else None


def _length_as_text(integers: Ints) -> int:
    """Of all together. [7, -12, 100] gives 7."""
    length = len(integers) + np.count_nonzero(integers < 0)
    sizes = np.abs(integers).view(np.uint64)
    for n_digits in range(1, len(str(sizes.max(initial=0)))):
        length += np.count_nonzero(sizes >= np.uint64(10**n_digits))
    return int(length)


class _Review:
    """Looks for what hands and spreadsheets add: a label typed in two ways, and a last row of totals."""

    def __init__(self, roles: Mapping[str, str]) -> None:
        self._roles = roles
        self._n_rows = 0
        self._labels: dict[str, list[pl.DataFrame]] = {f: [] for f, role in roles.items() if role in LABEL_ROLES}
        self._sums = {field: 0.0 for field, role in roles.items() if role in NUMBER_ROLES and role not in MODEL_ROLES}
        self._last = pl.DataFrame()

    def add(self, cells: pl.DataFrame) -> None:
        if cells.is_empty():
            return
        for field, seen in self._labels.items():
            starts = Column(cells[field]).starts()
            firsts = starts[cells[field][starts].arg_unique().to_numpy()]
            labels = pl.DataFrame({"label": cells[field][firsts], "index": self._n_rows + firsts})
            seen.append(pl.DataFrame(labels.to_arrow()))  # a copy, which lets the batch's text go
        self._sums = {field: total + float(cells[field].sum()) for field, total in self._sums.items()}
        self._n_rows += cells.height
        self._last = cells.tail(1)

    def problems(self, again: Iterable[pl.DataFrame]) -> Iterator[tuple[int, str, str]]:
        """Each as its row, its field and its wording. The batches are read `again` only if the last row is in doubt."""
        if self._n_rows:
            yield from self._lookalikes()
            yield from self._totals_row(again)

    def _lookalikes(self) -> Iterator[tuple[int, str, str]]:
        for field, seen in self._labels.items():
            labels = pl.concat(seen)
            if pair := lookalikes(labels["label"], any_case=False):
                earlier, later = pair
                row = labels.filter(label=later)["index"][0]
                yield row, field, f"is {later!a} here, and {earlier!a} above. {ALIKE}"

    def _totals_row(self, again: Iterable[pl.DataFrame]) -> Iterator[tuple[int, str, str]]:
        if self._n_rows <= 2:
            return
        last = self._last.row(0, named=True)
        lacks_id = any(last[field] is None for field, role in self._roles.items() if role in _ID_ROLES)
        # A total is half of the sum of its column, since that counts the total too.
        is_sum = any(last[f] and math.isclose(2 * last[f], total, rel_tol=1e-3) for f, total in self._sums.items())
        if not (lacks_id or is_sum):
            return
        totals = [label for label in self._last.select(pl.col(pl.String)) if label.str.contains(_TOTAL).any()]
        if totals and sum(map(_count_totals, again)) == 1:
            problem = f"is {totals[0][0]!r}, so this is a totals row. Delete it; if it is data, rename it."
            yield self._n_rows - 1, totals[0].name, problem


def _count_totals(cells: pl.DataFrame) -> int:
    """The rows on which some text is a word for a total."""
    return int(cells.select(pl.any_horizontal(pl.col(pl.String).str.contains(_TOTAL)).sum()).item())
