"""How often `wrong_scale` and `unknown_family` blame an honest candidate, and how often they catch what they are for.

Each data set is a segment, with a sound candidate beside the one that is judged.
"""

from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.random import Generator
from scipy.special import expit

import modelrank

RUNS, SIZES = 500, (12, 50, 500)
Draw = Callable[[Generator, int], tuple[np.ndarray, np.ndarray, np.ndarray]]


def line(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.polyval(np.polyfit(x, y, 1), x)


def poor_counts(rng: Generator, n: int) -> tuple[np.ndarray, ...]:
    mean = np.exp(0.5 + 0.5 * rng.normal(size=n))
    return rng.poisson(mean), mean, rng.poisson(mean)


def biased_amounts(rng: Generator, n: int) -> tuple[np.ndarray, ...]:
    mean = np.exp(1 + 0.5 * rng.normal(size=n))
    return rng.gamma(4, mean / 4), mean, mean * rng.uniform(0.2, 3) * rng.lognormal(0, 0.5, n)


def bold_probabilities(rng: Generator, n: int) -> tuple[np.ndarray, ...]:
    odds = rng.normal(size=n)
    return rng.binomial(1, expit(odds)), expit(odds), expit(4 * odds + 4 * rng.normal(size=n))


def log_scale(rng: Generator, n: int) -> tuple[np.ndarray, ...]:
    mean = np.exp(1.5 + 0.5 * rng.normal(size=n))
    return rng.poisson(mean), mean, np.log(mean)


def logit_scale(rng: Generator, n: int) -> tuple[np.ndarray, ...]:
    odds = 1.5 * rng.normal(size=n) - 0.5
    return rng.binomial(1, expit(odds)), expit(odds), odds


def exported(rounded: pl.Expr) -> Draw:
    def draw(rng: Generator, n: int) -> tuple[np.ndarray, ...]:
        x = rng.normal(size=n)
        y = np.round(50 + 10 * x + 5 * rng.normal(size=n), 1)
        return y, line(x, y), pl.DataFrame({"fitted": line(x, y)}).select(rounded)["fitted"].to_numpy()

    return draw


def poisson_fit(rng: Generator, n: int) -> tuple[np.ndarray, ...]:
    x = np.column_stack([np.ones(n), rng.normal(size=n)])
    y, slopes = rng.poisson(np.exp(x @ [1, 0.5])), np.array([1, 0.5])
    for _ in range(8):
        mean = np.exp(x @ slopes)
        slopes += np.linalg.solve(x.T * mean @ x, x.T @ (y - mean))
    return y, line(x[:, 1], y), np.exp(x @ slopes)


FITTED = pl.col("fitted")
CASES: list[tuple[str, str, Draw]] = [
    ("honest: a naive forecast of counts", "wrong_scale", poor_counts),
    ("honest: amounts, noisy and biased up to five times", "wrong_scale", biased_amounts),
    ("honest: far too bold probabilities", "wrong_scale", bold_probabilities),
    ("honest: least squares, to 1 decimal", "unknown_family", exported(FITTED.round(1))),
    ("honest: least squares, to 4 digits", "unknown_family", exported(FITTED.round_sig_figs(4))),
    ("honest: least squares, as Float32", "unknown_family", exported(FITTED.cast(pl.Float32))),
    ("wrong: counts on the log scale", "wrong_scale", log_scale),
    ("wrong: probabilities on the logit scale", "wrong_scale", logit_scale),
    ("wrong: a Poisson fit without a family", "unknown_family", poisson_fit),
]


def share_blamed(rule: str, draw: Draw, n: int) -> float:
    rng, tables = np.random.default_rng(n), []
    for run in range(RUNS):
        y, *fits = (values.astype(float) for values in draw(rng, n))
        tables += (
            pl.DataFrame({"run": run, "model_id": name, "row_id": range(n), "y": y, "fitted": fit, "n_predictors": 1})
            for name, fit in zip(("sound", "judged"), fits, strict=True)
        )
    unseen = {"out_of_sample": True, "rank_by": "holdout_rmse"} if rule == "wrong_scale" else {}
    found = modelrank.rank(pl.concat(tables, rechunk=True), by="run", on_violation="exclude", **unseen).violations
    return found.filter(model_id="judged", rule=rule).height / RUNS


if __name__ == "__main__":
    print(f"| candidate | rule | {' | '.join(f'{n} rows' for n in SIZES)} |\n|{' --- |' * (2 + len(SIZES))}")
    for title, rule, draw in CASES:
        print(f"| {title} | `{rule}` | {' | '.join(f'{share_blamed(rule, draw, n):.1%}' for n in SIZES)} |", flush=True)
