"""Fits five models of ozone. Solar radiation has gaps, so the models that use it lose five more days."""

from pathlib import Path

import pandas as pd
import statsmodels.formula.api as smf

import modelrank

HERE = Path(__file__).parent
PREDICTORS = {
    "temp": "Temp",
    "temp_wind": "Temp + Wind",
    "solar": "Solar",
    "temp_solar": "Temp + Solar",
    "full": "Temp + Wind + Solar",
}

days = pd.read_csv(HERE / "airquality.csv").rename(columns={"Solar.R": "Solar"})
days.index = [f"1973-{month:02}-{day:02}" for month, day in zip(days.Month, days.Day, strict=True)]
fits = {name: smf.ols(f"Ozone ~ {terms}", days).fit() for name, terms in PREDICTORS.items()}
modelrank.residual_table(fits).write_parquet(HERE / "residuals.parquet")
