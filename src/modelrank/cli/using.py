"""The commands that apply a choice, and show how earlier choices did."""

import io
import os
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from modelrank.cli.console import reporting
from modelrank.cli.options import Format, FormatOption, OutputDir
from modelrank.core.errors import ConfigError, PublishError
from modelrank.core.text import plural

if TYPE_CHECKING:
    import polars as pl

_TABLES = "Files, folders, globs, URLs or lake tables."
_SHOWN_ROWS = 20
_ANY_WIDTH = 1000


def apply(
    output_dir: OutputDir,
    predictions: Annotated[list[str], Argument(metavar="PREDICTIONS...", help=_TABLES)],
    run_id: Annotated[
        str | None, Option(metavar="ID", help="The run whose choice counts. Default: the latest.")
    ] = None,
    to: Annotated[str | None, Option(metavar="FILE", help="Write the table to this .parquet or .csv file.")] = None,
    output_format: FormatOption = Format.table,
) -> None:
    """Apply a run's choice to every model's predictions of new rows."""
    from modelrank.cli.formats import print_frame
    from modelrank.use import apply as applying

    with reporting():
        if to is not None:
            _refuse_target(to, output_dir, predictions)
        table = applying.apply(output_dir, predictions, run_id=run_id)
        if to is not None:
            _write(table, to)
        elif output_format is not Format.table or table.height <= _SHOWN_ROWS:
            print_frame(table, output_format)
        else:
            print_frame(table.head(_SHOWN_ROWS), output_format)
            print(f"… and {table.height - _SHOWN_ROWS:,} more. --to FILE or --format csv gives them all.")


def outcomes(
    output_dir: OutputDir,
    actuals: Annotated[list[str], Argument(metavar="ACTUALS...", help=_TABLES)],
    output_format: FormatOption = Format.table,
) -> None:
    """Show the mean loss that each run promised, and what its choice, blend and baseline delivered.

    JSON and CSV have a row for each run and segment.
    """
    from modelrank.cli.formats import print_frame
    from modelrank.show.shown import loss_titles
    from modelrank.use import outcomes as judging

    with reporting():
        table = judging.outcomes(output_dir, actuals)
        if output_format in (Format.json, Format.csv):
            print_frame(table, output_format)
        elif output_format is Format.table and table.height:
            runs = judging.by_run(table)
            _print_lines(runs.drop("as_of"))
            print(f"\nEach is a mean {loss_titles(table)}.")
            if n_left_out := int(table["n_rows"].sum()) - int(runs["n_rows"].sum()):
                print(f"Not counted: {plural(n_left_out, 'row')} of segments that lack a loss, as new ones do.")
        else:
            print_frame(judging.by_run(table).drop("as_of"), output_format)


def _print_lines(runs: "pl.DataFrame") -> None:
    """One for every run, however long its id and the history are."""
    from modelrank.show.grid import grid
    from modelrank.show.passages import plain_console
    from modelrank.show.shown import NOTHING

    def cell(value: object) -> str:
        return NOTHING if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)

    console = plain_console()
    console.width = _ANY_WIDTH
    columns = {column.name: list(map(cell, column)) for column in runs}
    console.print(grid(columns, runs.columns[1:], _ANY_WIDTH))


def _refuse_target(to: str, output_dir: str, predictions: list[str]) -> None:
    """It must not replace an input, or a file of the output folder."""
    from modelrank.core.layout import RUNS, SELECTION
    from modelrank.core.tuning import Tuning
    from modelrank.read.inputs import Input
    from modelrank.use.apply import PREDICTIONS

    if not to.lower().endswith((".parquet", ".csv")):
        raise ConfigError(f"--to must name a .parquet or .csv file, which {to!r} is not.")
    target = _real(to)
    folder = _real(output_dir).rstrip("/")
    if target == f"{folder}/{SELECTION}" or target.startswith(f"{folder}/{RUNS}/"):
        raise ConfigError(f"--to names {to}, which belongs to the published runs. Choose another file.")
    if any(target == _real(file.path) for file in Input(PREDICTIONS, predictions, Tuning()).files):
        raise ConfigError(f"--to names {to}, which is one of the predictions. Choose another file.")


def _real(path: str) -> str:
    from modelrank.core.locations import S3, plain_location

    location = plain_location(path)
    return location if location.startswith(S3) else os.path.realpath(location)


def _write(table: "pl.DataFrame", to: str) -> None:
    from modelrank.cli.formats import print_frame
    from modelrank.store.request import output_file

    content = io.BytesIO()
    if to.lower().endswith(".csv"):
        with redirect_stdout(io.StringIO()) as text:
            print_frame(table, Format.csv)
        content.write(text.getvalue().encode())
    else:
        table.write_parquet(content)
    place, name = output_file(to)
    try:
        place.write(name, content.getvalue())
    except OSError as error:
        raise PublishError(f"Cannot write {to}: {error.strerror or error}.") from None
