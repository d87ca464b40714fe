"""Lets each segment's few unseen rows borrow from all other segments. docs/selection.md gives the method."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from modelrank.core.positions import Floats, Ints
from modelrank.stats.arithmetic import ordered_sum, ratio

_FEWEST_SEGMENTS = 10
_LARGEST_RATIO = 100
_LEAST_NOISE = 1e-12


@dataclass(frozen=True)
class _Standing:
    """For each candidate that has a loss, in logarithms, and relative to its segment."""

    own: Floats
    of_model: Floats
    """The mean of `own` for that model, over all segments."""


def pooling(candidates: pl.DataFrame, *, across_segments: bool) -> pl.DataFrame:
    """Row for row: `pooled_score`, of which less is better, and `blend_weight`. Both are null without unseen rows."""
    scores = np.full(candidates.height, np.nan)
    rows = candidates.with_row_index("row").filter(pl.col("unseen_loss").is_finite())
    noise = _LEAST_NOISE
    if rows.height:
        halved = rows.filter(pl.col("earlier_loss").is_finite(), pl.col("later_loss").is_finite())
        earlier = _standing(halved, "earlier_loss")
        later = _standing(halved, "later_loss")
        can_pool = across_segments and halved["segment"].n_unique() >= _FEWEST_SEGMENTS
        trust = _reliability(earlier, later) if can_pool else 1.0
        whole = _standing(rows, "unseen_loss")
        scores[rows["row"].to_numpy()] = trust * whole.own + (1 - trust) * whole.of_model
        noise = max(_standard_error(earlier, later), _LEAST_NOISE)
    found = candidates.select("segment", "is_eligible", "rank", pooled_score=pl.Series(scores, nan_to_null=True))
    return found.select("pooled_score", blend_weight=_blend_weight(noise))


def _standing(rows: pl.DataFrame, loss: str) -> _Standing:
    """A loss of 0 must not decide for all segments, so each is kept within a factor of its segment's median."""
    if rows.is_empty():
        return _Standing(np.zeros(0), np.zeros(0))
    value = pl.col(loss)
    typical = pl.when(value.median() > 0).then(value.median()).otherwise(value.max()).over("segment")
    relative = ratio(value, typical).fill_null(1.0).clip(1 / _LARGEST_RATIO, _LARGEST_RATIO)
    logs = np.log(rows.select(relative).to_series().to_numpy())
    own = logs - _means(logs, rows["segment"].rle_id().to_numpy())
    return _Standing(own, _means(own, rows["model_id"].rank("dense").to_numpy() - 1))


def _means(values: Floats, numbers: Ints) -> Floats:
    """Each value's mean with all that have its number. NumPy adds in a fixed order, which Polars does not."""
    means: Floats = np.bincount(numbers, values) / np.bincount(numbers)
    return means[numbers]


def _reliability(earlier: _Standing, later: _Standing) -> float:
    """How much of what sets a segment apart in the earlier half of its rows is still there in the later half."""
    before = earlier.own - earlier.of_model
    after = later.own - later.of_model
    spread = np.sqrt((before * before).sum() * (after * after).sum())
    return float(np.clip((before * after).sum() / spread, 0, 1)) if spread > 0 else 1.0


def _standard_error(earlier: _Standing, later: _Standing) -> float:
    """Each half has twice the variance of the whole, so their difference has four times."""
    differences = earlier.own - later.own
    return float(np.sqrt((differences * differences).mean()) / 2) if len(differences) else 0.0


def _blend_weight(noise: float) -> pl.Expr:
    score = pl.when("is_eligible", pl.col("rank").is_not_null()).then("pooled_score")
    odds = ((score - score.min().over("segment")) * (-2 / noise)).exp()
    weight = ratio(odds, ordered_sum(odds).over("segment"))
    return pl.when(pl.col("pooled_score").is_not_null()).then(weight.fill_null(0.0))
