"""Each reason to doubt a declared `log_lik`, defined once. Most hold it against the likelihood of the rows themselves.

Honest mixed, zero-inflated and GARCH fits differ from their rows' own likelihood, so a difference alone is no doubt.
benchmarks/alarms.py measures how often each reason blames them.
"""

from dataclasses import dataclass

import polars as pl

from modelrank.stats.arithmetic import SEGMENT_INDEX, ratio
from modelrank.stats.families import IS_GAUSSIAN, family_is
from modelrank.stats.flukes import is_no_fluke
from modelrank.stats.shortcuts import (
    CLOSE,
    EXACT,
    FAR,
    GAP,
    ROUNDING,
    all_are_differenced_alike,
    all_take_it,
    is_unmistakable,
)

_N = pl.col("n")
_DECLARED = pl.col("declared_log_lik")
_OWN = pl.col("rows_log_lik")
_SATURATED = pl.col("sum_constant").fill_nan(None)
_HAS_ROWS = ~pl.col("is_summary")
_IS_WEIGHTED = pl.col("n_weighted") > 0
_IS_DISCRETE = pl.col("is_discrete").fill_null(False)

# R takes the weights of these families for repeated rows, so its likelihood is not that of the rows as they stand.
_MAY_COUNT_WEIGHTS = _IS_WEIGHTED & ~pl.col("family_name").is_in(["gaussian", "lognormal", "binomial"])
_CAN_BE_CHECKED = _HAS_ROWS & ~_MAY_COUNT_WEIGHTS & _OWN.is_finite() & pl.col("shortcut").is_null()
_FEWER_ROWS = (
    "Drop the rows that differencing uses up from every candidate, switch log_lik and n_parameters off, and give "
    "n_predictors with the family gaussian. Or rank on hold-out rows."
)


@dataclass(frozen=True, eq=False)
class Doubt:
    holds: pl.Expr
    problem: str
    remedy: str
    is_about_the_value: bool = True
    """If so, the segment's likelihoods give no verdict in any ranking."""
    is_unmistakable: pl.Expr | bool = True
    """Where it holds: whether one segment is proof. Otherwise an honest fit may show it by chance."""


def _is_above_the_saturated() -> pl.Expr:
    """No probability is above 1, and no fit beats one that predicts each count exactly."""
    has_bound = _HAS_ROWS & ~_MAY_COUNT_WEIGHTS & family_is(lambda kind: kind.log_lik is not None)
    return _IS_DISCRETE & (_DECLARED > pl.when(has_bound).then(_SATURATED).fill_null(0) + ROUNDING.fill_null(0))


def _takes(shortcut: str) -> pl.Expr:
    return pl.col("shortcut").eq_missing(shortcut) & (GAP.abs() > CLOSE)


def _is_negated() -> pl.Expr:
    """A mixed fit's is only near the mirror of its rows'."""
    off_the_mirror = (_DECLARED + _OWN).abs()
    is_mirrored = (off_the_mirror <= ROUNDING) & (GAP.abs() > FAR)
    is_near = (off_the_mirror < GAP / 4) & (GAP > _N + FAR)
    return is_mirrored | (_CAN_BE_CHECKED & (is_near | _is_out_of_reach()))


def _is_out_of_reach() -> pl.Expr:
    """Not even a correlation of 0.999 gains 4 for each row."""
    return pl.col("family").is_not_null() & ~_IS_DISCRETE & (GAP > 4 * _N + 10)


def _is_half_a_deviance() -> pl.Expr:
    """Above its rows' likelihood by much of the constant, and by more than any excess of variance could explain."""
    excess = (pl.max_horizontal("own_deviance", "own_pearson") - _N).clip(0) / 2
    return _CAN_BE_CHECKED & _IS_DISCRETE & (_SATURATED < 0) & (GAP > excess + FAR) & (GAP > -_SATURATED / 3)


def _contradicts_the_rows() -> pl.Expr:
    """One of the two puts the fit far ahead of the null model, and the other far behind."""
    has_own_null = pl.col("own_deviance") == pl.col("deviance")
    fit = pl.when(IS_GAUSSIAN).then("rss").otherwise("own_deviance")
    null = pl.when(IS_GAUSSIAN).then("tss").when(has_own_null).then("null_deviance")
    by_the_rows = pl.when(_IS_DISCRETE).then((null - fit) / 2).otherwise(_N / 2 * ratio(null, fit).log())
    as_declared = by_the_rows + GAP
    is_understated = (by_the_rows > FAR) & (as_declared < -FAR)
    # A robust fit of skewed data may be somewhat worse than the mean on its own rows.
    is_overstated = (fit > 1.6 * null) & (by_the_rows < -FAR) & (as_declared > FAR)
    return _CAN_BE_CHECKED & (is_understated | is_overstated)


def _counts_weights_unlike_the_rest() -> pl.Expr:
    counts_weights = (_MAY_COUNT_WEIGHTS & ~_IS_DISCRETE & (GAP.abs() > FAR)).fill_null(False)
    takes_them_as_precision = ~pl.col("excluded") & ~counts_weights & (_DECLARED.is_null() | ~_MAY_COUNT_WEIGHTS)
    return counts_weights & takes_them_as_precision.any().over(SEGMENT_INDEX)


def _is_of_several_segments() -> pl.Expr:
    """Among many segments, two likelihoods that were rounded are soon equal by chance."""
    is_shared = _DECLARED.is_not_null() & (pl.col("rss").n_unique().over("model_id", _DECLARED) > 1)
    is_no_chance = (_DECLARED != _DECLARED.round(6)) | (_DECLARED.drop_nulls().n_unique().over("model_id") == 1)
    return _HAS_ROWS & is_shared & is_no_chance & (GAP.abs() > ROUNDING).fill_null(True)


