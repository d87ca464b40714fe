"""The rules on whole candidates, and the table of those that may be scored."""

import polars as pl

from modelrank.contract.rules import Breach, Rulebook
from modelrank.contract.size import COEFFICIENTS, LEVERAGE_SUM, with_size
from modelrank.core.labels import CANDIDATE, is_among
from modelrank.core.ordering import beside, where
from modelrank.core.tables import PerCandidate, optional
from modelrank.stats.sums import FINAL_SUMS, SUMS

_DECLARED_K = pl.col("declared_n_parameters")
# No penalised fit comes so near to a whole number by chance.
_IS_WHOLE = (LEVERAGE_SUM - LEVERAGE_SUM.round()).abs() <= 1e-8


_OF_SPLITS = {
    "train": [pl.col(*CANDIDATE, *SUMS, "blocks", "peak_row")],
    "holdout": [pl.col(CANDIDATE), pl.col(*SUMS, "blocks", "peak_row").name.prefix("holdout_")],
    "final": [pl.col(CANDIDATE), pl.col(FINAL_SUMS).name.prefix("final_")],
}


class _Candidate(PerCandidate):
    n_predictors: pl.Int64 = optional()
    has_intercept: pl.Boolean = optional()
    is_listed: pl.Boolean = optional()
    has_rows: pl.Boolean = optional()
    lacks_count: pl.Boolean = optional()
    leverage_sum: pl.Float64 = optional()
    n_training_rows_lacking: pl.Int64 = optional()


_CANDIDATES = Rulebook(
    _Candidate,
    [
        Breach(
            "unknown_model",
            ~pl.col("is_listed"),
            "has residuals, but is not in the models table",
            "Add it there, or remove its residuals. Ids must match exactly, in letter case and spaces too.",
        ),
        Breach(
            "missing_model",
            ~pl.col("has_rows"),
            "is in the models table, but has no residuals",
            "Check that its fit finished, or remove it from the models table.",
        ),
        Breach(
            "missing_rows",
            pl.col("n_training_rows_lacking").is_not_null(),
            "has hold-out rows, but none of the training rows that the criterion needs",
            "Add its training rows, or rank by holdout_deviance.",
            pl.col("n_training_rows_lacking"),
        ),
        Breach(
            "parameter_count",
            pl.col("lacks_count"),
            "has no known number of predictors",
            "For a regression, give or map n_predictors, or each row's leverage, and a GLM's family too. A tree or "
            "tuned model has no such number, so only rows that it never saw can judge it: use out_of_sample if all "
            "rows are such, or rank by holdout_deviance if a split column marks them as test.",
        ),
        Breach(
            "parameter_count",
            ((_IS_WHOLE & (LEVERAGE_SUM.round() != COEFFICIENTS)) | (LEVERAGE_SUM > COEFFICIENTS + 0.5)).fill_null(
                False
            ),
            pl.format(
                "its leverages sum to {}, but it declares {} coefficients in all", LEVERAGE_SUM.round(4), COEFFICIENTS
            ),
            "n_predictors counts fitted coefficients without the intercept: a factor as its levels less one, "
            "and no aliased column. Check has_intercept too, and that leverage is the hat value. "
            "For a smooth or penalised fit, leave n_predictors out.",
        ),
    ],
)


def with_sums(declared: pl.DataFrame, tallies: pl.DataFrame) -> pl.DataFrame:
    """A row for each candidate."""
    by_their_means = tallies[*CANDIDATE, "log_variance"].clear()
    if tallies["is_lognormal"].any():
        is_by_its_mean = tallies["is_lognormal"] & (tallies["loss"] != "lognormal")
        by_their_means = tallies[*CANDIDATE, "log_variance"].filter(is_by_its_mean).unique(CANDIDATE)
    summed = beside(declared, by_their_means, CANDIDATE)
    for split, sums in _OF_SPLITS.items():
        summed = beside(summed, where(tallies, tallies["split"] == split).select_seq(sums), CANDIDATE)
    return with_size(
        summed.with_columns_seq(
            blocks=pl.coalesce("holdout_blocks", pl.when(pl.col("n_leverage") > 0).then("blocks")),
            has_exposure=bool((tallies["sum_exposure"] > 0).any()),
            is_summary=False,
            has_scale=True,
        )
    )


def candidate_violations(summed: pl.DataFrame, models: pl.DataFrame | None, found: pl.DataFrame) -> pl.DataFrame:
    """What follows from a fault that is `found` already is not reported as one more."""
    is_listed = pl.lit(True) if models is None else is_among(models)
    is_explained = ~is_listed | is_among(found)
    has_holdout_only = pl.col("holdout_n").is_not_null() & pl.col("n").is_null()
    in_sample = ~pl.col("ranks_holdout")
    has_no_count = pl.col("n").is_not_null() & pl.coalesce("edf", _DECLARED_K).is_null()
    return _CANDIDATES.violations(
        summed.with_columns_seq(
            is_listed=is_listed,
            lacks_count=has_no_count & ~is_explained & in_sample,
            leverage_sum=pl.when(~is_explained & _DECLARED_K.is_null() & ~pl.col("is_cut_up")).then(LEVERAGE_SUM),
            n_training_rows_lacking=pl.when(has_holdout_only & in_sample).then(pl.col("n").max().over("segment")),
        )
    )
