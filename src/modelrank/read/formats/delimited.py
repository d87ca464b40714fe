"""The layout of a delimited text file: its header, its separator, and its cells as text, a batch at a time."""

import csv
import io
from collections.abc import Collection, Iterator, Mapping
from functools import cache
from itertools import chain, islice, product

import polars as pl
import pyarrow as pa
import pyarrow.csv

from modelrank.core import limits
from modelrank.core.errors import InputError
from modelrank.core.files import File
from modelrank.core.roles import folded
from modelrank.read.formats.ahead import read_ahead
from modelrank.read.formats.arrow import lengths_and_bytes
from modelrank.read.formats.escapes import ESCAPED_QUOTE, with_doubled_quotes
from modelrank.read.locate.file_kinds import compression_of
from modelrank.read.locate.storage import open_file, reading

_LINES_ABOVE_HEADER = 50
_SEPARATORS = ",;\t|"
_BATCH_BYTES = 1 << 22
_BATCH_ROWS = 50_000
_LAST_ASCII = 127


class EscapedQuotesError(Exception):
    """The file has turned out to escape its quotes with a backslash. Its batches have to be asked for again."""


class Delimited:
    def __init__(self, file: File, id_headers: Collection[str]) -> None:
        self._file = file
        self._id_headers = id_headers
        self._has_escapes = False
        self._is_quoting_settled = False
        limits.TEXT_BYTES.enforce(file.size, file.path)
        if any(ESCAPED_QUOTE in line for line in self._read_head()):
            self._settle_quoting()

    def _read_head(self) -> Collection[str]:
        """Finds the layout, and gives the lines that showed it."""
        head = enumerate(islice(self._lines(), _LINES_ABOVE_HEADER + 3), start=1)
        lines = {number: line for number, line in head if line.strip()}
        if not lines:
            raise InputError(f"{self._file.path} is empty.")
        self._header_line, self.separator = _header_line_and_separator(lines, self._id_headers)
        header, *rows = (line for number, line in lines.items() if number >= self._header_line)
        self._is_spaced = header.count(self.separator) == header.count(f"{self.separator} ") > 0
        cells = _split(header, self.separator)
        self._has_row_names = _has_row_names(header, rows[:2], self.separator)
        if self._has_row_names:
            cells.insert(0, "")
        self.headers = [cell.strip() or f"column{position}" for position, cell in enumerate(cells, start=1)]
        filled = {place for row in rows for place, cell in enumerate(_split(row, self.separator)) if cell.strip()}
        # A separator at the end of each line makes a column with neither a header nor values.
        self.used_headers = [name for place, name in enumerate(self.headers) if cells[place].strip() or place in filled]
        return lines.values()

    def _settle_quoting(self) -> None:
        r"""A file with \" is standard if it is well-formed as such, as when a quoted path ends in a backslash."""
        self._is_quoting_settled = True
        if not any(ESCAPED_QUOTE in line for line in self._lines()):
            return
        as_standard = self._first_fault()
        if as_standard is None:
            return
        self._has_escapes = True
        self._read_head()
        as_escaped = self._first_fault()
        if as_escaped == as_standard:
            raise InputError(as_standard)
        if as_escaped is not None:
            raise InputError(f"{as_standard} If {ESCAPED_QUOTE} stands for a quote, the fault is this: {as_escaped}")

    def _first_fault(self) -> str | None:
        try:
            header = islice(self._lines(), self._header_line - 1, None)
            next(csv.reader(header, delimiter=self.separator, strict=True))
            self._refuse_malformed_rows()
        except csv.Error as error:
            return f"{self._file.path}, line {self._header_line}: a quote is never closed ({error})."
        except InputError as error:
            return str(error)
        return None

    def _restart_if_escaped(self) -> None:
        if not self._is_quoting_settled:
            self._settle_quoting()
            if self._has_escapes:
                raise EscapedQuotesError

    def batches(self, fast_paths: bool) -> Iterator[pl.DataFrame]:
        """The rows that hold anything. Columns are named by their position.

        With `fast_paths`, the cells are not searched for what their bytes rule out.
        """
        is_compressed = compression_of(self._file.name) is not None
        is_verified = self._has_escapes
        n_bytes = 0
        for batch in self._decoded_slowly() if self._has_escapes else self._decoded():
            if any(map(_has_backslash, batch.columns)):
                self._restart_if_escaped()
            cells = pl.DataFrame(batch)
            if is_compressed:
                n_bytes += int(cells.estimated_size()) + cells.height * cells.width
                limits.TEXT_BYTES.enforce(n_bytes, self._file.path)
            # PyArrow lets a quote that is never closed swallow the rows below it.
            needs_search = not is_verified and (not fast_paths or any(map(_may_hold_line_break, batch.columns)))
            if needs_search and cells.select(pl.any_horizontal(pl.all().str.contains("[\r\n]")).any()).item():
                self._restart_if_escaped()
                self._refuse_malformed_rows()
                is_verified = True
            if self._is_spaced:
                cells = cells.select(pl.all().str.strip_chars(" ").str.replace(r'^"(.*)"$', "${1}"))
            if fast_paths and not self._is_spaced and any(map(_is_surely_filled, batch.columns)):
                yield cells
            else:
                yield cells.filter(pl.any_horizontal(pl.all().str.contains(r"\S")))

    def place_of(self, row: int) -> str:
        line, _ = next(islice(self._rows(), row, None))
        return f"{self._file.path}, line {line}"

    def _decoded_slowly(self) -> Iterator[pa.RecordBatch]:
        """PyArrow's own option for escapes would also drop the backslashes of cells without quotes."""
        rows = (cells for _, cells in self._rows())
        while batch := list(islice(rows, _BATCH_ROWS)):
            columns = enumerate(zip(*batch, strict=True))
            yield pa.record_batch({str(position): pa.array(cells, pa.string()) for position, cells in columns})

    def _decoded(self) -> Iterator[pa.RecordBatch]:
        names = [str(position) for position in range(len(self.headers))]
        # PyArrow refuses a header with nothing below it, so the header is read as a row where it has a row's width.
        reads_header = not self._has_row_names
        skipped = self._header_line - 1 if reads_header else self._header_line
        with reading(self._file.path), self._opened() as stream:
            try:
                batches = pyarrow.csv.open_csv(
                    stream,
                    pyarrow.csv.ReadOptions(
                        column_names=names, skip_rows=skipped, block_size=_BATCH_BYTES, use_threads=False
                    ),
                    _parse_options(self.separator),
                    pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
                )
                for number, batch in enumerate(read_ahead(batches)):
                    yield batch.slice(1) if reads_header and number == 0 else batch
            except pa.ArrowInvalid:
                self._restart_if_escaped()
                self._refuse_malformed_rows()
                raise

    def _refuse_malformed_rows(self) -> None:
        for _ in self._rows():
            pass

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each row's first line and its cells, from a slow reader that says where and how a row is malformed."""
        rows = csv.reader(islice(self._lines(), self._header_line, None), delimiter=self.separator, strict=True)
        line = self._header_line + 1
        try:
            for cells in rows:
                if any(map(str.strip, cells)):
                    self._refuse_ragged(cells, line)
                    yield line, cells
                line = self._header_line + rows.line_num + 1
        except csv.Error as error:
            raise InputError(f"{self._file.path}, line {line}: a quote is never closed ({error}).") from None

    def _refuse_ragged(self, cells: list[str], line: int) -> None:
        if len(cells) != len(self.headers):
            raise InputError(
                f"{self._file.path}, line {line}: {len(cells)} fields, but the header on line {self._header_line} has "
                f"{len(self.headers)}: {self.separator.join(cells)[:80]!r}. Give every row the same fields, quote a "
                "value that holds the separator, and remove notes, totals and R's row names (row.names = FALSE)."
            )

    def _lines(self) -> Iterator[str]:
        return with_doubled_quotes(self._stored_lines()) if self._has_escapes else self._stored_lines()

    def _stored_lines(self) -> Iterator[str]:
        n_characters = 0
        with reading(self._file.path), self._opened() as stream:
            text = io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape", newline="")
            for number, line in enumerate(iter(lambda: text.readline(_BATCH_BYTES), ""), start=1):
                n_characters += len(line)
                limits.TEXT_BYTES.enforce(n_characters, self._file.path)
                try:
                    line.encode()
                except UnicodeError:
                    raise InputError(
                        f"{self._file.path}, line {number}: not UTF-8 text. Save it as 'CSV UTF-8'."
                    ) from None
                yield line

    def _opened(self) -> pa.NativeFile:
        return pa.input_stream(open_file(self._file), compression_of(self._file.name))


