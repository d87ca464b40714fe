"""Fits claim frequency by a small tariff, a fuller GLM and gradient boosting, and writes a wide table."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.ensemble import HistGradientBoostingRegressor

HERE = Path(__file__).parent
NAMES = {
    "numclaims": "claims",
    "agecat": "driver_age",
    "vehage": "vehicle_age",
    "vehbody": "body",
    "retval": "vehicle_value",
}
FACTORS = ["driver_age", "area", "vehicle_age", "body", "vehicle_value"]
GLMS = {
    "tariff": "C(area) + vehicle_age",
    "glm": "C(driver_age) + C(area) + vehicle_age + np.log1p(vehicle_value / 1e4)",
}

policies = pd.read_parquet(HERE / "policies.parquet").rename(columns=NAMES)
policies["split"] = np.array(["train", "validation", "train", "test", "train"])[policies.index % 5]
is_training = policies["split"] == "train"
training = policies[is_training]

rates = {}
for name, terms in GLMS.items():
    fit = smf.glm(f"claims ~ {terms}", training, family=sm.families.Poisson(), exposure=training["exposure"]).fit()
    rates[name] = fit.predict(policies).to_numpy()

features = policies[FACTORS].astype({"area": "category", "body": "category"})
booster = HistGradientBoostingRegressor(
    loss="poisson", learning_rate=0.05, max_iter=80, max_depth=3, min_samples_leaf=300, early_stopping=False
)
booster.fit(features[is_training], training["claims"] / training["exposure"], sample_weight=training["exposure"])
rates["boosted"] = booster.predict(features)

# Single precision halves the file.
expected_claims = {name: (rate * policies["exposure"].to_numpy()).astype(np.float32) for name, rate in rates.items()}
table = pl.from_pandas(policies).with_row_index("policy").with_columns(**expected_claims)
table.write_parquet(HERE / "residuals.parquet", compression_level=19)
