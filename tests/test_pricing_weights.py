"""What the pricing tutorial says of rates and totals, against scikit-learn's deviance."""

import numpy as np
import polars as pl
import pytest
from pytest import approx
from sklearn.linear_model import TweedieRegressor
from sklearn.metrics import mean_tweedie_deviance

import modelrank
from support import ranking, rows

RNG = np.random.default_rng(0)
YEARS = RNG.choice([0.1, 1.0], 4000)
FACTORS = RNG.normal(size=(4000, 2))
# The first factor tells of long policies, and the second of short ones.
RISK = np.exp(np.where(YEARS == 1, 0.4 * FACTORS[:, 0], 0.9 * FACTORS[:, 1]))
RATE = RNG.gamma(RNG.poisson(5 * YEARS * RISK), 1.0) / YEARS
SEEN = slice(0, 2000)
UNSEEN = slice(2000, None)


def policies(power):
    rates = {}
    for name, factor in {"long": FACTORS[:, :1], "short": FACTORS[:, 1:]}.items():
        fit = TweedieRegressor(power=power, alpha=0).fit(factor[SEEN], RATE[SEEN], sample_weight=YEARS[SEEN])
        rates[name] = fit.predict(factor)
    return pl.DataFrame({"y": RATE, "exposure": YEARS, **rates}).with_row_index("row_id")[UNSEEN]


def ranked(table, power, role):
    columns = {"candidates": ["long", "short"], role: "exposure"}
    family = "poisson" if power == 1 else f"tweedie({power})"
    return modelrank.rank(table, columns=columns, family=family, out_of_sample=True)


def as_totals(table):
    return table.with_columns(pl.col("y", "long", "short") * pl.col("exposure"))


def total_deviance(table, power, weights):
    return mean_tweedie_deviance(table["y"], table["long"], sample_weight=weights, power=power) * weights.sum()


@pytest.mark.parametrize("power", [1, 1.2, 1.5, 1.9])
def test_rates_keep_the_weights_of_the_fit_and_totals_change_them(power):
    table = policies(power)
    years = table["exposure"].to_numpy()
    of_rates = rows(ranked(table, power, "sample_weight"))["long"]["holdout_deviance"]
    of_totals = rows(ranked(as_totals(table), power, "exposure"))["long"]["holdout_deviance"]
    assert of_rates == approx(total_deviance(table, power, years))
    assert of_totals == approx(total_deviance(table, power, years ** (2 - power)))


def test_totals_can_change_the_winner():
    table = policies(1.5)
    assert ranking(ranked(table, 1.5, "sample_weight")) == ["long", "short"]
    assert ranking(ranked(as_totals(table), 1.5, "exposure")) == ["short", "long"]
