"""Warns where one row alone keeps a candidate from being chosen."""

import logging
from urllib.parse import unquote

import polars as pl

from modelrank.core.text import plural

log = logging.getLogger(__name__)

_SHOWN = 3


def warn_of_deciding_rows(workings: pl.DataFrame) -> None:
    """The choice is spared its own worst row too, so a row that is named surely decides."""
    if not workings["one_row_dominates"].any():
        return
    rows = workings.select(
        "segment",
        "model_id",
        "selected",
        "worst_row",
        "judged_loss",
        is_dominated=pl.col("one_row_dominates") & pl.col("is_eligible"),
        other_rows=pl.col("judged_loss") - pl.col("worst_loss"),
    )
    pairs = rows.filter("is_dominated").join(rows.filter("selected"), on="segment", suffix="_of_choice")
    decided = pairs.filter(
        pl.col("judged_loss") > pl.col("judged_loss_of_choice"), pl.col("other_rows") < pl.col("other_rows_of_choice")
    )
    if decided.is_empty():
        return
    worst_first = decided.sort(pl.col("other_rows") / pl.col("other_rows_of_choice"), "segment", "model_id")
    cases = worst_first.unique("segment", keep="first", maintain_order=True)
    shown = [_in_words(*case) for case in cases.select("segment", "model_id", "worst_row").head(_SHOWN).iter_rows()]
    log.warning(
        "One row decides the choice in %s: %s. Check such rows: a differenced ARIMA's first fitted value may be 0.",
        plural(cases.height, "segment"),
        "; ".join(shown),
    )


def _in_words(segment: str, model: str, row: str) -> str:
    where = f" in {unquote(segment)}" if segment else ""
    return f"but for row_id {row}, {model} would have the lower loss{where}"
