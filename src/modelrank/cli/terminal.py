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
from modelrank.report.wording import DOUBTS, doubts, figure, fit_figures, outcomes, title_of, verdict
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
_TEXTS = ("segment", "winner", "model", "family", "flags")
_SIZES = {"n_predictors": "p", "edf": "edf", "n_parameters": "K"}
_SEE_ALL = "use --format csv, or SQL, for all"


def print_ranking(selection: "Selection") -> None:
    console, table = _console(), without_segment_columns(selection.table, len(selection.settings.by))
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
        log.warning("Excluded %s (%s%s): %s", who, rule, f" at {', '.join(examples)}" if examples else "", message)
    if violations.height > _EXCLUSIONS_SHOWN:
        log.warning("%s more violations; use --violations FILE for all.", f"{violations.height - _EXCLUSIONS_SHOWN:,}")


def print_rows(frame: pl.DataFrame) -> None:
    """A query's answer. One that is too wide for the terminal is shown row by row."""
    console = _console()
    rows = [[_cell(value) for value in row] for row in frame.head(_ROWS_SHOWN).iter_rows()]
    widths = [max(map(cell_len, cells)) + 2 for cells in zip(frame.columns, *rows, strict=True)]
    if sum(widths) - 2 <= console.width:
        numbers = [name for name, dtype in frame.schema.items() if dtype.is_numeric() or dtype == pl.Object]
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
    winner = next(winners.filter(segment=label).iter_rows(named=True), None)
    for sentence in verdict(winner) if winner else ["No candidate could be selected."]:
        console.print(printable(sentence))
    for doubt in winner["doubts"] if winner else ():
        console.print(printable(f"Warning: {winner and winner['model_id']} is selected, but {doubt}."), style="yellow")
    shown = segment.filter((pl.int_range(pl.len()) < _CANDIDATES_SHOWN) | pl.col("selected"))
    criterion = segment["ranked_by"][0]
    beside = [name for name in fit_figures(shown) if name != criterion][:1]
    size = next((name for name in _SIZES if shown[name].count() == shown["n_parameters"].count() > 0), None)
    families = shown["family"].str.replace(r"\(.*", "").fill_null("-")
    _print_columns(
        console,
        {
            "rank": [_cell(rank) for rank in shown["rank"]],
            "model": shown["model_id"].to_list(),
            **({"family": families.to_list()} if families.n_unique() > 1 else {}),
            **({_SIZES[size]: [_cell(each and round(each, 2)) for each in shown[size]]} if size else {}),
            **{name: [figure(value) for value in shown[name]] for name in (criterion, "delta", *beside)},
            **({"contender": [_yes_no(is_in) for is_in in shown["contender"]]} if shown["contender"].count() else {}),
            **_flag_column(shown),
        },
        spare=(*beside, "delta", *_SIZES.values()),
    )
    if segment.height > shown.height:
        unranked = segment["rank"].null_count() - shown["rank"].null_count()
        more = plural(segment.height - shown.height, "more candidate")
        console.print(f"{more}{f', {unranked:,} of them unranked' if unranked else ''}; {_SEE_ALL}.")
    return shown


def _print_winners(console: Console, table: pl.DataFrame, winners: pl.DataFrame) -> pl.DataFrame:
    criterion, n_segments = table["ranked_by"][0], table["segment"].n_unique()
    title = title_of(criterion, table["loss"][0])
    console.print(f"Winners on {title} in {n_segments:,} segments, of {table.height:,} candidates.")
    if n_rivalled := (winners["n_contenders"] > 1).sum():
        console.print(f"In {plural(int(n_rivalled), 'segment')}, some rivals cannot be told from the best predictor.")
    passed_over = winners.filter(pl.col("rank").ne_missing(1))
    for reason, count in passed_over["reason"].value_counts().sort("reason").iter_rows():
        console.print(
            f"In {plural(count, 'segment')} the choice is not rank 1: {REASONS[reason].format(top='another')}."
        )
    troubles = {f"the winner is {doubt}": winners["doubts"].list.contains(doubt).sum() for doubt in DOUBTS}
    for trouble, count in {"no candidate could be selected": n_segments - winners.height, **troubles}.items():
        if count:
            console.print(f"Warning: in {plural(int(count), 'segment')} {trouble}.", style="yellow")
    shown = winners.head(_SEGMENTS_SHOWN)
    rivals = [_cell(count - 1 if count else None) for count in shown["n_contenders"]]
    _print_columns(
        console,
        {
            "segment": shown["segment"].to_list(),
            "winner": shown["model_id"].to_list(),
            criterion: [figure(value) for value in shown[criterion]],
            "ahead by": [figure(value) for value in shown["margin"]],
            **({"rivals": rivals} if shown["n_contenders"].sum() else {}),
            **_flag_column(shown),
        },
    )
    if winners.height > shown.height:
        console.print(f"{plural(winners.height - shown.height, 'more segment')}; {_SEE_ALL}.")
    return shown


def _print_standing(console: Console, overall: pl.DataFrame) -> None:
    shown = overall.head(_MODELS_SHOWN)
    console.print(
        f"\nOverall standing{f', first {shown.height} of {overall.height:,}' * (overall.height > shown.height)}:"
    )
    figures = {name: list(map(figure, shown[name])) for name in ("mean_rank", "loss_ratio") if shown[name].count()}
    chosen = [f"{chosen:,} of {ranked:,}" for chosen, ranked in shown["n_selected", "n_segments"].iter_rows()]
    columns = {"model": shown["model_id"].to_list(), "selected in": chosen, **figures}
    console.print(_grid(list(columns), zip(*columns.values(), strict=True), columns.keys() - _TEXTS))


def _print_columns(console: Console, columns: dict[str, list[str]], spare: Sequence[str] = ()) -> None:
    """Leaves out the first few spare columns, if that keeps names from folding."""
    widths = {name: max(map(cell_len, [name, *cells])) + 2 for name, cells in columns.items()}
    choices = ([name for name in columns if name not in spare[:count]] for count in range(len(spare) + 1))
    kept = next((names for names in choices if sum(map(widths.__getitem__, names)) - 2 <= console.width), columns)
    columns = {name: columns[name] for name in kept}
    console.print("", _grid(list(columns), zip(*columns.values(), strict=True), columns.keys() - _TEXTS), "")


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
