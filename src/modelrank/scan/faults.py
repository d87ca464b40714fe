"""Applies the row rules: counts each group's faulty rows and, on request, keeps the first few."""

from collections.abc import Collection
from functools import lru_cache

import numpy as np
import polars as pl

from modelrank.core.row_rules import ROW_RULES, RowRule
from modelrank.read.ids.convert import as_text, natural_order
from modelrank.scan.batches import Batch
from modelrank.scan.runs import Ints, starts_of

EXAMPLES = 5
_MAY_BREAK = "may_break"


class Faults:
    def __init__(self, n_groups: int, *, with_examples: bool) -> None:
        self.counts = {rule.fault: np.zeros(n_groups, dtype=np.int64) for rule in ROW_RULES}
        self._n_groups = n_groups
        self._examples: dict[str, pl.DataFrame] | None = {} if with_examples else None

    def screen(self, columns: Collection[str]) -> dict[str, pl.Expr]:
        """A term that is true on at least every faulty row. Nearly all batches are clean, which it shows at once."""
        return {_MAY_BREAK: _screen(frozenset(columns))}

    def check(self, screened: pl.DataFrame, lazy_rows: pl.LazyFrame, batch: Batch) -> None:
        if not screened[_MAY_BREAK].any():
            return
        rows = lazy_rows.collect(engine="in-memory")
        for rule in _rules_for(rows.columns):
            is_broken = rows.with_columns(is_broken=rule.broken)["is_broken"].fill_null(False)
            if not is_broken.any():
                continue
            counts = np.add.reduceat(is_broken.to_numpy(), starts_of(batch.lengths), dtype=np.int64)
            np.add.at(self.counts[rule.fault], batch.members, counts)
            if self._examples is not None:
                values = rows.select(sorted(rule.reads)).filter(is_broken)
                self.show(
                    rule.fault, np.repeat(batch.members, counts), [key.filter(is_broken) for key in batch.keys], values
                )

    def show(self, fault: str, members: Ints, keys: list[pl.Series], values: pl.DataFrame | None = None) -> None:
        """The smallest ids are kept, so that the examples do not depend on the order of the rows."""
        if self._examples is not None and len(members):
            ids = pl.DataFrame({f"key{position}": key for position, key in enumerate(keys)})
            found = ids.with_columns(*(() if values is None else values), member=members).drop_nulls(ids.columns)
            found = pl.concat([self._examples.get(fault, found.clear()), found])
            found = found.sort("member", *natural_order(ids), nulls_last=True)
            found = found.filter(pl.struct("member", *ids.columns).rle_id().diff().ne_missing(0))
            self._examples[fault] = found.filter(pl.int_range(pl.len()).over("member") < EXAMPLES)

    def examples(self) -> pl.DataFrame:
        """A row for each group. For each fault, a list of ids as text, and what the first of those rows holds."""
        frame = pl.DataFrame({"member": np.arange(self._n_groups)})
        for rule in ROW_RULES:
            if (found := (self._examples or {}).get(rule.fault)) is not None:
                frame = frame.join(_listed(rule, found), on="member", how="left", maintain_order="left")
        return frame.drop("member")


def _rules_for(columns: Collection[str]) -> list[RowRule]:
    return [rule for rule in ROW_RULES if rule.reads and rule.reads.issubset(columns)]


@lru_cache(maxsize=256)
def _screen(columns: frozenset[str]) -> pl.Expr:
    screens = (rule.broken if rule.screen is None else rule.screen for rule in _rules_for(columns))
    return pl.any_horizontal(screen for screen in screens if screen is not None)


def _listed(rule: RowRule, found: pl.DataFrame) -> pl.DataFrame:
    ids = pl.DataFrame([as_text(column) for column in found.select(r"^key\d+$")])
    rows = found.with_columns(id=ids.select(pl.concat_str(pl.all(), separator="/")).to_series())
    detail = [] if rule.detail is None else [rule.detail.first().alias(f"{rule.fault}_detail")]
    return rows.group_by("member").agg(pl.col("id").alias(f"{rule.fault}_at"), *detail)
