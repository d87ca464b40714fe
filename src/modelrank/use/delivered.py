"""Scores one run's predictions on the rows that have since been observed."""

from collections.abc import Callable

import numpy as np
import polars as pl

from modelrank.core.errors import InputError
from modelrank.core.limits import LARGEST_VALUE
from modelrank.core.published import LOSS_OF_A_WINNER
from modelrank.core.roles import MEDIAN, role_of
from modelrank.read.ids.alike import numbered
from modelrank.stats.families import read_loss
from modelrank.stats.losses import Loss

PREDICTED = ("chosen", "blended", "baseline")
_Y = pl.col("y")
_WEIGHT = pl.col("weight")
Describer = Callable[[pl.DataFrame, int], str]


class StoredWeightError(Exception):
    """It lies in a run that is published, so it must not keep the other runs from being judged."""


def delivered(rows: pl.DataFrame, winners: pl.DataFrame, described: Describer) -> pl.DataFrame:
    """A row for each segment of the observed `rows`: its fields, and its figures. `winners` are the run's."""
    rows = _as_observed(rows, described)
    if rows.is_empty():
        return pl.DataFrame()
    firsts, numbers = numbered(rows.select("segment"))
    by = [field for field in rows.columns if role_of(field) == "by"]
    # Text still points into the buffers of all rows, which a copy lets go.
    segments = pl.DataFrame(rows.select("segment", *by, used="model_id")[firsts].to_arrow())
    promises = winners.select("segment", "model_id", promised_loss="mean_loss", loss=LOSS_OF_A_WINNER)
    segments = segments.join(promises, on="segment", how="left", maintain_order="left")
    # A segment that the run did not see has the loss of most others.
    losses = segments["loss"].fill_null(promises["loss"].mode().min())

    rows = rows.with_columns(number=numbers)
    sums: dict[str, np.ndarray] = {}
    for name in losses.unique().sort():
        own = rows if (losses == name).all() else rows.filter((losses == name)[numbers])
        terms = _terms(own, read_loss(name), described)
        for term in terms:  # NumPy adds in a fixed order
            sums[term.name] = sums.get(term.name, 0) + np.bincount(own["number"], term.to_numpy(), len(firsts))
    return segments.with_columns(**sums, loss=losses).select(
        "segment",
        *by,
        model_id=pl.coalesce("model_id", "used"),
        n_rows=pl.col("n_rows").round().cast(pl.Int64),
        n_fallbacks=pl.col("n_fallbacks").round().cast(pl.Int64),
        total_weight=_WEIGHT,
        actual_to_expected=pl.when(pl.col("expected") != 0).then(pl.col("actual") / pl.col("expected")),
        loss="loss",
        promised_loss="promised_loss",
        **{f"{name}_loss": (pl.col(name) / _WEIGHT).fill_nan(None) for name in PREDICTED},
    )


def _as_observed(rows: pl.DataFrame, described: Describer) -> pl.DataFrame:
    """With each row's `weight`, and its predictions for the exposure that it turned out to have."""
    weights = [name for name in ("actual_sample_weight", "sample_weight") if name in rows.columns]
    rows = rows.with_columns(weight=pl.coalesce(weights) if weights else 1.0)
    _refuse_unless(_Y.abs() <= LARGEST_VALUE, rows, described, "y", "Leave it empty until it is known.")
    is_valid = _WEIGHT.is_between(0, LARGEST_VALUE)
    if weights == ["sample_weight"] and not rows.select(is_valid.fill_null(False).all()).item():
        raise StoredWeightError("a weight of its predictions is missing or negative. Give the actuals their weights.")
    _refuse_unless(is_valid, rows, described, "weight", "Give one of 0 or more.")
    if {"exposure", "actual_exposure"} <= set(rows.columns):
        earned = pl.coalesce("actual_exposure", "exposure")
        _refuse_unless(
            earned.fill_null(1).is_between(0, LARGEST_VALUE), rows, described, "actual_exposure", "Correct it."
        )
        share = pl.when(pl.col("exposure") > 0).then(earned / pl.col("exposure")).otherwise(1.0)
        rows = rows.with_columns(pl.col(PREDICTED) * share).filter(earned.ne_missing(0) | (_Y != 0))
    return rows.filter(_WEIGHT > 0)


def _terms(rows: pl.DataFrame, loss: Loss, described: Describer) -> pl.DataFrame:
    """The levels of a forecast share its weight, and count as one row. A lacking prediction gives NaN."""
    allows_y = loss.kind.allows_y(loss.row())
    _refuse_unless(allows_y, rows, described, "y", f"That is outside the range of {loss.title}. Correct it.")
    share = pl.lit(1.0)
    is_central = pl.lit(True)
    if "quantile" in rows.columns:
        rows = rows.with_columns(level="quantile")
        share = 1 / pl.len().over(field for field in rows.columns if role_of(field) in ("by", "row_id"))
        is_central = pl.col("level") == MEDIAN
    rows = rows.with_columns(n_rows=share).with_columns(shared=_WEIGHT * pl.col("n_rows"))
    return rows.select(
        "n_rows",
        n_fallbacks=pl.when(pl.col("source") != "choice").then("n_rows").otherwise(0.0),
        weight="shared",
        actual=_WEIGHT * _Y * is_central,
        expected=_WEIGHT * pl.col("chosen") * is_central,
        **{name: pl.col("shared") * _loss_of(pl.col(name), loss) for name in PREDICTED},
    )


def _loss_of(prediction: pl.Expr, loss: Loss) -> pl.Expr:
    """As on hold-out rows. A prediction outside the loss's range, such as a negative count, is infinitely wrong."""
    row = loss.row(prediction)
    value = loss.kind.of_row(loss.moved_inside(row, pl.lit(True))).fill_nan(np.inf)
    return pl.when(prediction.is_null()).then(np.nan).when(loss.kind.allows_fitted(row)).then(value).otherwise(np.inf)


def _refuse_unless(holds: pl.Expr, rows: pl.DataFrame, described: Describer, column: str, remedy: str) -> None:
    # Polars fails to filter a large table of several chunks by a constant, so the condition becomes a column first.
    faulty = rows[rows.with_columns(is_faulty=~holds.fill_null(False))["is_faulty"].arg_true().head(1)]
    if faulty.height:
        value = "missing" if faulty[column][0] is None else f"{faulty[column][0]:g}"
        raise InputError(f"The {column.removeprefix('actual_')} of {described(faulty, 0)} is {value}. {remedy}")