DOUBTS = {
    "no_count": Doubt(
        _DECLARED.is_not_null() & pl.col("declared_n_parameters").is_null(),
        "declares log_lik without n_parameters",
        "Give the count of all estimated parameters, variances included: attr(logLik(fit), 'df') in R. "
        "Least squares needs no log_lik, so there the role can be switched off.",
        is_about_the_value=False,
    ),
    "no_value": Doubt(
        _DECLARED.is_null() & pl.col("declared_n_parameters").is_not_null(),
        "declares n_parameters without log_lik",
        "A missing likelihood usually means that the fit did not converge: refit it, or leave it out. "
        "For a plain GLM, give n_predictors in place of n_parameters.",
        is_about_the_value=False,
    ),
    "several_segments": Doubt(
        _is_of_several_segments(),
        "declares one log_lik in several segments, so it is one fit that was cut up",
        "Rank it without by, and use slices to see how it does in each part.",
    ),
    "no_family": Doubt(
        _DECLARED.is_not_null() & pl.col("family").is_null() & (pl.col("n_fractional") == 0),
        "declares log_lik without a family, and y is all whole numbers",
        "It could be a probability or a density, which cannot be compared. Declare each family, gaussian too.",
    ),
    "above_saturated": Doubt(
        _is_above_the_saturated(),
        "declares a log_lik that is higher than any fit of counts can have",
        "Give the log-likelihood itself: not its negative, and with its constant, which glmer leaves out for nAGQ > 1.",
    ),
    "half_a_deviance": Doubt(
        _is_half_a_deviance(),
        "declares a log_lik that lacks the constant of its counts, as the likelihood of its rows shows",
        "glmer leaves it out for nAGQ > 1. Refit with nAGQ = 1, or rank on hold-out rows.",
        is_unmistakable=False,
    ),
    "negated": Doubt(
        _is_negated(),
        "declares a log_lik that looks negated, or is out of reach of its rows",
        "Give the log-likelihood of y itself: not its negative, a deviance, an AIC, or that of a transformed y.",
        is_unmistakable=((_DECLARED + _OWN).abs() <= EXACT) | _is_out_of_reach(),
    ),
    "no_constant": Doubt(
        _takes("no_constant") & ~all_take_it("no_constant"),
        "declares a log_lik that lacks its constant, as that of forecast::ets does, beside fits that have it",
        "Add n/2 * (log(n / (2 * pi)) - 1) to it, or rank on hold-out rows.",
        is_unmistakable=is_unmistakable("no_constant"),
    ),
    "of_logarithms": Doubt(
        _takes("of_logarithms") & ~all_take_it("of_logarithms"),
        "declares the log_lik of log(y), beside likelihoods of y",
        "Subtract sum(log(y)) from it, and declare the family lognormal.",
        is_unmistakable=is_unmistakable("of_logarithms"),
    ),
    "starts_at_0": Doubt(
        _takes("starts_at_0"),
        "declares a log_lik that leaves out its first rows: its first fitted value is about 0, as after differencing",
        f"Those fitted values are no forecasts. {_FEWER_ROWS}",
        is_unmistakable=is_unmistakable("starts_at_0"),
    ),
    "differenced": Doubt(
        _takes("differenced") & ~all_are_differenced_alike(),
        "declares a log_lik that leaves out its first rows, unlike others: it knows its first y, as after differencing",
        _FEWER_ROWS,
        is_unmistakable=is_unmistakable("differenced"),
    ),
    "contradicted": Doubt(
        _contradicts_the_rows(),
        "declares a log_lik that its rows contradict: one is far ahead of the null model, and the other far behind",
        "Check that it has its constant and covers every row, and that fitted is this model's.",
        is_unmistakable=False,
    ),
    "repeated_rows": Doubt(
        _counts_weights_unlike_the_rest(),
        "declares a log_lik that takes its weights for repeated rows, beside fits that take them for precision",
        "Leave log_lik and n_parameters empty for a weighted gamma or inverse Gaussian GLM, and it is computed.",
    ),
}


_SIGN = pl.col("likelihood_sign")


def first_sign() -> pl.Expr:
    """The name of the first doubt that holds, or null."""
    named = (pl.when(doubt.holds).then(pl.lit(name)) for name, doubt in DOUBTS.items())
    return pl.when(~pl.col("excluded"), _N.is_not_null()).then(pl.coalesce(named))


def lasting_doubt() -> pl.Expr:
    """The first sign, unless chance explains it."""
    is_proof = pl.any_horizontal((_SIGN == name) & doubt.is_unmistakable for name, doubt in DOUBTS.items())
    return pl.when(is_no_fluke(_SIGN.is_not_null(), is_proof)).then(_SIGN)


def is_doubtful_value() -> pl.Expr:
    return pl.col("likelihood_doubt").is_in([name for name, each in DOUBTS.items() if each.is_about_the_value])


def unconfirmed_gain() -> pl.Expr:
    """How far a Gaussian fit's declared likelihood is from its rows' own, where no latent effect could explain that.

    GARCH and correlated errors are rightly above it. A shortcut that leaves no sign in the rows looks just alike.
    """
    is_put_down_to_chance = _SIGN.is_not_null() & pl.col("likelihood_doubt").is_null()
    return pl.when((_CAN_BE_CHECKED & IS_GAUSSIAN) | is_put_down_to_chance, GAP > ROUNDING).then(GAP)
