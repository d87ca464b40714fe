"""Each reason to doubt a declared `log_lik`, defined once. Most hold it against the likelihood of the rows themselves.

Honest mixed, zero-inflated and GARCH fits differ from their rows' own likelihood, so a difference alone is no doubt.
"""

from dataclasses import KW_ONLY, dataclass

import polars as pl

from modelrank.stats import partial_likelihoods as partial
from modelrank.stats.families import IS_GAUSSIAN, family_is
from modelrank.stats.partial_likelihoods import EXACT, FAR, GAP, PRINTED, ROUNDING

_N = pl.col("n")
_DECLARED = pl.col("declared_log_lik")
_OWN = pl.col("rows_log_lik")
_SATURATED = pl.col("sum_constant").fill_nan(None)
_HAS_ROWS = ~pl.col("is_summary")
_IS_WEIGHTED = pl.col("n_weighted") > 0
_IS_DISCRETE = pl.col("is_discrete").fill_null(False)

# R takes the weights of these families for repeated rows, so its likelihood is not that of the rows as they stand.
_MAY_COUNT_WEIGHTS = _IS_WEIGHTED & ~pl.col("family_name").is_in(["gaussian", "lognormal", "binomial"])
_CAN_BE_CHECKED = _HAS_ROWS & ~_MAY_COUNT_WEIGHTS & _OWN.is_finite()
_FEWER_ROWS = (
    "Drop the rows that differencing uses up from every candidate, switch log_lik and n_parameters off, and give "
    "n_predictors with the family gaussian. Or rank on hold-out rows."
)


@dataclass(frozen=True, eq=False)
class Doubt:
    """Its conditions read the candidates that break no other rule."""

    problem: str
    remedy: str
    _: KW_ONLY
    proof: pl.Expr | bool = False
    sign: pl.Expr | bool = False
    is_about_the_value: bool = True
    """If so, the segment's likelihoods give no verdict in any ranking."""


def _is_above_the_saturated() -> pl.Expr:
    """No fit of its family beats one that predicts each count exactly. A hurdle fit that is declared as one may."""
    has_bound = _HAS_ROWS & ~_MAY_COUNT_WEIGHTS & family_is(lambda kind: kind.log_lik is not None)
    return _IS_DISCRETE & has_bound & (_DECLARED > _SATURATED + ROUNDING)


def _is_half_a_deviance() -> pl.Expr:
    """Above its rows' likelihood by much of the constant, and by more than any excess of variance could explain."""
    excess = (pl.max_horizontal("own_deviance", "own_pearson") - _N).clip(0) / 2
    return _CAN_BE_CHECKED & _IS_DISCRETE & (_SATURATED < 0) & (GAP > excess + FAR) & (GAP > -_SATURATED / 3)


def _is_mirrored(slack: pl.Expr) -> pl.Expr:
    return ((_DECLARED + _OWN).abs() <= slack) & (GAP.abs() > FAR)


def _is_out_of_reach() -> pl.Expr:
    """Not even a correlation of 0.999 gains 4 for each row. A negated mixed fit's is near the mirror of its rows'."""
    is_too_high = pl.col("family").is_not_null() & ~_IS_DISCRETE & (GAP > 4 * _N + 10)
    return _CAN_BE_CHECKED & (is_too_high | (_is_mirrored(GAP / 4) & (GAP > _N + FAR)))


def _counts_weights_unlike_the_rest() -> pl.Expr:
    counts_weights = (_MAY_COUNT_WEIGHTS & ~_IS_DISCRETE & (GAP.abs() > FAR)).fill_null(False)
    takes_them_as_precision = ~counts_weights & (_DECLARED.is_null() | ~_MAY_COUNT_WEIGHTS)
    return counts_weights & takes_them_as_precision.any().over("segment")


def _is_of_several_segments() -> pl.Expr:
    """Separate fits of like rows rightly share a likelihood, and rounded likelihoods are soon equal by chance."""
    of_rows = pl.coalesce(_OWN, "rss")
    is_shared = (of_rows.max() - of_rows.min() > 1e-9 * of_rows.abs().max()).over("model_id", _DECLARED)
    is_no_chance = (_DECLARED != _DECLARED.round(6)) | (_DECLARED.drop_nulls().n_unique().over("model_id") == 1)
    return _HAS_ROWS & _DECLARED.is_not_null() & is_shared & is_no_chance & (GAP.abs() > ROUNDING).fill_null(True)


_OF_LOGARITHMS = partial.is_of_logarithms(PRINTED) | partial.is_near_that_of_logarithms()
_SOME_HAVE_THE_CONSTANT = ~partial.holds_for_all(partial.lacks_the_constant(ROUNDING))
_SOME_ARE_OF_Y = ~partial.holds_for_all(_OF_LOGARITHMS)
_SOME_HAVE_MORE_ROWS = ~partial.all_are_differenced_alike()

