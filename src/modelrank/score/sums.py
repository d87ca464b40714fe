"""One row of sums for each candidate: all that the figures need of the observations."""

import polars as pl

from modelrank.labels import CANDIDATE

SUMS = {
    **dict.fromkeys(("n", "n_holdout", "train_group", "test_group"), pl.Int64()),
    **dict.fromkeys(("rss", "regss", "tss", "sum_y2", "sum_fitted2", "sum_log_w", "press"), pl.Float64()),
    **dict.fromkeys(("leverage_sum", "holdout_sse", "holdout_tss", "holdout_sum_w", "holdout_sum_y2"), pl.Float64()),
    "has_unit_leverage": pl.Boolean(),
}


def candidate_sums(tallies: pl.DataFrame) -> pl.DataFrame:
    sum_w, sum_e, drift = pl.col("sum_w"), pl.col("sum_e"), pl.col("drift")
    mean = pl.col("centre") + drift
    regss = (pl.col("regss") - sum_w * drift**2 + 2 * drift * sum_e).clip(0)
    has_leverage = pl.col("n_leverage") > 0
    training = tallies.filter(split="train").select(
        *CANDIDATE,
        "n",
        "rss",
        "tss",
        "sum_y2",
        "sum_log_w",
        train_group="group",
        regss=regss,
        sum_fitted2=(regss - 2 * mean * sum_e + sum_w * mean**2).clip(0),
        press=pl.when(has_leverage & (pl.col("n_unit_leverage") == 0)).then("press"),
        leverage_sum=pl.when(has_leverage).then("sum_h"),
        has_unit_leverage=pl.col("n_unit_leverage") > 0,
    )
    held_out = tallies.filter(split="test").select(
        *CANDIDATE,
        test_group="group",
        n_holdout="n",
        holdout_sse="rss",
        holdout_tss=pl.when(pl.col("spread") > 0).then("tss"),
        holdout_sum_w="sum_w",
        holdout_sum_y2="sum_y2",
    )
    return training.join(held_out, on=CANDIDATE, how="full", coalesce=True).cast(pl.Schema(SUMS))
