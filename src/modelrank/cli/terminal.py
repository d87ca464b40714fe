"""Results for a person at a terminal: short, and readable at 80 columns."""

import logging
from collections.abc import Iterable, Sequence

import polars as pl
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from modelrank.model.figures import CRITERIA
from modelrank.model.flags import FLAGS
from modelrank.model.text import plural, printable
from modelrank.report.wording import figure, verdict, warnings, with_runners_up

log = logging.getLogger(__name__)

_CANDIDATES_SHOWN = 12
_SEGMENTS_IN_FULL = 3
_SEGMENTS_SHOWN = 15
_EXCLUSIONS_SHOWN = 5
_ROWS_SHOWN = 100
_SEE_ALL = "use --format csv, or SQL, for all"


def print_ranking(table: pl.DataFrame) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if table["segment"].n_unique() > _SEGMENTS_IN_FULL:
        shown = _print_winners(console, table)
    else:
        shown = pl.concat(_print_segment(console, segment) for segment in table.partition_by("segment"))
    for flag in shown["flags"].explode().drop_nulls().unique().sort():
        console.print(f"{flag}: {FLAGS[flag].meaning}.", style="dim")


def log_exclusions(violations: pl.DataFrame) -> None:
    for segment, model_id, rule, _, examples, message in violations.head(_EXCLUSIONS_SHOWN).iter_rows():
        who = " in ".join(filter(None, (model_id, segment))) or "some rows"
        log.warning("Excluded %s (%s%s): %s", who, rule, f" at {', '.join(examples)}" if examples else "", message)
    if violations.height > _EXCLUSIONS_SHOWN:
        log.warning("%s more violations; use --violations FILE for all.", f"{violations.height - _EXCLUSIONS_SHOWN:,}")


def print_rows(frame: pl.DataFrame) -> None:
    """A query's answer. One that is too wide for the terminal is shown row by row."""
    console = Console(markup=False, highlight=False, emoji=False)
    rows = [[_cell(value) for value in row] for row in frame.head(_ROWS_SHOWN).iter_rows()]
    widths = [max(map(cell_len, cells)) + 2 for cells in zip(frame.columns, *rows, strict=True)]
    if sum(widths) - 2 <= console.width or not rows:
        numbers = [name for name, dtype in frame.schema.items() if dtype.is_numeric() or dtype == pl.Object]
        console.print(_grid(frame.columns, rows, numbers))
    else:
        for number, row in enumerate(rows, start=1):
            console.print(_grid([f"row {number}", ""], zip(frame.columns, row, strict=True), ()), "")
    if frame.height > _ROWS_SHOWN:
        console.print(f"{frame.height - _ROWS_SHOWN:,} more rows; use --format csv or json for all.")


def _print_segment(console: Console, segment: pl.DataFrame) -> pl.DataFrame:
    if label := segment["segment"][0]:
        console.print(printable(label), style="bold")
    for sentence in verdict(segment):
        console.print(printable(sentence))
    for sentence in warnings(segment):
        console.print(printable(f"Warning: {sentence}"), style="yellow")
    shown, criterion = segment.head(_CANDIDATES_SHOWN), segment["ranked_by"][0]
    beside = next((name for name in ("holdout_r2", "pred_r2", "r2") if name != criterion and shown[name].count()), None)
    columns = {
        "rank": [_cell(rank) for rank in shown["rank"]],
        "model": shown["model_id"].to_list(),
        **({"p": [_cell(p) for p in shown["n_predictors"]]} if shown["n_predictors"].count() else {}),
        **{name: [figure(value) for value in shown[name]] for name in (criterion, "delta", beside) if name},
        **({"contender": [_yes_no(is_in) for is_in in shown["contender"]]} if shown["contender"].count() else {}),
        **_flag_column(shown),
    }
    console.print("", _grid(list(columns), zip(*columns.values(), strict=True), {*columns} - {"model", "flags"}), "")
    if segment.height > shown.height:
        unranked = segment["rank"].null_count() - shown["rank"].null_count()
        more = plural(segment.height - shown.height, "more candidate")
        console.print(f"{more}{f', {unranked:,} of them unranked' if unranked else ''}; {_SEE_ALL}.")
    return shown


def _print_winners(console: Console, table: pl.DataFrame) -> pl.DataFrame:
    criterion = CRITERIA[table["ranked_by"][0]]
    winners = (
        with_runners_up(table)
        .with_columns(
            rivals=pl.when(pl.col("contender").count() > 0).then(pl.col("contender").sum() - 1).over("segment"),
        )
        .filter("selected")
    )
    n_segments = table["segment"].n_unique()
    console.print(f"Winners on {criterion.title} in {n_segments:,} segments, of {table.height:,} candidates.")
    if n_rivalled := (winners["rivals"] > 0).sum():
        console.print(f"In {plural(int(n_rivalled), 'segment')}, some rivals cannot be told from the best predictor.")
    for count, trouble in (
        (n_segments - winners.height, "no candidate could be ranked"),
        (winners["contender"].not_().sum(), "the winner is ruled out: another predicts clearly better"),
        (winners["flags"].list.contains("overfit").sum(), "the winner is overfit"),
    ):
        if count:
            console.print(f"Warning: in {plural(int(count), 'segment')} {trouble}.", style="yellow")
    shown = winners.head(_SEGMENTS_SHOWN)
    columns = {
        "segment": shown["segment"].to_list(),
        "winner": shown["model_id"].to_list(),
        criterion.name: [figure(value) for value in shown[criterion.name]],
        "ahead by": [figure(value) for value in shown["margin"]],
        **({"rivals": [_cell(count) for count in shown["rivals"]]} if shown["rivals"].count() else {}),
        **_flag_column(shown),
    }
    numbers = (criterion.name, "ahead by", "rivals")
    console.print("", _grid(list(columns), zip(*columns.values(), strict=True), numbers), "")
    if winners.height > shown.height:
        console.print(f"{plural(winners.height - shown.height, 'more segment')}; {_SEE_ALL}.")
    return shown


def _flag_column(shown: pl.DataFrame) -> dict[str, list[str]]:
    flags = shown["flags"].list.join(" ")
    return {"flags": flags.to_list()} if (flags != "").any() else {}


def _grid(headers: Sequence[str], rows: Iterable[Sequence[str]], numbers: Iterable[str]) -> Table:
    """Names fold onto further lines where room is short. Numbers are never cut."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for header in headers:
        is_number = header in numbers
        grid.add_column(
            Text(printable(header)), justify="right" if is_number else "left", no_wrap=is_number, overflow="fold"
        )
    for row in rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    return grid


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    return "-" if value is None else str(value)


def _yes_no(value: bool | None) -> str:
    return "-" if value is None else "yes" if value else "no"
