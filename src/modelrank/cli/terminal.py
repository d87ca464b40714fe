"""Results for a person at a terminal: short, and readable at 80 columns."""

import logging
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import polars as pl
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from modelrank.core.labels import without_segment_columns
from modelrank.core.text import plural, printable
from modelrank.report.wording import DOUBTS, Row, criterion_titles, doubts, figure, fit_figures, outcomes, verdict
from modelrank.stats.flags import FLAGS
from modelrank.stats.policies import REASONS

if TYPE_CHECKING:
    from modelrank.selection import Selection

log = logging.getLogger(__name__)

_CANDIDATES_SHOWN = 12
_SEGMENTS_IN_FULL = 3
_SEGMENTS_SHOWN = 12
_MODELS_SHOWN = 5
_EXCLUSIONS_SHOWN = 5
_ROWS_SHOWN = 100
_GUTTER = 2
_YES_NO = {True: "yes", False: "no", None: "-"}
_TEXTS = ("segment", "winner", "model", "family", "criterion", "flags")
_SIZES = {"n_predictors": "p", "edf": "edf", "n_parameters": "K"}
_SEE_ALL = "use --format csv, or SQL, for all"


def print_ranking(selection: "Selection") -> None:
    console = _console()
    table = without_segment_columns(selection.table, len(selection.settings.by))
    winners = outcomes(table).with_columns(doubts=doubts())
    is_long = table["segment"].n_unique() > _SEGMENTS_IN_FULL
    if is_long:
        shown = _print_winners(console, table, winners)
    else:
        shown = pl.concat(_print_segment(console, segment, winners) for segment in table.partition_by("segment"))
    for flag in shown["flags"].explode(empty_as_null=False).drop_nulls().unique().sort():
        console.print(f"{flag}: {FLAGS[flag].meaning}.", style="dim")
    if is_long:
        _print_standing(console, selection.overall)


def log_exclusions(violations: pl.DataFrame) -> None:
    for segment, model_id, rule, _, examples, message in violations.head(_EXCLUSIONS_SHOWN).iter_rows():
        who = " in ".join(filter(None, (model_id, segment))) or "some rows"
        where = f" at {', '.join(examples)}" if examples else ""
        log.warning("Excluded %s (%s%s): %s", who, rule, where, message)
    if violations.height > _EXCLUSIONS_SHOWN:
        log.warning("%s more violations; use --violations FILE for all.", f"{violations.height - _EXCLUSIONS_SHOWN:,}")


def print_rows(frame: pl.DataFrame) -> None:
    """A query's answer. One that is too wide for the terminal is shown row by row."""
    console = _console()
    rows = [[_cell(value) for value in row] for row in frame.head(_ROWS_SHOWN).iter_rows()]
    if _width(zip(frame.columns, *rows, strict=True)) <= console.width:
        numbers = [name for name, dtype in frame.schema.items() if dtype.is_numeric()]
        console.print(_grid(frame.columns, rows, numbers))
    else:
        for number, row in enumerate(rows, start=1):
            console.print(_grid([f"row {number}", ""], zip(frame.columns, row, strict=True), ()), "")
    if not rows:
        console.print("No rows.")
    if frame.height > _ROWS_SHOWN:
        console.print(f"{frame.height - _ROWS_SHOWN:,} more rows; use --format csv or json for all.")


def _console() -> Console:
    return Console(markup=False, highlight=False, emoji=False)


def _print_segment(console: Console, segment: pl.DataFrame, winners: pl.DataFrame) -> pl.DataFrame:
    if label := segment["segment"][0]:
        console.print(printable(label), style="bold")
    _print_verdict(console, next(winners.filter(segment=label).iter_rows(named=True), None))
    shown = segment.filter((pl.int_range(pl.len()) < _CANDIDATES_SHOWN) | pl.col("selected"))
    criterion = segment["ranked_by"][0]
    beside = [name for name in fit_figures(shown) if name != criterion][:1]
    columns = _candidate_columns(shown, [criterion, "delta", *beside])
    _print_columns(console, columns, spare=(*beside, "delta", *_SIZES.values()))
    if segment.height > shown.height:
        more = plural(segment.height - shown.height, "more candidate")
        n_unranked = segment["rank"].null_count() - shown["rank"].null_count()
        if n_unranked:
            more += f", {n_unranked:,} of them unranked"
        console.print(f"{more}; {_SEE_ALL}.")
    return shown


def _print_verdict(console: Console, winner: Row | None) -> None:
    if winner is None:
        console.print("No candidate could be selected.")
        return
    for sentence in verdict(winner):
        console.print(printable(sentence))
    for doubt in winner["doubts"]:
        console.print(printable(f"Warning: {winner['model_id']} is selected, but {doubt}."), style="yellow")


