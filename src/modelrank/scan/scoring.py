"""Adds each row's losses to a batch: the run's loss, and the deviance of its candidate's own family."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
import polars as pl

from modelrank.scan.batches import Batch
from modelrank.scan.plan import Task
from modelrank.stats.families import FAMILIES, read_family
from modelrank.stats.losses import LOSSES, SQUARED, Loss, Row

FAMILY_NAMES = list(FAMILIES)
_OWN = Row(*map(pl.col, ("y", "fitted", "error", "parameter")))


@dataclass(frozen=True)
class RowQuery:
    """A batch's rows, with columns that are computed only once something is asked of them."""

    rows: pl.LazyFrame
    columns: frozenset[str]

    @classmethod
    def of(cls, frame: pl.DataFrame) -> Self:
        return cls(frame.lazy(), frozenset(frame.columns))

    def with_columns(self, **columns: pl.Expr | pl.Series | float) -> Self:
        return type(self)(self.rows.with_columns(**columns), self.columns.union(columns))

    def select(self, **terms: pl.Expr) -> pl.DataFrame:
        return self.rows.select(**terms).collect(engine="in-memory")


def errors_from(columns: Collection[str]) -> dict[str, pl.Expr]:
    """`error`, and `fitted` where it is not stored. Without a stored y, the residual has the more digits."""
    y, fitted, residual = map(pl.col, ("y", "fitted", "residual"))
    if "residual" not in columns:
        return {"error": y - fitted}
    if "fitted" not in columns:
        return {"error": residual, "fitted": y - residual}
    if "given_y" not in columns:
        return {"error": residual}
    return {
        "error": pl.when(pl.col("given_y").is_not_null()).then(y - fitted).fill_null(residual),
        "fitted": fitted.fill_null(y - residual),
    }


def with_errors(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(**errors_from(rows.columns))


def with_losses(rows: RowQuery, batch: Batch, task: Task) -> RowQuery:
    """Squared error needs no column, and a family needs none where its deviance is the run's loss."""
    has_own = bool(task.traits["has_own_loss"][batch.members].any())
    if task.loss == SQUARED and not has_own:
        return rows
    present = tuple(np.unique(task.traits["family"][batch.members]).tolist())
    if has_own or len(present) > 1:
        rows = rows.with_columns(
            family=batch.of_groups(task.traits["family"]), parameter=batch.of_groups(task.traits["parameter"])
        )
    return rows.with_columns(**_losses(task.loss, present, has_own, "sample_weight" in rows.columns))


@lru_cache(maxsize=256)
def _losses(loss: Loss, families: tuple[int, ...], has_own: bool, has_weights: bool) -> dict[str, pl.Expr]:
    columns = {}
    kinds = {number: LOSSES[FAMILIES[FAMILY_NAMES[number]].loss] for number in families}

    def by_family(part: str) -> pl.Expr:
        of_each = {number: getattr(kind, part)(_OWN if has_own else loss.row()) for number, kind in kinds.items()}
        if len(of_each) == 1:
            return of_each.popitem()[1]  # type: ignore[no-any-return]
        return pl.coalesce(pl.when(family=number).then(value) for number, value in of_each.items())

    y_is_allowed, fitted_is_allowed = by_family("allows_y"), by_family("allows_fitted")
    if loss != SQUARED:
        columns["loss"] = (
            pl.when(loss.kind.allows_fitted(loss.row())).then(loss.kind.of_row(loss.row())).fill_null(np.nan)
        )
        columns |= {"pearson": loss.kind.pearson(loss.row())} if loss.kind.pearson else {}
        y_is_allowed &= loss.kind.allows_y(loss.row())
    if has_own:
        columns |= {"own_loss": by_family("of_row"), "own_pearson": by_family("pearson")}
    kurtoses = {number: of for number in families if (of := FAMILIES[FAMILY_NAMES[number]].kurtosis)}
    if kurtoses:
        of_each = (
            pl.when(len(families) == 1 or pl.col("family") == n).then(of(_OWN.fitted)) for n, of in kurtoses.items()
        )
        kurtosis = pl.coalesce(of_each) / pl.col("sample_weight") if has_weights else pl.coalesce(of_each)
        columns["kurtosis"] = pl.when(_OWN.error != 0).then(kurtosis)  # a certain row does not vary
    return {**columns, "y_is_allowed": y_is_allowed, "fitted_is_allowed": fitted_is_allowed}


def settled_aliases(sums: dict[str, np.ndarray], task: Task) -> dict[str, np.ndarray]:
    """Fills in the sums that had no column because they equal another."""
    if task.loss == SQUARED:
        sums = {**sums, "sum_loss": sums["sum_e2"], "sum_pearson": sums["sum_e2"], "sum_loo_loss": sums["sum_loo_e2"]}
    is_gaussian = task.traits["family"] == FAMILY_NAMES.index("gaussian")
    own = {
        f"sum_own_{name}": np.select(
            [is_gaussian, task.traits["has_own_loss"]], [sums["sum_e2"], sums[f"sum_own_{name}"]], sums[f"sum_{name}"]
        )
        for name in ("loss", "pearson")
    }
    return {**sums, **own}


def family_traits(families: pl.Series, loss: Loss) -> pl.DataFrame:
    """What a task needs to know of each group's family."""
    known = {text: read_family(text) for text in families.fill_null("gaussian").unique()}
    traits: dict[str, dict[str, float]] = {
        "family": {text: FAMILY_NAMES.index(family.name) for text, family in known.items()},
        "parameter": {text: family.parameter or 0.0 for text, family in known.items()},
        "has_own_loss": {text: family.loss not in (loss, SQUARED) for text, family in known.items()},
    }
    return pl.DataFrame(
        {name: families.fill_null("gaussian").replace_strict(values) for name, values in traits.items()}
    )