DOUBTS = {
    "no_count": Doubt(
        "declares log_lik without n_parameters",
        "Give the count of all estimated parameters, variances included: attr(logLik(fit), 'df') in R. "
        "Least squares needs no log_lik, so there the role can be switched off.",
        proof=_DECLARED.is_not_null() & pl.col("declared_n_parameters").is_null(),
        is_about_the_value=False,
    ),
    "no_value": Doubt(
        "declares n_parameters without log_lik",
        "A missing likelihood usually means that the fit did not converge: refit it, or leave it out. "
        "For a plain GLM, give n_predictors in place of n_parameters.",
        proof=_DECLARED.is_null() & pl.col("declared_n_parameters").is_not_null(),
        is_about_the_value=False,
    ),
    "several_segments": Doubt(
        "declares one log_lik in several segments, so it is one fit that was cut up",
        "Rank it without by, and use slices to see how it does in each part.",
        sign=_is_of_several_segments(),
    ),
    "no_family": Doubt(
        "declares log_lik without a family, and y is all whole numbers",
        "It could be a probability or a density, which cannot be compared. Declare each family, gaussian too.",
        proof=_DECLARED.is_not_null() & pl.col("family").is_null() & (pl.col("n_fractional") == 0),
    ),
    "above_saturated": Doubt(
        "declares a log_lik that is higher than any fit of counts can have",
        "Give the log-likelihood itself: not its negative, and with its constant, which glmer leaves out for nAGQ > 1.",
        proof=_IS_DISCRETE & (_DECLARED > ROUNDING.fill_null(0)),
        sign=_is_above_the_saturated(),
    ),
    "half_a_deviance": Doubt(
        "declares a log_lik that lacks the constant of its counts, as the likelihood of its rows shows",
        "glmer leaves it out for nAGQ > 1. Refit with nAGQ = 1, or rank on hold-out rows.",
        sign=_is_half_a_deviance(),
    ),
    "no_constant": Doubt(
        "declares a log_lik that lacks its constant, as that of forecast::ets does, beside fits that have it",
        "Add n/2 * (log(n / (2 * pi)) - 1) to it, or rank on hold-out rows.",
        proof=partial.lacks_the_constant(EXACT) & _SOME_HAVE_THE_CONSTANT,
        sign=partial.lacks_the_constant(PRINTED) & _SOME_HAVE_THE_CONSTANT,
    ),
    "of_logarithms": Doubt(
        "declares the log_lik of log(y), beside likelihoods of y",
        "Subtract sum(log(y)) from it, and declare the family lognormal.",
        proof=partial.is_of_logarithms(EXACT) & _SOME_ARE_OF_Y,
        sign=_OF_LOGARITHMS & _SOME_ARE_OF_Y,
    ),
    "starts_at_0": Doubt(
        "declares a log_lik that leaves out its first rows: its first fitted value is about 0, as after differencing",
        f"Those fitted values are no forecasts. {_FEWER_ROWS}",
        sign=partial.starts_at_0() & (GAP > ROUNDING),
    ),
    "differenced": Doubt(
        "declares a log_lik that leaves out its first rows, unlike others, as after differencing",
        _FEWER_ROWS,
        proof=partial.is_of_the_later_rows(EXACT) & _SOME_HAVE_MORE_ROWS,
        sign=partial.knows_the_first_row() & (GAP.abs() > ROUNDING / 5) & _SOME_HAVE_MORE_ROWS,
    ),
    "negated": Doubt(
        "declares a log_lik that looks negated, or is out of reach of its rows",
        "Give the log-likelihood of y itself: not its negative, a deviance, an AIC, or that of a transformed y.",
        proof=_is_mirrored(EXACT),
        sign=_is_mirrored(PRINTED) | (_is_out_of_reach() & _SOME_ARE_OF_Y & _SOME_HAVE_MORE_ROWS),
    ),
    "repeated_rows": Doubt(
        "declares a log_lik that takes its weights for repeated rows, beside fits that take them for precision",
        "Leave log_lik and n_parameters empty for a weighted gamma or inverse Gaussian GLM, and it is computed.",
        sign=_counts_weights_unlike_the_rest(),
    ),
}


def unconfirmed_gain() -> pl.Expr:
    """How far a Gaussian fit's declared likelihood is above its rows' own, which no latent effect could explain.

    GARCH and correlated errors are rightly above it. A partial likelihood that leaves no sign looks just alike.
    """
    are_alike = partial.holds_for_all(partial.lacks_the_constant(ROUNDING)) | ~_SOME_ARE_OF_Y
    are_alike |= partial.holds_for_all(partial.knows_the_first_row()) & ~_SOME_HAVE_MORE_ROWS
    return pl.when(_CAN_BE_CHECKED, IS_GAUSSIAN, GAP > ROUNDING, ~are_alike).then(GAP)