def _candidate_columns(shown: pl.DataFrame, figures: Sequence[str]) -> dict[str, list[str]]:
    columns = {"rank": [_cell(rank) for rank in shown["rank"]], "model": shown["model_id"].to_list()}
    families = shown["family"].str.replace(r"\(.*", "").fill_null("-")
    if families.n_unique() > 1:
        columns["family"] = families.to_list()
    n_with_size = shown["n_parameters"].count()
    size = next((name for name in _SIZES if shown[name].count() == n_with_size), None)
    if size and n_with_size:
        columns[_SIZES[size]] = [_cell(None if each is None else round(each, 2)) for each in shown[size]]
    for name in figures:
        columns[name] = [figure(value) for value in shown[name]]
    if shown["contender"].count():
        columns["contender"] = [_YES_NO[is_contender] for is_contender in shown["contender"]]
    return columns | _flag_column(shown)


def _print_winners(console: Console, table: pl.DataFrame, winners: pl.DataFrame) -> pl.DataFrame:
    criteria = table["ranked_by"].unique()
    n_segments = table["segment"].n_unique()
    title = " or ".join(criterion_titles(table))
    console.print(f"Winners on {title} in {n_segments:,} segments, of {table.height:,} candidates.")
    if n_rivalled := (winners["n_contenders"] > 1).sum():
        console.print(f"In {plural(int(n_rivalled), 'segment')}, some rivals cannot be told from the best predictor.")
    passed_over = winners.filter(pl.col("rank").ne_missing(1))
    for reason, count in passed_over["reason"].value_counts().sort("reason").iter_rows():
        why = REASONS[reason].format(top="another")
        console.print(f"In {plural(count, 'segment')} the choice is not rank 1: {why}.")
    troubles = {f"the winner is {doubt}": winners["doubts"].list.contains(doubt).sum() for doubt in DOUBTS}
    for trouble, count in {"no candidate could be selected": n_segments - winners.height, **troubles}.items():
        if count:
            console.print(f"Warning: in {plural(int(count), 'segment')} {trouble}.", style="yellow")
    shown = winners.head(_SEGMENTS_SHOWN)
    columns = {
        "segment": shown["segment"].to_list(),
        "winner": shown["model_id"].to_list(),
    }
    if len(criteria) > 1:
        columns["criterion"] = shown["ranked_by"].to_list()
    columns["score" if len(criteria) > 1 else criteria[0]] = [figure(value) for value in shown["score"]]
    columns["ahead by"] = [figure(value) for value in shown["margin"]]
    if shown["n_contenders"].sum():
        columns["rivals"] = [_cell(count - 1 if count else None) for count in shown["n_contenders"]]
    _print_columns(console, columns | _flag_column(shown))
    if winners.height > shown.height:
        console.print(f"{plural(winners.height - shown.height, 'more segment')}; {_SEE_ALL}.")
    return shown


def _print_standing(console: Console, overall: pl.DataFrame) -> None:
    shown = overall.head(_MODELS_SHOWN)
    part = f", first {shown.height} of {overall.height:,}" if overall.height > shown.height else ""
    console.print(f"\nOverall standing{part}:")
    figures = {name: list(map(figure, shown[name])) for name in ("mean_rank", "loss_ratio") if shown[name].count()}
    chosen = [f"{chosen:,} of {ranked:,}" for chosen, ranked in shown["n_selected", "n_segments"].iter_rows()]
    columns = {"model": shown["model_id"].to_list(), "selected in": chosen, **figures}
    console.print(_grid_of_columns(columns))


def _print_columns(console: Console, columns: dict[str, list[str]], spare: Sequence[str] = ()) -> None:
    """Leaves out the first few spare columns, if that keeps names from folding."""
    for n_left_out in range(len(spare) + 1):
        kept = {name: cells for name, cells in columns.items() if name not in spare[:n_left_out]}
        if _width([name, *cells] for name, cells in kept.items()) <= console.width:
            columns = kept
            break
    console.print("", _grid_of_columns(columns), "")


def _width(columns: Iterable[Sequence[str]]) -> int:
    widths = [max(map(cell_len, cells)) for cells in columns]
    return sum(widths) + _GUTTER * (len(widths) - 1)


def _flag_column(shown: pl.DataFrame) -> dict[str, list[str]]:
    flags = shown["flags"].list.join(" ")
    return {"flags": flags.to_list()} if (flags != "").any() else {}


def _grid_of_columns(columns: dict[str, list[str]]) -> Table:
    rows = zip(*columns.values(), strict=True)
    return _grid(list(columns), rows, numbers=columns.keys() - _TEXTS)


def _grid(headers: Sequence[str], rows: Iterable[Sequence[str]], numbers: Iterable[str]) -> Table:
    """Names fold onto further lines where room is short. Numbers are never cut."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for header in headers:
        is_number = header in numbers
        title = Text(printable(header))
        grid.add_column(title, justify="right" if is_number else "left", no_wrap=is_number, overflow="fold")
    for row in rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    return grid


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    return "-" if value is None else str(value)
