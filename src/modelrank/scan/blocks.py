"""Sums each candidate's out-of-sample loss over blocks of rows, so that any two can be compared without their rows.

Rows that share an id, or lie close in its order, may share their noise. So the distinct values of each id column are
cut, in their natural order, into a few blocks, whose sums are all but independent.
"""

from collections.abc import Collection
from contextlib import suppress
from functools import cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from modelrank.core.limits import MOST_BLOCKS
from modelrank.read.formats.table import ALL_ROWS
from modelrank.read.ids.spelling import are_times, sort_keys
from modelrank.scan.match.reference import Matched, Reference
from modelrank.scan.plan import Task
from modelrank.scan.runs import Ints, Mask, per_row, taken
from modelrank.scan.totals import Totals
from modelrank.stats.losses import SQUARED
from modelrank.stats.sums import HAS_UNIT_LEVERAGE, LEFT_OUT_LOSS, LEFT_OUT_SQUARE, Sum

_FEWEST_IDS, _FEWEST_TIMES, _FEWEST_CLUSTERS = 8, 4, 2
_UNSEEN_LOSS = "unseen_loss"


class BlockSums:
    def __init__(self, task: Task, reference: Reference) -> None:
        self._task = task
        has_leverage = "leverage" in task.roles and task.loss.kind.pearson is not None
        self._is_compared: Mask = task.traits["is_test"] | (has_leverage & ~task.traits["has_test_rows"])
        self._blocks, has_enough = [], np.zeros(len(task.groups), dtype=bool)
        is_tested = np.isin(np.arange(len(reference.sizes)), task.reference_of[task.traits["is_test"]])
        self._n_blocks: list[Ints] = []
        for ids in reference.ids if self._is_compared.any() else ():
            blocks, n_distinct = _blocks_of(ids, reference.sizes, reference.counts, reference.keys.is_whole_key(ids))
            enough = n_distinct >= (_FEWEST_CLUSTERS if ids.name == "cluster" else _FEWEST_IDS)
            # One cluster rules a test out. An id column with few values merely adds none.
            self._is_compared &= enough[task.reference_of] | (ids.name != "cluster")
            has_enough |= enough[task.reference_of]
            # Shocks are shared by date, so on test rows even a few dates or cutoffs have a say beside another column.
            if (is_short := is_tested & ~enough & (n_distinct >= _FEWEST_TIMES)).any():
                is_time = are_times(ids).to_numpy() | (False if reference.counts is None else ~reference.counts)
                enough |= is_short & np.logical_and.reduceat(is_time, reference.starts)
            self._blocks.append(blocks)
            self._n_blocks.append((np.minimum(n_distinct, MOST_BLOCKS) * enough)[task.reference_of])
        self._n_blocks = [n_blocks * has_enough for n_blocks in self._n_blocks]
        self._totals = [
            Totals(_unseen_loss(task.loss == SQUARED, has_leverage), MOST_BLOCKS * len(task.groups))
            for _ in self._blocks
        ]

    def terms(self, columns: Collection[str], matched: Matched) -> dict[str, pl.Expr]:
        return self._totals[0].terms(columns) if self._is_compared[matched.batch.members].any() else {}

    def add_terms(self, terms: pl.DataFrame, matched: Matched) -> None:
        batch = matched.batch
        for blocks, n_blocks, totals in zip(self._blocks, self._n_blocks, self._totals, strict=True):
            if _UNSEEN_LOSS in terms.columns and n_blocks[batch.members].any():
                firsts = MOST_BLOCKS * np.arange(len(batch.members))
                keys = per_row(firsts.astype(np.min_scalar_type(firsts[-1] + MOST_BLOCKS)), batch.lengths) + taken(
                    blocks, matched.positions
                )
                losses = terms[_UNSEEN_LOSS]
                if not (keys[1:] >= keys[:-1]).all():
                    order = keys.argsort(kind="stable")
                    keys, losses = keys[order], losses[order]
                starts = np.append(0, np.flatnonzero(keys[1:] != keys[:-1]) + 1)
                run, block = np.divmod(keys[starts].astype(np.int64), MOST_BLOCKS)
                totals.add_terms(
                    losses.to_frame(), MOST_BLOCKS * batch.members[run] + block, np.diff(starts, append=len(keys))
                )

    def sums(self) -> pl.Series:
        """For each group, MOST_BLOCKS sums for each id column. NaN stands for no block."""
        if not self._totals:
            return pl.Series(dtype=pl.List(pl.Float64)).clear(len(self._task.groups))
        sums = (
            np.where(
                np.arange(MOST_BLOCKS) < n_blocks[:, None], totals.values[_UNSEEN_LOSS].reshape(-1, MOST_BLOCKS), np.nan
            )
            for n_blocks, totals in zip(self._n_blocks, self._totals, strict=True)
        )
        lists = pl.DataFrame({"sums": np.hstack(list(sums)), "is_compared": self._is_compared})
        return lists.select(pl.when("is_compared").then(pl.col("sums").arr.to_list())).to_series()


