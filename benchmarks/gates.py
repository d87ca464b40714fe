"""How often the interval of skill holds the truth, and how often a choice is called biased in total."""

import argparse
import logging
from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.random import Generator
from scipy.signal import lfilter

import modelrank
from designs import DAYS, DESIGNS, ROWS, N, Noise, autoregressive, heavy_tailed, independent, shared_by, table
from modelrank.show.shown import as_shown
from printing import print_header, print_row

Draw = Callable[[Generator], pl.DataFrame]


def ranked(draw: Draw, n_samples: int, **settings: object) -> pl.DataFrame:
    """Each data set is a segment."""
    rng = np.random.default_rng(0)
    rows = pl.concat(draw(rng).with_columns(sample=number) for number in range(n_samples))
    columns = {"row_id": [name for name in rows.columns if name not in ("model_id", "y", "fitted", "sample", "w")]}
    if "w" in rows.columns:
        columns["sample_weight"] = ["w"]
    selection = modelrank.rank(
        rows, by="sample", out_of_sample=True, rank_by="holdout_deviance", columns=columns, **settings
    )
    return selection.workings


def with_skill(skill: float, noise: Noise, **ids: np.ndarray) -> Draw:
    """Half of the challenger's error is the baseline's too."""

    def draw(rng: Generator) -> pl.DataFrame:
        y, own, other = noise(rng, 3)
        errors = np.array([own, (1 - skill) ** 0.5 * (own + other) / 2**0.5])
        return table(y, y - errors, **(ids or {"row_id": ROWS}))

    return draw


def print_intervals(n_samples: int) -> None:
    skills = (-1, 0, 0.2, 0.8)
    kinds = {
        "independent rows": (independent, {}),
        "heavy tails": (heavy_tailed, {}),
        "AR(0.8) errors": (autoregressive, {}),
        "20 clusters, in id order": (shared_by(ROWS // 10), {}),
        "40 series with shocks on 5 dates": (shared_by(ROWS % 5), {"series": ROWS // 5, "day": DAYS}),
    }
    print_header("design", *(f"skill {skill}" for skill in skills), "`skill_low > 0` at a skill of 0")
    for title, (noise, ids) in kinds.items():
        found = {
            skill: ranked(with_skill(skill, noise, **ids), n_samples, baseline="100").filter(model_id="101")
            for skill in skills
        }
        holds = [((each["skill_low"] <= skill) & (each["skill_high"] >= skill)).mean() for skill, each in found.items()]
        print_row(title, *(f"{share:.1%}" for share in (*holds, (found[0]["skill_low"] > 0).mean())))


def of_means(response: Callable[[Generator, np.ndarray], np.ndarray], mean: float, n: int = N, **more: object) -> Draw:
    """One candidate, whose predictions vary about `mean`."""

    def draw(rng: Generator) -> pl.DataFrame:
        fitted = mean * rng.lognormal(-0.125, 0.5, n)
        return table(response(rng, fitted).astype(float), fitted[None], row_id=np.arange(n), **more)

    return draw


def amounts(rng: Generator, mean: np.ndarray) -> np.ndarray:
    return rng.gamma(rng.poisson(mean))


def walks(horizon: int, step: int, n_windows: int, *, names_origin: bool = True) -> Draw:
    """The last value of a random walk, which is an unbiased forecast."""
    origins = np.repeat(step * np.arange(n_windows), horizon)
    dates = origins + np.tile(np.arange(1, horizon + 1), n_windows)
    ids = {"ds": DAYS[0] + dates} | ({"cutoff": DAYS[0] + origins} if names_origin else {})

    def draw(rng: Generator) -> pl.DataFrame:
        walk = 100 + 5 * rng.normal(size=dates[-1] + 1).cumsum()
        return table(walk[dates], walk[origins][None], **ids)

    return draw


def of_noise(noise: Noise, **ids: np.ndarray) -> Draw:
    return lambda rng: table(1 + noise(rng, 1)[0], np.ones((1, N)), **(ids or {"row_id": ROWS}))


def long_series(rng: Generator) -> pl.DataFrame:
    errors = lfilter([0.6], [1, -0.8], rng.normal(size=1050))[50:]
    return table(1 + errors, np.ones((1, 1000)), row_id=np.arange(1000))


def print_alarms(n_samples: int) -> None:
    prices = np.random.default_rng(0).lognormal(size=N)
    kinds = {
        "honest: normal errors": (of_noise(independent), "squared"),
        "honest: heavy tails": (of_noise(heavy_tailed), "squared"),
        "honest: 4 claims expected": (of_means(Generator.poisson, 0.02), "poisson"),
        "honest: 20 claims expected, under squared error": (of_means(Generator.poisson, 0.1), "squared"),
        "honest: the amounts of 10 claims": (of_means(amounts, 0.05), "tweedie(1.5)"),
        "honest: the same under squared error": (of_means(amounts, 0.05), "squared"),
        "honest: skewed amounts": (of_means(lambda rng, mean: rng.gamma(0.3, mean / 0.3), 100), "gamma"),
        "honest: a quantile": (DESIGNS[8].draw, DESIGNS[8].loss),
        "honest: 40 series with shocks on 5 dates": (of_noise(shared_by(ROWS % 5), id=ROWS // 5, day=DAYS), "squared"),
        "honest: a backtest, horizon 12, 8 windows, step 12": (walks(12, 12, 8), "squared"),
        "honest: a backtest, horizon 7, 84 windows, step 1": (walks(7, 1, 84), "squared"),
        "honest: a backtest, horizon 14, 1 window": (walks(14, 14, 1), "squared"),
        "honest: the same without its origin": (walks(14, 14, 1, names_origin=False), "squared"),
        "honest: AR(0.8) errors": (of_noise(autoregressive), "squared"),
        "honest: the same on 1,000 rows": (long_series, "squared"),
        "honest: counts, weighted by price": (of_means(Generator.poisson, 1, w=prices), "squared"),
        "wrong: 127 claims due, 85 expected": (
            of_means(lambda rng, mean: rng.poisson(mean * 127 / 85), 0.085, 1000),
            "poisson",
        ),
        "wrong: 50 claims due, 85 expected": (
            of_means(lambda rng, mean: rng.poisson(mean * 50 / 85), 0.085, 1000),
            "poisson",
        ),
    }
    print_header("choice", "warned of, if ranked alone", f"warned of, as {n_samples:,} segments of one run")
    for title, (draw, loss) in kinds.items():
        choices = ranked(draw, n_samples, loss=loss).filter("selected")
        alone = [as_shown(choices[row])["is_biased"].sum() for row in range(n_samples)]
        print_row(title, f"{np.mean(alone):.1%}", as_shown(choices)["is_biased"].sum())


if __name__ == "__main__":
    logging.getLogger("modelrank").setLevel(logging.ERROR)
    sections = {"intervals": print_intervals, "alarms": print_alarms}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--only", choices=sections)
    arguments = parser.parse_args()
    for section in [arguments.only] if arguments.only else sections:
        sections[section](arguments.samples)
