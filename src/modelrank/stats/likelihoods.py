"""The formulas of the figures that follow from a candidate's family: its likelihood, and the tests that rest on it."""

import polars as pl

from modelrank.stats.arithmetic import SEGMENT_INDEX, ratio, special
from modelrank.stats.families import ESTIMATES_SPREAD, IS_GAUSSIAN, IS_NAMED_ONLY, family_is
from modelrank.stats.partial_likelihoods import ROUNDING

_N = pl.col("n")
_P = pl.col("n_predictors")
_K = pl.col("edf")
_DEVIANCE = pl.col("deviance")
_DF = _N - _K
_IS_ADMITTED = ~pl.col("excluded")
_DECLARES_ANOTHER = (pl.col("declared_log_lik") - pl.col("family_log_lik")).abs() > ROUNDING
_SCORE_NOISE = 5e-3  # in standard errors; what is left when an iteration stops

IS_ROBUST = pl.col("model_form").str.contains("(?i)robust").fill_null(False)
"""Its errors are clustered or uneven, which no test from the likelihood allows for."""


def family_log_likelihood() -> pl.Expr:
    """A fit whose likelihood is missing gets none, since its rows may hold random effects that it does not pay for."""
    is_estimable = (_DF > 0) | ~ESTIMATES_SPREAD
    return pl.when(is_estimable, ~pl.col("lacks_log_lik")).then("rows_log_lik")


def is_of_its_family() -> pl.Expr:
    """False for a mixed or zero-inflated fit. Tools differ on a spread, and on the weights of a Poisson fit."""
    is_settled = ~ESTIMATES_SPREAD & ((pl.col("n_weighted") == 0) | (pl.col("family_name") == "binomial"))
    return pl.col("has_plain_count") & ~IS_NAMED_ONLY & ~(is_settled & _DECLARES_ANOTHER).fill_null(False)


def is_unlike_the_declared() -> pl.Expr:
    """Whether a computed likelihood treats weights otherwise than the declared ones beside it."""
    declared = pl.when(_IS_ADMITTED).then("declared_log_lik")
    is_weighted_poisson = (pl.col("family_name") == "poisson") & (pl.col("n_weighted") > 0)
    # A summary has no weights, but they show where a least-squares fit gives both its rss and its likelihood.
    shows_weights = pl.col("is_summary") & IS_GAUSSIAN & pl.col("has_plain_count") & _DECLARES_ANOTHER
    some_declare = declared.count().over(SEGMENT_INDEX) > 0
    is_in_doubt = (is_weighted_poisson & some_declare) | shows_weights.any().over(SEGMENT_INDEX)
    return (_IS_ADMITTED & declared.is_null() & is_in_doubt).fill_null(False)


def all_compare() -> pl.Expr:
    has_one_kind = pl.when(_IS_ADMITTED).then("is_discrete").drop_nulls().n_unique().over(SEGMENT_INDEX) < 2
    return has_one_kind & ~(pl.col("is_unlike_the_declared") | pl.col("has_doubtful_likelihood")).any().over(
        SEGMENT_INDEX
    )


def akaike_odds() -> pl.Expr:
    value = pl.when(ranked_by="aicc").then("aicc").otherwise("aic")
    lowest = value.min().over(SEGMENT_INDEX)
    # Perfect fits all have a likelihood of infinity, so only their numbers of parameters tell them apart.
    extra = _K - pl.when(value == lowest).then(_K).min().over(SEGMENT_INDEX)
    among_perfect = pl.when(value == lowest).then((-extra).exp()).when(value.is_not_null()).then(0.0)
    odds = pl.when(lowest.is_infinite()).then(among_perfect).otherwise((0.5 * (lowest - value)).exp())
    return pl.when("likelihoods_compare").then(odds)


def is_overdispersed() -> pl.Expr:
    """Pearson's statistic is three standard errors and a tenth too large. Small counts make it vary more."""
    is_poisson = pl.col("family_name") == "poisson"
    is_grouped = (pl.col("family_name") == "binomial") & (pl.col("sum_w") > _N)
    excess = pl.col("own_pearson") - _DF
    error = (2 * _N + pl.col("sum_kurtosis")).sqrt()
    return (
        (is_poisson | is_grouped) & pl.col("is_of_its_family") & (_DF > 0) & (excess > 3 * error) & (excess > 0.1 * _DF)
    )


def against_the_null_model() -> pl.Expr:
    """R's anova of a GLM against the mean. With exposure, that mean is the fitted one for Poisson counts alone."""
    gain = (pl.col("null_deviance") - _DEVIANCE).clip(0)
    is_testable = pl.all_horizontal(
        (pl.col("loss") == "poisson") | (~pl.col("has_exposure") & (pl.col("loss") != "squared")),
        pl.col("own_deviance") == _DEVIANCE,
        pl.col("has_intercept") & (_P > 0) & pl.col("is_of_its_family") & ~IS_ROBUST,
        _holds_the_null_model(gain),
    )
    by_f = special("fdtrc", _P, _DF, ratio(gain, _P * pl.col("dispersion")))
    return pl.when(is_testable).then(
        pl.when(family_is(lambda kind: kind.nested_test == "F")).then(by_f).otherwise(special("chdtrc", _P, gain))
    )


def _holds_the_null_model(gain: pl.Expr) -> pl.Expr:
    """A declared form says so. Otherwise the rows must show it: an offset leaves a score that is not 0."""
    form = pl.col("model_form")
    is_the_exposure = pl.col("has_exposure") & (form.n_unique().over(SEGMENT_INDEX) == 1)
    as_declared = ~form.str.contains("(?i)offset") | is_the_exposure
    as_shown = pl.col("sum_null_score").abs() <= _SCORE_NOISE * (gain * pl.col("dispersion")).sqrt()
    return pl.when(form.is_null()).then(as_shown).otherwise(as_declared)
