"""Each flag, defined once: when a candidate gets it, and what the terminal and the report say that it means."""

from dataclasses import dataclass

import polars as pl

_LACKS = pl.col("lacks")
_NO_DF = pl.col("n") <= pl.col("edf")
_NO_LEVERAGE = (_LACKS == "leverage") & ~pl.col("has_leverage").fill_null(False)
_NO_LIKELIHOOD = (_LACKS == "likelihood") & pl.col("aic").is_null() & ~_NO_DF.fill_null(False)
_NO_COUNT = _LACKS.is_in(["training rows", "deviance"]) & pl.col("edf").is_null()
_NO_DEVIANCE = (
    _LACKS.is_in(["leverage", "deviance", "training rows"])
    & pl.col("dispersion").is_null()
    & (pl.col("n") > pl.col("edf"))
)
_ADJUSTED = 1 - (1 - pl.col("d2")) * (pl.col("n") - 1) / pl.when(~_NO_DF).then(pl.col("n") - pl.col("edf"))


@dataclass(frozen=True, eq=False)
class Flag:
    holds: pl.Expr
    """Reads the candidate's row of Scores, Ranks and Comparison, and `is_eligible`."""
    meaning: str
    doubt: str | None = None
    """What a winner with this flag is, where that needs attention."""


FLAGS = {
    "excluded": Flag(pl.col("excluded"), "it breaks the contract, so it is not ranked"),
    "ineligible": Flag(
        ~pl.col("is_eligible") & ~pl.col("excluded"),
        "it fails a requirement, so only a pin can choose it",
        "ineligible: it fails a requirement",
    ),
    "no_count": Flag(_NO_COUNT, "its number of coefficients is unknown, which the criterion needs"),
    "no_deviance": Flag(_NO_DEVIANCE, "the criterion needs a deviance, which this loss or table does not give"),
    "no_holdout": Flag(_LACKS == "test rows", "it has no test rows, which the criterion needs"),
    "no_leverage": Flag(_NO_LEVERAGE, "it has no leverage, which the criterion needs"),
    "no_likelihood": Flag(_NO_LIKELIHOOD, "its family has no likelihood on these rows, and it declares none"),
    "no_residual_df": Flag(
        _NO_DF | ((_LACKS == "likelihood") & pl.col("aic").is_not_null()),
        "it has too many parameters for its number of rows",
    ),
    "no_training_rows": Flag(
        (_LACKS != "test rows") & pl.col("n").is_null(), "it has only test rows, which the criterion does not judge"
    ),
    "not_compared": Flag(
        pl.col("is_untested"),
        "no test can tell whether it predicts worse, for want of unseen rows with enough distinct ids",
    ),
    "not_least_squares": Flag(
        ~pl.col("squares_add_up") & pl.col("declared_log_lik").is_null(),
        "its sums of squares do not add up, so it gets no F test",
    ),
    "overdispersed": Flag(
        pl.col("is_overdispersed"),
        "y varies more than its family allows, which favours large models",
        "overdispersed: fit a negative binomial or a quasi family",
    ),
    "overfit": Flag(
        _ADJUSTED - pl.min_horizontal(1 - pl.col("loo_deviance") / pl.col("null_deviance"), "holdout_d2") > 0.2,
        "the share that it explains on unseen rows is more than 0.2 below its adjusted share in the fit",
        "overfit: it does much worse on unseen rows",
    ),
    "perfect_fit": Flag(
        pl.col("is_perfect"),
        "it has no error at all; check that no predictor leaks the response",
        "a perfect fit: check that no predictor leaks the response",
    ),
    "rows_unverified": Flag(pl.col("is_summary"), "it is ranked from a summary, so its rows could not be compared"),
    "tied": Flag(pl.col("is_tied"), "another has the same score; fewer parameters, then the id, decide"),
    "unit_leverage": Flag(
        pl.col("has_unit_leverage"), "some row decides its own fit, so it has no leave-one-out error"
    ),
    "worse_than_mean": Flag(pl.col("is_worse_than_mean"), "the mean of these rows would predict them better"),
}


def flag_list() -> pl.Expr:
    """The names of a candidate's flags, sorted."""
    return pl.concat_list(pl.when(FLAGS[name].holds).then(pl.lit(name)) for name in sorted(FLAGS)).list.drop_nulls()
