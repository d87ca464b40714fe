"""The GLMs that R fitted, and two forecasts of amounts."""

from functools import cache

import numpy as np
import polars as pl

import modelrank
from support import FIXTURES

CASES = FIXTURES / "glm"
FITTED = pl.col("fitted")
MEAN = np.random.default_rng(0).uniform(0.5, 4, 120)


def table_of(name):
    """The case's rows, with what its models table declares."""
    rows = pl.read_csv(CASES / name / "residuals.csv", infer_schema_length=None)
    models = pl.read_csv(CASES / name / "models.csv", infer_schema_length=None)
    return rows.join(models, on="model_id", maintain_order="left").rename({"exposure": "(exposure)"}, strict=False)


@cache
def ranked(name):
    return modelrank.rank(table_of(name))


def _forecasts():
    rng = np.random.default_rng(1)
    shared = pl.DataFrame(
        {"row_id": range(120), "y": rng.gamma(2, MEAN / 2), "sample_weight": rng.uniform(0.5, 2, 120)}
    )
    return pl.concat(
        shared.with_columns(model_id=pl.lit(name), fitted=MEAN * rng.lognormal(0, noise, 120))
        for name, noise in (("sharp", 0.05), ("vague", 0.8))
    )


FORECASTS = _forecasts()
