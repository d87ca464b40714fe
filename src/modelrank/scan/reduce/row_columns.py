"""Adds to matched rows all that the rules and the sums read. docs/architecture.md lists the columns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
import polars as pl

from modelrank.core.positions import Floats, Mask, Rows
from modelrank.scan.match.matched import Matched
from modelrank.scan.plan.batches import Batch
from modelrank.scan.plan.tasks import Task
from modelrank.scan.reduce.predictions import errors_from, medians_and_means
from modelrank.stats.families import FAMILY_KINDS, FamilyKind
from modelrank.stats.losses import LOSSES, SQUARED, WIS, Loss, Row

_UNIT_LEVERAGE = 1e-10


@dataclass(frozen=True)
class RowQuery:
    """A batch's rows, with columns that are computed only once something is asked of them."""

    rows: pl.LazyFrame
    columns: frozenset[str]

    def with_columns(self, **columns: pl.Expr | pl.Series | float) -> Self:
        return type(self)(self.rows.with_columns_seq(**columns), self.columns.union(columns))

    def select(self, **terms: pl.Expr) -> pl.DataFrame:
        return self.rows.select_seq(**terms).collect(engine="in-memory")


def row_query(matched: Matched, task: Task, response: Mapping[str, Floats]) -> RowQuery:
    batch = matched.batch
    rows = RowQuery(matched.frame.lazy(), frozenset(matched.frame.columns))
    columns: dict[str, pl.Expr | float] = {**errors_from(rows.columns)}
    if _needs_centre(task, response, batch.members).any():
        columns["centre"] = _of_members(response["centre"], batch)
    if "fitted" in rows.columns:
        columns["given_fitted"] = pl.col("fitted")
    if "given_y" in rows.columns:
        columns["size_of_y"] = _of_members(response["size_of_y"], batch)
        columns["precision"] = batch.binding.fit_precision
    if "leverage" in rows.columns:
        needs_leverage = _of_members(~task.traits.is_holdout, batch)
        if "sample_weight" in rows.columns:
            needs_leverage &= pl.col("sample_weight") > 0
        columns["needs_leverage"] = needs_leverage
        columns["most_leverage"] = 1 - max(_UNIT_LEVERAGE, 2 * batch.binding.precision("leverage"))
    rows = rows.with_columns(**columns).with_columns(**medians_and_means(rows.columns, batch, task))
    if task.traits.is_holdout[batch.members].any():
        rows = rows.with_columns(is_holdout=_of_members(task.traits.is_holdout, batch))
        rows = rows.with_columns(absolute_error=pl.col("median_error" if "median" in rows.columns else "error").abs())
    if task.loss == WIS:
        error = pl.col("error")
        rows = rows.with_columns(level=_of_members(task.traits.level, batch), is_above=error > 0, is_below=error < 0)
    if task.traits.needs_null_score[batch.members].any():
        rows = _with_null_score(rows, task.loss, batch.column_of(response["null_rate"]))
    return _with_losses(rows, batch, task)


def with_equal_sums(sums: Mapping[str, Floats], task: Task, response: Mapping[str, Floats]) -> dict[str, Floats]:
    """Fills in the sums that had no column of their own, because they equal another."""
    found = dict(sums)
    # Where it is not needed, only some batches have added to it.
    found["sum_centred_fit2"] = np.where(_needs_centre(task, response), sums["sum_centred_fit2"], 0)
    if task.loss == SQUARED:
        found |= {"sum_loss": sums["sum_e2"], "sum_pearson": sums["sum_e2"], "sum_loo_loss": sums["sum_loo_e2"]}
    is_least_squares = np.array([kind.loss == "squared" for kind in FAMILY_KINDS])[task.traits.family_number]
    for name in ("loss", "pearson"):
        of_others = np.where(task.traits.has_own_loss, found[f"sum_own_{name}"], found[f"sum_{name}"])
        found[f"sum_own_{name}"] = np.where(is_least_squares, sums["sum_e2"], of_others)
    return found


