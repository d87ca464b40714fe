"""The partial F test between each candidate and the selected one, where one lies within the other."""

import polars as pl

from modelrank.model.arithmetic import ratio, special
from modelrank.model.tables import Choice, DataFrame, NestedTests, Scores

_COMPARED = ("terms", "edf", "has_intercept", "rss", "df_resid", "squares_add_up")
_FLOAT_NOISE = 1e-9


def nested_tests(scores: DataFrame[Scores], choice: DataFrame[Choice]) -> DataFrame[NestedTests]:
    selected = scores.filter(choice["selected"]).select("segment", pl.col(_COMPARED).name.prefix("selected_"))
    is_smaller = pl.col("edf") < pl.col("selected_edf")
    sides = [
        pl.when(is_own).then(name).otherwise(f"selected_{name}").alias(f"{side}_{name}")
        for side, is_own in (("small", is_smaller), ("large", ~is_smaller))
        for name in _COMPARED
    ]
    gain, extra = pl.col("small_rss") - pl.col("large_rss"), pl.col("large_edf") - pl.col("small_edf")
    is_testable = pl.all_horizontal(
        pl.col("small_terms").list.set_difference("large_terms").list.len() == 0,
        pl.col("small_has_intercept") <= pl.col("large_has_intercept"),
        pl.col("small_squares_add_up", "large_squares_add_up"),
        extra > 0,
        pl.col("large_df_resid") > 0,
        pl.col("small_rss") > 0,
        # A larger model that fits worse cannot contain the smaller, whatever its terms say.
        gain >= -_FLOAT_NOISE * pl.col("small_rss"),
    )
    statistic = ratio(gain.clip(0) * pl.col("large_df_resid"), extra * pl.col("large_rss"))
    pairs = scores.lazy().join(selected.lazy(), on="segment", how="left", maintain_order="left").select(sides)
    tests = pairs.with_columns(nested_f=pl.when(is_testable).then(statistic))
    return NestedTests.of(
        tests.with_columns(nested_pvalue=special("fdtrc", extra, pl.col("large_df_resid"), pl.col("nested_f")))
    )
