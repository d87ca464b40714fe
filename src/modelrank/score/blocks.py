"""The paired test on block sums of out-of-sample loss, for any two candidates of a segment."""

from functools import cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from modelrank.core.limits import MOST_BLOCKS
from modelrank.core.tables import DataFrame, Scores

_NO_DIFFERENCE = 1e-10
_PAIRS_AT_ONCE = 1 << 14


class PairedTest:
    """Rows that are compared are test rows where a segment has any, and otherwise rows left out in turn."""

    def __init__(self, scores: DataFrame[Scores], blocks: pl.Series) -> None:
        self.segment = scores["segment"].rle_id().to_numpy().astype(np.int64)
        has_blocks = blocks.is_not_null().to_numpy()
        width = len(blocks.drop_nulls()[0]) if has_blocks.any() else 0
        self._sums = np.full((scores.height if width else 0, width // MOST_BLOCKS, MOST_BLOCKS), np.nan)
        self.halves = np.full((scores.height, 2), np.nan)
        self.is_testable = has_blocks.copy()
        self.loss = np.full(scores.height, np.nan)
        if width:
            self._sums[has_blocks] = (
                blocks.drop_nulls().explode(empty_as_null=False).to_numpy().reshape(-1, *self._sums.shape[1:])
            )
            is_perfect = scores.select((pl.col("holdout_deviance") == 0).fill_null(pl.col("is_perfect"))).to_series()
            self._sums[is_perfect.fill_null(False).to_numpy()[:, None, None] & np.isfinite(self._sums)] = 0  # not noise
            self.halves = self._sums[:, 0, :2]
            self._sums = self._sums[:, 1:]
            self._leave_out_blocks_with_unit_leverage()

    def _leave_out_blocks_with_unit_leverage(self) -> None:
        """A row that decides its own fit has an infinite loss. Its block is dropped for all, unless most would be."""
        is_hit = np.isinf(self._sums)
        n_blocks = (~np.isnan(self._sums)).sum(axis=2)
        self.is_testable &= n_blocks.any(axis=1) & ((2 * is_hit.sum(axis=2) <= n_blocks).all(axis=1))
        self._sums[~self.is_testable] = np.nan
        if is_hit.any():
            starts = np.flatnonzero(np.diff(self.segment, prepend=-1))
            self._sums[np.logical_or.reduceat(is_hit & self.is_testable[:, None, None], starts)[self.segment]] = np.nan
        n_left = (~np.isnan(self._sums)).sum(axis=2)
        self.is_testable &= ((n_left >= 2) | (n_blocks == 0)).all(axis=1)
        totals = np.nansum(self._sums, axis=2)[np.arange(len(n_left)), n_left.argmax(axis=1)]
        self.loss = np.where(self.is_testable, totals, np.nan)

    def p_worse(self, these: NDArray[np.int64], rivals: NDArray[np.int64]) -> NDArray[np.float64]:
        """For each of these, the least one-sided p-value that it predicts worse than one of its row of rivals.

        The id column that is least sure decides. NaN where there is no test.
        """
        from scipy import special

        found = np.full(len(these), np.nan)
        rows = np.flatnonzero(self.is_testable[these] & self.is_testable[rivals].all(axis=1))
        step = max(1, _PAIRS_AT_ONCE // rivals.shape[1])
        for chunk in (rows[low : low + step] for low in range(0, len(rows), step)):
            statistic, _, df = self._statistics(these[chunk], rivals[chunk])
            if (df == df[:, :1]).all():  # then one tail is enough
                found[chunk] = special.stdtr(df[:, 0], -statistic.min(axis=2).max(axis=1))
            else:
                found[chunk] = np.fmax.reduce(special.stdtr(df[:, None], -statistic), axis=2).min(axis=1)
        return found

    def margin(self, these: NDArray[np.int64], rivals: NDArray[np.int64], level: float) -> NDArray[np.float64]:
        """How far chance may move the difference in loss between each of these and its one rival."""
        from scipy import special

        found = np.full(len(these), np.nan)
        rows = np.flatnonzero(self.is_testable[these] & self.is_testable[rivals])
        quantiles = -special.stdtrit(np.arange(MOST_BLOCKS), level)
        for chunk in (rows[low : low + _PAIRS_AT_ONCE] for low in range(0, len(rows), _PAIRS_AT_ONCE)):
            _, error, df = self._statistics(these[chunk], rivals[chunk, None])
            found[chunk] = np.fmax.reduce(error[:, 0] * quantiles[df.clip(0)], axis=1)
        return found

    def standard_error(self, these: NDArray[np.int64], rivals: NDArray[np.int64]) -> NDArray[np.float64]:
        """Of the difference in loss between each of these and its one rival."""
        found = np.full(len(these), np.nan)
        rows = np.flatnonzero(self.is_testable[these] & self.is_testable[rivals])
        for chunk in (rows[low : low + _PAIRS_AT_ONCE] for low in range(0, len(rows), _PAIRS_AT_ONCE)):
            _, error, _ = self._statistics(these[chunk], rivals[chunk, None])
            found[chunk] = np.fmax.reduce(error[:, 0], axis=1)
        return found

    def _statistics(
        self, these: NDArray[np.int64], rivals: NDArray[np.int64]
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """t and its standard error by candidate, rival and id column, and df by candidate and id column."""
        own = self._sums[these]
        exists = ~np.isnan(own)
        used = exists.any(axis=(0, 2))
        n = exists.sum(axis=2)
        own = np.where(exists, own, 0)[:, used]
        exists = exists[:, None, used]
        n = n[:, None, used]
        differences = own[:, None] - np.where(exists, self._sums[rivals][:, :, used], 0)
        total = differences.sum(axis=3)
        with np.errstate(all="ignore"):
            centred = (differences - (total / n)[..., None]) * exists
            # Neighbouring blocks may still share a little noise. Newey and West's term for one lag allows for that.
            shared = (centred[..., 1:] * centred[..., :-1]).sum(axis=3).clip(0)
            error = np.sqrt(((centred * centred).sum(axis=3) + shared) * n / (n - 1))
            is_level = np.abs(differences).sum(axis=3) <= _NO_DIFFERENCE * own.sum(axis=2)[:, None]
            # One huge block can blunt the t-test. Losing in every block is as unlikely as that many heads in a row.
            unanimous = np.where((differences > 0).sum(axis=3) == n, _t_of_all_heads()[n], -np.inf)
            return np.where(is_level, -np.inf, np.maximum(total / error, unanimous)), error, n[:, 0] - 1


@cache
def _t_of_all_heads() -> np.ndarray:
    from scipy import special

    n = np.arange(MOST_BLOCKS + 1)
    return -special.stdtrit(n - 1, 0.5**n)
