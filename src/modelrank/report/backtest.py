"""What the page says and draws of a backtest. time_charts.js draws it."""

from typing import Any

import polars as pl

from modelrank.core.labels import CANDIDATE
from modelrank.core.text import printable
from modelrank.report.plain import BySegment, lists, plain
from modelrank.report.record import Record
from modelrank.report.sentences import Sentence, in_parts, named
from modelrank.show.forecasts import coverage_of_choices, on_coverage, on_the_backtest
from modelrank.show.shown import percent
from modelrank.show.wording import Row

_MOST_MODELS = 12
_LEAST_SHORTFALL = 0.05
_STANDARD_ERRORS = 3
_DIGITS_OF_A_SERIES = 6


def lead(record: Record) -> list[Sentence]:
    """On the whole run, so a page on some segments has none."""
    if record.is_partial or not record.is_backtest:
        return []
    on_bands = [_on_a_band(band) for band in _bands(record).iter_rows(named=True)]
    on_quantiles = on_bands or [on_coverage(record.coverage, record.table) or ""]
    return in_parts([*on_the_backtest(record.overall, record.table, record.baseline, named), *on_quantiles])


def narrow_bands(record: Record) -> list[str]:
    """A warning for each band that holds clearly too little. A window counts as one row, since its errors are alike."""
    bands = _bands(record)
    rows_in_a_window = record.horizons["horizon"].max() or 1
    due = pl.col("due")
    error = (due * (1 - due) * pl.lit(rows_in_a_window) / pl.col("n_rows")).sqrt()
    narrow = bands.filter(due - pl.col("held") > pl.max_horizontal(_LEAST_SHORTFALL, _STANDARD_ERRORS * error))
    return [f"The quantiles promise too much. {_on_a_band(band)}" for band in narrow.iter_rows(named=True)]


def _bands(record: Record) -> pl.DataFrame:
    """For each kind of band, the share of actuals that is `due`, and the mean share that it `held`."""
    banded = record.series.drop_nulls("band_coverage").join(record.table.select(*CANDIDATE, "n_holdout"), on=CANDIDATE)
    banded = banded.join(record.yardsticks.select("segment", "window_width"), on="segment").sort("segment")
    return banded.group_by(due=pl.col("high_level") - pl.col("low_level"), maintain_order=True).agg(
        held=pl.mean("band_coverage"), n_segments=pl.len(), n_rows=(pl.col("n_holdout") / pl.col("window_width")).sum()
    )


def _on_a_band(band: Row) -> str:
    whose = "choices'" if band["n_segments"] > 1 else "choice's"
    return f"The {whose} {100 * band['due']:g}% band held {percent(band['held'])} of the actuals."


def overall_charts(record: Record) -> dict[str, Any]:
    if record.is_partial:
        return {}
    found: dict[str, Any] = {}
    if record.horizons.height:
        in_order = record.overall["model_id"].filter(
            record.overall["model_id"].is_in(record.horizons["model_id"].implode())
        )
        shown = [name for place, name in enumerate(in_order) if place < _MOST_MODELS or name == record.baseline]
        curves = lists(record.horizons, "horizon", "wape", "rmse", "bias", key="model_id")
        models = [{"name": printable(name), **curves[name]} for name in shown]
        found["horizons"] = {"models": models, "count": len(in_order)}
    if record.coverage.height and record.table["segment"].n_unique() > 1:
        levels = coverage_of_choices(record.coverage, record.table)
        found["coverage"] = {column.name: plain(column.to_list(), 4) for column in levels}
    return found


def series_charts(record: Record) -> dict[str, BySegment]:
    """For each chart, the data of each segment that has it."""
    series = record.series.with_columns(pl.col("starts_window").list.eval(pl.element().arg_true())).drop("model_id")
    choices = record.coverage.join(record.table.filter("selected"), on=CANDIDATE, how="semi")
    return {
        "series": {
            row.pop("segment"): {name: plain(value, _DIGITS_OF_A_SERIES) for name, value in row.items()}
            for row in series.iter_rows(named=True)
        },
        "coverage": lists(choices.sort("segment", "quantile"), "quantile", "coverage"),
    }
