"""Numbers typed as text. One file has one decimal mark, and a value that could mean two things is refused."""

from collections import Counter
from collections.abc import Callable, Iterable

import polars as pl

from modelrank.core.errors import InputError

NO_VALUE = ["", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "<NA>"]
_NOT_FINITE = r"(?i:nan|inf|infinity)"
_OTHER_GROUP_MARKS = "[ '’\u00a0\u202f]"


class NotPlainError(Exception):
    """Some number is not written in the way that was tried, so the file's decimal mark has to be found."""


def as_numbers(cells: pl.DataFrame, columns: list[str], mark: str | None) -> pl.DataFrame:
    if mark is not None:
        numbers = cells.with_columns(_parsed(column, mark) for column in columns)
        if any(numbers[column].null_count() > cells[column].null_count() for column in columns):
            raise NotPlainError
        return numbers
    try:
        return cells.cast(dict.fromkeys(columns, pl.Float64))
    except pl.exceptions.InvalidOperationError:
        raise NotPlainError from None


def as_bare_numbers(cells: pl.Series, mark: str | None) -> pl.Series | None:
    """None unless every cell is a number as it stands: not padded, not missing, and without thousands or a percent."""
    if mark is not None:
        if not cells.str.contains(rf"^-?[0-9]+(?:[{mark}][0-9]+)?(?:[eE][+-]?[0-9]+)?$").all():
            return None
        cells = cells.str.replace(mark, ".", literal=True)
    numbers = cells.cast(pl.Float64, strict=False)
    return None if numbers.has_nulls() else numbers


def evident_mark(cells: pl.DataFrame) -> str | None:
    """A mark that some number needs. It is the file's mark if all of the file's numbers can be read with it."""
    for column in cells:
        rows = _rows_by_mark(column)
        for mark in ".,":
            if len(rows[mark]):
                return mark
    return None


def are_plain_numbers(cells: pl.Series, mark: str) -> bool:
    """For a column that could as well hold codes, such as 007, or ids that are too long for a float."""
    text = cells.str.strip_chars()
    number = rf"^[+-]?(?:(?:0|[1-9][0-9]{{0,14}})(?:[{mark}][0-9]+)?(?:[eE][+-][0-9]+)?|{_NOT_FINITE})$"
    return bool((text.is_in(NO_VALUE) | text.str.contains(number)).all())


def decimal_mark(batches: Iterable[pl.DataFrame], place_of: Callable[[int, str], str]) -> str:
    counts: Counter[str] = Counter()
    first: dict[str, tuple[int, str, str]] = {}
    n_rows = 0

    def complaint(kind: str, problem: str) -> InputError:
        row, column, cell = first[kind]
        return InputError(f"{place_of(row, column)} is {cell[:60]!r}, {problem}")

    for batch in batches:
        for column in batch:
            for kind, rows in _rows_by_mark(column).items():
                if len(rows):
                    first.setdefault(kind, (n_rows + rows[0], column.name, column[rows[0]]))
                    counts[kind] += len(rows)
        n_rows += batch.height
        if counts["neither"]:
            raise complaint(
                "neither", "which is not a number. Correct it, or remove the row if it is a note or a total."
            )
    if counts["."] and counts[","]:
        rarer = "." if counts["."] < counts[","] else ","
        raise complaint(rarer, "but other numbers use the other decimal mark. Use one mark throughout.")
    if counts["either"] and not counts["."] and not counts[","]:
        raise complaint(
            "either",
            "where the mark could be for decimals or for thousands, and no other number settles it. "
            "Save the file without thousands separators, or with another number of decimals than three.",
        )
    return "," if counts[","] else "."


def _rows_by_mark(cells: pl.Series) -> dict[str, pl.Series]:
    """The rows that are numbers with one mark only, with neither, and with either but then not the same number."""
    point, comma = cells.to_frame().select(point=_parsed(cells.name, "."), comma=_parsed(cells.name, ","))
    kinds = {
        "neither": cells.is_not_null() & point.is_null() & comma.is_null(),
        ".": point.is_not_null() & comma.is_null(),
        ",": point.is_null() & comma.is_not_null(),
        "either": point != comma,
    }
    return {kind: is_such.arg_true() for kind, is_such in kinds.items()}


def _parsed(column: str, decimal: str) -> pl.Expr:
    group = "," if decimal == "." else "."
    text = pl.col(column).str.replace("[−–]", "-").str.replace(r"^\((.*)\)$", "-${1}")
    marks = f"(?:[{group}]|{_OTHER_GROUP_MARKS})"
    whole = rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:{marks}[0-9]{{3}})+)"
    is_number = text.str.contains(rf"^[+-]?(?:{whole}(?:[{decimal}][0-9]*)?(?:[eE][+-]?[0-9]+|\s?%)?|{_NOT_FINITE})$")
    digits = text.str.replace(r"\s?%$", "e-2").str.replace_all(marks, "").str.replace(decimal, ".", literal=True)
    return pl.when(is_number).then(digits.cast(pl.Float64, strict=False)).alias(column)
