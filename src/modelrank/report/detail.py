"""Each segment's detail as compact data, which the page's script shows on demand."""

from typing import Any

import polars as pl

from modelrank.core.labels import CANDIDATE
from modelrank.core.text import printable
from modelrank.report.backtest import series_charts
from modelrank.report.candidates import tables_of
from modelrank.report.chart_data import charts
from modelrank.report.history import history_charts
from modelrank.report.record import Record, segment_name
from modelrank.report.sentences import Sentences
from modelrank.show.shown import loss_title

# For all segments together.
_SEGMENTS = 1_000
_CANDIDATES = 60_000
_LEVELS = 200_000

_MOST_CANDIDATES = 2_000
_PLACE = pl.int_range(pl.len()).over("segment")


def n_detailed(record: Record) -> int:
    """Of how many segments a page has room for the detail."""
    n_segments = record.table["segment"].n_unique()
    if record.is_partial:
        return n_segments
    return max(1, min(_SEGMENTS, _LEVELS * n_segments // max(1, record.slices.height)))


def shown_per_segment(record: Record, n_segments: int) -> int:
    return _CANDIDATES if record.is_partial else min(_MOST_CANDIDATES, _CANDIDATES // n_segments)


def details(record: Record, segments: pl.DataFrame, parts: pl.DataFrame) -> list[dict[str, Any]]:
    labels = segments["segment"].to_list()
    record = record.of_segments(labels)
    parts = parts.filter(pl.col("segment").is_in(labels))
    leading = record.table.filter((_PLACE < shown_per_segment(record, len(labels))) | pl.col("selected"))
    candidates = leading.join(segments.select("segment", "best_predictor"), on="segment", maintain_order="left")
    models = dict(candidates.group_by("segment").agg("model_id").iter_rows())
    tables = tables_of(candidates, record.own)
    drawn = charts(record, parts) | series_charts(record) | history_charts(record)
    rows_of = _rows_that_are_drawn(record)
    sentences = Sentences(record, parts)
    return [
        {
            "label": row["segment"],
            "name": printable(segment_name(row["segment"])),
            "needsAttention": row["needs_attention"],
            "chosen": row["model_id"] and printable(row["model_id"]),
            "loss": loss_title(row["loss"]),
            "isBacktest": record.is_backtest,
            **rows_of[row["segment"]],
            "count": row["n_candidates"],
            "models": list(map(printable, models[row["segment"]])),
            **sentences.of(row),
            **tables[row["segment"]],
            **{name: found[row["segment"]] for name, found in drawn.items() if row["segment"] in found},
        }
        for row in segments.iter_rows(named=True)
    ]


def _rows_that_are_drawn(record: Record) -> dict[str, dict[str, str]]:
    """In words: the `rows` of the diagnostics, and the `unseenRows` on which the candidates are compared."""
    n_drawn = record.lift.join(record.table.filter("selected"), on=CANDIDATE, how="semi")
    n_drawn = n_drawn.group_by("segment").agg(n_drawn=pl.sum("n_rows"))
    choices = record.table.sort("selected", descending=True).unique("segment", keep="first")
    choices = choices.join(n_drawn, on="segment", how="left")
    choices = choices.join(record.yardsticks.select("segment", "judged_on"), on="segment", how="left")
    holdout = pl.format("{} rows", pl.col("judged_on").replace("training", None).fill_null("hold-out"))
    n_holdout = pl.col("n_holdout").fill_null(0)
    is_training = (n_holdout == 0) | (pl.col("n_drawn").eq_missing(pl.col("n")) & pl.col("n").ne(n_holdout))
    return choices.select(
        "segment",
        rows=pl.when(is_training).then(pl.lit("training rows")).otherwise(holdout),
        unseenRows=pl.when("compares_holdout").then(holdout).otherwise(pl.lit("training rows, each left out in turn")),
    ).rows_by_key("segment", named=True, unique=True)
