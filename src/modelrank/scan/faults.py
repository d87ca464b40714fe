"""Counts each group's faulty rows and, on request, keeps the first few of their keys."""

import numpy as np
import polars as pl

from modelrank.read.convert import as_text
from modelrank.scan.batches import Batch
from modelrank.scan.runs import Ints, Mask, starts_of

ROW_FAULTS = ("missing", "extra", "repeated")
INVALID = ("bad_key", "bad_y", "bad_sample_weight", "bad_cluster")
DIFFERENCES = ("other_y", "other_weight", "other_cluster")
OWN_FAULTS = ("bad_fitted", "bad_residual", "bad_leverage", "mismatch")
# A group may lack these on all of its rows, but not on some.
GAPS = ("no_residual", "no_leverage")
FAULTS = (*ROW_FAULTS, *INVALID, *DIFFERENCES, *OWN_FAULTS, *GAPS)
_EXAMPLES = 5


class Faults:
    def __init__(self, n_groups: int, *, with_examples: bool) -> None:
        self.counts = {fault: np.zeros(n_groups, dtype=np.int64) for fault in FAULTS}
        self._n_groups = n_groups
        self._examples: dict[str, pl.DataFrame] | None = {} if with_examples else None

    def add(self, fault: str, batch: Batch, rows: Mask | None) -> None:
        if rows is not None and rows.any():
            members = np.repeat(batch.members, batch.lengths)[rows]
            self.counts[fault] += np.bincount(members, minlength=self._n_groups)
            if self._examples is not None:
                self.add_examples(fault, members, [key.filter(rows) for key in batch.keys])

    def add_absent(self, fault: str, batch: Batch, rows: Mask | None) -> None:
        """Count the rows, or all rows, of a batch that lacks a column. This is common, so it has to be quick."""
        if self._examples is not None:
            self.add(fault, batch, np.ones(batch.n_rows, dtype=bool) if rows is None else rows)
        else:
            n_rows = batch.lengths if rows is None else np.add.reduceat(rows, starts_of(batch.lengths), dtype=np.int64)
            np.add.at(self.counts[fault], batch.members, n_rows)

    def add_examples(self, fault: str, members: Ints, keys: list[pl.Series]) -> None:
        """The smallest keys are kept, so that the examples do not depend on the order of the rows."""
        if self._examples is not None and fault != "bad_key":
            found = pl.DataFrame({f"key{position}": key for position, key in enumerate(keys)})
            order = [_number_in(column) for column in found if column.dtype == pl.String] + found.columns
            found = found.with_columns(member=members)
            found = pl.concat([self._examples[fault], found]) if fault in self._examples else found
            found = found.drop_nulls().sort("member", *order, nulls_last=True)
            found = found.filter(pl.struct(pl.all()).rle_id().diff().ne_missing(0))
            self._examples[fault] = found.filter(pl.int_range(pl.len()).over("member") < _EXAMPLES)

    def examples(self) -> pl.DataFrame:
        """A row for each group, with a list of keys, as text, for each fault."""
        frame = pl.DataFrame({"member": np.arange(self._n_groups)})
        for fault, found in (self._examples or {}).items():
            text = pl.DataFrame([as_text(column) for column in found.drop("member")])
            keys = text.select(pl.concat_str(pl.all(), separator="/").alias(f"{fault}_at"), member=found["member"])
            lists = keys.group_by("member").agg(f"{fault}_at")
            frame = frame.join(lists, on="member", how="left", maintain_order="left")
        return pl.concat([NO_EXAMPLES, frame], how="diagonal").drop("member")


NO_EXAMPLES = pl.DataFrame(schema={f"{fault}_at": pl.List(pl.String) for fault in FAULTS})


def _number_in(column: pl.Series) -> pl.Expr:
    """Text ids that are numbers sort as numbers: 6, 11, 96."""
    return pl.col(column.name).cast(pl.Int64, strict=False)
