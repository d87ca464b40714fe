"""Simulated predictions on unseen rows, from candidates whose expected losses are known."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import polars as pl
from numpy.random import Generator
from scipy.signal import lfilter
from scipy.special import expit

N = 200
ROWS = np.arange(N)
DAYS = np.datetime64("2026-01-01") + ROWS % 5
Noise = Callable[[Generator, int], np.ndarray]


@dataclass(frozen=True)
class Design:
    title: str
    draw: Callable[[Generator], pl.DataFrame]
    losses: np.ndarray
    """Each candidate's expected loss, up to a factor."""
    loss: str = "squared"


def table(y: np.ndarray, predictions: np.ndarray, **ids: np.ndarray) -> pl.DataFrame:
    """`predictions` has a row for each candidate."""
    shared = {name: np.tile(values, len(predictions)) for name, values in {**ids, "y": y}.items()}
    return pl.DataFrame(
        {"model_id": np.repeat(100 + np.arange(len(predictions)), len(y)), **shared, "fitted": predictions.ravel()}
    )


def independent(rng: Generator, width: int) -> np.ndarray:
    return rng.normal(size=(width, N))


def heavy_tailed(rng: Generator, width: int) -> np.ndarray:
    return rng.standard_t(3, size=(width, N)) / 3**0.5


def autoregressive(rng: Generator, width: int) -> np.ndarray:
    return lfilter([0.6], [1, -0.8], rng.normal(size=(width, N + 50)))[:, 50:]


def shared_by(*groupings: np.ndarray, share: float = 0.7) -> Noise:
    def noise(rng: Generator, width: int) -> np.ndarray:
        shocks = sum(independent(rng, width)[:, groups] for groups in groupings) / len(groupings) ** 0.5
        return share**0.5 * shocks + (1 - share) ** 0.5 * independent(rng, width)

    return noise


def equal(title: str, noise: Noise, n_models: int = 20, **ids: np.ndarray) -> Design:
    """Each candidate is off by noise of its own, which is as dependent as that of y."""
    return Design(
        title,
        lambda rng: table(noise(rng, 1)[0], 0.7 * noise(rng, n_models), **(ids or {"row_id": ROWS})),
        np.ones(n_models),
    )


def equal_under(title: str, loss: str, mean: Callable, response: Callable) -> Design:
    def draw(rng: Generator) -> pl.DataFrame:
        signal = rng.normal(size=N)
        return table(response(rng, mean(signal)), mean(signal + 0.5 * independent(rng, 20)), row_id=ROWS)

    return Design(title, draw, np.ones(20), loss)


def subsets(title: str, *effects: float, n_test: int = 0) -> Design:
    """Least squares on every subset of five predictors, judged by leave-one-out predictions or on test rows."""
    models = [list(subset) for size in range(6) for subset in combinations(range(5), size)]
    slopes = np.array(effects)

    def draw(rng: Generator) -> pl.DataFrame:
        x = rng.normal(size=(N + n_test, 5))
        y = x @ slopes + rng.normal(size=len(x))
        predictions = []
        for model in models:
            design = np.column_stack([np.ones(len(x)), x[:, model]])
            basis, triangle = np.linalg.qr(design[:N])
            fitted = design @ np.linalg.solve(triangle, basis.T @ y[:N])
            predictions.append(fitted[N:] if n_test else y - (y - fitted) / (1 - (basis**2).sum(axis=1)))
        return table(y[-(n_test or N) :], np.array(predictions), row_id=np.arange(n_test or N))

    # Omitted effects plus noise, inflated by the cost of estimating the coefficients.
    noise = np.array([1 + slopes @ slopes - slopes[model] @ slopes[model] for model in models])
    return Design(title, draw, noise * np.array([1 + len(model) / (N - len(model) - 2) for model in models]))


def backtest(title: str, horizon: int, step: int, n_windows: int) -> Design:
    """Two forecasts of a random walk: its last value, with a small drift up or down."""
    origins = np.repeat(step * np.arange(n_windows), horizon)
    ahead = np.tile(np.arange(1, horizon + 1), n_windows)

    def draw(rng: Generator) -> pl.DataFrame:
        walk = 100 + rng.normal(size=step * n_windows + horizon).cumsum()
        predictions = walk[origins] + np.outer([0.1, -0.1], ahead)
        return table(walk[origins + ahead], predictions, ds=DAYS[0] + origins + ahead, cutoff=DAYS[0] + origins)

    return Design(title, draw, np.ones(2))


DESIGNS = [
    equal("20 equal models, independent rows", independent),
    equal("… heavy tails", heavy_tailed),
    equal("… 20 clusters, in id order", shared_by(ROWS // 10)),
    equal("… AR(0.8) errors", autoregressive),
    equal(
        "… a panel, with shocks by series and date", shared_by(ROWS // 20, ROWS % 20), series=ROWS // 20, day=ROWS % 20
    ),
    equal("… 5 repeats of cross-validation", shared_by(ROWS % 40, share=0.95), repeat=ROWS // 40, row=ROWS % 40),
    equal_under("… Poisson loss", "poisson", lambda x: np.exp(0.7 * x), lambda rng, mean: rng.poisson(mean)),
    equal_under("… binomial loss", "binomial", expit, lambda rng, mean: rng.binomial(1, mean)),
    equal_under("… quantile loss", "quantile(0.9)", lambda x: x + 1.28, lambda rng, high: rng.normal(high - 1.28)),
    equal("2 equal models, independent rows", independent, 2),
    equal("… AR(0.8) errors", autoregressive, 2),
    subsets("32 subsets, weak effects", 0.2, 0.15, 0.1, 0, 0),
    subsets("… medium effects", 0.5, 0.35, 0.25, 0, 0),
    subsets("… strong effects", 1, 0.8, 0.6, 0, 0),
    subsets("… strong effects, on 100 test rows", 1, 0.8, 0.6, 0, 0, n_test=100),
    equal("2 equal models, 40 series with shocks on 5 dates", shared_by(ROWS % 5), 2, series=ROWS // 5, day=DAYS),
    backtest("2 equal forecasters, horizon 12, 8 windows, step 12", 12, 12, 8),
    backtest("… horizon 12, 8 windows, step 1", 12, 1, 8),
    backtest("… horizon 12, 24 windows, step 1", 12, 1, 24),
    backtest("… horizon 7, 84 windows, step 1", 7, 1, 84),
    backtest("… horizon 28, 8 windows, step 7", 28, 7, 8),
    backtest("… horizon 14, 3 windows, step 14", 14, 14, 3),
    backtest("… horizon 14, 2 windows, step 14", 14, 14, 2),
    backtest("… horizon 14, 1 window", 14, 14, 1),
]
