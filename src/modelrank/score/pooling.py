"""Lets each segment's few unseen rows borrow from all other segments. docs/methods.md gives the method."""

from functools import cache

import numpy as np
import polars as pl

from modelrank.core.ordering import abreast, where
from modelrank.core.positions import Floats
from modelrank.stats.arithmetic import FLOAT_NOISE, SEGMENT_INDEX, floats, ratio, segment_sum
from modelrank.stats.effects import centred, model_effects
from modelrank.stats.standing import counts_as_zero

_FEWEST_SEGMENTS = 10
_LARGEST_RATIO = 100
_LARGEST_LOG = 100
# With less, the last bits of two equal losses would move their weights, and a retry would bring another result.
_LEAST_ERROR = 1e-3
_LEAST_LOSS = pl.when(pl.col("whole") > 0).then("whole").min().over(SEGMENT_INDEX)


def pooling(candidates: pl.DataFrame, *, across_segments: bool) -> pl.DataFrame:
    """Row for row: `pooled_score`, of which less is better, and `blend_weight`. Both are null without unseen rows."""
    rows = candidates.select_seq(
        SEGMENT_INDEX,
        "model_id",
        "rounding_loss",
        has_rare_events=pl.col("event_dispersion").is_not_null(),
        may_be_chosen=pl.col("is_eligible") & pl.col("rank").is_not_null(),
        n=pl.coalesce("n_holdout", "n").cast(pl.Float64),
        whole="unseen_loss",
        earlier="earlier_loss",
        later="later_loss",
    )
    if rows["has_rare_events"].any():
        rows = rows.with_columns(_apart_from_luck(rows, loss) for loss in ("whole", "earlier", "later"))
    if across_segments:
        rows = rows.with_columns(model=pl.col("model_id").rank("dense") - 1)
    halved = _telling(rows, "earlier", "later")
    n = rows["n"].to_numpy()
    scores = _own_scores(rows)
    if across_segments and halved[SEGMENT_INDEX].n_unique() >= _FEWEST_SEGMENTS:
        trust = _trust(halved, n)
        whole = _telling(rows, "whole")
        of_models = _model_effects(whole, _centred_logs(whole, "whole"), rows["model"].n_unique())
        scores = trust * scores + (1 - trust) * of_models[rows["model"].to_numpy()]
    rows = abreast(rows, floats(pooled_score=scores, standard_error=_standard_errors(halved, n)))
    return rows.with_columns_seq(odds=_odds()).select_seq("pooled_score", blend_weight=_blend_weight())


def _apart_from_luck(rows: pl.DataFrame, name: str) -> pl.Expr:
    """Where events are rare, a stand-in for a loss, whose log is the extra loss over what is usual in such segments.

    The ratios within a segment are largest where no event happened, so their mean would favour too low a prediction.
    """
    loss = pl.col(name)
    least = loss.min().over(SEGMENT_INDEX)
    is_rare = pl.col("has_rare_events") & loss.is_finite()
    segments = rows.with_columns(least=least).filter(is_rare).unique(SEGMENT_INDEX, keep="first", maintain_order=True)
    if segments.height < _FEWEST_SEGMENTS:
        return loss
    usual_loss, usual_n = segments["least", "n"].to_numpy().mean(axis=0)
    usual = usual_loss * (pl.col("n") * (1 / usual_n)).clip(1)
    stand_in = usual * ratio(loss - least, usual).clip(0, _LARGEST_LOG).exp()
    return pl.when(is_rare, ~counts_as_zero(loss), usual > 0).then(stand_in).otherwise(loss).alias(name)


def _telling(rows: pl.DataFrame, *losses: str) -> pl.DataFrame:
    """The candidates that have these losses, in the segments where they differ and none is 0.

    A part that no longer sells is forecast perfectly by its last value, which says nothing of those that do.
    """
    known = where(rows, pl.all_horizontal(pl.col(losses).is_finite()))
    differ = (pl.max(name) > pl.min(name) * (1 + FLOAT_NOISE) for name in losses)
    have_no_zero = (~counts_as_zero(pl.col(name)).any() for name in losses)
    return where(known, pl.all_horizontal(*differ, *have_no_zero).over(SEGMENT_INDEX))


def _own_scores(rows: pl.DataFrame) -> Floats:
    """The log of each loss over its segment's least. A loss of 0 counts as a hundredth of the next one."""
    loss = rows["whole"].to_numpy()
    least = rows.select_seq(_LEAST_LOSS).to_series().to_numpy()
    relative = np.where(np.isfinite(loss), loss, np.nan) / least
    scores: Floats = np.log(np.where(loss <= 0, 1 / _LARGEST_RATIO, relative))
    return scores


def _centred_logs(rows: pl.DataFrame, loss: str) -> Floats:
    """One extreme loss must not decide for all segments, so each is kept within a factor of its segment's median."""
    medians = rows.select_seq(pl.median(loss).over(SEGMENT_INDEX)).to_series()
    relative = (rows[loss].to_numpy() / medians.to_numpy()).clip(1 / _LARGEST_RATIO, _LARGEST_RATIO)
    return centred(np.log(relative), rows[SEGMENT_INDEX].to_numpy())


def _model_effects(rows: pl.DataFrame, logs: Floats, n_models: int = 0) -> Floats:
    return model_effects(logs, rows[SEGMENT_INDEX].to_numpy(), rows["model"].to_numpy(), n_models)


def _peculiar(rows: pl.DataFrame, loss: str) -> Floats:
    """What sets each segment apart: the part of its logs that the models' effects leave."""
    logs = _centred_logs(rows, loss)
    effects = _model_effects(rows, logs)[rows["model"].to_numpy()]
    return logs - centred(effects, rows[SEGMENT_INDEX].to_numpy())


def _trust(halved: pl.DataFrame, n: Floats) -> Floats:
    """For segments of n rows: how much of what sets one apart in its earlier half is still there in the later."""
    before = _peculiar(halved, "earlier")
    after = _peculiar(halved, "later")
    sizes = halved["n"].to_numpy()
    spread = np.sqrt((sizes * before * before).sum() * (sizes * after * after).sum())
    if spread <= FLOAT_NOISE * sizes.sum():
        return np.ones(len(n))
    correlation = np.clip((sizes * before * after).sum() / spread, 0, 1)
    # This is the halves' correlation, and we use it for a whole segment of the mean size. The larger 2r / (1 + r) would
    # be right if nothing drifted, and forecasts real series worse. Spearman and Brown's formula gives the other sizes.
    trust: Floats = correlation * n / (correlation * n + (1 - correlation) * sizes.mean())
    return trust


def _standard_errors(halved: pl.DataFrame, n: Floats) -> Floats:
    """For segments of n rows. Each half has twice the variance of the whole, so their difference has four times."""
    if halved.is_empty():
        return np.full(len(n), _LEAST_ERROR)
    differences = _centred_logs(halved, "earlier") - _centred_logs(halved, "later")
    variance_of_one_row = (halved["n"].to_numpy() * differences * differences).mean() / 4
    errors: Floats = np.maximum(np.sqrt(variance_of_one_row / n.clip(1)), _LEAST_ERROR)
    return errors


@cache
def _odds() -> pl.Expr:
    score = pl.when("may_be_chosen").then("pooled_score")
    return (-2 * ratio(score - score.min().over(SEGMENT_INDEX), pl.col("standard_error"))).exp()


@cache
def _blend_weight() -> pl.Expr:
    weight = ratio(pl.col("odds"), segment_sum(pl.col("odds")))
    return pl.when(pl.col("pooled_score").is_not_null()).then(weight.fill_null(0.0))
