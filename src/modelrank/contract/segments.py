"""The rules on whole segments, once their candidates are ranked and chosen."""

import polars as pl

from modelrank.contract.rules import Rule, Rulebook
from modelrank.core.tables import DataFrame, Published, Scores, Table, optional

_LACKS_A_CHOICE, _PIN = pl.col("n_selected") == 0, pl.col("pin")
_IS_OPEN = _LACKS_A_CHOICE & _PIN.is_null() & (pl.col("n_ranked") > 0)
_HAS_NO_CONTENDER = pl.col("is_compared") & (pl.col("policy") == "simplest")


class _Outcome(Table):
    segment: pl.String
    model_id: pl.String = optional()
    ranked_by: pl.String = optional()
    pin: pl.String = optional()
    policy: pl.String = optional()
    flags: pl.String = optional()
    n_admitted: pl.Int64 = optional()
    n_ranked: pl.Int64 = optional()
    n_eligible: pl.Int64 = optional()
    n_selected: pl.Int64 = optional()
    is_compared: pl.Boolean = optional()


_SEGMENTS = Rulebook(
    _Outcome,
    [
        # A segment whose candidates are all excluded has been reported already.
        Rule(
            "nothing_to_rank",
            (pl.col("n_ranked") == 0) & (pl.col("n_admitted") > 0),
            pl.format("no candidate has a value for {} ({})", "ranked_by", "flags"),
            "Supply what the criterion needs, or rank by another. Test rows are ranked by holdout_deviance.",
        ),
        Rule(
            "nothing_to_select",
            _LACKS_A_CHOICE & _PIN.is_not_null(),
            pl.format("the pinned candidate '{}' is absent or excluded", _PIN),
            "Supply it, or change the pin.",
        ),
        Rule(
            "nothing_to_select",
            _IS_OPEN & (pl.col("n_eligible") == 0),
            "no ranked candidate meets every condition of require",
            "Add a candidate that does, or relax the conditions. One that is null is not met.",
        ),
        Rule(
            "nothing_to_select",
            _IS_OPEN & (pl.col("n_eligible") > 0),
            pl.when(_HAS_NO_CONTENDER)
            .then(pl.lit("no contender is both ranked and eligible"))
            .otherwise(pl.format("choose = {} needs a comparison on unseen rows, and none is possible", "policy")),
            pl.when(_HAS_NO_CONTENDER)
            .then(pl.lit("Those that may be chosen predict clearly worse than another. Relax require, or choose best."))
            .otherwise(pl.lit("Give all candidates test rows or leverage, and 8 distinct ids, or choose best.")),
        ),
    ],
)


class _Mix(Table):
    segment: pl.String
    model_id: pl.String = optional()
    families: pl.String


_NO_CRITERION = Rulebook(
    _Mix,
    [
        Rule(
            "nothing_to_rank",
            pl.col("families") != "",
            pl.format("the run mixes families, and {} no likelihood here", "families"),
            "Training rows cannot compare them. Give test rows, and use out_of_sample or rank_by holdout_deviance.",
        )
    ],
)


def segment_violations(table: DataFrame[Published], pins: pl.DataFrame, policy: str) -> pl.DataFrame:
    is_admitted, is_eligible = (~pl.col("flags").list.contains(flag) for flag in ("excluded", "ineligible"))
    segments = table.group_by("segment").agg(
        pl.first("ranked_by"),
        flags=pl.col("flags")
        .filter(is_admitted)
        .explode(empty_as_null=False)
        .drop_nulls()
        .unique()
        .sort()
        .str.join(", "),
        n_admitted=is_admitted.sum(),
        n_ranked=pl.col("rank").count(),
        n_eligible=(is_eligible & pl.col("rank").is_not_null()).sum(),
        n_selected=pl.sum("selected"),
        is_compared=pl.col("contender").filter(is_eligible).first().is_not_null(),
    )
    return _SEGMENTS.violations(
        segments.join(pins.unique("segment"), on="segment").with_columns(model_id=None, policy=pl.lit(policy))
    )


def without_a_criterion(scores: DataFrame[Scores]) -> pl.DataFrame:
    lacking = pl.col("family_name").filter(pl.col("log_lik").is_null() & ~pl.col("excluded")).unique().sort()
    families = pl.when(lacking.len() > 0).then(
        lacking.str.join(" and ") + pl.when(lacking.len() > 1).then(pl.lit(" have")).fill_null(" has")
    )
    return _NO_CRITERION.violations(
        scores.group_by("segment").agg(families=families.fill_null("")).with_columns(model_id=None)
    )
