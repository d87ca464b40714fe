"""Frames as JSON, CSV, Markdown or a plain table."""

import json
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import date, time
from decimal import Decimal
from pathlib import Path

import polars as pl

from modelrank.cli.terminal import print_markdown, print_rows
from modelrank.core.errors import ConfigError, ContractError, PublishError

_TEXT_OR_NON_FINITE = re.compile(r'"(?:[^"\\]|\\.)*"|Infinity|NaN')
_NON_FINITE = {"Infinity": "1e999", "NaN": "null"}


def print_frame(frame: pl.DataFrame, output_format: str) -> None:
    if output_format == "table":
        print_rows(frame)
    elif output_format == "markdown":
        print_markdown(frame)
    elif output_format == "csv":
        sys.stdout.write(_as_csv(frame))
    else:
        sys.stdout.write("[" + ",\n".join(map(_as_json, frame.iter_rows(named=True))) + "]\n")


@contextmanager
def saving_violations(path: Path | None) -> Iterator[Callable[[pl.DataFrame], None]]:
    """Gives a function that saves violations, and calls it for those of a refusal."""
    if path and not (path.parent.is_dir() and _may_overwrite(path)):
        raise ConfigError(f"--violations must name a new file, or an earlier one of violations, which {path} is not.")

    def save(violations: pl.DataFrame) -> None:
        try:
            if path:
                path.write_text(_as_csv(violations), encoding="utf-8")
        except OSError as error:
            raise PublishError(f"Cannot write {path}: {error.strerror}.") from None

    try:
        yield save
    except ContractError as error:
        save(error.violations)
        raise


def _may_overwrite(path: Path) -> bool:
    if not path.is_file():
        return not path.exists()
    with path.open("rb") as file:
        return file.readline(100) in (b"", b"segment,model_id,rule,n_rows,examples,message\n")


def _as_json(value: object) -> str:
    """JSON has no infinity, but 1e999 is a valid number that readers take for it."""
    text = json.dumps(value, default=_plain)
    if "Infinity" not in text and "NaN" not in text:
        return text
    return _TEXT_OR_NON_FINITE.sub(lambda match: _NON_FINITE.get(match[0], match[0]), text)


def _plain(value: object) -> object:
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    return value.isoformat() if isinstance(value, date | time) else str(value)


def _as_csv(frame: pl.DataFrame) -> str:
    # Polars takes a name such as ^a$ for a pattern, so the columns get theirs last.
    flattened = pl.DataFrame({str(place): _flat(column.alias("values")) for place, column in enumerate(frame)})
    flattened.columns = _inert(pl.Series(frame.columns)).to_list()
    return flattened.write_csv()


def _flat(column: pl.Series) -> pl.Series:
    if column.dtype == pl.List(pl.String):
        return _inert(column.list.join(";"))
    if column.dtype == pl.Duration:
        return column.dt.to_string("iso")
    if column.dtype.is_nested() or column.dtype == pl.Object:
        return pl.Series([None if value is None else _as_json(value) for value in column.to_list()], dtype=pl.String)
    return _inert(column) if column.dtype == pl.String else column


def _inert(text: pl.Series) -> pl.Series:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    return text.str.replace(r"^(\s*[=+@-]|[\t\r])", "'${1}")
