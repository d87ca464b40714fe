"""The partial F test between each candidate and the selected one, where one lies within the other."""

import polars as pl

from modelrank.score.division import ratio
from modelrank.score.figures import f_tail

_COMPARED = ("terms", "k", "has_intercept", "rss", "df_resid", "is_least_squares")
_FLOAT_NOISE = 1e-9


def with_nested_tests(ranked: pl.DataFrame) -> pl.DataFrame:
    selected = ranked.filter("selected").select("segment", pl.col(_COMPARED).name.prefix("selected_"))
    is_smaller = pl.col("k") < pl.col("selected_k")
    sides = [
        pl.when(is_own).then(name).otherwise(f"selected_{name}").alias(f"{side}_{name}")
        for side, is_own in (("small", is_smaller), ("large", ~is_smaller))
        for name in _COMPARED
    ]
    gain, extra = pl.col("small_rss") - pl.col("large_rss"), pl.col("large_k") - pl.col("small_k")
    is_testable = pl.all_horizontal(
        pl.col("small_terms").list.set_difference("large_terms").list.len() == 0,
        pl.col("small_has_intercept") <= pl.col("large_has_intercept"),
        pl.col("small_is_least_squares", "large_is_least_squares"),
        extra > 0,
        pl.col("large_df_resid") > 0,
        pl.col("small_rss") > 0,
        # A larger model that fits worse cannot contain the smaller, whatever its terms say.
        gain >= -_FLOAT_NOISE * pl.col("small_rss"),
    )
    statistic = ratio(gain.clip(0) * pl.col("large_df_resid"), extra * pl.col("large_rss"))
    tests = (
        ranked.select("segment", *_COMPARED)
        .join(selected, on="segment", how="left", maintain_order="left")
        .select(sides)
        .select(f=pl.when(is_testable).then(statistic), extra=extra, df="large_df_resid")
    )
    return ranked.with_columns(nested_f=tests["f"], nested_pvalue=f_tail(*tests))
