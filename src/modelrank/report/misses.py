"""The bands and levels in which a choice misses by more than chance allows."""

import polars as pl

from modelrank.core.labels import CANDIDATE
from modelrank.report.record import Record
from modelrank.show.shown import predicts_means
from modelrank.stats.misses import is_beyond_chance, miss_size, power_of

_LOSS = pl.col("loss")
_IS_MISS = pl.col("is_miss")
_Z = pl.col("z")
# A run that was stored without the verdict has standard errors that know nothing of its family.
_POWER_WITHOUT_A_VERDICT = (
    pl.when(_LOSS.str.contains("^(squared|poisson|negative_binomial|binomial)")).then(1).otherwise(2)
)


def tested_parts(record: Record) -> pl.DataFrame:
    """The choices' bands and levels, each with `z`: by how many standard errors the actual lies above the expected.

    One that `is_miss` in its segment `is_clear_miss` if it is too far for the number of tests in the whole run, too.
    A band has no `slice`.
    """
    choices = record.table.filter("selected", predicts_means(record.table)).select(*CANDIDATE, "loss")
    parts = pl.concat([record.lift, record.slices], how="diagonal").join(choices, on=CANDIDATE, maintain_order="left")
    power = pl.when(_IS_MISS.is_null()).then(_POWER_WITHOUT_A_VERDICT).otherwise(power_of(_LOSS))
    return (
        parts.with_columns(z=miss_size(power))
        .with_columns(_IS_MISS.fill_null(is_beyond_chance(_Z, _Z.count().over("segment"))))
        .with_columns(is_clear_miss=_IS_MISS & is_beyond_chance(_Z, _Z.count()))
    )


def worst_first(misses: pl.DataFrame) -> pl.DataFrame:
    """Each with the name of its `part`."""
    level = pl.format("{} = {}", "slice", pl.col("level").fill_null("null"))
    named = misses.with_columns(part=pl.coalesce(level, pl.format("band {} of the prediction", "band")))
    return named.sort(_Z.abs(), descending=True, maintain_order=True)
