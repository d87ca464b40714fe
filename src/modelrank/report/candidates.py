"""Each segment's tables of candidates, as text: the ranking, the final test, and the user's own columns."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from modelrank.core.text import printable
from modelrank.report.tables import Column, filled, forecast_figures, margins, numbers
from modelrank.show.shown import (
    FIT_FIGURES,
    NOTHING,
    SHARE_TITLES,
    count,
    figure,
    loss_title,
    percent,
    predicts_means,
    score_text,
    signed_percent,
    title_of,
)

_LONGEST_VALUE = 300
_CELL_BREAK = "\t"  # no printable text holds it
_STANDING = (
    pl.when(pl.col("contender").is_null())
    .then(None)
    .when(~pl.col("contender"))
    .then(pl.lit("clearly worse"))
    .when(pl.col("model_id") == pl.col("best_predictor"))
    .then(pl.lit("the best predictor"))
    .when("is_negligibly_worse")
    .then(pl.lit("negligibly worse"))
    .otherwise(pl.lit("not clearly worse"))
)

Packed = list[tuple[str, bool, str]]
"""For each column: its title, whether it holds numbers, and its cells in one text, which keeps the page small."""


def tables_of(rows: pl.DataFrame, own: pl.DataFrame) -> dict[str, dict[str, Packed]]:
    """For each segment, its tables by name. `rows` has the candidates to show, each with its `best_predictor`."""
    found: dict[str, dict[str, Packed]] = {}
    # Titles follow from the criterion and the loss, so segments that share those are written together.
    for (criterion, loss, is_backtest), alike in rows.group_by("measured_on", "loss", "is_backtest"):
        tables = {
            "ranking": _ranking(alike, criterion, loss, is_backtest),
            "final": _final_test(alike, loss, is_backtest),
            "own": [_own_column(column.gather(alike["row"])) for column in own],
        }
        spans = alike.with_row_index("place").group_by("segment").agg(start=pl.min("place"), length=pl.len())
        for segment, start, length in spans.iter_rows():
            found[segment] = {name: _packed(columns, start, length) for name, columns in tables.items()}
    return found


def _ranking(rows: pl.DataFrame, criterion: str, loss: str, is_backtest: bool) -> list[Column]:
    size = pl.coalesce("n_predictors", pl.col("edf") - pl.col("has_intercept"), "n_parameters")
    shown = rows.select(
        **FIT_FIGURES,
        size=size,
        standing=_STANDING,
        actual_to_expected=pl.when(predicts_means(rows)).then("actual_to_expected"),
        # Under absolute error, the mean loss is that figure already.
        mae=pl.when(loss == "squared" and criterion != "holdout_mae").then("holdout_mae"),
    )
    is_loss = rows["is_loss"][0]
    if is_backtest:
        figures = forecast_figures(rows, but=criterion)
    else:
        figures = [
            *(numbers(SHARE_TITLES[name], shown[name]) for name in FIT_FIGURES if name != criterion),
            numbers("hold-out MAE", shown["mae"], _loss),
            numbers("actual / expected", shown["actual_to_expected"]),
            numbers("Gini", rows["gini"]),
        ]
    return filled(
        [
            numbers("rank", rows["rank"], count),
            Column("family", rows["family"].str.replace(r"^(negative_binomial)\(.*", "${1}").to_list()),
            numbers("size", shown["size"], count),
            numbers(title_of(criterion, loss), rows["measure"], lambda score: score_text(score, criterion, is_loss)),
            margins("behind rank 1", rows, "behind"),
            *figures,
            numbers("coverage error", rows["coverage_error"], percent),
            numbers("skill", rows["skill"], percent),
            numbers("blend weight", rows["blend_weight"], _weight),
            Column(f"{loss_title(loss)} on unseen rows", shown["standing"].to_list()),
            Column("flags", rows["flags"].list.join(" ").to_list()),
        ]
    )


def _final_test(rows: pl.DataFrame, loss: str, is_backtest: bool) -> list[Column]:
    of_choice = pl.col("final_loss").filter("selected").first().over("segment")
    shown = rows.select(
        extra_loss=pl.when(~pl.col("selected"), of_choice > 0).then(pl.col("final_loss") / of_choice - 1),
        actual_to_expected=pl.when(predicts_means(rows)).then("final_actual_to_expected"),
    )
    return filled(
        [
            numbers("rows", rows["n_final"], count),
            numbers(f"mean {loss_title(loss)}", rows["final_loss"], _loss),
            numbers("against the choice", shown["extra_loss"], signed_percent),
            *([] if is_backtest else [numbers("R²" if loss == "squared" else "D²", rows["final_d2"])]),
            numbers("actual / expected", shown["actual_to_expected"]),
            numbers("skill", rows["final_skill"], percent),
        ]
    )


def _loss(value: float | None) -> str:
    return figure(value, is_loss=True)


def _weight(value: float | None) -> str:
    return NOTHING if value is None else f"{value:.1%}"


def _own_column(values: pl.Series) -> Column:
    # Polars writes these itself, since Python has no date past the year 9999.
    if values.dtype.is_temporal():
        values = values.dt.to_string("polars" if values.dtype == pl.Duration else "iso")
    cells = [_own_value(value) for value in values.to_list()]
    cut = [cell if len(cell) <= _LONGEST_VALUE else f"{cell[:_LONGEST_VALUE]}…" for cell in cells]
    return Column(values.name, cut, "number" if values.dtype.is_numeric() else "text")


def _own_value(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.7g}"
    if isinstance(value, list):
        return f"[{', '.join(map(_own_value, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name}: {_own_value(each)}" for name, each in value.items()) + "}"
    return NOTHING if value is None else str(value)


def _packed(columns: Sequence[Column], start: int, length: int) -> Packed:
    of_segment = filled([replace(column, cells=column.cells[start : start + length]) for column in columns])
    return [
        (
            printable(column.title),
            column.kind == "number",
            _CELL_BREAK.join(printable(cell or "") for cell in column.cells),
        )
        for column in of_segment
    ]
