"""The rules on whole candidates and segments."""

import polars as pl

from modelrank.contract.rules import Rule, Rulebook

WHOLE_NUMBER_SLACK = 1e-4

_K = pl.col("n_predictors") + pl.col("has_intercept")
_HAT = pl.col("leverage_sum")
_IS_WHOLE = (_HAT - _HAT.round()).abs() <= WHOLE_NUMBER_SLACK

CANDIDATES = Rulebook(
    "candidates",
    {"segment": pl.String, "model_id": pl.String, "n_predictors": pl.Int64, "leverage_sum": pl.Float64},
    [
        Rule(
            "unknown_model",
            ~pl.col("is_declared"),
            "has residuals, but is not in the models table",
            "Add it there, or remove its residuals. Ids must match exactly, in letter case and spaces too.",
        ),
        Rule(
            "missing_model",
            ~pl.col("has_rows"),
            "is in the models table, but has no residuals",
            "Check that its fit finished, or remove it from the models table.",
        ),
        Rule(
            "missing_rows",
            pl.col("has_test_rows") & pl.col("n").is_null() & pl.col("n_due").is_not_null(),
            "has test rows, but none of the training rows that the criterion needs",
            "Add its training rows, or rank by holdout_r2.",
            pl.col("n_due"),
        ),
        Rule(
            "parameter_count",
            pl.col("needs_count") & pl.col("n_predictors").is_null(),
            "has no known number of predictors",
            "Give n_predictors in a models table or as a column, or give each row's leverage. "
            "For predictions on unseen rows, use out_of_sample.",
        ),
        Rule(
            "parameter_count",
            ((_IS_WHOLE & (_HAT.round() != _K)) | (_HAT > _K + 0.5)).fill_null(False),
            pl.format("its leverages sum to {}, but it declares {} coefficients in all", _HAT.round(4), _K),
            "n_predictors counts fitted coefficients without the intercept: a factor as its levels less one, "
            "and no aliased column. Check has_intercept too, and that leverage is the hat value.",
        ),
    ],
)

SEGMENTS = Rulebook(
    "segments",
    {"segment": pl.String, "n_ranked": pl.UInt32},
    [
        Rule(
            "nothing_to_rank",
            pl.col("n_ranked") == 0,
            pl.format("no candidate has a value for {} ({})", "ranked_by", "reasons"),
            "Supply what the criterion needs, or rank by another. Test rows alone are ranked by holdout_r2.",
        )
    ],
)


def with_counts_from_leverage(candidates: pl.DataFrame) -> pl.DataFrame:
    """The hat values of a least-squares fit sum to its number of coefficients."""
    implied = _HAT.round().cast(pl.Int64, strict=False) - pl.col("has_intercept")
    return candidates.with_columns(pl.col("n_predictors").fill_null(pl.when(_IS_WHOLE & (implied >= 0)).then(implied)))


def segment_violations(ranked: pl.DataFrame) -> pl.DataFrame:
    """A segment whose candidates are all excluded has been reported already."""
    reasons = pl.col("flags").explode().drop_nulls().unique().sort().str.join(", ")
    segments = (
        ranked.filter(~pl.col("excluded"))
        .group_by("segment")
        .agg(pl.first("ranked_by"), n_ranked=pl.col("rank").count(), reasons=reasons)
    )
    return SEGMENTS.violations(segments.with_columns(model_id=pl.lit(None, pl.String)))
