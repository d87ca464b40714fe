"""How often the rules that weigh signs stop an honest run, and how often they refuse a wrong export."""

import argparse
import logging
from collections.abc import Callable

import numpy as np
import polars as pl
from numpy.random import Generator
from scipy.special import expit

import modelrank
from printing import print_header, print_row
from samples import CASES, N_SETS, Sample, total

SIZES = (20, 100, 500)
N_RUNS = 3
N_DAYS = 200
CATALOGUE_SIZES = {10: 40, 100: 10, 3000: 3}
"""How many runs are made of a catalogue of so many series."""
BACKTEST = {"by": "series", "columns": {"origin": "cutoff", "date": "day", "candidates": "*"}}
DAYS = np.arange(N_DAYS)
IS_JUDGED = pl.col("model_id").str.starts_with("judged")


def shifting(rng: Generator, n: int) -> np.ndarray:
    shift = np.where(DAYS > rng.integers(100, N_DAYS, (n, 1)), rng.lognormal(0, 1.5, (n, 1)), 1)
    return rng.poisson(rng.lognormal(1, 1, (n, 1)) * shift)


def alike(rng: Generator, n: int, least: float, most: float) -> np.ndarray:
    """Slow movers of about one level, which all change by one factor as the backtest begins."""
    factor = np.exp(rng.uniform(np.log(least), np.log(most)))
    return rng.poisson(rng.uniform(0.5, 4) * rng.uniform(0.7, 1.3, (n, 1)) * np.where(DAYS >= N_DAYS - 28, factor, 1))


CATALOGUES: dict[str, Callable[[Generator, int], np.ndarray]] = {
    "sparse": lambda rng, n: rng.poisson(rng.lognormal(-1, 1.2, (n, 1)) * rng.gamma(2, 0.5, (n, N_DAYS))),
    "lumpy": lambda rng, n: rng.binomial(1, 0.08, (n, N_DAYS)) * rng.geometric(rng.uniform(0.05, 0.9, (n, 1))),
    "level shifts": shifting,
    "all doubling at once": lambda rng, n: rng.poisson(rng.lognormal(0.5, 1, (n, 1)) * np.where(DAYS > 180, 2, 1)),
    "one season for all": lambda rng, n: alike(rng, n, 2, 10),
    "all phased out": lambda rng, n: alike(rng, n, 0.005, 0.2),
    "drifting shares": lambda rng, n: expit(np.sin(DAYS) + rng.normal(0, 0.2, (n, N_DAYS)).cumsum(axis=1)),
    "on or off": lambda rng, n: rng.binomial(1, rng.uniform(0.05, 0.95, (n, 1)), (n, N_DAYS)),
    "random walks": lambda rng, n: np.abs(rng.normal(size=(n, N_DAYS)).cumsum(axis=1)),
    "busy": lambda rng, n: rng.poisson(rng.lognormal(3, 1, (n, 1)) * (1 + 0.3 * np.sin(DAYS * 2 * np.pi / 7))),
}


def backtest(values: np.ndarray, n_windows: int) -> pl.DataFrame:
    """Windows of a week, by five textbook forecasters."""
    series, ahead = np.indices((len(values), 7)).reshape(2, -1)
    frames = []
    for origin in N_DAYS - 7 * np.arange(n_windows, 0, -1):
        past = values[:, :origin].astype(float)
        forecasts = {
            "naive": past[series, -1],
            "seasonal": past[series, ahead - 7],
            "mean": past.mean(axis=1)[series],
            "median": np.median(past, axis=1)[series],
            "zero": 0.0,
        }
        ids = {"series": series, "cutoff": origin - 1, "day": origin + ahead}
        frames.append(pl.DataFrame({**ids, "y": values[series, origin + ahead].astype(float), **forecasts}))
    return pl.concat(frames)


def refused(table: pl.DataFrame, **settings: object) -> set[str]:
    try:
        modelrank.rank(table, **settings)
    except modelrank.ContractError as refusal:
        return set(refusal.violations["model_id"])
    return set()


def catalogues() -> None:
    print_header("catalogue", "honest runs that stop", "runs in which a logged model is refused, and alone")
    for title, draw in CATALOGUES.items():
        stops = []
        catches = []
        for n_series, n_runs in CATALOGUE_SIZES.items():
            for seed in range(n_runs):
                table = backtest(draw(np.random.default_rng([n_series, seed]), n_series), n_windows=1 + 3 * (seed % 2))
                stops.append(bool(refused(table, **BACKTEST)))
                if seed < N_RUNS:
                    catches.append(refused(table.with_columns(pl.col("mean").clip(0.01).log()), **BACKTEST) == {"mean"})
        print_row(title, f"{sum(stops)} of {len(stops)}", f"{sum(catches)} of {len(catches)}")


def table_of(sample: Sample) -> pl.DataFrame:
    data_set, row_id = np.indices(sample.y.shape)
    shared = {"data_set": data_set, "row_id": row_id, "y": sample.y.astype(float), **sample.shared}
    tables = []
    for name, own in {"judged": sample.judged, "rival": sample.rival}.items():
        columns = {key: np.broadcast_to(values, sample.y.shape).ravel() for key, values in (shared | own).items()}
        tables.append(pl.DataFrame(columns).with_columns(pl.col("fitted").cast(pl.Float64), model_id=pl.lit(name)))
    return pl.concat(tables)


def n_blamed_alone(rule: str, sample: Sample) -> int:
    """Each data set gets models of its own, so that it is judged as if it were ranked alone."""
    table = table_of(sample).with_columns(model_id=pl.format("{} {}", "model_id", "data_set"))
    try:
        selection = modelrank.rank(table, by="data_set", on_violation="exclude", **sample.settings)
    except modelrank.ContractError as refusal:  # no candidate is left in any data set
        return refusal.violations.filter(IS_JUDGED, rule=rule)["segment"].n_unique()
    judged = selection.table.filter(IS_JUDGED).sort("data_set")
    if rule == "one_row_dominates":
        return int(judged["flags"].list.contains(rule).sum())
    if rule == "taken for means":  # only then are the values compared with the actual ones as they were given
        as_given = total(sample.y) / total(sample.judged["fitted"])
        return int(np.isclose(judged["actual_to_expected"], as_given.ravel()).sum())
    return selection.violations.filter(IS_JUDGED, rule=rule)["segment"].n_unique()


def candidates() -> None:
    print_header("rule", "candidate", "runs that stop", *(f"alone, {n} rows" for n in SIZES))
    for rule, cases in CASES.items():
        for title, draw in cases.items():
            samples = {(n, seed): draw(np.random.default_rng([n, seed]), (N_SETS, n)) for n in SIZES for seed in (0, 1)}
            stops = [bool(refused(table_of(each), by="data_set", **each.settings)) for each in samples.values()]
            shares = (n_blamed_alone(rule, samples[n, 0]) / N_SETS for n in SIZES)
            print_row(rule, title, f"{sum(stops)} of {len(stops)}", *(f"{share:.1%}" for share in shares))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["catalogues", "candidates"])
    only = parser.parse_args().only
    logging.disable(logging.WARNING)
    for table in (catalogues, candidates):
        if only in (None, table.__name__):
            table()
