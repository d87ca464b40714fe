"""The signs of what kind of fit a candidate is: on the scale of y or not, and linear least squares or not."""

import polars as pl

from modelrank.contract.signs import Reading, nothing_weighed, weighed
from modelrank.core.labels import CANDIDATE, is_among
from modelrank.core.ordering import beside, where
from modelrank.core.row_rules import ON_THE_SCALE_OF_Y
from modelrank.stats.rounding import is_no_least_squares, seems_no_least_squares
from modelrank.stats.scales import OF_SCALE, UNDOINGS, are_surely_rates, is_surely_undone_by, vote_on, vote_on_rates


def _wrong_scale(vote: pl.Expr, is_sure: pl.Expr, problem: str, remedy: str) -> Reading:
    """Rows that follow one another in time are no independent evidence, so there it takes many series."""
    return Reading("wrong_scale", problem, remedy, is_sure, vote=vote, is_enough=~pl.col("has_few_series"))


def _undone_by(name: str) -> Reading:
    problem = f"fitted is on a link scale: it is worse than the mean of y, and its {name} is far better"
    remedy = ON_THE_SCALE_OF_Y
    if name == "complement":
        problem = "fitted is the probability of the other class: 1 - fitted is far better"
        remedy = "Give the probability of the class that y codes as 1. scikit-learn: predict_proba(X)[:, 1]."
    return _wrong_scale(vote_on(name), is_surely_undone_by(name), problem, remedy)


_LINKS = [_undone_by(name) for name in UNDOINGS]
_RATES = _wrong_scale(
    vote_on_rates(),
    are_surely_rates(),
    "fitted holds rates where y holds totals: it ignores the exposure, and is far better times the exposure",
    "Multiply the predictions by the exposure: a booster's predict leaves the offset out. "
    "For a Tweedie model of a rate, give y as a rate too, and map sample_weight to the exposure.",
)
_NO_LEAST_SQUARES = Reading(
    "unknown_family",
    pl.when((pl.col("sum_h") - pl.col("sum_h").round()).abs() > 0.01)
    .then(pl.lit("looks like a penalised or smooth fit, and declares no family"))
    .otherwise(pl.lit("is no linear least-squares fit, as its errors show, and declares no family")),
    "For a GLM, declare its family (residual_table does it, in Python and in R). For a mixed "
    "model, declare log_lik and n_parameters (R: logLik of a fit with REML = FALSE). For penalised, offset or "
    "nonlinear least squares, declare gaussian, with leverage or its true size. A tree or tuned model needs "
    "hold-out rows, and rank_by holdout_deviance. If it is plain least squares, give the fit's sample_weight, "
    "all of its rows, and has_intercept false where it has none.",
    pl.col("seems_another_fit"),
    is_proof=pl.col("is_another_fit"),
)


def scale_signs(sound: pl.DataFrame, looked_at: pl.DataFrame | None) -> pl.DataFrame:
    """Of the tallies of the candidates that break no other rule."""
    sound = where(sound, sound["split"] != "final")  # they have no part in the choice
    readings = [_RATES] if (sound["sum_exposure"] > 0).any() else []
    if looked_at is not None:
        sound = beside(sound, looked_at.select("group", *OF_SCALE), ["group"])
        readings += _LINKS
    return weighed(sound, readings, "split") if readings else nothing_weighed()


def least_squares_signs(in_sample: pl.DataFrame, looked_at: pl.DataFrame | None) -> pl.DataFrame:
    """Of the candidates that break no other rule, and that training rows rank."""
    if looked_at is None:
        return nothing_weighed()
    judged = looked_at.filter(is_among(in_sample)).select(
        *CANDIDATE, is_another_fit=is_no_least_squares(), seems_another_fit=seems_no_least_squares()
    )
    return weighed(beside(in_sample.select(*CANDIDATE, "sum_h"), judged, CANDIDATE), [_NO_LEAST_SQUARES])