def _may_hold_line_break(cells: pa.StringArray) -> bool:
    _, characters = lengths_and_bytes(cells)
    return bool(characters.min(initial=_LAST_ASCII) <= ord("\r"))


def _has_backslash(cells: pa.StringArray) -> bool:
    _, characters = lengths_and_bytes(cells)
    return ord("\\") in characters


def _is_surely_filled(cells: pa.StringArray) -> bool:
    """Whether no cell is empty, and all are ASCII without any white space."""
    lengths, characters = lengths_and_bytes(cells)
    return bool(len(cells) and lengths.all() and characters.min() > ord(" ") and characters.max() <= _LAST_ASCII)


def _header_line_and_separator(lines: Mapping[int, str], id_headers: Collection[str]) -> tuple[int, str]:
    """The header is the first line that names an id column, which passes over titles and notes."""
    for number, separator in chain(product(lines, _SEPARATORS), product(lines, " ")):
        if any(folded(cell) in id_headers for cell in _split(lines[number], separator)):
            return number, separator
    first = min(lines)
    return first, max(_SEPARATORS, key=lines[first].count)


@cache
def _parse_options(separator: str) -> pyarrow.csv.ParseOptions:
    """Kept for good. A reader's thread that let go of the handler last could abort a Python that is exiting."""
    return pyarrow.csv.ParseOptions(
        delimiter=separator,
        newlines_in_values=True,
        invalid_row_handler=lambda row: "error" if row.text.strip(f' \t\r"{separator}') else "skip",
    )


def _split(line: str, separator: str) -> list[str]:
    return next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True))


def _has_row_names(header: str, rows: list[str], separator: str) -> bool:
    """R's write.table gives row names no header. It quotes both, or else the rows are seen to be numbered."""
    cells = [_split(row, separator) for row in rows]
    is_wider = bool(rows) and all(len(row) == len(_split(header, separator)) + 1 for row in cells)
    is_wider = is_wider and not any(row.rstrip("\r\n").endswith(separator) for row in rows)
    is_quoted = all(line.startswith('"') for line in (header, *rows))
    return is_wider and (is_quoted or (separator != "," and [row[0] for row in cells] == ["1", "2"]))
