"""Finds the bands and levels in which a choice misses by more than chance allows."""

import polars as pl

from modelrank.core.labels import CANDIDATE
from modelrank.report.record import Record
from modelrank.show.shown import predicts_means
from modelrank.stats.arithmetic import special

_FALSE_ALARMS = 0.05
_FEWEST_ROWS = 10
_LOSS = pl.col("loss")
_ACTUAL = pl.col("actual")
_EXPECTED = pl.col("expected")
_IS_COUNT = _LOSS.str.contains("^(poisson|negative_binomial|binomial)")


def tested_parts(record: Record) -> pl.DataFrame:
    """The choices' bands and levels, each with `z`: by how many standard errors the actual lies above the expected.

    One `is_miss` if that is too far for the number of them in its segment, and `is_clear_miss` if for that in the run.
    A band has no `slice`.
    """
    choices = record.table.filter("selected", predicts_means(record.table)).select(*CANDIDATE, "loss")
    parts = pl.concat([record.lift, record.slices], how="diagonal").join(choices, on=CANDIDATE, maintain_order="left")
    error = _standard_error()
    z = pl.when(pl.col("n_rows") >= _FEWEST_ROWS, error > 1e-6 * _EXPECTED.abs()).then((_ACTUAL - _EXPECTED) / error)
    p = pl.col("p")
    return (
        parts.with_columns(z=z.fill_nan(None))
        .with_columns(p=2 * special("stdtr", pl.col("n_rows") - 1, -pl.col("z").abs()))
        .with_columns(
            is_miss=(p * p.count().over("segment") < _FALSE_ALARMS).fill_null(False),
            is_clear_miss=(p * p.count() < _FALSE_ALARMS).fill_null(False),
        )
    )


def worst_first(misses: pl.DataFrame) -> pl.DataFrame:
    """Each with the name of its `part`."""
    level = pl.format("{} = {}", "slice", pl.col("level").fill_null("null"))
    named = misses.with_columns(part=pl.coalesce(level, pl.format("band {} of the prediction", "band")))
    return named.sort(pl.col("z").abs(), descending=True, maintain_order=True)


def _standard_error() -> pl.Expr:
    """What it would be if the choice were right.

    Rows that happen to have few claims also vary little, so their own standard error would make a miss of bad luck.
    """
    observed = _variance(_ACTUAL)
    due = _variance(_EXPECTED)
    return (
        pl.when(observed == 0)
        .then(pl.when(_IS_COUNT).then((due / pl.col("weight")).sqrt()))
        .when(observed > 0, due > observed)
        .then(pl.col("std_error") * (due / observed).sqrt())
        .otherwise("std_error")
    )


def _variance(mean: pl.Expr) -> pl.Expr:
    """Up to a factor. Under squared error it allows for a response of counts."""
    return (
        pl.when(_LOSS == "binomial")
        .then(mean * (1 - mean))
        .when(_IS_COUNT | (_LOSS == "squared"))
        .then(mean)
        .otherwise(mean**2)
    )
