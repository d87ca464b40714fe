"""Numbers typed as text. One file has one decimal mark, and a value that could mean two things is refused."""

from collections.abc import Callable

import polars as pl

from modelrank.model.errors import InputError

_NOT_FINITE = r"(?i:nan|inf|infinity)"
_OTHER_GROUP_MARKS = "[ '’\u00a0\u202f]"


def parse_numbers(columns: list[pl.Series], separator: str, place_of: Callable[[int], str]) -> list[pl.Series]:
    plain = [column.cast(pl.Float64, strict=False) for column in columns]
    if separator != ";" and not any(_failed(*pair).any() for pair in zip(columns, plain, strict=True)):
        return plain

    def complaint(faults: list[pl.Series], problem: str) -> InputError | None:
        for column, fault in zip(columns, faults, strict=True):
            if fault.any():
                row = fault.arg_true()[0]
                return InputError(f"{place_of(row)}: {column.name} is {column[row][:60]!r}, {problem}")
        return None

    by_point = [_parsed(column, decimal=".", group=",") for column in columns]
    by_comma = [_parsed(column, decimal=",", group=".") for column in columns]
    point_fails = [_failed(*pair) for pair in zip(columns, by_point, strict=True)]
    comma_fails = [_failed(*pair) for pair in zip(columns, by_comma, strict=True)]
    neither = [point & comma for point, comma in zip(point_fails, comma_fails, strict=True)]
    if error := complaint(neither, "which is not a number. Correct it, or remove the row if it is a note."):
        raise error
    not_point, not_comma = (sum(int(fails.sum()) for fails in each) for each in (point_fails, comma_fails))
    if not_point and not_comma:
        rarer = point_fails if not_point <= not_comma else comma_fails
        error = complaint(rarer, "but other numbers use the other decimal mark. Use one mark throughout.")
    elif not not_point and not not_comma:
        differ = [point != comma for point, comma in zip(by_point, by_comma, strict=True)]
        error = complaint(
            [fault.fill_null(False) for fault in differ],
            "where the mark could be for decimals or for thousands, and no other number settles it. "
            "Save the file without thousands separators, or with another number of decimals than three.",
        )
    if error:
        raise error
    return by_comma if not_point else by_point


def _failed(text: pl.Series, number: pl.Series) -> pl.Series:
    return text.is_not_null() & number.is_null()


def _parsed(column: pl.Series, decimal: str, group: str) -> pl.Series:
    text = pl.first().str.replace("−", "-", literal=True).str.replace(r"^\((.*)\)$", "-${1}")
    marks = f"(?:[{group}]|{_OTHER_GROUP_MARKS})"
    whole = rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:{marks}[0-9]{{3}})+)"
    is_number = text.str.contains(rf"^[+-]?(?:{whole}(?:[{decimal}][0-9]*)?(?:[eE][+-]?[0-9]+|\s?%)?|{_NOT_FINITE})$")
    digits = text.str.replace(r"\s?%$", "e-2").str.replace_all(marks, "").str.replace(decimal, ".", literal=True)
    number = pl.when(is_number).then(digits.cast(pl.Float64, strict=False))
    return column.to_frame().select(number.alias(column.name)).to_series()
