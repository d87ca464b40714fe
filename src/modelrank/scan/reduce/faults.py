"""Applies the row rules: counts each member's faulty rows and, on request, keeps the first few."""

from collections.abc import Collection
from functools import lru_cache

import numpy as np
import polars as pl

from modelrank.core.positions import Ints, Mask, counts_in
from modelrank.core.row_rules import EXAMPLES, ROW_RULES, RowRule
from modelrank.read.ids.convert import as_text
from modelrank.read.ids.order import numbers_first
from modelrank.scan.plan.batches import Batch

_MAY_BREAK = "may_break"


class FaultCounter:
    def __init__(self, n_members: int, *, keeps_examples: bool) -> None:
        self.counts = {rule.fault: np.zeros(n_members, dtype=np.int64) for rule in ROW_RULES}
        self._n_members = n_members
        self._keeps_examples = keeps_examples
        self._examples: dict[str, pl.DataFrame] = {}

    def terms(self, columns: Collection[str]) -> dict[str, pl.Expr]:
        """One that is true on at least every faulty row. Nearly all batches are clean, which it shows at once."""
        return {_MAY_BREAK: _screen(frozenset(columns))}

    def add_terms(self, terms: pl.DataFrame, lazy_rows: pl.LazyFrame, batch: Batch) -> bool:
        """Whether any row may be faulty."""
        if not terms[_MAY_BREAK].any():
            return False
        rows = lazy_rows.collect(engine="in-memory")
        for rule in _rules_for(rows.columns):
            is_broken = rows.with_columns(is_broken=rule.broken)["is_broken"].fill_null(False)
            if not is_broken.any():
                continue
            counts = counts_in(is_broken.to_numpy(), batch.lengths)
            np.add.at(self.counts[rule.fault], batch.members, counts)
            if self._keeps_examples:
                keys = [key.filter(is_broken) for key in batch.keys]
                values = rows.select(sorted(rule.reads)).filter(is_broken)
                self.add_examples(rule.fault, np.repeat(batch.members, counts), keys, values)
        return True

    def has_any(self) -> Mask:
        """For each member."""
        return np.asarray(sum(self.counts.values())) > 0

    def add_examples(
        self, fault: str, members: Ints, keys: list[pl.Series], values: pl.DataFrame | None = None
    ) -> None:
        """The smallest ids are kept, so that the examples do not depend on the order of the rows."""
        if not len(members):
            return
        ids = pl.DataFrame({f"key{place}": key for place, key in enumerate(keys)})
        found = ids.hstack([] if values is None else values).with_columns(member=members).drop_nulls(ids.columns)
        found = pl.concat([self._examples.get(fault, found.clear()), found])
        found = found.sort("member", *numbers_first(ids), nulls_last=True)
        is_another_id = pl.struct("member", *ids.columns).rle_id().diff().ne_missing(0)
        is_among_the_first = pl.int_range(pl.len()).over("member") < EXAMPLES
        self._examples[fault] = found.filter(is_another_id).filter(is_among_the_first)

    def examples(self) -> pl.DataFrame:
        """A row for each member. For each fault, a list of ids as text, and what the first of those rows holds."""
        frame = pl.DataFrame({"member": np.arange(self._n_members)})
        for rule in ROW_RULES:
            if rule.fault in self._examples:
                listed = _listed(rule, self._examples[rule.fault])
                frame = frame.join(listed, on="member", how="left", maintain_order="left")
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
    described = [pl.col("id").alias(f"{rule.fault}_at")]
    if rule.detail is not None:
        described.append(rule.detail.first().alias(f"{rule.fault}_detail"))
    return rows.group_by("member").agg(described)
