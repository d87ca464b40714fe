"""A real backtest of statsforecast in its three forms, and what the tests of forecasts share."""

from functools import cache

import polars as pl
from polars.testing import assert_frame_equal

import modelrank
from support import ROOT, violations

FOLDER = ROOT / "data" / "intervals"
MODELS = ["Naive", "SeasonalNaive", "Drift", "Holt"]
LEVELS = {"-lo-80": 0.1, "": 0.5, "-hi-80": 0.9}
IDS = ["unique_id", "ds", "cutoff"]
CANDIDATE = ["unique_id", "model_id"]
TIMES = {"origin": "cutoff", "date": "ds"}
WIDE = {**TIMES, "candidates": "*"}
Y = pl.col("y")
ERROR = Y - pl.col("fitted")
INTERVAL_SCORE = 2 * pl.max_horizontal(pl.col("quantile") * ERROR, (pl.col("quantile") - 1) * ERROR)


@cache
def wide():
    return pl.read_parquet(FOLDER / "backtest.parquet").cast({pl.Float32: pl.Float64})


@cache
def actuals():
    return pl.read_parquet(FOLDER / "actuals.parquet")


@cache
def quantiles():
    return pl.concat(
        wide().select(*IDS, "y", model_id=pl.lit(model), quantile=level, fitted=model + ending)
        for model in MODELS
        for ending, level in LEVELS.items()
    )


@cache
def points():
    return quantiles().filter(quantile=0.5).drop("quantile")


def ranked(rows, **settings):
    return modelrank.rank(rows, **{"by": "unique_id", "columns": TIMES, **settings})


def refused(rows, **settings):
    return violations(rows, **{"by": "unique_id", "columns": TIMES, **settings})


def assert_agrees(found, expected, keys=CANDIDATE):
    """In the columns that are expected."""
    found = found.select(expected.columns)
    assert_frame_equal(found.sort(keys), expected.sort(keys), check_dtypes=False, rel_tol=1e-9, abs_tol=1e-12)


def write_backtest_job(folder, rows, selection="", inputs=""):
    rows.write_parquet(folder / "backtest.parquet")
    config = folder / "job.toml"
    config.write_text(
        f'[input]\nresiduals = "backtest.parquet"\n{inputs}\n[columns]\norigin = "cutoff"\ndate = "ds"\n'
        f'[selection]\nby = "unique_id"\n{selection}\n[output]\ndir = "out"\n'
    )
    return config
