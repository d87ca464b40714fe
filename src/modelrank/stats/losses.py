"""The losses on which candidates are scored. Each is one entry: the loss of a row, as a Polars expression."""

import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import NamedTuple

import polars as pl

_SERIES_BELOW = 1 / 32
_SERIES_TERMS = 8
_EPSILON = 2.0**-52


class Row(NamedTuple):
    y: pl.Expr
    fitted: pl.Expr
    error: pl.Expr
    """y - fitted, perhaps with more digits than that difference has."""
    parameter: pl.Expr


class Parameter(NamedTuple):
    allows: Callable[[float], bool]
    example: str


def _anything(row: Row) -> pl.Expr:
    return pl.lit(True)


@dataclass(frozen=True, eq=False)
class LossKind:
    title: str
    of_row: Callable[[Row], pl.Expr]
    _: KW_ONLY
    pearson: Callable[[Row], pl.Expr] | None = None
    """The squared error over the variance function. Only a deviance has one."""
    allows_y: Callable[[Row], pl.Expr] = _anything
    allows_fitted: Callable[[Row], pl.Expr] = _anything
    parameter: Parameter | None = None
    edges: tuple[float, ...] = ()
    """The predictions that are allowed, but that make the loss of any other y infinite."""
    is_on_logarithms: bool = False
    """Then it aims at the median, and the best constant, which is the null model, is the geometric mean."""
    score: Callable[[Row, pl.Expr], pl.Expr] | None = None
    """How the deviance falls as a fit moves further from a null prediction, on the scale of the usual link.

    Over the rows of a GLM in which the null model is nested, this sums to 0.
    """

    @property
    def judges_means(self) -> bool:
        return self.pearson is not None and not self.is_on_logarithms


def _near_the_fit(relative: pl.Expr, power: pl.Expr, otherwise: pl.Expr) -> pl.Expr:
    """Half a Tweedie deviance at a mean of 1. Where y is close to the fit, its closed forms would cancel."""
    series = pl.lit(1.0)
    for order in range(_SERIES_TERMS, 0, -1):
        series = 1 - series * relative * ((power + order - 1) * (1 / (order + 2)))
    return pl.when(relative.abs() < _SERIES_BELOW).then(0.5 * relative * relative * series).otherwise(otherwise)


def _poisson(y: pl.Expr, fitted: pl.Expr, error: pl.Expr) -> pl.Expr:
    """The direct form peaks at the true quotient, so the rounding of that costs no digits: a short series is enough."""
    relative = error / fitted
    series = error * relative * (1 - relative * (1 / 3 - relative * (1 / 6 - relative * 0.1)))
    quotient = pl.max_horizontal(1 + relative, 2**-53)
    direct = 2 * (y * quotient.log() - fitted * (quotient - 1))
    return pl.when(error == 0).then(0.0).when(relative.abs() < 1e-3).then(series).otherwise(direct)


def _log_quotient(row: Row) -> pl.Expr:
    relative = row.error / row.fitted
    return pl.when(relative.abs() < 0.5).then(relative.log1p()).otherwise((row.y / row.fitted).log())


def _gamma(row: Row) -> pl.Expr:
    relative = row.error / row.fitted
    return 2 * _near_the_fit(relative, pl.lit(2.0), relative - (row.y / row.fitted).log())


def _negative_binomial(row: Row) -> pl.Expr:
    """As a sum of two Poisson deviances, which cannot cancel."""
    theta = row.parameter
    spread = row.fitted + row.parameter
    growth = (row.y + theta) / spread
    error = theta * row.error / spread
    return _poisson(row.y, row.fitted * growth, error) + _poisson(theta, theta * growth, -error)


