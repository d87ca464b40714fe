"""Delimited text, as people and spreadsheets save it. Every cell is read as text first, so ids stay as typed."""

import csv
import io
from collections.abc import Collection, Mapping
from itertools import islice

import polars as pl
import pyarrow as pa
import pyarrow.csv

from modelrank import limits
from modelrank.errors import InputError
from modelrank.read.numbers import parse_numbers
from modelrank.read.roles import MODEL_ROLES, NUMBER_ROLES, folded
from modelrank.read.storage import File, reading
from modelrank.read.table import FramePart, Table, frame_parts

_LINES_ABOVE_HEADER = 50
_SEPARATORS = ",;\t|"
_NO_VALUE = ["", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "<NA>"]


class TextTable(Table):
    def __init__(self, file: File, known_headers: Collection[str]) -> None:
        self.name = file.path
        limits.TEXT_BYTES.enforce(file.size, file.path)
        with reading(file.path), file.open() as stream:
            self._bytes: bytes = stream.read()
        try:
            text = self._bytes.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            line = self._bytes.count(b"\n", 0, error.start) + 1
            raise InputError(f"{file.path}, line {line}: not UTF-8 text. Save it as 'CSV UTF-8'.") from None
        lines = list(islice(io.StringIO(text[: 1 << 22], newline=None), _LINES_ABOVE_HEADER + 1))
        if not any(line.strip() for line in lines):
            raise InputError(f"{file.path} is empty.")
        # The header is the line that names the most roles, which passes over titles and notes.
        splits = [_split(line) for line in lines]
        scores = [(sum(folded(cell) in known_headers for cell in cells), any(cells)) for _, cells in splits]
        self._header_line = scores.index(max(scores)) + 1
        self._dialect, cells = splits[self._header_line - 1]
        self.headers = [cell.strip() or f"column{position}" for position, cell in enumerate(cells, start=1)]

    def load(self, columns: Mapping[str, str]) -> tuple[dict[str, pl.DataType], list[FramePart]]:
        cells, lines = self._cells()
        text = {name: cells.to_series(self.headers.index(name)).alias(name) for name in columns}
        for name, role in columns.items():
            if role in NUMBER_ROLES or role in MODEL_ROLES:
                text[name] = text[name].str.strip_chars().replace(_NO_VALUE, [None] * len(_NO_VALUE))
            else:
                text[name] = text[name].replace("", None)
                if role in ("model_id", "by"):
                    self._refuse_lookalikes(text[name], lines)
        numbers = [text[name] for name, role in columns.items() if role in NUMBER_ROLES]
        text |= {column.name: column for column in parse_numbers(numbers, lines, self._dialect.delimiter, self.name)}
        return frame_parts(pl.DataFrame(text))

    def _cells(self) -> tuple[pl.DataFrame, pl.Series]:
        """The rows that hold anything, and their line numbers."""
        blank_lines: list[int] = []
        ragged: list[pyarrow.csv.InvalidRow] = []

        def on_ragged(row: pyarrow.csv.InvalidRow) -> str:
            if row.text.strip(f' \t\r"{self._dialect.delimiter}'):
                ragged.append(row)
                return "error"
            blank_lines.append(row.number)
            return "skip"

        names = [str(position) for position in range(len(self.headers))]
        data = self._bytes if self._bytes.endswith((b"\n", b"\r")) else self._bytes + b"\n"
        with reading(self.name, "Look for a quote that is never closed."):
            try:
                table = pyarrow.csv.read_csv(
                    pa.BufferReader(data + b"\n\n"),  # PyArrow refuses a header with nothing below it
                    pyarrow.csv.ReadOptions(
                        column_names=names, skip_rows=self._header_line, use_threads=False, block_size=1 << 24
                    ),
                    pyarrow.csv.ParseOptions(
                        delimiter=self._dialect.delimiter,
                        newlines_in_values=True,
                        ignore_empty_lines=False,
                        invalid_row_handler=on_ragged,
                    ),
                    pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
                )
            except pa.ArrowInvalid:
                if not ragged:
                    raise
                raise InputError(
                    f"{self.name}, line {ragged[0].number}: {ragged[0].actual_columns} fields, but the header on line "
                    f"{self._header_line} has {len(names)}: {ragged[0].text[:80]!r}. "
                    "Give every row the same fields, and quote a value that holds the separator."
                ) from None
        cells = pl.DataFrame(table)
        first = self._header_line + 1
        lines = pl.int_range(first, first + cells.height + len(blank_lines), eager=True)
        lines = lines.filter(~lines.is_in(blank_lines))
        # A quote left open in the last field swallows the rest of the file, and with it the blank lines added above.
        if cells.height and cells[-1, -1].endswith("\n\n"):
            raise InputError(f"{self.name}, line {lines[-1]}: a quote is never closed.")
        if self._dialect.skipinitialspace:
            cells = cells.select(pl.all().str.strip_chars(" ").str.replace(r'^"(.*)"$', "${1}"))
        filled = cells.select(pl.any_horizontal(pl.all().str.contains(r"\S"))).to_series()
        return cells.filter(filled), lines.filter(filled)

    def _refuse_lookalikes(self, labels: pl.Series, lines: pl.Series) -> None:
        """A stray space, or another encoding of an accent, would silently split one candidate or segment in two."""
        distinct = labels.drop_nulls().unique(maintain_order=True)
        as_seen = distinct.str.normalize("NFC").str.replace_all(r"[\s\u200b\ufeff]+", " ").str.strip_chars()
        odd = distinct.filter(as_seen.is_duplicated() & (as_seen != distinct))
        if len(odd):
            raise InputError(
                f"{self.name}, line {lines.filter(labels == odd[0])[0]}: {labels.name} is {odd[0]!a} here, and "
                "elsewhere the same but for spaces or the encoding of an accent. Spell them alike, or rename one."
            )


def _split(line: str) -> tuple[type[csv.Dialect], list[str]]:
    line = line.rstrip("\n")
    try:
        # The sniffer's search for quotes is quadratic, and the start of a header is enough for it.
        dialect = csv.Sniffer().sniff(line[:1000].replace('"', "").replace("'", ""), _SEPARATORS)
    except csv.Error:
        dialect = csv.excel
    try:
        return dialect, next(csv.reader([line], delimiter=dialect.delimiter, skipinitialspace=True), [])
    except csv.Error:
        return dialect, []
