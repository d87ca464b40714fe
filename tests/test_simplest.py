"""The one-standard-error rule."""

import numpy as np
import polars as pl
import pytest

import modelrank
from support import FIXTURES

SMALLEST = {"out_of_sample": True, "choose": "simplest", "size_by": "latency_ms"}


def pair(case, n_errors, latencies=(9, 1), n_rows=16):
    """`small` is behind `large` by so many standard errors of the differences of their squared errors."""
    swings = np.resize([0.1, -0.1], n_rows)
    behind = n_errors * swings.std(ddof=1) / np.sqrt(n_rows)
    errors = {"large": np.ones(n_rows), "small": np.sqrt(1 + behind + swings)}
    y = np.arange(n_rows) * 3.0
    rows = pl.concat(
        pl.DataFrame({"case": case, "model_id": name, "row_id": range(n_rows), "y": y, "fitted": y + error})
        for name, error in errors.items()
    )
    return rows, pl.DataFrame(
        {"case": case, "model_id": errors.keys(), "latency_ms": pl.Series(latencies, dtype=pl.Int64)}
    )


CASES = {
    "within": (pair("within", 0.8), ("small", "simplest")),
    "beyond": (pair("beyond", 1.3), ("large", "simplest")),
    "equal sizes": (pair("equal sizes", 0.5, (1, 1)), ("large", "simplest")),
    "one size": (pair("one size", 0.5, (None, 1)), ("small", "simplest")),
    "no sizes": (pair("no sizes", 0.5, (None, None)), ("large", "best")),
    "short": (pair("short", 0.5, n_rows=4), ("large", "best")),
    "best is ineligible": (pair("best is ineligible", 1.3, (99, 1)), ("small", "best")),
}


@pytest.fixture(scope="module")
def winners():
    rows, models = zip(*(tables for tables, _ in CASES.values()), strict=True)
    require = "latency_ms is distinct from 99"
    return modelrank.rank(pl.concat(rows), pl.concat(models), by="case", require=require, **SMALLEST).winners


@pytest.mark.parametrize("case", CASES)
def test_the_choice(winners, case):
    assert winners.filter(case=case)["model_id", "reason"].row(0) == CASES[case][1]


def test_the_textbook_answer_on_halds_cement():
    cement = FIXTURES / "r" / "cement"
    winners = modelrank.rank(cement / "residuals.csv", cement / "models.csv", choose="simplest").winners
    assert winners["model_id"].item() == "x1_x2"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size_by": None}, "needs the candidates' sizes"),
        ({"size_by": "latency"}, "Did you mean 'latency_ms'"),
        ({"size_by": "model_id"}, "must hold numbers"),
        ({"size_by": "blend_weight"}, "may play no part in the choice"),
        ({"choose": "best"}, "size_by has no effect"),
    ],
)
def test_a_size_that_cannot_be_used_is_a_config_error(options, message):
    with pytest.raises(modelrank.ConfigError, match=message):
        modelrank.rank(*pair("any", 1), by="case", **SMALLEST | options)
