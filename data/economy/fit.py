"""Backtests six forecasters on twelve quarterly series of the US economy, one year ahead, for 1997 to 2008."""

from pathlib import Path

import pandas as pd
import statsmodels.api as sm
from statsforecast import StatsForecast, models

quarters = sm.datasets.macrodata.load_pandas().data.query("year <= 2008").drop(columns=["year", "quarter"])
quarters["ds"] = pd.date_range("1959-01-01", periods=len(quarters), freq="QS")
series = quarters.melt("ds", var_name="unique_id", value_name="y")

forecasters = [
    models.Naive(),
    models.RandomWalkWithDrift(alias="Drift"),
    models.WindowAverage(4),
    models.SimpleExponentialSmoothingOptimized(alias="SES"),
    models.Holt(),
    models.Theta(),
]
backtest = StatsForecast(forecasters, freq="QS").cross_validation(df=series, h=4, step_size=4, n_windows=12)
residuals = backtest.melt(["unique_id", "ds", "cutoff", "y"], var_name="model_id", value_name="fitted")
residuals.to_parquet(Path(__file__).parent / "residuals.parquet", index=False)
