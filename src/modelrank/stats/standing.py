"""How each model does over all segments."""

import polars as pl

from modelrank.stats.arithmetic import ordered_sum, ratio


def overall(table: pl.DataFrame, gaps: pl.Series) -> pl.DataFrame:
    """The most often selected first. `gaps` is row for row with the table."""
    gap = pl.col("gap")
    is_ranked = pl.col("rank").is_not_null()
    # Where the best loss is 0 there is no ratio, and one such segment must not decide for all.
    rows = table.select("segment", "model_id", "rank", "selected", "aic", "bic", gap=gaps).with_columns(
        has_ratio=~gap.is_infinite().any().over("segment")
    )
    is_everywhere = is_ranked.sum() == table["segment"].n_unique()

    def if_complete(column: str, value: pl.Expr) -> pl.Expr:
        return pl.when(is_everywhere & ~pl.col(column).has_nulls()).then(value)

    log_ratios = gap.filter("has_ratio").log1p()
    models = rows.group_by("model_id").agg(
        n_segments=is_ranked.sum().cast(pl.Int64),
        n_selected=pl.sum("selected").cast(pl.Int64),
        mean_rank=pl.sum("rank"),
        **{name: if_complete(name, ordered_sum(pl.col(name))) for name in ("aic", "bic")},
        loss_ratio=if_complete("gap", ordered_sum(log_ratios)),
        n_ratios=log_ratios.len(),
    )
    return (
        models.with_columns(
            mean_rank=ratio(pl.col("mean_rank"), pl.col("n_segments")),
            loss_ratio=ratio(pl.col("loss_ratio"), pl.col("n_ratios")).exp(),
        )
        .drop("n_ratios")
        .sort(-pl.col("n_selected"), "loss_ratio", "mean_rank", "model_id", nulls_last=True)
    )
