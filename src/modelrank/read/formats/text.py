"""Delimited text, as people and spreadsheets save it. Every cell is read as text first, so ids stay as typed."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence

import polars as pl

from modelrank.core.errors import InputError
from modelrank.core.files import File
from modelrank.core.roles import LABEL_ROLES, MODEL_ROLES, NUMBER_ROLES, TOTAL_WORDS
from modelrank.read.formats.delimited import Delimited
from modelrank.read.formats.numbers import NotPlainError, as_numbers, decimal_mark
from modelrank.read.formats.spool import Spool
from modelrank.read.formats.table import Piece, Table
from modelrank.read.ids.labels import ALIKE, lookalikes

_NO_VALUE = ["", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "<NA>"]
_TOTAL = rf"^\s*(?i:{'|'.join(TOTAL_WORDS)})\s*:?\s*$"
_ID_ROLES = ("model_id", "row_id", "by")


class TextTable(Table):
    def __init__(self, file: File, id_headers: Collection[str], spool: Spool) -> None:
        self.name, self._text, self._spool = file.path, Delimited(file, id_headers), spool
        self.headers = self._text.headers

    def load(self, columns: Mapping[str, str]) -> tuple[dict[str, pl.DataType], Sequence[Piece]]:
        roles = {str(self.headers.index(name)): role for name, role in columns.items()}
        numbers = [field for field, role in roles.items() if role in NUMBER_ROLES]
        dtypes: dict[str, pl.DataType] = {}
        try:
            if self._text.separator == ";":  # where 1.500 is as likely a thousand and a half
                raise NotPlainError
            pieces = self._spool.pieces(self._typed(roles, numbers, None, dtypes))
        except NotPlainError:
            mark = decimal_mark((cells.select(numbers) for cells in self._cleaned(roles)), self._place_of)
            pieces = self._spool.pieces(self._typed(roles, numbers, mark, dtypes))
        return {name: dtypes.get(name, pl.String()) for name in columns}, pieces

    def _cleaned(self, roles: Mapping[str, str]) -> Iterator[pl.DataFrame]:
        values = pl.col(field for field, role in roles.items() if role in (*NUMBER_ROLES, *MODEL_ROLES))
        labels = pl.col(field for field, role in roles.items() if role not in (*NUMBER_ROLES, *MODEL_ROLES))
        for cells in self._text.blocks():
            yield cells.with_columns(
                values.str.strip_chars().replace(dict.fromkeys(_NO_VALUE)), labels.replace("", None)
            )

    def _typed(
        self, roles: Mapping[str, str], numbers: list[str], mark: str | None, dtypes: dict[str, pl.DataType]
    ) -> Iterator[pl.DataFrame]:
        """Notes the `dtypes` as it goes. Row ids that are all plain integers count as such, which saves memory."""
        review, are_integers = _Review(roles), {field: True for field, role in roles.items() if role == "row_id"}
        for cells in self._cleaned(roles):
            cells = as_numbers(cells, numbers, mark)
            review.add(cells)
            for field in are_integers:
                are_integers[field] &= cells[field].cast(pl.Int64, strict=False).cast(pl.String).equals(cells[field])
            yield pl.DataFrame({self.headers[int(field)]: cells[field] for field in roles})
        for row, field, problem in review.problems():
            raise InputError(f"{self._place_of(row, field)} {problem}")
        dtypes |= {self.headers[int(field)]: pl.Float64() for field in numbers}
        dtypes |= {self.headers[int(field)]: pl.Int64() for field, is_integer in are_integers.items() if is_integer}

    def _place_of(self, row: int, field: str) -> str:
        return f"{self._text.place_of(row)}: {self.headers[int(field)]}"


class _Review:
    """Looks for what hands and spreadsheets add: a label typed in two ways, and a last row of totals."""

    def __init__(self, roles: Mapping[str, str]) -> None:
        self._roles, self._n_rows, self._n_totals = roles, 0, 0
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
        self._n_rows, self._last = self._n_rows + cells.height, cells.tail(1) if cells.height else self._last

    def problems(self) -> Iterator[tuple[int, str, str]]:
        for field, seen in self._labels.items():
            if seen and (pair := lookalikes((labels := pl.concat(seen))["label"], any_case=False)):
                yield (
                    labels.filter(label=pair[1])["index"][0],
                    field,
                    f"is {pair[1]!a} here, and {pair[0]!a} above. {ALIKE}",
                )
        if self._n_totals == 1 and self._n_rows > 2:
            last = self._last.row(0, named=True)
            lacks_id = any(last[field] is None for field, role in self._roles.items() if role in _ID_ROLES)
            is_sum = any(last[f] and math.isclose(2 * last[f], total, rel_tol=1e-3) for f, total in self._sums.items())
            for label in self._last.select(pl.col(pl.String)):
                if label.str.contains(_TOTAL).any() and (lacks_id or is_sum):
                    yield (
                        self._n_rows - 1,
                        label.name,
                        f"is {label[0]!r}, so this is a totals row. Delete it; if it is data, rename it.",
                    )
