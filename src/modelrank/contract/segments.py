"""The rules on whole segments, once their candidates are ranked and chosen."""

import polars as pl

from modelrank.contract.rules import Breach, Rulebook, no_violations
from modelrank.core.ordering import beside
from modelrank.core.tables import StepTable, optional
from modelrank.stats.arithmetic import SEGMENT_INDEX
from modelrank.stats.policies import Policy

_PIN = pl.col("pin")
_IS_OPEN = _PIN.is_null() & (pl.col("n_ranked") > 0)
_TO_SUPPLY = (
    "Supply what the criterion needs, or rank by another. Only holdout criteria rank hold-out rows, and they "
    "need rows that the models never saw, marked test in a split column."
)
_NO_MEDIAN = "The figures of a point forecast need the level 0.5. Leave rank_by out, to rank by the interval score."


class _Outcome(StepTable):
    segment: pl.String
    model_id: pl.String = optional()
    ranked_by: pl.String
    quantiles: pl.String = optional()
    pin: pl.String = optional()
    flags: pl.String
    n_admitted: pl.Int64
    n_ranked: pl.Int64
    n_eligible: pl.Int64
    has_choice: pl.Boolean
    policy_problem: pl.String
    policy_remedy: pl.String


_SEGMENTS = Rulebook(
    _Outcome,
    [
        # A segment whose candidates are all excluded has been reported already.
        Breach(
            "nothing_to_rank",
            (pl.col("n_ranked") == 0) & (pl.col("n_admitted") > 0),
            pl.format("no candidate has a value for {} ({})", "ranked_by", "flags"),
            pl.when(pl.col("quantiles").is_null()).then(pl.lit(_TO_SUPPLY)).otherwise(pl.lit(_NO_MEDIAN)),
        ),
        Breach(
            "nothing_to_select",
            ~pl.col("has_choice") & _PIN.is_not_null(),
            pl.format("the pinned candidate '{}' is absent or excluded", _PIN),
            "Supply it, or change the pin.",
        ),
        Breach(
            "nothing_to_select",
            ~pl.col("has_choice") & _IS_OPEN & (pl.col("n_eligible") == 0),
            "no ranked candidate meets every condition of require",
            "Add a candidate that does, or relax the conditions. One that is null is not met.",
        ),
        Breach(
            "nothing_to_select",
            ~pl.col("has_choice") & _IS_OPEN & (pl.col("n_eligible") > 0),
            pl.col("policy_problem"),
            pl.col("policy_remedy"),
        ),
    ],
)


def segment_violations(workings: pl.DataFrame, policy: Policy) -> pl.DataFrame:
    if workings["rank"].filter(workings["selected"]).count() > workings[SEGMENT_INDEX][-1]:
        return no_violations()  # each has a ranked choice
    is_admitted = ~pl.col("excluded")
    flags = pl.col("flags").explode(empty_as_null=False).drop_nulls().unique().sort().str.join(", ")
    unranked = workings.select(SEGMENT_INDEX, "flags", "rank", "excluded").filter(is_admitted, pl.col("rank").is_null())
    flags_of_unranked = unranked.group_by(SEGMENT_INDEX).agg(flags=flags)
    segments = workings.group_by(SEGMENT_INDEX).agg(
        pl.first("segment", "ranked_by", "quantiles", "pin", "dead_end"),
        n_admitted=is_admitted.sum(),
        n_ranked=pl.col("rank").count(),
        n_eligible=(pl.col("is_eligible") & pl.col("rank").is_not_null()).sum(),
        has_choice=pl.any("selected"),
    )
    problems = {number: each.problem for number, each in enumerate(policy.if_nothing)}
    remedies = {number: each.remedy for number, each in enumerate(policy.if_nothing)}
    return _SEGMENTS.violations(
        beside(segments, flags_of_unranked, [SEGMENT_INDEX]).with_columns(
            model_id=None,
            flags=pl.col("flags").fill_null(""),
            policy_problem=pl.col("dead_end").replace_strict(problems, default=pl.lit("the policy finds no candidate")),
            policy_remedy=pl.col("dead_end").replace_strict(remedies, default=pl.lit("Choose best.")),
        )
    )
