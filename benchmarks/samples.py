"""Honest and wrongly exported candidates, for alarms.py.

Each data set has a plain rival beside the candidate that is judged. Arrays have a row for each data set.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from numpy.random import Generator
from scipy import stats
from scipy.special import expit, gammaln

N_SETS = 1000
GROUP_SIZE = 5
ON_HOLDOUT = {"out_of_sample": True, "rank_by": "holdout_rmse"}
Shape = tuple[int, int]


@dataclass(frozen=True)
class Sample:
    y: np.ndarray
    judged: dict[str, Any]
    rival: dict[str, Any]
    shared: dict[str, Any] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)


Draw = Callable[[Generator, Shape], Sample]


def total(values: np.ndarray) -> np.ndarray:
    return values.sum(axis=1, keepdims=True)


def mean(values: np.ndarray) -> np.ndarray:
    return values.mean(axis=1, keepdims=True)


def each_set(rng: Generator, low: float, high: float) -> np.ndarray:
    return rng.uniform(low, high, (N_SETS, 1))


def normal_log_lik(errors: np.ndarray) -> np.ndarray:
    return total(stats.norm.logpdf(errors, scale=np.sqrt(mean(errors**2))))


# Declared likelihoods. Each is taken at the true parameters, which spares the fitting.


def in_any_unit(rng: Generator, y: np.ndarray, fitted: np.ndarray, log_lik: np.ndarray) -> Sample:
    """Errors of about 1 are moved to a level of 1 to 300, and scaled by 0.01 to 1,000."""
    level = 10 ** each_set(rng, 0, 2.5)
    unit = 10 ** each_set(rng, -2, 3)
    y = (y + level) * unit
    judged = {"fitted": (fitted + level) * unit, "log_lik": log_lik - y.shape[1] * np.log(unit)}
    rival = {"fitted": mean(y), "log_lik": normal_log_lik(y - mean(y))}
    return Sample(y, judged, rival, {"family": "gaussian", "n_parameters": 3})


def of_counts(y: np.ndarray, fitted: np.ndarray, log_lik: np.ndarray) -> Sample:
    level = mean(y).clip(0.01)
    rival = {"fitted": level, "log_lik": total(stats.poisson.logpmf(y, level))}
    return Sample(y, {"fitted": fitted, "log_lik": log_lik}, rival, {"family": "poisson", "n_parameters": 3})


def group_totals(values: np.ndarray) -> np.ndarray:
    """On each row, the total of its group."""
    return values.reshape(N_SETS, -1, GROUP_SIZE).sum(axis=2).repeat(GROUP_SIZE, axis=1)


def mixed(rng: Generator, shape: Shape) -> Sample:
    variance = 10 ** each_set(rng, -1, 1.5)
    effects = group_totals(rng.normal(size=shape)) * np.sqrt(variance / GROUP_SIZE)
    y = effects + rng.normal(size=shape)
    fitted = group_totals(y) * variance / (1 + GROUP_SIZE * variance)
    log_determinant = np.log1p(GROUP_SIZE * variance) / GROUP_SIZE
    return in_any_unit(rng, y, fitted, -total(np.log(2 * np.pi) + log_determinant + y * (y - fitted)) / 2)


def mixed_counts(rng: Generator, shape: Shape, has_constant: bool = True) -> Sample:
    """Each group's rate has a gamma effect, so the likelihood has a closed form."""
    theta = 10 ** each_set(rng, 0, 1.3)
    rate = np.exp(each_set(rng, -1.5, 3) + 0.3 * rng.normal(size=shape))
    y = rng.poisson(rate * group_totals(rng.gamma(theta / GROUP_SIZE, 1 / theta, shape)))
    events = theta + group_totals(y)
    expected = theta + group_totals(rate)
    of_groups = gammaln(events) - gammaln(theta) + theta * np.log(theta) - events * np.log(expected)
    log_lik = total(of_groups / GROUP_SIZE + y * np.log(rate) - gammaln(y + 1))
    if not has_constant:
        log_lik -= total(stats.poisson.logpmf(y, y))
    return of_counts(y, rate * events / expected, log_lik)


def zero_inflated(rng: Generator, shape: Shape) -> Sample:
    kept = each_set(rng, 0.3, 0.9)
    rate = np.exp(each_set(rng, -0.5, 3) + 0.4 * rng.normal(size=shape))
    y = rng.poisson(rate) * rng.binomial(1, kept, shape)
    chance = kept * stats.poisson.pmf(y, rate) + np.where(y == 0, 1 - kept, 0)
    return of_counts(y, kept * rate, total(np.log(chance)))