def _tweedie(row: Row) -> pl.Expr:
    power = row.parameter
    quotient = row.y / row.fitted
    relative = row.error / row.fitted
    # Of two equal forms, the one is taken that stays exact as the power nears 1 or 2.
    is_low = power < 1.5
    exponent = pl.when(is_low).then(1 - power).otherwise(2 - power).replace(0.0, 1e-200)
    half = 0.5 * exponent * quotient.log()
    box_cox = 2 * half.exp() * half.sinh() / exponent
    direct = (
        pl.when(is_low)
        .then((quotient * box_cox - relative) / (2 - power))
        .otherwise((box_cox - relative) / (1 - power))
    )
    at_unit_mean = pl.when(row.y == 0).then(1 / (2 - power)).otherwise(_near_the_fit(relative, power, direct))
    return 2 * row.fitted.pow(2 - power) * at_unit_mean


def _over(variance: Callable[[Row], pl.Expr]) -> Callable[[Row], pl.Expr]:
    return lambda row: pl.when(row.error == 0).then(0.0).otherwise(row.error * row.error / variance(row))


def _squared(row: Row) -> pl.Expr:
    return row.error * row.error


def _pinball(row: Row, times: int = 1) -> pl.Expr:
    return row.error * pl.when(row.error < 0).then(times * (row.parameter - 1)).otherwise(times * row.parameter)


def _squared_log(row: Row) -> pl.Expr:
    return _log_quotient(row) * _log_quotient(row)


def _on_the_log_link(pull: Callable[[Row], pl.Expr]) -> Callable[[Row, pl.Expr], pl.Expr]:
    """`pull` is the error times the mean, over the variance function."""
    return lambda row, null: pl.when(row.error != 0).then(pull(row) * (row.fitted / null).log()).otherwise(0.0)


def _on_logarithms(row: Row, null: pl.Expr) -> pl.Expr:
    return _log_quotient(row) * (row.fitted / null).log()


def _on_the_logit_link(row: Row, null: pl.Expr) -> pl.Expr:
    odds_ratio = row.fitted * (1 - null) / ((1 - row.fitted) * null)
    return pl.when(row.error != 0).then(row.error * odds_ratio.log())


def _deviance(
    name: str,
    of_row: Callable[[Row], pl.Expr],
    pearson: Callable[[Row], pl.Expr],
    holds: Callable[[pl.Expr, pl.Expr], pl.Expr],
    parameter: Parameter | None = None,
) -> LossKind:
    """`holds` says, from a value and the parameter, whether the value lies in the range of y and of its mean."""
    return LossKind(
        f"{name} deviance",
        of_row,
        pearson=pearson,
        allows_y=lambda row: holds(row.y, row.parameter),
        allows_fitted=lambda row: holds(row.fitted, row.parameter),
        parameter=parameter,
        edges=(0.0,),
        score=_on_the_log_link(lambda row: pearson(row) * row.fitted / row.error),
    )


