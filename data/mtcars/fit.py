"""Fits six models of horsepower, and writes their residuals and a models table."""

from pathlib import Path

import pandas as pd
import polars as pl
import statsmodels.formula.api as smf

import modelrank

HERE = Path(__file__).parent
FORMULAS = {
    "mean": "hp ~ 1",
    "mpg": "hp ~ mpg",
    "cyl": "hp ~ C(cyl)",
    "wt_qsec": "hp ~ wt + qsec",
    "four": "hp ~ mpg + wt + drat + qsec",
    "full": "hp ~ mpg + wt + drat + qsec + C(cyl)",
}

cars = pd.read_csv(HERE / "mtcars.csv", index_col="car")
table = modelrank.residual_table({name: smf.ols(formula, cars).fit() for name, formula in FORMULAS.items()})
table.select("model_id", "row_id", "y", "fitted", "leverage").write_parquet(HERE / "residuals.parquet")
models = table.select(
    "model_id", "n_predictors", pl.col("terms").str.json_decode(pl.List(pl.String)).list.join("+").replace("", "1")
)
models.unique(maintain_order=True).write_csv(HERE / "models.csv")