def _needs_centre(task: Task, response: Mapping[str, Floats], members: Rows = slice(None)) -> Mask:
    """On hold-out rows, the spread of a fit is read only to tell logits, so only where no y is above 1."""
    return ~task.traits.is_holdout[members] | (response["floor"][members] <= 1)


def _of_members(values: np.ndarray, batch: Batch) -> pl.Expr:
    """Not for a divisor: Polars divides by a literal in another way than by a column."""
    own = values[batch.members]
    return pl.lit(own[0].item() if (own == own[0]).all() else batch.column_of(values))


def _row(loss: Loss, has_median: bool) -> Row:
    """What a loss judges: a lognormal fit's median if the loss aims at one, and else its mean."""
    return _at_the_median(loss.row()) if has_median and loss.kind.is_on_logarithms else loss.row()


def _at_the_median(row: Row) -> Row:
    return row._replace(fitted=pl.col("median"), error=pl.col("median_error"))


def _with_null_score(rows: RowQuery, loss: Loss, null_rate: pl.Series) -> RowQuery:
    null = pl.lit(null_rate) * pl.col("exposure") if "exposure" in rows.columns else pl.lit(null_rate)
    score = loss.kind.score
    return rows if score is None else rows.with_columns(null_score=score(_row(loss, "median" in rows.columns), null))


def _with_losses(rows: RowQuery, batch: Batch, task: Task) -> RowQuery:
    """Squared error needs no column, and a family needs none where its deviance is the segment's loss."""
    has_own_loss = bool(task.traits.has_own_loss[batch.members].any())
    if task.loss == SQUARED and not has_own_loss:
        return rows
    families = tuple(np.unique(task.traits.family_number[batch.members]).tolist())
    if has_own_loss or len(families) > 1:
        traits = task.traits
        rows = rows.with_columns(
            family_number=batch.column_of(traits.family_number), parameter=batch.column_of(traits.parameter)
        )
    return rows.with_columns(**_loss_columns(task.loss, families, has_own_loss, rows.columns))


@lru_cache(maxsize=256)
def _loss_columns(
    loss: Loss, families: tuple[int, ...], has_own_loss: bool, given: frozenset[str]
) -> dict[str, pl.Expr]:
    row = _row(loss, "median" in given)
    own_row = row._replace(parameter=pl.col("parameter")) if has_own_loss else row
    judged = loss.moved_inside(row, pl.col("is_holdout")) if "is_holdout" in given else row
    if "median" in given:  # which is `fitted` itself in every other family
        own_row = _at_the_median(own_row)
    columns = {
        "y_is_allowed": _by_family(families, lambda kind: LOSSES[kind.loss].allows_y(own_row)),
        "fitted_is_allowed": _by_family(families, lambda kind: LOSSES[kind.loss].allows_fitted(own_row)),
    }
    if loss != SQUARED:
        columns["y_is_allowed"] &= loss.kind.allows_y(row)
        columns["loss"] = pl.when(loss.kind.allows_fitted(row)).then(loss.kind.of_row(judged)).otherwise(np.nan)
    if loss != SQUARED and loss.kind.pearson:
        columns["pearson"] = loss.kind.pearson(judged)
    if has_own_loss:
        columns["own_loss"] = _by_family(families, lambda kind: LOSSES[kind.loss].of_row(own_row))
        columns["own_pearson"] = _by_family(families, lambda kind: kind.pearson(own_row))
    if any(FAMILY_KINDS[number].kurtosis for number in families):
        kurtosis = _by_family(families, lambda kind: kind.kurtosis(row.fitted) if kind.kurtosis else pl.lit(None))
        if "sample_weight" in given:
            kurtosis /= pl.col("sample_weight")
        columns["kurtosis"] = pl.when(row.error != 0).then(kurtosis).otherwise(0.0)  # a certain row does not vary
    return columns


def _by_family(families: tuple[int, ...], value: Callable[[FamilyKind], pl.Expr]) -> pl.Expr:
    """On each row, the value for its own candidate's family."""
    if len(families) == 1:
        return value(FAMILY_KINDS[families[0]])
    return pl.coalesce(pl.when(family_number=number).then(value(FAMILY_KINDS[number])) for number in families)