LOSSES = {
    "squared": LossKind("squared error", _squared, pearson=_squared),
    "absolute": LossKind("absolute error", lambda row: row.error.abs()),
    "quantile": LossKind(
        "quantile loss",
        _pinball,
        parameter=Parameter(lambda level: 0 < level < 1, "a level between 0 and 1, as in quantile(0.9)"),
    ),
    # A candidate's loss is the mean of this over its levels.
    "wis": LossKind("interval score", lambda row: _pinball(row._replace(parameter=pl.col("level")), times=2)),
    "lognormal": replace(
        _deviance("lognormal", _squared_log, _squared_log, lambda value, _: value > 0),
        is_on_logarithms=True,
        score=_on_logarithms,
    ),
    "gamma": _deviance("gamma", _gamma, _over(lambda row: row.fitted**2), lambda value, _: value > 0),
    "inverse_gaussian": _deviance(
        "inverse Gaussian",
        lambda row: (row.error / row.fitted) ** 2 / row.y,
        _over(lambda row: row.fitted**3),
        lambda value, _: value > 0,
    ),
    "poisson": replace(
        _deviance(
            "Poisson", lambda row: _poisson(*row[:3]), _over(lambda row: row.fitted), lambda value, _: value >= 0
        ),
        score=_on_the_log_link(lambda row: row.error),
    ),
    "negative_binomial": _deviance(
        "negative binomial",
        _negative_binomial,
        _over(lambda row: row.fitted * (row.parameter + row.fitted) / row.parameter),
        lambda value, _: value >= 0,
        Parameter(
            lambda theta: 0 < theta < 1e100, "R's θ, which is statsmodels' 1/alpha, as in negative_binomial(1.25)"
        ),
    ),
    "binomial": replace(
        _deviance(
            "binomial",
            lambda row: _poisson(*row[:3]) + _poisson(1 - row.y, 1 - row.fitted, -row.error),
            _over(lambda row: row.fitted * (1 - row.fitted)),
            lambda value, _: value.is_between(0, 1),
        ),
        edges=(0.0, 1.0),
        score=_on_the_logit_link,
    ),
    "tweedie": _deviance(
        "Tweedie",
        _tweedie,
        _over(lambda row: row.fitted.pow(row.parameter)),
        lambda value, power: (value > 0) | ((value == 0) & (power < 2)),
        Parameter(lambda power: 1 <= power <= 10, "a power from 1 to 10, as in tweedie(1.5)"),
    ),
}


@dataclass(frozen=True)
class Loss:
    name: str
    parameter: float | None = None

    def __str__(self) -> str:
        return with_parameter(self.name, self.parameter)

    @property
    def kind(self) -> LossKind:
        return LOSSES[self.name]

    @property
    def title(self) -> str:
        return self.kind.title if self.parameter is None else f"{self.kind.title} ({self.parameter:.4g})"

    def row(self, fitted: pl.Expr | None = None) -> Row:
        """The scan's columns, or those of another prediction of the same y."""
        y = pl.col("y")
        parameter = pl.lit(self.parameter, pl.Float64)
        if fitted is None:
            return Row(y, pl.col("fitted"), pl.col("error"), parameter)
        return Row(y, fitted, y - fitted, parameter)

    def moved_inside(self, row: Row, where: pl.Expr) -> Row:
        """A probability of 0 or 1, or a mean of 0, that is wrong moves by machine epsilon, as in scikit-learn."""
        if not self.kind.edges:
            return row
        is_certain = where & row.fitted.is_in(self.kind.edges) & (row.error != 0) & self.kind.allows_fitted(row)
        step = pl.when(is_certain).then(_EPSILON * (1 - 2 * row.fitted)).otherwise(0.0)
        return row._replace(fitted=row.fitted + step, error=row.error - step)


SQUARED = Loss("squared")
WIS = Loss("wis")


def with_parameter(name: str, parameter: float | None) -> str:
    return name if parameter is None else f"{name}({parameter:.15g})"


def name_and_parameter(text: str, kinds: dict[str, LossKind]) -> tuple[str, float | None]:
    """Reads `Negative Binomial(1.25)` or `Tweedie(p=1.5)`. `kinds` has the loss that goes with each name."""
    squeezed = re.sub(r"[\s_]|(?<=[a-z])[.-](?=[a-z])", "", text.lower())
    match = re.fullmatch(r"([a-z]+)(?:\((?:[a-z]+=)?([\d.e+-]*)\))?", squeezed)
    names = {name.replace("_", ""): name for name in kinds}
    if match is None or match[1] not in names:
        choices = (f"{name}(…)" if kind.parameter else name for name, kind in kinds.items())
        raise ValueError(f"choose from {', '.join(choices)}")
    name = names[match[1]]
    parameter = float(match[2]) if match[2] else None
    due = kinds[name].parameter
    if due is None and parameter is not None:
        raise ValueError(f"{name} takes no parameter")
    if due is not None and (parameter is None or not due.allows(parameter)):
        raise ValueError(f"{name} takes {due.example}")
    return name, parameter
