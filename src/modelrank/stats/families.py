"""The families that give candidates their likelihoods, one entry each. The likelihoods are those of R's logLik."""

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from typing import Literal, cast

import polars as pl

from modelrank.stats.arithmetic import ratio, special
from modelrank.stats.losses import LOSSES, Loss, Row, name_and_parameter, with_parameter

_N = pl.col("n")
_DEVIANCE = pl.col("own_deviance")
_CONSTANT = pl.col("sum_constant")
_UNWEIGHTED = pl.col("n_weighted") == 0


@dataclass(frozen=True, eq=False)
class FamilyKind:
    loss: str
    """Its deviance, which also gives its range and its variance function."""
    _: KW_ONLY
    log_lik: pl.Expr | None = None
    """From a candidate's sums."""
    constant: Callable[[pl.Expr, pl.Expr, pl.Expr], pl.Expr] | None = None
    """A row's term in the likelihood that no fitted value changes, from y, the weight and the parameter."""
    kurtosis: Callable[[pl.Expr], pl.Expr] | None = None
    """The excess kurtosis at a mean, for a weight of 1. It tells how much Pearson's statistic varies by chance."""
    is_discrete: bool = False
    estimates_spread: bool = True
    """Whether a variance, a shape or θ counts as one more parameter."""
    loss_of_a_mix: str | None = None
    """The default loss beside other families that have the same one here."""
    nested_test: Literal["F", "deviance", "likelihood ratio"] | None = "F"
    """None for a family that is known by its name alone."""

    def pearson(self, row: Row) -> pl.Expr:
        """The squared error over its variance function, which the deviance of every family has."""
        return cast("Callable[[Row], pl.Expr]", LOSSES[self.loss].pearson)(row)


def _log_of_y(y: pl.Expr, weight: pl.Expr, parameter: pl.Expr) -> pl.Expr:
    return y.log()


def _stirling_gap(count: pl.Expr) -> pl.Expr:
    """x ln x − x − ln Γ(x + 1). For a large x the three cancel, and a series keeps the digits."""
    direct = special("xlogy", count, count) - count - special("gammaln", count + 1)
    series = -0.5 * (math.tau * count).log() - ratio(1 - ratio(pl.lit(1 / 30), count * count), 12 * count)
    return pl.when(count > 500).then(series).otherwise(direct)


def _whole(count: pl.Expr) -> pl.Expr:
    """NaN for a fractional count, which has no probability. A rate may have been exported with seven digits."""
    return pl.when((count - count.round()).abs() <= 1e-6 * count.clip(1, 1e4)).then(count.round()).otherwise(math.nan)


def _saturated(count: pl.Expr) -> pl.Expr:
    return _stirling_gap(_whole(count)).fill_null(math.nan)


def _saturated_binomial(y: pl.Expr, trials: pl.Expr, parameter: pl.Expr) -> pl.Expr:
    return _saturated(y * trials) + _saturated(trials - _whole(y * trials)) - _saturated(trials)


def _saturated_negative_binomial(y: pl.Expr, weight: pl.Expr, theta: pl.Expr) -> pl.Expr:
    return _saturated(y) + _stirling_gap(theta) - _stirling_gap(y + theta) - (y / theta).log1p()


def gamma_shape_term(shape: pl.Expr) -> pl.Expr:
    """The part of a gamma row's likelihood that only its shape decides."""
    return _stirling_gap(shape) + shape.log()


def normal_log_lik(squares: pl.Expr) -> pl.Expr:
    """Of errors with this weighted sum of squares."""
    return (pl.col("sum_log_w") - _N * ((math.tau * ratio(squares, _N)).log() + 1)) / 2


_NORMAL = normal_log_lik(_DEVIANCE)
# A row's shape is its weight over the dispersion, which is deviance / n.
_SHAPES = pl.when(_UNWEIGHTED).then(_N * gamma_shape_term(ratio(_N, _DEVIANCE))).otherwise("sum_shape_terms")
_GAMMA = pl.when(_DEVIANCE == 0).then(math.inf).otherwise(_SHAPES - _N / 2 - _CONSTANT)
_COUNTS = _CONSTANT - _DEVIANCE / 2

