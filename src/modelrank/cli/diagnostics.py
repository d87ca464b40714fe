"""The diagnostics of a ranking, for the terminal."""

from typing import TYPE_CHECKING

import polars as pl

from modelrank.cli.terminal import print_rows
from modelrank.core.labels import is_among

if TYPE_CHECKING:
    from modelrank.selection import Selection

_MOST_SEGMENTS = 3


def print_diagnostics(selection: "Selection") -> None:
    """The lift and the slices are those of the choice."""
    winners = selection.winners.head(_MOST_SEGMENTS)
    is_shown = pl.col("segment").is_in(winners["segment"].implode())
    tables = {
        "Errors by horizon": selection.horizons,
        "Gini index": selection.table.filter(is_shown).select("segment", "model_id", "gini").drop_nulls("gini"),
        "Lift": selection.lift.filter(is_among(winners)).drop("model_id"),
        "Double lift": selection.double_lift.filter(is_shown).drop("model_id", "n_rows"),
        "Slices": selection.slices.filter(is_among(winners)).drop("model_id", "level_number", "deviance"),
    }
    for title, table in tables.items():
        if table.height:
            print(f"\n{title}")
            print_rows(_readable(table))
    if selection.winners.height > _MOST_SEGMENTS:
        print(f"\nThese are the first {_MOST_SEGMENTS} segments. A job publishes the diagnostics of all, as views.")


def _readable(table: pl.DataFrame) -> pl.DataFrame:
    if "is_miss" in table.columns:
        table = table.with_columns(is_miss=pl.when("is_miss").then(pl.lit("yes")))
    filled = [column.name for column in table if column.count() and (column.name != "segment" or column[0])]
    return table.select(filled).with_columns(pl.col(pl.Float64).round_sig_figs(5))
