"""Results for a person at a terminal."""

import logging
from typing import TYPE_CHECKING

import polars as pl

from modelrank.show.grid import Columns, fits, grid
from modelrank.show.markdown import as_markdown
from modelrank.show.passages import Sheet, plain_console, write
from modelrank.show.shown import NOTHING
from modelrank.show.verdict import verdict_of

if TYPE_CHECKING:
    from modelrank.selection import Selection

log = logging.getLogger(__name__)

_EXCLUSIONS_SHOWN = 5
_ROWS_SHOWN = 100


def print_ranking(selection: "Selection", output_format: str = "table") -> None:
    if output_format == "markdown":
        print(as_markdown(verdict_of(selection)), end="")
    else:
        write(verdict_of(selection), plain_console())


def print_markdown(frame: pl.DataFrame) -> None:
    """Every row."""
    print(as_markdown([Sheet(_columns(frame), _numbers(frame))]), end="")


def log_exclusions(violations: pl.DataFrame) -> None:
    for segment, model_id, rule, _, examples, message in violations.head(_EXCLUSIONS_SHOWN).iter_rows():
        who = " in ".join(filter(None, (model_id, segment))) or "some rows"
        where = f" at {', '.join(examples)}" if examples else ""
        log.warning("Excluded %s (%s%s): %s", who, rule, where, message)
    if violations.height > _EXCLUSIONS_SHOWN:
        log.warning("%s more violations; use --violations FILE for all.", f"{violations.height - _EXCLUSIONS_SHOWN:,}")


def print_rows(frame: pl.DataFrame) -> None:
    """A query's answer. One that is too wide for the terminal is shown row by row."""
    console = plain_console()
    columns = _columns(frame.head(_ROWS_SHOWN))
    if fits(columns, console.width):
        console.print(grid(columns, _numbers(frame), console.width))
    else:
        for number, row in enumerate(zip(*columns.values(), strict=True), start=1):
            console.print(grid({f"row {number}": frame.columns, "": list(row)}, (), console.width), "")
    if frame.is_empty():
        console.print("No rows.")
    if frame.height > _ROWS_SHOWN:
        console.print(f"{frame.height - _ROWS_SHOWN:,} more rows; use --format csv or json for all.")


def _columns(frame: pl.DataFrame) -> Columns:
    return {column.name: [_cell(value) for value in column.to_list()] for column in frame}


def _numbers(frame: pl.DataFrame) -> list[str]:
    return [name for name, dtype in frame.schema.items() if dtype.is_numeric()]


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    return NOTHING if value is None else str(value)
