"""Fits Poisson and negative binomial models to the number of doctor visits on the free insurance plan."""

from pathlib import Path

import statsmodels.api as sm
import statsmodels.formula.api as smf

import modelrank

PREDICTORS = {"disease": "disea", "clinical": "disea + physlm + hlthg + hlthf + hlthp"}
FAMILIES = {"poisson": smf.poisson, "negbin": smf.negativebinomial}

people = sm.datasets.randhie.load_pandas().data.query("idp == 0 and lncoins == 0")
fits = {
    f"{family}_{name}": model(f"mdvis ~ {terms}", people).fit(method="newton", disp=False)
    for family, model in FAMILIES.items()
    for name, terms in PREDICTORS.items()
}
modelrank.residual_table(fits).write_parquet(Path(__file__).parent / "residuals.parquet")
