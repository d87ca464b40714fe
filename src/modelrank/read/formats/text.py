"""Delimited text, as people and spreadsheets save it. Every cell is read as text first, so ids stay as typed."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress

import polars as pl

from modelrank.core.errors import InputError
from modelrank.core.files import File
from modelrank.core.roles import LABEL_ROLES, MODEL_ROLES, NUMBER_ROLES, TOTAL_WORDS
from modelrank.read.formats.delimited import Delimited
from modelrank.read.formats.numbers import NO_VALUE, NotPlainError, are_plain_numbers, as_numbers, decimal_mark
from modelrank.read.formats.spool import Spool, SpoolWriter
from modelrank.read.formats.table import Piece, Table
from modelrank.read.ids.labels import ALIKE, lookalikes

_TOTAL = rf"^\s*(?i:{'|'.join(TOTAL_WORDS)})\s*:?\s*$"
_CODE = r"^0\d|^\d{19,}$"  # a number would lose digits
_ID_ROLES = ("model_id", "row_id", "by")


class TextTable(Table):
    def __init__(self, file: File, id_headers: Collection[str], spool: Spool) -> None:
        self.name = file.path
        self._text = Delimited(file, id_headers)
        self._spool = spool
        self.headers = self._text.headers

    def load(self, columns: Mapping[str, str]) -> tuple[dict[str, pl.DataType], Sequence[Piece]]:
        roles = {str(self.headers.index(name)): role for name, role in columns.items()}
        numbers = [field for field, role in roles.items() if role in NUMBER_ROLES]
        if self._text.separator != ";":  # where 1.500 is as likely a thousand and a half
            with suppress(NotPlainError):
                return self._load(roles, numbers, mark=None)
        mark = decimal_mark((cells.select(numbers) for cells in self._cleaned(roles)), self._place_of)
        return self._load(roles, numbers, mark)

    def in_its_type(self, values: pl.Series) -> pl.Series:
        """Numbers and truth values become such. A column with anything else, such as the code 007, stays text."""
        cells = values.alias("cell").str.strip_chars().replace(dict.fromkeys(NO_VALUE))
        if not cells.count() or cells.str.contains(_CODE).any():
            return values
        if _are_plain_integers(cells):
            return cells.cast(pl.Int64)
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

    def _cleaned(self, roles: Mapping[str, str]) -> Iterator[pl.DataFrame]:
        values = pl.col(field for field, role in roles.items() if role in (*NUMBER_ROLES, *MODEL_ROLES))
        labels = pl.col(field for field, role in roles.items() if role not in (*NUMBER_ROLES, *MODEL_ROLES))
        for cells in self._text.batches():
            yield cells.with_columns(
                values.str.strip_chars().replace(dict.fromkeys(NO_VALUE)), labels.replace("", None)
            )

    def _load(
        self, roles: Mapping[str, str], numbers: list[str], mark: str | None
    ) -> tuple[dict[str, pl.DataType], Sequence[Piece]]:
        """Ids and candidates that are all plain integers count as such. That saves memory, and shows a horizon."""
        review = _Review(roles)
        writer = SpoolWriter(self._spool)
        integers = [field for field, role in roles.items() if role in ("row_id", "candidates")]
        numeric_slices = [field for field, role in roles.items() if role == "slices"]
        for text in self._cleaned(roles):
            cells = as_numbers(text, numbers, mark)
            review.add(cells)
            integers = [field for field in integers if _are_plain_integers(text[field])]
            numeric_slices = [field for field in numeric_slices if are_plain_numbers(text[field], mark or ".")]
            writer.add(pl.DataFrame({self._header(field): cells[field] for field in roles}))
        for row, field, problem in review.problems():
            raise InputError(f"{self._place_of(row, field)} {problem}")
        dtypes: dict[str, pl.DataType] = {self._header(field): pl.String() for field in roles}
        dtypes |= {self._header(field): pl.Float64() for field in (*numbers, *numeric_slices)}
        dtypes |= {self._header(field): pl.Int64() for field in integers}
        return dtypes, writer.finish()

    def _header(self, field: str) -> str:
        return self.headers[int(field)]

    def _place_of(self, row: int, field: str) -> str:
        return f"{self._text.place_of(row)}: {self._header(field)}"


def _are_plain_integers(cells: pl.Series) -> bool:
    return cells.cast(pl.Int64, strict=False).cast(pl.String).equals(cells)


class _Review:
    """Looks for what hands and spreadsheets add: a label typed in two ways, and a last row of totals."""

    def __init__(self, roles: Mapping[str, str]) -> None:
        self._roles = roles
        self._n_rows = 0
        self._n_totals = 0
        self._labels: dict[str, list[pl.DataFrame]] = {f: [] for f, role in roles.items() if role in LABEL_ROLES}
        self._sums = {field: 0.0 for field, role in roles.items() if role in NUMBER_ROLES and role not in MODEL_ROLES}
        self._last = pl.DataFrame()

    def add(self, cells: pl.DataFrame) -> None:
        for field, seen in self._labels.items():
            seen.append(
                cells.select(label=field)
                .with_row_index(offset=self._n_rows)
                .unique("label", keep="first", maintain_order=True)
            )
        self._sums = {field: total + float(cells[field].sum()) for field, total in self._sums.items()}
        self._n_totals += cells.select(pl.any_horizontal(False, pl.col(pl.String).str.contains(_TOTAL)).sum()).item()
        self._n_rows += cells.height
        if cells.height:
            self._last = cells.tail(1)

    def problems(self) -> Iterator[tuple[int, str, str]]:
        """Each as its row, its field and its wording."""
        if self._n_rows:
            yield from self._lookalikes()
            yield from self._totals_row()

    def _lookalikes(self) -> Iterator[tuple[int, str, str]]:
        for field, seen in self._labels.items():
            labels = pl.concat(seen)
            if pair := lookalikes(labels["label"], any_case=False):
                earlier, later = pair
                row = labels.filter(label=later)["index"][0]
                yield row, field, f"is {later!a} here, and {earlier!a} above. {ALIKE}"

    def _totals_row(self) -> Iterator[tuple[int, str, str]]:
        if self._n_totals != 1 or self._n_rows <= 2:
            return
        last = self._last.row(0, named=True)
        lacks_id = any(last[field] is None for field, role in self._roles.items() if role in _ID_ROLES)
        # A total is half of the sum of its column, since that counts the total too.
        is_sum = any(last[f] and math.isclose(2 * last[f], total, rel_tol=1e-3) for f, total in self._sums.items())
        for label in self._last.select(pl.col(pl.String)):
            if label.str.contains(_TOTAL).any() and (lacks_id or is_sum):
                problem = f"is {label[0]!r}, so this is a totals row. Delete it; if it is data, rename it."
                yield self._n_rows - 1, label.name, problem
