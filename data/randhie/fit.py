"""Fits seven models of doctor visits for each kind of insurance plan, into a hive-partitioned folder."""

from pathlib import Path

import numpy as np
import statsmodels.api as sm
import statsmodels.formula.api as smf

import modelrank

HERE = Path(__file__).parent
PREDICTORS = {
    "mean": "1",
    "health": "C(health)",
    "disease": "disea",
    "disease_limits": "disea + physlm",
    "clinical": "disea + physlm + C(health)",
    "clinical_incentive": "disea + physlm + C(health) + lpi",
    "interactions": "disea + physlm + C(health) + lpi + disea:C(health) + physlm:C(health)",
}

people = sm.datasets.randhie.load_pandas().data
people["health"] = np.select([people.hlthg == 1, people.hlthf == 1, people.hlthp == 1], ["good", "fair", "poor"], "top")
people["plan"] = np.select([people.idp == 1, people.lncoins == 0], ["deductible", "free"], "coinsurance")
people["log_visits"] = np.log1p(people.mdvis)

for plan, rows in people.groupby("plan"):
    fits = {name: smf.ols(f"log_visits ~ {terms}", rows).fit() for name, terms in PREDICTORS.items()}
    folder = HERE / "residuals" / f"plan={plan}"
    folder.mkdir(parents=True, exist_ok=True)
    modelrank.residual_table(fits).write_parquet(folder / "part-0.parquet")
