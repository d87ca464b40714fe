"""The rules on what kind of fit a candidate is: linear least squares or not, and on the scale of y or of a link."""

import polars as pl

from modelrank.contract.rules import Breach, Rulebook
from modelrank.core.labels import CANDIDATE, is_among
from modelrank.core.row_rules import ON_THE_SCALE_OF_Y
from modelrank.core.tables import PerCandidate, optional
from modelrank.stats.rounding import is_no_least_squares
from modelrank.stats.scales import are_rates, undone_by


class _Signs(PerCandidate):
    undone_by: pl.String = optional()
    are_rates: pl.Boolean
    is_no_least_squares: pl.Boolean
    has_fractional_leverage: pl.Boolean


_FITS = Rulebook(
    _Signs,
    [
        Breach(
            "wrong_scale",
            pl.col("undone_by").eq_missing("complement"),
            "fitted is the probability of the other class: it is far worse than the mean of y, while 1 - fitted is not",
            "Give the probability of the class that y codes as 1. scikit-learn: predict_proba(X)[:, 1].",
        ),
        Breach(
            "wrong_scale",
            pl.col("are_rates"),
            "fitted holds rates where y holds totals: it ignores the exposure, and is far better times the exposure",
            "Multiply the predictions by the exposure. A booster's predict leaves the offset out.",
        ),
        Breach(
            "wrong_scale",
            pl.col("undone_by").fill_null("complement") != "complement",
            pl.format(
                "fitted is on a link scale: it is far worse than the mean of y, while its {} is not", "undone_by"
            ),
            ON_THE_SCALE_OF_Y,
        ),
        Breach(
            "unknown_family",
            pl.col("is_no_least_squares") & pl.col("undone_by").is_null() & ~pl.col("are_rates"),
            pl.when("has_fractional_leverage")
            .then(pl.lit("looks like a penalised or smooth fit, and declares no family"))
            .otherwise(pl.lit("is no linear least-squares fit, as its errors show, and declares no family")),
            "For a GLM, declare its family (residual_table does it, in Python and in R). For a mixed "
            "model, declare log_lik and n_parameters (R: logLik of a fit with REML = FALSE). For penalised, offset or "
            "nonlinear least squares, declare gaussian, with leverage or its true size. A tree or tuned model needs "
            "test rows, and rank_by holdout_deviance. If it is plain least squares, give the fit's sample_weight, "
            "all of its rows, and has_intercept false where it has none.",
        ),
    ],
)


def fit_violations(tallies: pl.DataFrame, found: pl.DataFrame) -> pl.DataFrame:
    """Of the candidates in which no other fault is `found`."""
    has_suspect = (pl.col("check_rounding") | pl.col("check_scale")).any().over("reference")
    in_doubt = tallies.filter(has_suspect | (pl.col("sum_exposure") > 0), ~is_among(found))
    if in_doubt.is_empty():
        return found.clear()
    signs = in_doubt.select(
        *CANDIDATE,
        undone_by=undone_by(),
        are_rates=are_rates(),
        is_no_least_squares=is_no_least_squares().fill_null(False) & ~pl.col("ranks_holdout"),
        has_fractional_leverage=(pl.col("sum_h") - pl.col("sum_h").round()).abs() > 0.01,
    )
    in_either_split = signs.group_by(CANDIDATE).max()
    return _FITS.violations(in_either_split)