def hurdle(rng: Generator, shape: Shape) -> Sample:
    """With too many zeros or too few."""
    passing = each_set(rng, 0.2, 0.9)
    rate = np.exp(each_set(rng, -0.5, 3) + 0.4 * rng.normal(size=shape))
    above_0 = -np.expm1(-rate)
    time_of_first = -np.log1p(-above_0 * rng.random(shape))
    y = (1 + rng.poisson(rate - time_of_first)) * rng.binomial(1, passing, shape)
    chance = np.where(y == 0, 1 - passing, passing * stats.poisson.pmf(y, rate) / above_0)
    return of_counts(y, passing * rate / above_0, total(np.log(chance)))


def sparse_hurdle(rng: Generator, shape: Shape) -> Sample:
    """Fitted to a few small sales, so that many data sets have the same counts and the same likelihood."""
    y = rng.binomial(1, 0.1, shape) * (1 + rng.poisson(0.6, shape))
    y[:, 0] = 2
    passing = mean(y > 0)
    rate = np.ones_like(passing)
    for _ in range(200):
        rate = -np.expm1(-rate) * total(y) / total(y > 0)
    chance = np.where(y == 0, 1 - passing, passing * stats.poisson.pmf(y, rate) / -np.expm1(-rate))
    return of_counts(y, mean(y), total(np.sort(np.log(chance))))


def without_a_mean(rng: Generator, shape: Shape) -> Sample:
    """An autoregression whose first fitted value is 0, as statsmodels gives it."""
    correlation = each_set(rng, 0.2, 0.98)
    spread = np.ones(shape)
    spread[:, :1] = 1 / np.sqrt(1 - correlation**2)
    news = rng.normal(0, spread * 10 ** each_set(rng, -1, 2))
    y = news.copy()
    for now in range(1, shape[1]):
        y[:, now] += correlation[:, 0] * y[:, now - 1]
    judged = {"fitted": y - news, "log_lik": normal_log_lik(news / spread) - total(np.log(spread))}
    rival = {"fitted": mean(y), "log_lik": normal_log_lik(y - mean(y))}
    return Sample(y, judged, rival, {"family": "gaussian", "n_parameters": 2})


def garch(rng: Generator, shape: Shape) -> Sample:
    y = rng.normal(size=shape)
    variance = np.ones(shape)
    for now in range(1, shape[1]):
        variance[:, now] = 0.02 + 0.15 * y[:, now - 1] ** 2 + 0.83 * variance[:, now - 1]
        y[:, now] *= np.sqrt(variance[:, now])
    return in_any_unit(rng, y, np.zeros(shape), total(stats.norm.logpdf(y, scale=np.sqrt(variance))))


def correlated(rng: Generator, shape: Shape, is_one_step_ahead: bool) -> Sample:
    """R's gls gives its estimate of the level as fitted, and its arima the forecast from the rows before."""
    correlation = each_set(rng, 0.3, 0.95)
    spread = np.ones(shape)
    spread[:, :1] = 1 / np.sqrt(1 - correlation**2)
    news = rng.normal(0, spread)
    y = news.copy()
    for now in range(1, shape[1]):
        y[:, now] += correlation[:, 0] * y[:, now - 1]
    whitened_ones = np.where(spread > 1, 1 / spread, 1 - correlation)
    estimated_level = total(whitened_ones * news / spread) / total(whitened_ones**2)
    fitted = y - news / spread if is_one_step_ahead else estimated_level
    return in_any_unit(rng, y, fitted, total(stats.norm.logpdf(news, scale=spread)))


def heavy_tails(rng: Generator, shape: Shape) -> Sample:
    fitted = rng.normal(size=shape)
    errors = rng.standard_t(2.5, shape)
    return in_any_unit(rng, fitted + errors, fitted, total(stats.t.logpdf(errors, 2.5)))


def misdeclared(draw: Draw, log_lik: Callable[[Sample], np.ndarray]) -> Draw:
    def changed(rng: Generator, shape: Shape) -> Sample:
        sample = draw(rng, shape)
        sample.judged["log_lik"] = log_lik(sample)
        return sample

    return changed


def negative(sample: Sample) -> np.ndarray:
    return -sample.judged["log_lik"]


def as_ets(sample: Sample) -> np.ndarray:
    """With multiplicative errors."""
    fitted = sample.judged["fitted"]
    return -fitted.shape[1] / 2 * np.log(total((sample.y / fitted - 1) ** 2)) - total(np.log(np.abs(fitted)))


def differenced(rng: Generator, shape: Shape, share_of_first: float) -> Sample:
    walk = rng.normal(size=shape).cumsum(axis=1)
    sample = in_any_unit(rng, walk, np.roll(walk, 1, axis=1), np.zeros((N_SETS, 1)))
    sample.judged["fitted"][:, 0] = share_of_first * sample.y[:, 0]
    sample.judged["log_lik"] = normal_log_lik(np.diff(sample.y))
    return sample


