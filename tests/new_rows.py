"""A small backtest, and the days that follow it."""

from functools import cache

import numpy as np
import polars as pl

import modelrank

SHOPS = [f"s{number}" for number in range(6)]
NOISE = {"a": 1.0, "b": 1.05, "c": 2.0}
LEVELS = [0.1, 0.5, 0.9]
TIMES = {"origin": "cutoff", "date": "day"}


def days(shops, first, n_days, seed):
    rng = np.random.default_rng(seed)
    shop, step = np.indices((len(shops), n_days)).reshape(2, -1)
    y = rng.poisson(20, len(shop)).astype(float)
    ids = {"shop": np.array(shops)[shop], "day": np.datetime64(first) + step}
    cutoff = np.datetime64(first) + step // 4 * 4 - 1
    models = {name: y + rng.normal(0, noise, len(y)) for name, noise in NOISE.items()}
    return pl.DataFrame({**ids, "cutoff": cutoff, "y": y, **models})


def backtest():
    return days(SHOPS, "2026-01-01", 40, seed=0)


def later(shops=SHOPS, first="2026-03-11"):
    return days(shops, first, 4, seed=int(first[-2:])).drop("cutoff")


def next_days(shops=SHOPS):
    return later(shops).drop("y")


def in_long_form(wide):
    others = [name for name in wide.columns if name not in NOISE]
    return wide.unpivot(list(NOISE), index=others, variable_name="model_id", value_name="fitted")


def quantile_table(wide, is_wide):
    """The outer levels lie 1 from the median."""
    if is_wide:
        sides = {"lo": -1, "hi": 1}
        return wide.with_columns(
            **{f"{name}-{side}-80": pl.col(name) + sides[side] for name in NOISE for side in sides}
        )
    steps = enumerate(LEVELS, start=-1)
    return pl.concat(in_long_form(wide).with_columns(pl.col("fitted") + step, quantile=level) for step, level in steps)


def ranked(table=None, **settings):
    if table is None:
        return _ranked()
    return modelrank.rank(table, by="shop", columns={**TIMES, "candidates": "*"}, baseline="c", **settings)


@cache
def _ranked():
    return ranked(backtest())


@cache
def ranked_long():
    return modelrank.rank(in_long_form(backtest()), by="shop", columns=TIMES, baseline="c")
