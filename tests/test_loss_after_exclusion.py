"""A candidate that is excluded takes its loss with it, and the faults that only that loss had."""

import numpy as np
import polars as pl
import pytest

import modelrank

Y = np.random.default_rng(0).poisson(2.0, 50).astype(float)
ROWS = pl.DataFrame({"row_id": range(50), "y": Y})
FITS = pl.concat(
    [
        ROWS[1:].with_columns(model_id=pl.lit("short"), fitted=2.0, family=pl.lit("poisson")),
        ROWS.with_columns(model_id=pl.lit("linear"), fitted=Y - 0.1, family=pl.lit(None, pl.String)),
        ROWS.with_columns(model_id=pl.lit("flat"), fitted=2.0, family=pl.lit(None, pl.String)),
    ]
)


@pytest.fixture(scope="module")
def selection():
    return modelrank.rank(FITS, out_of_sample=True, on_violation="exclude")


def test_a_negative_prediction_is_no_fault_once_the_poisson_fit_is_out(selection):
    assert selection.violations["model_id"].to_list() == ["short"]


def test_it_may_then_win(selection):
    assert selection.winners["model_id", "loss"].row(0) == ("linear", "squared")
