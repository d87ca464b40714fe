"""Sums each member's loss on unseen rows by block, so that any two can be compared without their rows.

Rows that share an id, or lie close in its order, may share their noise. So the distinct values of each id column are
cut, in their natural order, into a few *blocks*, whose sums are all but independent.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from modelrank.core.limits import MOST_BLOCKS
from modelrank.core.positions import Ints, Mask, per_row, places_within, taken
from modelrank.read.ids.order import are_times
from modelrank.scan.match.matched import Matched
from modelrank.scan.match.reference import References
from modelrank.scan.plan.batches import Batch
from modelrank.scan.plan.tasks import Task
from modelrank.scan.reduce.id_ranks import IdRanks, id_ranks
from modelrank.scan.reduce.totals import term_of
from modelrank.stats.losses import SQUARED
from modelrank.stats.sums import unseen_loss

_FEWEST_IDS = 8
_FEWEST_TIMES = 4
_FEWEST_CLUSTERS = 2
_UNSEEN_LOSS = "unseen_loss"


@dataclass(frozen=True)
class _Blocking:
    """How one id column cuts the references."""

    block_of_position: NDArray[np.uint8]
    n_blocks: Ints
    """For each reference. 0 where the column has too few values to count."""


class BlockSums:
    def __init__(self, task: Task, references: References) -> None:
        has_leverage = "leverage" in task.roles and task.loss.kind.pearson is not None
        self._loss = unseen_loss(task.loss == SQUARED, has_leverage)
        self._reference_of = task.reference_of
        self._has_unseen_rows: Mask = task.traits["is_test"] | (has_leverage & ~task.traits["has_test_rows"])
        self._blockings = _blockings(task, references) if self._has_unseen_rows.any() else []
        self._sums = np.zeros((len(self._blockings), len(task.members) * MOST_BLOCKS))

    def terms(self, columns: Collection[str], batch: Batch) -> dict[str, pl.Expr]:
        if not self._has_unseen_rows[batch.members].any():
            return {}
        return {_UNSEEN_LOSS: term_of(self._loss, "sample_weight" in columns)}

    def add_terms(self, terms: pl.DataFrame, matched: Matched) -> None:
        """Row after row, so that the order of the additions is that in which the rows are stored."""
        if _UNSEEN_LOSS not in terms.columns:
            return
        first_blocks = per_row(MOST_BLOCKS * matched.batch.members, matched.batch.lengths)
        losses = terms[_UNSEEN_LOSS].to_numpy()
        for blocking, sums in zip(self._blockings, self._sums, strict=True):
            np.add.at(sums, first_blocks + taken(blocking.block_of_position, matched.positions), losses)

    def sums(self) -> pl.Series:
        """For each member, MOST_BLOCKS sums for each id column. NaN stands for no block."""
        if not self._blockings:
            return pl.Series(dtype=pl.List(pl.Float64)).clear(len(self._reference_of))
        of_columns = []
        for blocking, sums in zip(self._blockings, self._sums, strict=True):
            exists = np.arange(MOST_BLOCKS) < blocking.n_blocks[self._reference_of, None]
            of_columns.append(np.where(exists, sums.reshape(-1, MOST_BLOCKS), np.nan))
        lists = pl.DataFrame({"sums": np.hstack(of_columns), "has_unseen_rows": self._has_unseen_rows})
        return lists.select(pl.when("has_unseen_rows").then(pl.col("sums").arr.to_list())).to_series()


def _blockings(task: Task, references: References) -> list[_Blocking]:
    columns = {ids.name: ids for ids in references.ids}
    ranks = {name: id_ranks(ids, references) for name, ids in columns.items()}
    has_enough = {
        name: each.n_distinct >= (_FEWEST_CLUSTERS if name == "cluster" else _FEWEST_IDS)
        for name, each in ranks.items()
    }
    # One cluster rules a test out. An id column with few values merely adds none.
    can_be_tested = has_enough["cluster"] if "cluster" in columns else np.any(list(has_enough.values()), axis=0)
    is_test = np.isin(np.arange(len(references.sizes)), task.reference_of[task.traits["is_test"]])
    blockings = [_halves(columns, ranks, references)]
    for name, ids in columns.items():
        counts = has_enough[name]
        # Shocks are shared by date, so on test rows even a few dates or cutoffs have a say beside another column.
        is_short = is_test & ~counts & (ranks[name].n_distinct >= _FEWEST_TIMES)
        if is_short.any():
            counts = counts | (is_short & _holds_times(ids, references))
        n_blocks = np.minimum(ranks[name].n_distinct, MOST_BLOCKS)
        blockings.append(
            _Blocking(_block_of_rows(ranks[name], n_blocks), np.where(counts & can_be_tested, n_blocks, 0))
        )
    return blockings


def _halves(columns: dict[str, pl.Series], ranks: dict[str, IdRanks], references: References) -> _Blocking:
    """The earlier and the later rows: by the time column with the fewest values, else by the id with the most."""
    preferences = []
    for name, ids in columns.items():
        n_values = ranks[name].n_distinct
        is_time = ids.dtype.is_temporal() & (n_values >= 2)
        preferences.append(np.where(is_time, 2**62 - n_values, n_values))
    chosen = np.argmax(preferences, axis=0)
    half = np.zeros(references.sizes.sum(), dtype=np.uint8)
    for place, each in enumerate(ranks.values()):
        own = _block_of_rows(each, np.minimum(each.n_distinct, 2))
        np.copyto(half, own, where=per_row(chosen == place, references.sizes))
    return _Blocking(half, np.where(np.max(preferences, axis=0) >= 2, 2, 0))


def _holds_times(ids: pl.Series, references: References) -> Mask:
    is_time = are_times(ids).to_numpy()
    if references.has_weight is not None:
        is_time = is_time | ~references.has_weight
    found: Mask = np.logical_and.reduceat(is_time, references.starts)
    return found


def _block_of_rows(ranks: IdRanks, n_blocks: Ints) -> NDArray[np.uint8]:
    """Each reference's values go evenly into its blocks. 7 values in 3 blocks get 0, 0, 0, 1, 1, 2, 2."""
    block = places_within(n_blocks)
    n_values = np.repeat(ranks.n_distinct, n_blocks)
    out_of = np.repeat(n_blocks, n_blocks)
    values_per_block = np.ceil((block + 1) * n_values / out_of) - np.ceil(block * n_values / out_of)
    return ranks.on_rows(np.repeat(block.astype(np.uint8), values_per_block.astype(np.int64)))
