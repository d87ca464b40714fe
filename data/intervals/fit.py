"""Backtests four forecasters with 80% intervals on twelve quarterly series of the US economy, for 2001 to 2008."""

from pathlib import Path

import pandas as pd
import statsmodels.api as sm
from statsforecast import StatsForecast, models

quarters = sm.datasets.macrodata.load_pandas().data.query("year <= 2008").drop(columns=["year", "quarter"])
quarters["ds"] = pd.date_range("1959-01-01", periods=len(quarters), freq="QS")
series = quarters.melt("ds", var_name="unique_id", value_name="y")

forecasters = [models.Naive(), models.SeasonalNaive(4), models.RandomWalkWithDrift(alias="Drift"), models.Holt()]
backtest = StatsForecast(forecasters, freq="QS").cross_validation(df=series, h=4, step_size=4, n_windows=8, level=[80])
backtest.to_parquet(Path(__file__).parent / "backtest.parquet", index=False)
series.to_parquet(Path(__file__).parent / "actuals.parquet", index=False)
