"""How the choices differ from those of the run before, and by how much."""

import polars as pl

from modelrank.report.record import Record
from modelrank.show.shown import extra_loss, lead_over
from modelrank.show.wording import Row

CAUSES = {
    "better": "predicts clearly better",
    "worse": "predicts clearly worse",
    "within_noise": "within noise",
    "not_compared": "no test was possible",
    "candidate_gone": "the old choice is gone, excluded or ineligible",
    "new_segment": "new segment",
    "segment_gone": "segment gone",
    "settings_changed": "settings changed",
}
REAL = ("better", "worse")
_SMALL_P = 0.05


def why_it_is_noise(p: float | None, is_negligible: bool | None) -> str:
    """A small p is no verdict: it is of one pair alone, and says nothing of the size of the difference."""
    if p is None or p >= _SMALL_P:
        return CAUSES["within_noise"]
    if is_negligible is None:
        return "too slight for this number of rows, or within noise once the other candidates are allowed for"
    return (
        "too slight to count, for this number of rows"
        if is_negligible
        else "within noise once the other candidates are allowed for"
    )


def cause_of(change: Row) -> str:
    if change["cause"] == "within_noise":
        return why_it_is_noise(change["p_value"], change.get("is_negligible"))
    return CAUSES[change["cause"]]


def latest_changes(record: Record) -> pl.DataFrame:
    """The real changes first and those within noise last, each kind from the largest down.

    The new choice has a `margin` on the criterion and an `extra_loss` on unseen rows, both against the old one.
    """
    new = record.table.select("segment", "model_id", "measure", "delta", "gap", "is_loss", "loss")
    old = record.table.select(
        "segment",
        previous_model_id="model_id",
        old_measure="measure",
        old_delta="delta",
        old_gap="gap",
        is_negligible="is_negligibly_worse",
    )
    cause = pl.col("cause")
    urgency = pl.when(cause.is_in(REAL)).then(0).when(cause == "within_noise").then(2).otherwise(1)
    size = pl.col("extra_loss").log1p().abs()
    return (
        record.changes.filter("is_latest")
        .join(new, on=["segment", "model_id"], how="left")
        .join(old, on=["segment", "previous_model_id"], how="left")
        .with_columns(
            margin=lead_over(pl.col("old_measure"), pl.col("old_delta")),
            extra_loss=extra_loss(pl.col("gap"), pl.col("old_gap")),
        )
        .sort(urgency, -size, "segment", nulls_last=True)
    )
