"""The rules on whole candidates, and the table of those that may be scored."""

import polars as pl

from modelrank.contract.rules import Rule, Rulebook
from modelrank.model.labels import CANDIDATE, is_among
from modelrank.model.sums import SUMS, TEST_SUMS
from modelrank.model.tables import Candidates, DataFrame, Declared, Tallies, optional

_WHOLE_NUMBER_SLACK = 1e-4

_K = pl.col("n_predictors") + pl.col("has_intercept")
_HAT = pl.col("leverage_sum")
_IS_WHOLE = (_HAT - _HAT.round()).abs() <= _WHOLE_NUMBER_SLACK


class _Evidence(Declared):
    is_listed: pl.Boolean
    has_rows: pl.Boolean
    needs_count: pl.Boolean
    leverage_sum: pl.Float64 = optional()
    n_training_rows_lacking: pl.Int64 = optional()


_CANDIDATES = Rulebook(
    _Evidence,
    [
        Rule(
            "unknown_model",
            ~pl.col("is_listed"),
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
            pl.col("n_training_rows_lacking").is_not_null(),
            "has test rows, but none of the training rows that the criterion needs",
            "Add its training rows, or rank by holdout_r2.",
            pl.col("n_training_rows_lacking"),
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


def with_sums(declared: DataFrame[Declared], tallies: DataFrame[Tallies]) -> pl.DataFrame:
    """A row for each candidate. The hat values of a least-squares fit sum to its number of coefficients."""
    training = tallies.filter(split="train").select(*CANDIDATE, *SUMS)
    held_out = tallies.filter(split="test").select(*CANDIDATE, pl.col(TEST_SUMS).name.prefix("test_"))
    implied = _HAT.round().cast(pl.Int64, strict=False) - pl.col("has_intercept")
    return (
        declared.join(training, on=CANDIDATE, how="left")
        .join(held_out, on=CANDIDATE, how="left")
        .with_columns(leverage_sum=pl.when(pl.col("n_leverage") > 0).then("sum_h"), is_summary=False, has_scale=True)
        .with_columns(pl.col("n_predictors").fill_null(pl.when(_IS_WHOLE & (implied >= 0)).then(implied)))
    )


def candidate_violations(
    summed: pl.DataFrame, groups: pl.DataFrame, models: pl.DataFrame | None, found: pl.DataFrame, in_sample: bool
) -> pl.DataFrame:
    """What follows from a fault that is `found` already is not reported as one more."""
    is_listed = pl.lit(True) if models is None else is_among(models)
    is_explained = ~is_listed | is_among(found)
    has_test_rows_only = pl.col("test_n").is_not_null() & pl.col("n").is_null()
    return _CANDIDATES.violations(
        summed.with_columns(
            is_listed=is_listed,
            has_rows=is_among(groups),
            needs_count=pl.col("n").is_not_null() & ~is_explained & in_sample,
            leverage_sum=pl.when(~is_explained).then(_HAT),
            n_training_rows_lacking=pl.when(has_test_rows_only & in_sample).then(pl.col("n").max().over("segment")),
        )
    )


def admitted(summed: pl.DataFrame, found: pl.DataFrame) -> DataFrame[Candidates]:
    """Offenders stay, without their sums, so that they leave no trace in the figures of the rest."""
    sums = pl.col(*SUMS, "^test_.*$")
    marked = summed.with_columns(excluded=is_among(found))
    return Candidates.of(marked.with_columns(pl.when(~pl.col("excluded")).then(sums).name.keep()).sort(CANDIDATE))