@cache
def _unseen_loss(is_squared: bool, has_leverage: bool) -> dict[str, Sum]:
    """A test row's loss as it is, and a training row's had it been left out."""
    loss = SQUARED.kind.of_row(SQUARED.row()) if is_squared else pl.col("loss")
    if has_leverage:
        left_out = pl.when(HAS_UNIT_LEVERAGE).then(np.inf).otherwise(LEFT_OUT_SQUARE if is_squared else LEFT_OUT_LOSS)
        loss = pl.when("needs_leverage").then(left_out).otherwise(loss)
    return {_UNSEEN_LOSS: Sum(loss)}


def _blocks_of(ids: pl.Series, sizes: Ints, counts: Mask | None, is_distinct: bool) -> tuple[NDArray[np.uint8], Ints]:
    """Each row's block, and each reference's number of distinct values. Rows of weight 0 add no value."""
    if ids.dtype == pl.Binary:
        with suppress(pl.exceptions.PolarsError):  # bytes that are no text, such as UUIDs, keep their own order
            ids = ids.cast(pl.String)
    if is_distinct and len(sizes) == 1 and counts is None and ids.dtype != pl.String and ids.is_sorted():
        return _in_order(sizes), sizes
    rows = pl.DataFrame({"owner": np.repeat(np.arange(len(sizes), dtype=np.uint32), sizes), "id": ids})
    values = rows if counts is None else rows.filter(counts)
    values = values if is_distinct else values.unique()
    n_distinct = np.bincount(values["owner"].to_numpy(), minlength=len(sizes))
    keys = [*[pl.col("owner")] * (len(sizes) > 1), *sort_keys(values["id"], "owner")]
    order = values.lazy().with_row_index().sort(keys, nulls_last=True).select("index").collect().to_series()
    of_values = np.empty(values.height, dtype=np.uint8)
    of_values[order.to_numpy()] = _in_order(n_distinct)
    if is_distinct:
        blocks = np.zeros(rows.height, dtype=np.uint8)
        blocks[ALL_ROWS if counts is None else counts] = of_values
        return blocks, n_distinct
    found = rows.join(values.with_columns(block=of_values), ["owner", "id"], "left", maintain_order="left")
    return found["block"].fill_null(0).to_numpy(), n_distinct


def _in_order(n_values: Ints) -> NDArray[np.uint8]:
    """The blocks of sorted values, for one reference after another."""
    among = n_values[:, None]
    ends = np.minimum(-(-np.arange(MOST_BLOCKS + 1) * among // among.clip(1, MOST_BLOCKS)), among)
    return np.repeat(np.tile(np.arange(MOST_BLOCKS, dtype=np.uint8), len(n_values)), np.diff(ends).ravel())