# Predictions of hold-out rows.


def forecasts(y: np.ndarray, judged: np.ndarray, rival: np.ndarray) -> Sample:
    return Sample(y, {"fitted": judged}, {"fitted": rival}, settings=ON_HOLDOUT)


def poor_counts(rng: Generator, shape: Shape) -> Sample:
    rate = np.exp(0.5 + 0.5 * rng.normal(size=shape))
    return forecasts(rng.poisson(rate), rng.poisson(rate), rate)


def biased_amounts(rng: Generator, shape: Shape) -> Sample:
    level = np.exp(1 + 0.5 * rng.normal(size=shape))
    return forecasts(rng.gamma(4, level / 4), level * each_set(rng, 0.2, 3) * rng.lognormal(0, 0.5, shape), level)


def log_scale(rng: Generator, shape: Shape) -> Sample:
    rate = np.exp(1.5 + 0.5 * rng.normal(size=shape))
    return forecasts(rng.poisson(rate), np.log(rate), rate)


def large_log_scale(rng: Generator, shape: Shape) -> Sample:
    rate = 10 ** each_set(rng, 1, 3) * rng.lognormal(0, 0.3, shape)
    return forecasts(rng.poisson(rate), np.log(rate), rate)


def after_a_jump(rng: Generator, shape: Shape) -> Sample:
    """Weekly sales of 1 to 1,000, whose level has risen up to thirtyfold since the forecaster last saw it."""
    season = np.exp(each_set(rng, 0, 0.8) * np.sin(np.arange(shape[1]) * 2 * np.pi / 7))
    rate = 10 ** each_set(rng, 0, 3) * season
    has_jumped = rng.random((N_SETS, 1)) < 0.02
    return forecasts(rng.poisson(rate), rate / np.where(has_jumped, 30 ** each_set(rng, 0, 1), 1), rate)


