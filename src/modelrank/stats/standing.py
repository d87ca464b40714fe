"""How each model does over all segments."""

import numpy as np
import polars as pl

from modelrank.stats.arithmetic import ordered_sum, ratio
from modelrank.stats.effects import means, model_effects

_GAP = pl.col("gap")
_OF_FORECASTS = ("holdout_mae", "holdout_mase", "holdout_rmsse")
_DETAILS = ("gap", "rounding_loss", "event_dispersion", "holdout_weight", "holdout_size", "holdout_error")
_IS_RANKED = pl.col("rank").is_not_null()


def counts_as_zero(loss: pl.Expr) -> pl.Expr:
    """Of a loss on unseen rows. No ratio to such a loss means anything. Older runs stored no `rounding_loss`."""
    return loss <= pl.col("rounding_loss").fill_null(0)


def overall(table: pl.DataFrame, details: pl.DataFrame) -> pl.DataFrame:
    """The least loss first. `details` is row for row with the table."""
    loss = pl.coalesce("holdout_deviance", "loo_deviance")
    segment = pl.col("segment").rle_id()
    rows = table.select(
        "model_id", "rank", "selected", "aic", "bic", "skill", *_OF_FORECASTS, loss=loss, segment=segment
    )
    rows = rows.hstack(details.select(_DETAILS))
    n_ranked_segments = rows.filter(_IS_RANKED)["segment"].n_unique()
    models = rows.group_by("model_id").agg(
        n_segments=_IS_RANKED.sum().cast(pl.Int64),
        n_selected=pl.sum("selected").cast(pl.Int64),
        mean_rank=pl.sum("rank"),
        aic=_total_over(n_ranked_segments, "aic"),
        bic=_total_over(n_ranked_segments, "bic"),
    )
    has_no_ratio = _GAP.is_infinite() | (_GAP.is_not_null() & counts_as_zero(pl.col("loss")))
    with_a_say = rows.filter(_IS_RANKED, ~has_no_ratio.any().over("segment"))
    models = models.with_columns(
        mean_rank=ratio(pl.col("mean_rank"), pl.col("n_segments")),
        loss_ratio=_mean_log(with_a_say, _GAP.log1p(), is_over_the_least=True).exp(),
        skill=1 - _mean_log(with_a_say, (-pl.col("skill")).log1p(), is_over_the_least=False).exp(),
    )
    models = models.join(_forecasters_figures(rows), on="model_id", how="left")
    return models.sort("loss_ratio", -pl.col("n_selected"), "mean_rank", "model_id", nulls_last=True)


def _forecasters_figures(rows: pl.DataFrame) -> pl.DataFrame:
    """Over the segments in which a model is ranked. WAPE and bias come from sums, so that prices as weights count."""
    rows = rows.filter(_IS_RANKED)
    names = rows["model_id"].unique().sort()
    models = rows["model_id"].cast(pl.Enum(names)).to_physical().to_numpy()

    def total(value: pl.Expr) -> pl.Expr:
        """NumPy adds in a fixed order."""
        terms = rows.select(value.cast(pl.Float64).fill_null(0)).to_series().to_numpy()
        return pl.lit(pl.Series(np.bincount(models, terms, len(names)), dtype=pl.Float64))

    def share(part: pl.Expr, whole: pl.Expr) -> pl.Expr:
        divisor = total(pl.when(part.is_not_null()).then(whole))
        return pl.when(divisor > 0).then(ratio(total(pl.when(whole.is_not_null()).then(part)), divisor))

    size = pl.col("holdout_size")
    return names.to_frame().with_columns(
        wape=share(pl.col("holdout_mae") * pl.col("holdout_weight"), size),
        bias=share(0 - pl.col("holdout_error"), size),
        mase=share(pl.col("holdout_mase"), _IS_RANKED),
        rmsse=share(pl.col("holdout_rmsse"), _IS_RANKED),
    )


def _total_over(n_segments: int, name: str) -> pl.Expr:
    """Of a model. Null unless it is ranked, and has a value, in so many segments."""
    values = pl.col(name).filter(_IS_RANKED)
    return pl.when(values.count() == n_segments).then(ordered_sum(values))


def _of_totals_where_events_are_rare() -> pl.Expr:
    """One such segment's ratio is mostly luck, and is furthest from 1 where the lowest prediction is lucky."""
    is_rare = pl.col("event_dispersion").is_not_null()
    own = ordered_sum(pl.col("loss").filter(is_rare)).over("model_id")
    other = ordered_sum((pl.col("loss") * (-pl.col("log")).exp()).filter(is_rare)).over("model_id")
    return pl.when(is_rare).then(ratio(own, other).log()).otherwise("log")


def _mean_log(rows: pl.DataFrame, log: pl.Expr, *, is_over_the_least: bool) -> pl.Expr:
    """Of each model that has a log in at least half of the segments that have any.

    Where it has none, the effects of that segment and of the model stand in.
    """
    known = rows.select("segment", "model_id", "loss", "event_dispersion", log=log).filter(pl.col("log").is_finite())
    if known.is_empty():
        return pl.lit(None, pl.Float64)
    if known["event_dispersion"].count():
        known = known.with_columns(log=_of_totals_where_events_are_rare())
    logs = known["log"].to_numpy()
    segments, models = ((known[name].rank("dense") - 1).cast(pl.Int64).to_numpy() for name in ("segment", "model_id"))
    of_models = model_effects(logs, segments, models)
    of_segments = means(logs - of_models[models], segments)
    is_common = 2 * np.bincount(models) >= len(of_segments)
    filled = of_models[is_common, None] + of_segments
    is_kept = is_common[models]
    filled[is_common.cumsum()[models[is_kept]] - 1, segments[is_kept]] = logs[is_kept]
    if is_over_the_least:
        filled -= filled.min(axis=0, initial=0)  # a model that is missing may have been the segment's best
    names = known["model_id"].unique().sort().filter(is_common)
    return pl.col("model_id").replace_strict(names, filled.mean(axis=1), default=None, return_dtype=pl.Float64)
