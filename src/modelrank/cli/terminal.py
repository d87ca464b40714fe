"""Results for a person at a terminal: short, and readable at 80 columns."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

import polars as pl
from rich.console import Console

from modelrank.cli.grid import Columns, fits, grid
from modelrank.core.published import SELECTION_COLUMNS
from modelrank.core.text import plural, printable
from modelrank.report.shown import (
    DETAILS,
    NOTHING,
    SUMS,
    as_shown,
    count,
    criterion_titles,
    figure,
    fit_figures,
    loss_titles,
    margin,
    percent,
    share_title,
)
from modelrank.report.wording import DOUBTS, Row, doubts_of, on_prediction, on_the_choice, on_the_final_test, outcomes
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
_YES_NO = {True: "yes", False: "no", None: NOTHING}
_TEXTS = ("segment", "winner", "model", "family", "criterion", "flags")
_SIZES = {"n_predictors": "p", "edf": "edf", "n_parameters": "K"}
_SEE_ALL = "use --format csv, or SQL, for all"


def print_ranking(selection: "Selection") -> None:
    console = _console()
    # Users' own columns stay out, since they could have the names of those that are added here.
    table = as_shown(selection.table.select(*SELECTION_COLUMNS).hstack(selection.workings.select(DETAILS)))
    winners = outcomes(table)
    is_long = table["segment"].n_unique() > _SEGMENTS_IN_FULL
    if is_long:
        shown = _print_winners(console, table, winners)
    else:
        shown = pl.concat(_print_segment(console, segment, winners) for segment in table.partition_by("segment"))
    for flag in shown["flags"].explode(empty_as_null=False).drop_nulls().unique().sort():
        console.print(f"{flag}: {FLAGS[flag].meaning}.", style="dim")
    if is_long:
        _print_standing(console, selection.overall, loss_titles(table))
        _print_final_tests(console, winners)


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
    columns = {column.name: [_cell(value) for value in column.to_list()] for column in frame.head(_ROWS_SHOWN)}
    if fits(columns, console.width):
        numbers = [name for name, dtype in frame.schema.items() if dtype.is_numeric()]
        console.print(grid(columns, numbers, console.width))
    else:
        for number, row in enumerate(zip(*columns.values(), strict=True), start=1):
            console.print(grid({f"row {number}": frame.columns, "": list(row)}, (), console.width), "")
    if frame.is_empty():
        console.print("No rows.")
    if frame.height > _ROWS_SHOWN:
        console.print(f"{frame.height - _ROWS_SHOWN:,} more rows; use --format csv or json for all.")


def _console() -> Console:
    return Console(markup=False, highlight=False, emoji=False)


def _print_segment(console: Console, segment: pl.DataFrame, winners: pl.DataFrame) -> pl.DataFrame:
    label = segment["segment"][0]
    if label:
        console.print(printable(label), style="bold")
    winner = next(winners.filter(segment=label).iter_rows(named=True), None)
    _print_verdict(console, winner)
    shown = segment.filter((pl.int_range(pl.len()) < _CANDIDATES_SHOWN) | pl.col("selected"))
    beside = [name for name in fit_figures(shown) if name != shown["ranked_by"][0]][:1]
    spare = (*beside, "skill", "gini", *_SIZES.values())
    _print_columns(console, _candidate_columns(shown, beside), spare)
    if segment.height > shown.height:
        more = plural(segment.height - shown.height, "more candidate")
        n_unranked = segment["rank"].null_count() - shown["rank"].null_count()
        if n_unranked:
            more += f", {n_unranked:,} of them unranked"
        console.print(f"{more}; {_SEE_ALL}.")
    if winner and winner["n_final"]:
        console.print(printable(f"Final test. {on_the_final_test(winner)}"), end="\n\n")
    return shown


def _print_verdict(console: Console, winner: Row | None) -> None:
    if winner is None:
        console.print("No candidate could be selected.")
        return
    for sentence in filter(None, (on_the_choice(winner), on_prediction(winner))):
        console.print(printable(sentence))
    for doubt in doubts_of(winner):
        console.print(printable(f"Warning: {winner['model_id']} is selected, but {doubt}."), style="yellow")


def _candidate_columns(shown: pl.DataFrame, beside: Sequence[str]) -> Columns:
    columns = {"rank": [_cell(rank) for rank in shown["rank"]], "model": shown["model_id"].to_list()}
    families = shown["family"].str.replace(r"\(.*", "").fill_null(NOTHING)
    if families.n_unique() > 1:
        columns["family"] = families.to_list()
    size = next((name for name in _SIZES if shown[name].count() == shown["n_parameters"].count()), None)
    if size:
        columns[_SIZES[size]] = [count(each) for each in shown[size]]
    is_loss = shown["is_loss"][0]
    columns |= _score_columns(shown)
    columns["behind" if is_loss else "delta"] = [margin(value, is_loss) for value in shown["behind"]]
    for name in (*beside, "gini"):
        columns[name] = [figure(value) for value in shown[name]]
    columns["skill"] = [percent(value) for value in shown["skill"]]
    columns["contender"] = [_YES_NO[is_contender] for is_contender in shown["contender"]]
    columns["flags"] = shown["flags"].list.join(" ").to_list()
    return columns


def _score_columns(shown: pl.DataFrame) -> Columns:
    """A mean does not go under the name of the column that holds the sum."""
    names = ["mean loss" if criterion in SUMS else criterion for criterion in shown["ranked_by"]]
    scores = [figure(score, is_loss) for score, is_loss in shown["score", "is_loss"].iter_rows()]
    if len(set(names)) == 1:
        return {names[0]: scores}
    return {"criterion": names, "score": scores}


def _print_winners(console: Console, table: pl.DataFrame, winners: pl.DataFrame) -> pl.DataFrame:
    n_segments = table["segment"].n_unique()
    console.print(f"Winners on {criterion_titles(table)} in {n_segments:,} segments, of {table.height:,} candidates.")
    rivalled = winners.filter(pl.col("n_contenders") > 1)
    if rivalled.height:
        where = plural(rivalled.height, "segment")
        console.print(f"In {where}, some rival is not clearly worse than the best on {loss_titles(rivalled)}.")
    passed_over = winners.filter(pl.col("rank").ne_missing(1))
    for reason, n_passed in passed_over["reason"].value_counts().sort("reason").iter_rows():
        why = REASONS[reason].format(top="another")
        console.print(f"In {plural(n_passed, 'segment')} the choice is not rank 1: {why}.")
    _print_troubles(console, winners, n_segments)
    shown = winners.head(_SEGMENTS_SHOWN)
    columns = {
        "segment": shown["segment"].to_list(),
        "winner": shown["model_id"].to_list(),
        **_score_columns(shown),
        "ahead by": [margin(lead, is_loss) for lead, is_loss in shown["margin", "is_loss"].iter_rows()],
        "rivals": [_cell(n_contenders - 1 if n_contenders else None) for n_contenders in shown["n_contenders"]],
        "flags": shown["flags"].list.join(" ").to_list(),
    }
    _print_columns(console, columns)
    if winners.height > shown.height:
        console.print(f"{plural(winners.height - shown.height, 'more segment')}; {_SEE_ALL}.")
    return shown


def _print_troubles(console: Console, winners: pl.DataFrame, n_segments: int) -> None:
    troubles = {"no candidate could be selected": n_segments - winners.height}
    for doubt in DOUBTS:
        doubted = winners.filter(pl.col("doubts").list.contains(doubt))
        troubles[f"the winner is {doubt.format(loss=loss_titles(doubted))}"] = doubted.height
    for trouble, n_troubled in troubles.items():
        if n_troubled:
            console.print(f"Warning: in {plural(n_troubled, 'segment')} {trouble}.", style="yellow")


def _print_standing(console: Console, overall: pl.DataFrame, loss: str) -> None:
    shown = overall.head(_MODELS_SHOWN)
    basis = f" by {loss} on unseen rows" if shown["loss_ratio"].count() else ""
    part = f", first {shown.height} of {overall.height:,}" if overall.height > shown.height else ""
    console.print(f"\nOverall standing{basis}{part}:")
    columns = {
        "model": shown["model_id"].to_list(),
        "loss_ratio": [figure(value) for value in shown["loss_ratio"]],
        "skill": [percent(value) for value in shown["skill"]],
        "selected in": [f"{chosen:,} of {ranked:,}" for chosen, ranked in shown["n_selected", "n_segments"].rows()],
        "mean_rank": [NOTHING if rank is None else f"{rank:.2f}" for rank in shown["mean_rank"]],
    }
    _print_grid(console, _filled(columns))


def _print_final_tests(console: Console, winners: pl.DataFrame) -> None:
    tested = winners.drop_nulls("n_final")
    if tested.is_empty():
        return
    shown = tested.head(_MODELS_SHOWN)
    part = f", first {shown.height} of {tested.height:,}" if tested.height > shown.height else ""
    console.print(f"\nFinal test by {loss_titles(tested)}, on rows that took no part in the choice{part}:")
    columns = {
        "segment": shown["segment"].to_list(),
        "winner": shown["model_id"].to_list(),
        "rows": [count(value) for value in shown["n_final"]],
        "mean loss": [figure(value, is_loss=True) for value in shown["final_loss"]],
        share_title(shown): [figure(value) for value in shown["final_d2"]],
    }
    _print_grid(console, _filled(columns))


def _print_columns(console: Console, columns: Columns, spare: Sequence[str] = ()) -> None:
    """Leaves out spare columns, in their order, until every cell keeps to one line."""
    columns = _filled(columns)
    for name in spare:
        if not fits(columns, console.width):
            columns.pop(name, None)
    console.print()
    _print_grid(console, columns)
    console.print()


def _print_grid(console: Console, columns: Columns) -> None:
    console.print(grid(columns, columns.keys() - _TEXTS, console.width))


def _filled(columns: Columns) -> Columns:
    return {title: cells for title, cells in columns.items() if set(cells) - {NOTHING, ""}}


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    return NOTHING if value is None else str(value)