def classifier(predict: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> Draw:
    """`predict` gets the true log odds, and noise."""

    def draw(rng: Generator, shape: Shape) -> Sample:
        odds = 1.5 * rng.normal(size=shape) - 0.5
        return forecasts(rng.binomial(1, expit(odds)), predict(odds, rng.normal(size=shape)), expit(odds))

    return draw


def claims(predict: Callable[[Generator, np.ndarray, np.ndarray], np.ndarray]) -> Draw:
    """`predict` gets the true rate, and the exposure: from a week to a year."""

    def draw(rng: Generator, shape: Shape) -> Sample:
        years = rng.uniform(0.02, 1, shape)
        rate = np.exp(each_set(rng, -1, 1.5) + 0.5 * rng.normal(size=shape))
        settings = {**ON_HOLDOUT, "columns": {"exposure": "years"}}
        judged = {"fitted": predict(rng, rate, years)}
        return Sample(rng.poisson(rate * years), judged, {"fitted": rate * years}, {"years": years}, settings)

    return draw


def one_called_total(rng: Generator, shape: Shape, adds_up: bool) -> Sample:
    """Five series, of which the first is called Total. An honest one is of any size, up to ten times the others."""
    y = rng.gamma(20, 5, (N_SETS, shape[1] // 5, 5))
    y[:, :, 0] = y[:, :, 1:].sum(axis=2) if adds_up else y[:, :, 0] * each_set(rng, 0.1, 10)
    y = y.reshape(shape)
    ids = {"store": np.resize(["Total", *"ABCD"], shape)}
    settings = {**ON_HOLDOUT, "columns": {"row_id": ["store", "row_id"]}}
    return Sample(y, {"fitted": 1.1 * y}, {"fitted": 0.9 * y}, ids, settings)


def lognormal(rng: Generator, shape: Shape, gives_means: bool) -> Sample:
    """A model that is right, but for the error of an intercept that was fitted on as many other rows."""
    spread = each_set(rng, 0.3, 1.2)
    median = np.exp(5 + 0.5 * rng.normal(size=shape))
    fitted = median * rng.lognormal(0, spread / np.sqrt(shape[1]))
    if gives_means:
        fitted *= np.exp(spread**2 / 2)
    settings = {"out_of_sample": True, "family": "lognormal"}
    return Sample(median * rng.lognormal(0, spread, shape), {"fitted": fitted}, {"fitted": median}, settings=settings)


def with_errors(errors: Callable[[Generator, Shape], np.ndarray], misses_first: bool = False) -> Draw:
    def draw(rng: Generator, shape: Shape) -> Sample:
        level = 100 + 5 * rng.normal(size=shape)
        fitted = level.copy()
        if misses_first:
            fitted[:, 0] = 0
        return forecasts(level + errors(rng, shape), fitted, mean(level))

    return draw


# Fits without a family.


def line(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    centred = x - mean(x)
    return mean(y) + centred * total(centred * y) / total(centred**2)


def exported(rounded: pl.Expr) -> Draw:
    def draw(rng: Generator, shape: Shape) -> Sample:
        x = rng.normal(size=shape)
        y = np.round(50 + 10 * x + 5 * rng.normal(size=shape), 1)
        fitted = pl.DataFrame({"fitted": line(x, y).ravel()}).select(rounded).to_numpy().reshape(shape)
        return Sample(y, {"fitted": fitted.astype(float)}, {"fitted": line(x, y)}, {"n_predictors": 1})

    return draw


def poisson_fit(rng: Generator, shape: Shape) -> Sample:
    x = rng.normal(size=shape)
    fitted = np.exp(1 + 0.5 * x)
    y = rng.poisson(fitted)
    for _ in range(8):
        centred = x - total(fitted * x) / total(fitted)
        slope_step = total(centred * (y - fitted)) / total(fitted * centred**2)
        fitted = fitted * np.exp(total(y - fitted) / total(fitted) + slope_step * centred)
    return Sample(y, {"fitted": fitted}, {"fitted": line(x, y)}, {"n_predictors": 1})


FITTED = pl.col("fitted")
autoregression = partial(correlated, is_one_step_ahead=True)
CASES: dict[str, dict[str, Draw]] = {
    "likelihood_differs": {
        "honest: a mixed model": mixed,
        "honest: a mixed model of counts": mixed_counts,
        "honest: zero-inflated, declared as `poisson`": zero_inflated,
        "honest: a hurdle model, declared as `poisson`": hurdle,
        "honest: a hurdle fit of sparse counts": sparse_hurdle,
        "honest: GARCH": garch,
        "honest: correlated errors, as by `gls`": partial(correlated, is_one_step_ahead=False),
        "honest: an autoregression": autoregression,
        "honest: an autoregression without a mean": without_a_mean,
        "honest: heavy tails, declared as `gaussian`": heavy_tails,
        "wrong: a mixed model, negated": misdeclared(mixed, negative),
        "wrong: a mixed model of counts, negated": misdeclared(mixed_counts, negative),
        "wrong: the same without its constant": partial(mixed_counts, has_constant=False),
        "wrong: multiplicative `ets`": misdeclared(autoregression, as_ets),
        "wrong: differenced, as by R": partial(differenced, share_of_first=0.999),
        "wrong: differenced, as by statsmodels": partial(differenced, share_of_first=0),
    },
    "wrong_scale": {
        "honest: a naive forecast of counts": poor_counts,
        "honest: amounts, noisy and biased up to five times": biased_amounts,
        "honest: sales, of which one in fifty has jumped": after_a_jump,
        "honest: far too bold probabilities": classifier(lambda odds, noise: expit(4 * odds + 4 * noise)),
        "honest: a classifier that guesses": classifier(lambda _, noise: expit(noise)),
        "honest: counts, biased up to three times": claims(lambda rng, rate, t: rate * t * each_set(rng, 0.33, 3)),
        "honest: counts that ignore the exposure": claims(lambda _, rate, t: rate * mean(t)),
        "wrong: counts near 5 on the log scale": log_scale,
        "wrong: counts of 10 to 1,000 on the log scale": large_log_scale,
        "wrong: probabilities on the logit scale": classifier(lambda odds, _: odds),
        "wrong: the other class's probability": classifier(lambda odds, _: expit(-odds)),
        "wrong: rates for counts": claims(lambda _, rate, t: rate),
    },
    "unknown_family": {
        "honest: least squares, to 1 decimal": exported(FITTED.round(1)),
        "honest: least squares, to 4 digits": exported(FITTED.round_sig_figs(4)),
        "honest: least squares, as Float32": exported(FITTED.cast(pl.Float32)),
        "wrong: a Poisson fit without a family": poisson_fit,
    },
    "invalid_value": {
        "honest: a series that is merely called Total": partial(one_called_total, adds_up=False),
        "wrong: a total on every date": partial(one_called_total, adds_up=True),
    },
    "one_row_dominates": {
        "honest: normal errors": with_errors(lambda rng, shape: rng.normal(size=shape)),
        "honest: heavy tails (t with 5 df)": with_errors(lambda rng, shape: rng.standard_t(5, shape)),
        "wrong: a first fitted value of 0": with_errors(lambda rng, shape: rng.normal(size=shape), misses_first=True),
    },
    "taken for means": {
        "lognormal medians, on hold-out rows alone": partial(lognormal, gives_means=False),
        "lognormal means, on hold-out rows alone": partial(lognormal, gives_means=True),
    },
}