_COMPUTED = {
    "gaussian": FamilyKind("squared", log_lik=_NORMAL),
    "lognormal": FamilyKind("lognormal", log_lik=_NORMAL - _CONSTANT, constant=_log_of_y, loss_of_a_mix="gamma"),
    "gamma": FamilyKind("gamma", log_lik=_GAMMA, constant=_log_of_y, loss_of_a_mix="gamma"),
    "inverse_gaussian": FamilyKind(
        "inverse_gaussian", log_lik=_NORMAL - 1.5 * _CONSTANT, constant=_log_of_y, loss_of_a_mix="gamma"
    ),
    "poisson": FamilyKind(
        "poisson",
        log_lik=_COUNTS,
        constant=lambda y, weight, _: _saturated(y * weight),
        kurtosis=lambda mean: 1 / mean,
        is_discrete=True,
        estimates_spread=False,
        nested_test="deviance",
    ),
    "quasipoisson": FamilyKind("poisson", is_discrete=True),
    "negative_binomial": FamilyKind(
        "negative_binomial",
        log_lik=pl.when(_UNWEIGHTED).then(_COUNTS),
        constant=_saturated_negative_binomial,
        is_discrete=True,
        loss_of_a_mix="poisson",
        nested_test="likelihood ratio",
    ),
    "binomial": FamilyKind(
        "binomial",
        log_lik=_COUNTS,
        constant=_saturated_binomial,
        kurtosis=lambda mean: 1 / (mean * (1 - mean)) - 6,
        is_discrete=True,
        estimates_spread=False,
        nested_test="deviance",
    ),
    "quasibinomial": FamilyKind("binomial", is_discrete=True),
    "tweedie": FamilyKind("tweedie"),
}
_LARGEST_EXPONENT = 50
_COUNT_FAMILIES = ("nbinom1", "nbinom2", "nbinom12", "compois", "genpois", "bell")
_TRUNCATED = ("poisson", "nbinom1", "nbinom2", "compois", "genpois")
# The names of glmmTMB. They give a range and a default loss, but neither a likelihood nor a variance function.
_NAMED_ONLY = {
    **dict.fromkeys(_COUNT_FAMILIES, FamilyKind("poisson", is_discrete=True, nested_test=None)),
    **{f"truncated_{name}": FamilyKind("poisson", is_discrete=True, nested_test=None) for name in _TRUNCATED},
    "betabinomial": FamilyKind("binomial", is_discrete=True, nested_test=None),
    **dict.fromkeys(("beta", "ordbeta"), FamilyKind("binomial", nested_test=None)),
    **dict.fromkeys(("compound_poisson", "zigamma"), FamilyKind("poisson", nested_test=None)),
    **dict.fromkeys(("t", "skewnormal"), FamilyKind("squared", nested_test=None)),
}
FAMILIES = _COMPUTED | _NAMED_ONLY
USUAL_FAMILIES = list(_COMPUTED)
WITHOUT_PARAMETER = {"tweedie": "compound_poisson", "negative_binomial": "nbinom2"}
"""What these names stand for beside a declared likelihood, which needs neither the power nor θ."""
FAMILY_KINDS = list(FAMILIES.values())
"""By their numbers, which stand for them in the scan."""
_LOSS_OF_FAMILY = {name: LOSSES[kind.loss] for name, kind in _COMPUTED.items()}


@dataclass(frozen=True)
class Family:
    name: str
    parameter: float | None = None

    def __str__(self) -> str:
        return with_parameter(self.name, self.parameter)

    @property
    def loss(self) -> Loss:
        return Loss(FAMILIES[self.name].loss, self.parameter)


@lru_cache(maxsize=1024)
def read_family(text: str) -> Family:
    """Raises ValueError, with what would be right."""
    if text.strip().lower() in _NAMED_ONLY:
        return Family(text.strip().lower())
    return Family(*name_and_parameter(text, _LOSS_OF_FAMILY))


@lru_cache(maxsize=16)
def read_loss(text: str) -> Loss:
    """A family's name stands for its deviance."""
    name, parameter = name_and_parameter(text, LOSSES | _LOSS_OF_FAMILY)
    return Loss(name if name in LOSSES else FAMILIES[name].loss, parameter)


def mean_over_median(variances: pl.Series, weight: pl.Expr | float) -> pl.Expr:
    """Of a lognormal distribution."""
    variance = pl.lit(variances)
    return pl.when(variance > 0).then((variance / (2 * weight)).clip(0, _LARGEST_EXPONENT).exp()).otherwise(1.0)


def family_name(family: pl.Expr) -> pl.Expr:
    return family.str.replace(r"\(.*", "").fill_null("gaussian")


def family_is(holds: Callable[[FamilyKind], bool]) -> pl.Expr:
    return pl.col("family_name").is_in([name for name, kind in FAMILIES.items() if holds(kind)])


IS_GAUSSIAN = pl.col("family_name") == "gaussian"
ESTIMATES_SPREAD = family_is(lambda kind: kind.estimates_spread)
IS_NAMED_ONLY = family_is(lambda kind: kind.nested_test is None)
