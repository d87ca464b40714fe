"""How each model does over all segments."""

import polars as pl

from modelrank.stats.arithmetic import ordered_sum, ratio

_GAP = pl.col("gap")
_IS_RANKED = pl.col("rank").is_not_null()


def overall(table: pl.DataFrame, details: pl.DataFrame) -> pl.DataFrame:
    """The least loss first. `details` is row for row with the table."""
    loss = pl.coalesce("holdout_deviance", "loo_deviance")
    segment = pl.col("segment").rle_id()
    rows = table.select(
        "model_id", "rank", "selected", "aic", "bic", "skill", gap=details["gap"], loss=loss, segment=segment
    )
    rows = rows.with_columns(
        log_ratio=pl.when(_IS_RANKED).then(_GAP.log1p()),
        log_of_skill=pl.when(_IS_RANKED).then((-pl.col("skill")).log1p()),
    )
    # Where the best loss is 0 there is no ratio, and one such segment must not decide for all.
    has_no_ratio = _GAP.is_infinite() | (_GAP.is_not_null() & (pl.col("loss") == 0))
    can_divide = ~has_no_ratio.any().over("segment")
    rows = rows.with_columns(
        counts=_IS_RANKED.any().over("segment"),
        has_ratios=can_divide & pl.col("log_ratio").is_not_null().any().over("segment"),
        has_skill=can_divide & pl.col("log_of_skill").is_not_null().any().over("segment"),
    )
    models = rows.group_by("model_id").agg(
        n_segments=_IS_RANKED.sum().cast(pl.Int64),
        n_selected=pl.sum("selected").cast(pl.Int64),
        mean_rank=pl.sum("rank"),
        aic=_total_over("counts", pl.when(_IS_RANKED).then("aic"), rows),
        bic=_total_over("counts", pl.when(_IS_RANKED).then("bic"), rows),
        loss_ratio=_total_over("has_ratios", pl.col("log_ratio"), rows),
        skill=_total_over("has_skill", pl.col("log_of_skill"), rows),
    )
    models = models.with_columns(
        mean_rank=ratio(pl.col("mean_rank"), pl.col("n_segments")),
        loss_ratio=(pl.col("loss_ratio") * _share_of_one("has_ratios", rows)).exp(),
        skill=1 - (pl.col("skill") * _share_of_one("has_skill", rows)).exp(),
    )
    return models.sort("loss_ratio", -pl.col("n_selected"), "mean_rank", "model_id", nulls_last=True)


def _n_segments(which: str, rows: pl.DataFrame) -> int:
    return rows["segment"].filter(rows[which]).n_unique()


def _share_of_one(which: str, rows: pl.DataFrame) -> float:
    return 1 / max(_n_segments(which, rows), 1)


def _total_over(which: str, value: pl.Expr, rows: pl.DataFrame) -> pl.Expr:
    """Of a model, over the segments that a column marks. Null unless it has a value in each of them."""
    values = value.filter(which)
    return pl.when(values.count() == _n_segments(which, rows)).then(ordered_sum(values))
