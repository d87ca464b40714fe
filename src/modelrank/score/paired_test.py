"""Tests each candidate against its segment's best predictors, once, and answers every later question from that."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from modelrank.core.limits import MOST_BLOCKS
from modelrank.core.positions import Floats, Ints, starts_of
from modelrank.core.tables import DataFrame, Scores
from modelrank.core.workers import on_threads
from modelrank.score.blocks import Blocks, a_few_at_a_time
from modelrank.score.pairs import MOST_RIVALS, Pairs, paired_tests
from modelrank.score.rare_events import least_error
from modelrank.score.rivals import allowance
from modelrank.stats.arithmetic import SEGMENT_INDEX

_PAIRS_AT_ONCE = 1 << 17
_SUMS_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class _Alike:
    """Segments with equally many candidates, so that they fill one array."""

    rows: Ints
    """By segment, the best predictor first."""
    pairs: Pairs
    tail_to_best: Floats
    """By segment and candidate. Most questions are about the best predictor."""

    def tail(self, pairs: Pairs, rivals: Ints) -> Floats:
        """Of one pair for each candidate, which is with the rival at that place."""
        tail = self.tail_to_best.copy()
        is_another = np.broadcast_to(rivals != 0, tail.shape)
        tail[is_another] = pairs.at(is_another).tail()
        return tail


@dataclass(frozen=True)
class Duels:
    """For each candidate against one other: the p-values that it predicts worse and better, and the standard error."""

    p_behind: Floats
    p_ahead: Floats
    error: Floats


class PairedTest:
    """Rows that are compared are hold-out rows where a segment has any, and otherwise rows left out in turn.

    Arrays have an item for each candidate, which is NaN where there is no test.
    """

    def __init__(self, scores: DataFrame[Scores], blocks: pl.Series, event_dispersions: Floats) -> None:
        self._event_dispersions = event_dispersions
        self.segment = scores[SEGMENT_INDEX].to_numpy().astype(np.int64)
        is_perfect = scores.select((pl.col("holdout_deviance") == 0).fill_null(pl.col("is_perfect"))).to_series()
        self.blocks = Blocks(blocks, self.segment, is_perfect.fill_null(False).to_numpy())
        self.loss = self.blocks.loss
        self.halves = self.blocks.halves
        self.least_p = np.full(scores.height, np.nan)
        """That the candidate predicts worse than a rival."""
        self.allowance = np.full(scores.height, np.nan)
        """What its p-values must be multiplied by, since that rival was picked among many."""
        self._alike = on_threads(self._against_the_best, self._rows_of_alike_segments())

    def against(self, others: Ints) -> Duels:
        """Each candidate against the row that `others` has for its segment, if that is tested."""
        found = Duels(*np.full((3, len(self.loss)), np.nan))
        for alike in self._alike:
            is_other = alike.rows == others[self.segment[alike.rows[:, :1]]]
            place = is_other.argmax(axis=1)
            pairs = alike.pairs.at((np.arange(len(place)), slice(None), place.clip(max=MOST_RIVALS - 1)))
            is_far = place >= MOST_RIVALS
            if is_far.any():
                pairs.put(is_far, self._tested(alike.rows[is_far], place[is_far, None]).at((..., 0)))
            p_behind, p_ahead = pairs.p_values(alike.tail(pairs, place[:, None]))
            has_other = is_other.any(axis=1)
            rows = alike.rows[has_other]
            found.p_behind[rows] = p_behind[has_other]
            found.p_ahead[rows] = p_ahead[has_other]
            found.error[rows] = pairs.error[has_other]
        return found

    def margin(self, level: float) -> Floats:
        """How far chance may move the difference in loss to the best predictor."""
        from scipy import special

        quantiles = -special.stdtrit(np.arange(MOST_BLOCKS), level)
        found = np.full(len(self.loss), np.nan)
        for alike in self._alike:
            found[alike.rows] = alike.pairs.error[..., 0] * quantiles[alike.pairs.df[..., 0]]
        return found

    def _rows_of_alike_segments(self) -> Iterator[Ints]:
        tested = np.flatnonzero(~np.isnan(self.loss))
        sizes = np.bincount(self.segment[tested])
        sizes = sizes[sizes > 0]
        starts = starts_of(sizes)
        n_blocks = self.blocks.counts[:, tested[starts]].sum(axis=0)
        for size in np.unique(sizes):
            alike = np.flatnonzero(sizes == size)
            alike = alike[np.argsort(n_blocks[alike], kind="stable")]
            for few in a_few_at_a_time(alike, _PAIRS_AT_ONCE // (size * min(size, MOST_RIVALS))):
                yield tested[starts[few, None] + np.arange(size)]

    def _against_the_best(self, rows: Ints) -> _Alike:
        rows = np.take_along_axis(rows, self.loss[rows].argsort(axis=1, kind="stable"), axis=1)
        n_segments, n_candidates = rows.shape
        pairs = self._tested(rows, np.tile(np.arange(min(n_candidates, MOST_RIVALS)), (n_segments, 1)))
        surest = np.fmax(pairs.normal_score(), -np.inf).argmax(axis=2)
        alike = _Alike(rows, pairs, pairs.at((..., 0)).tail())
        with_surest = pairs.at((*np.indices(rows.shape), surest))
        least_p, _ = with_surest.p_values(alike.tail(with_surest, surest))
        self.least_p[rows] = least_p
        self.allowance[rows] = allowance(pairs, least_p, self.loss[rows])
        return alike

    def _tested(self, rows: Ints, rivals: Ints) -> Pairs:
        """The id column that is least sure decides."""
        found = Pairs.untested(*rows.shape, rivals.shape[1])
        for cut, counts in enumerate(self.blocks.counts[:, rows[:, 0]]):
            for n_blocks in np.unique(counts[counts > 0]):
                step = _SUMS_AT_ONCE // (rows.shape[1] * n_blocks)
                for few in a_few_at_a_time(np.flatnonzero(counts == n_blocks), step):
                    pairs = paired_tests(self.blocks.sums(cut, rows[few]), rivals[few])
                    found.put(few, found.at(few).or_less_sure(pairs))
        are_rare = ~np.isnan(self._event_dispersions[rows[:, 0]])
        if are_rare.any():
            found.put(are_rare, self._on_rare_events(found.at(are_rare), rows[are_rare], rivals[are_rare]))
        return found

    def _on_rare_events(self, pairs: Pairs, rows: Ints, rivals: Ints) -> Pairs:
        own = rows[:, :, None]
        theirs = np.take_along_axis(rows, rivals, axis=1)[:, None]
        difference = self.loss[own] - self.loss[theirs]
        least = least_error(difference, np.maximum(self._event_dispersions[own], self._event_dispersions[theirs]))
        with np.errstate(all="ignore"):
            largest = np.abs(difference) / least
        t = np.where(np.abs(pairs.t) > largest, np.copysign(largest, pairs.t), pairs.t)
        return Pairs(t, np.where(np.isnan(t), pairs.error, np.maximum(pairs.error, least)), pairs.df)
