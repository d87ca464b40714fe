"""How each other leader stands against its segment's choice."""

import polars as pl

from modelrank.report.record import Record
from modelrank.show.shown import extra_loss


def against_the_choice(record: Record) -> pl.DataFrame:
    """The runner-up, and each other leader. Of it and the choice, the one with more loss is tested for being worse."""
    gap = pl.col("gap")
    gap_of_choice = pl.col("gap_of_choice")
    is_ahead = (gap < gap_of_choice).fill_null(False)
    is_negligible = pl.col("is_negligibly_worse")
    table = record.table.with_columns(
        gap_of_choice=gap.filter("selected").first().over("segment"),
        choice_is_negligibly_worse=is_negligible.filter("selected").first().over("segment"),
        choice_is_contender=pl.col("contender").filter("selected").first().over("segment"),
    )
    duels = record.double_lift.select("segment", model_id="rival_id", is_leader=True).unique()
    others = table.filter(~pl.col("selected")).drop_nulls("rank")
    others = others.join(duels, on=["segment", "model_id"], how="left", maintain_order="left")
    is_runner_up = pl.col("segment").is_first_distinct()
    is_baseline = pl.col("model_id").eq_missing(pl.lit(record.baseline, pl.String))
    previous = record.run.winners().select("segment", "previous_model_id")
    incumbent = pl.coalesce(pl.lit(record.run.facts.settings.get("incumbent"), pl.String), "previous_model_id")
    others = others.join(previous, on="segment", how="left", maintain_order="left").with_columns(
        is_runner_up=is_runner_up, is_baseline=is_baseline, is_incumbent=pl.col("model_id").eq_missing(incumbent)
    )
    return others.filter(pl.col("is_runner_up") | pl.col("is_baseline") | pl.col("is_leader")).select(
        "segment",
        "model_id",
        "contender",
        "is_runner_up",
        "is_baseline",
        "is_incumbent",
        is_ahead=is_ahead,
        extra_loss=pl.when(is_ahead).then(extra_loss(gap_of_choice, gap)).otherwise(extra_loss(gap, gap_of_choice)),
        p=pl.when(is_ahead).then("p_ahead_of_selected").otherwise("p_behind_selected"),
        is_clear=pl.when(is_ahead).then("is_clearly_ahead_of_selected").otherwise("is_clearly_behind_selected"),
        is_ruled_out=~pl.when(is_ahead).then("choice_is_contender").otherwise("contender"),
        is_negligible=pl.when(is_ahead).then("choice_is_negligibly_worse").otherwise(is_negligible),
    )
