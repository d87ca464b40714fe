"""What the page says and draws of the recent runs: each segment's loss, and what its choices delivered."""

import polars as pl

from modelrank.report.plain import BySegment, lists
from modelrank.report.record import Record
from modelrank.report.tables import Column, Listing, filled, numbers
from modelrank.show.shown import count, figure, loss_titles, signed_percent, times
from modelrank.use.outcomes import by_run

_MOST_LINES = 2_000
_DELIVERED = {"promised": "promised", "chosen": "the choices", "blended": "the blend", "baseline": "the baseline"}


def run_names(record: Record) -> list[str]:
    """The day of each, and its time too where two share a day."""
    moments = [run.facts.as_of.astimezone(run.facts.zone) for run in record.runs]
    has_own_days = len({moment.date() for moment in moments}) == len(moments)
    return [moment.strftime("%Y-%m-%d" if has_own_days else "%Y-%m-%d %H:%M") for moment in moments]


def history_charts(record: Record) -> dict[str, BySegment]:
    nights = record.nights.drop_nulls("mean_loss")
    columns = ["run", "model_id", "mean_loss"]
    is_telling = pl.len().over("segment") > 1
    if record.outcomes is not None:
        delivered = ["chosen_loss", "baseline_loss"]
        outcomes = record.outcomes.select("run", "segment", *delivered)
        nights = nights.join(outcomes, on=["run", "segment"], how="left", maintain_order="left")
        columns += delivered
        is_telling |= pl.col("chosen_loss").count().over("segment") > 0
    return {"nights": lists(nights.filter(is_telling), *columns)}


def worse_segments(record: Record, segments: pl.DataFrame) -> Listing:
    worse = segments.filter("is_worse").sort("growth", descending=True, maintain_order=True)
    rows = worse.head(_MOST_LINES)
    loss = f"mean {loss_titles(record.table)}"
    columns = [
        Column("segment", rows["segment"].to_list(), "segment"),
        Column("choice", rows["model_id"].to_list()),
        numbers(f"usual {loss}", rows["usual_loss"], _loss),
        numbers("in this run", rows["latest_loss"], _loss),
        numbers("times the usual", rows["growth"], times),
    ]
    return Listing(columns, worse.height)


def promised_and_delivered(record: Record) -> Listing | None:
    """The latest run first. None without actuals."""
    if record.outcomes is None:
        return None
    rows = by_run(record.outcomes).reverse()
    excess = rows.select(pl.when(pl.col("promised") > 0).then(pl.col("chosen") / pl.col("promised") - 1)).to_series()
    columns = [
        Column("run", rows["run_id"].to_list()),
        Column("as of", rows["as_of"].dt.strftime("%Y-%m-%d").to_list()),
        numbers("segments", rows["n_segments"], count),
        numbers("rows", rows["n_rows"], count),
        *(numbers(title, rows[name], _loss) for name, title in _DELIVERED.items()),
        numbers("choices against promised", excess, signed_percent),
    ]
    return Listing(filled(columns), rows.height)


def _loss(value: float | None) -> str:
    return figure(value, is_loss=True)
