"""Delimited text, as people and spreadsheets save it. Every cell is read as text first, so ids stay as typed."""

import csv
import io
from collections.abc import Collection, Iterator, Mapping
from itertools import islice, product

import polars as pl
import pyarrow as pa
import pyarrow.csv

from modelrank.model import limits
from modelrank.model.errors import InputError
from modelrank.model.result import File
from modelrank.model.roles import MODEL_ROLES, NUMBER_ROLES, folded
from modelrank.model.tuning import Tuning
from modelrank.read.numbers import parse_numbers
from modelrank.read.storage import open_file, reading
from modelrank.read.table import FramePart, Table, frame_parts

_LINES_ABOVE_HEADER = 50
_SEPARATORS = ",;\t|"
_NO_VALUE = ["", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "<NA>"]


class TextTable(Table):
    def __init__(self, file: File, id_headers: Collection[str]) -> None:
        self.name = file.path
        limits.TEXT_BYTES.enforce(file.size, file.path)
        with reading(file.path), open_file(file) as stream:
            self._bytes: bytes = stream.read()
        try:
            self._text = self._bytes.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = self._bytes.count(b"\n", 0, error.start) + 1
            raise InputError(f"{file.path}, line {line}: not UTF-8 text. Save it as 'CSV UTF-8'.") from None
        head = enumerate(islice(io.StringIO(self._text, newline=None), _LINES_ABOVE_HEADER + 1), start=1)
        if not (lines := {number: line for number, line in head if line.strip()}):
            raise InputError(f"{file.path} is empty.")
        # The header is the first line that names an id column, which passes over titles and notes.
        self._header_line, self._separator = next(
            (
                (n, mark)
                for n, mark in product(lines, _SEPARATORS)
                if any(folded(c) in id_headers for c in _split(lines[n], mark))
            ),
            (min(lines), max(_SEPARATORS, key=lines[min(lines)].count)),
        )
        header = lines[self._header_line]
        self._is_spaced = header.count(self._separator) == header.count(f"{self._separator} ") > 0
        cells = _split(header, self._separator)
        self.headers = [cell.strip() or f"column{position}" for position, cell in enumerate(cells, start=1)]

    def load(self, columns: Mapping[str, str], tuning: Tuning) -> tuple[dict[str, pl.DataType], list[FramePart]]:
        cells = self._cells()
        text = {name: cells.to_series(self.headers.index(name)).alias(name) for name in columns}
        for name, role in columns.items():
            if role in NUMBER_ROLES or role in MODEL_ROLES:
                text[name] = text[name].str.strip_chars().replace(_NO_VALUE, [None] * len(_NO_VALUE))
            else:
                text[name] = text[name].replace("", None)
                if role in ("model_id", "by"):
                    self._refuse_lookalikes(text[name])
        numbers = [text[name] for name, role in columns.items() if role in NUMBER_ROLES]
        text |= {column.name: column for column in parse_numbers(numbers, self._separator, self._place_of)}
        return frame_parts(pl.DataFrame(text), tuning)

    def _cells(self) -> pl.DataFrame:
        """The rows that hold anything."""
        names = [str(position) for position in range(len(self.headers))]
        with reading(self.name):
            try:
                table = pyarrow.csv.read_csv(
                    pa.BufferReader(self._bytes),
                    pyarrow.csv.ReadOptions(column_names=names, skip_rows=self._header_line - 1, block_size=1 << 24),
                    pyarrow.csv.ParseOptions(
                        delimiter=self._separator,
                        newlines_in_values=True,
                        invalid_row_handler=lambda row: (
                            "error" if row.text.strip(f' \t\r"{self._separator}') else "skip"
                        ),
                    ),
                    pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
                )
            except pa.ArrowInvalid:
                list(self._row_lines())
                raise
        cells = pl.DataFrame(table)[1:]
        # PyArrow lets a quote that is never closed swallow the rows below it.
        if cells.select(pl.any_horizontal(pl.all().str.contains("[\r\n]")).any()).item():
            list(self._row_lines())
        if self._is_spaced:
            cells = cells.select(pl.all().str.strip_chars(" ").str.replace(r'^"(.*)"$', "${1}"))
        return cells.filter(pl.any_horizontal(pl.all().str.contains(r"\S")))

    def _row_lines(self) -> Iterator[int]:
        """The line on which each row starts, from a slow reader that refuses malformed rows."""
        lines = islice(io.StringIO(self._text, newline=""), self._header_line, None)
        reader, line = csv.reader(lines, delimiter=self._separator, strict=True), self._header_line + 1
        try:
            for cells in reader:
                if any(map(str.strip, cells)):
                    if len(cells) != len(self.headers):
                        raise InputError(
                            f"{self.name}, line {line}: {len(cells)} fields, but the header on line "
                            f"{self._header_line} has {len(self.headers)}: {self._separator.join(cells)[:80]!r}. "
                            "Give every row the same fields, and quote a value that holds the separator."
                        )
                    yield line
                line = self._header_line + reader.line_num + 1
        except csv.Error as error:
            raise InputError(f"{self.name}, line {line}: a quote is never closed ({error}).") from None

    def _place_of(self, row: int) -> str:
        return f"{self.name}, line {next(islice(self._row_lines(), row, None))}"

    def _refuse_lookalikes(self, labels: pl.Series) -> None:
        """A stray space, or another encoding of an accent, would silently split one candidate or segment in two."""
        distinct = labels.drop_nulls().unique(maintain_order=True)
        as_seen = distinct.str.normalize("NFC").str.replace_all(r"[\s\u200b\ufeff]+", " ").str.strip_chars()
        odd = distinct.filter(as_seen.is_duplicated() & (as_seen != distinct))
        if len(odd):
            raise InputError(
                f"{self._place_of((labels == odd[0]).arg_true()[0])}: {labels.name} is {odd[0]!a} here, and "
                "elsewhere the same but for spaces or the encoding of an accent. Spell them alike, or rename one."
            )


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True))
