"""Warns where one row alone keeps a candidate from being chosen."""

import logging
from urllib.parse import unquote

import polars as pl

from modelrank.core.text import plural

log = logging.getLogger(__name__)

_SHOWN = 3


def warn_of_deciding_rows(workings: pl.DataFrame) -> None:
    """The choice's loss on that row is known if it is its worst row too. Otherwise its mean loss stands in."""
    if not workings["one_row_dominates"].any():
        return
    rests_on_its_rows = pl.col("ranks_holdout") | pl.col("unconfirmed_gain").is_null()
    rows = workings.select(
        "segment",
        "model_id",
        "worst_row",
        "judged_loss",
        "worst_loss",
        n_judged=pl.when("ranks_holdout").then("n_holdout").otherwise("n"),
        is_chosen_for_its_rows=pl.col("selected") & (pl.col("rank") == 1) & rests_on_its_rows,
        # In a backtest of sparse sales, one large order often decides, and is no fault.
        is_dominated=pl.col("one_row_dominates") & pl.col("is_eligible") & ~pl.col("is_backtest"),
    )
    pairs = rows.filter("is_dominated").join(rows.filter("is_chosen_for_its_rows"), on="segment", suffix="_of_choice")
    on_that_row = (
        pl.when(pl.col("worst_row") == pl.col("worst_row_of_choice"))
        .then("worst_loss_of_choice")
        .otherwise(pl.col("judged_loss_of_choice") / pl.col("n_judged"))
    )
    pairs = pairs.with_columns(
        other_rows=pl.col("judged_loss") - pl.col("worst_loss"),
        other_rows_of_choice=pl.col("judged_loss_of_choice") - on_that_row,
    )
    decided = pairs.filter(
        pl.col("judged_loss") > pl.col("judged_loss_of_choice"), pl.col("other_rows") < pl.col("other_rows_of_choice")
    )
    if decided.is_empty():
        return
    worst_first = decided.sort(pl.col("other_rows") / pl.col("other_rows_of_choice"), "segment", "model_id")
    cases = worst_first.unique("segment", keep="first", maintain_order=True)
    shown = [_in_words(*case) for case in cases.select("segment", "model_id", "worst_row").head(_SHOWN).iter_rows()]
    log.warning(
        "One row may decide the choice in %s: %s. Check such rows for an outlier, or a placeholder such as a fitted 0.",
        plural(cases.height, "segment"),
        "; ".join(shown),
    )


def _in_words(segment: str, model: str, row: str) -> str:
    where = f" in {unquote(segment)}" if segment else ""
    return f"but for row_id {row}, {model} would have the lower loss{where}"
