"""Segments with few claims: how often the true model is ruled out, how often a wrong one is, and what pooling picks.

The rivals are the true rates cut by a fifth, and a flat rate that ignores the one risk factor.
"""

import logging

import numpy as np
import polars as pl

import modelrank
from printing import print_header, print_row

N_SEGMENTS = 500
RATE = 0.04
MEAN_CLAIM = 2000


def portfolio(expected_claims: float, family: str) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    segment, policy = np.indices((N_SEGMENTS, round(expected_claims / RATE))).reshape(2, -1)
    true = RATE * rng.lognormal(-0.32, 0.8, len(policy))
    claims = rng.poisson(true)
    unit = 1 if family == "poisson" else MEAN_CLAIM
    y = claims if family == "poisson" else rng.gamma(claims, MEAN_CLAIM)
    rates = {"true": true * unit, "cut": 0.8 * true * unit, "flat": RATE * unit}
    return pl.DataFrame({"area": segment, "row_id": policy, "y": y * 1.0, **rates})


def shares(expected_claims: float, family: str) -> list[float]:
    selection = modelrank.rank(
        portfolio(expected_claims, family),
        by="area",
        columns={"candidates": ["true", "cut", "flat"]},
        family=family,
        out_of_sample=True,
        baseline="true",
        choose="pooled",
    )
    true, cut, flat = (selection.table.filter(model_id=name) for name in ("true", "cut", "flat"))
    holds = (~true["contender"], cut["skill_low"] > 0, ~flat["contender"], true["selected"])
    return [each.mean() for each in holds]


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print_header(
        "loss", "claims expected", "true ruled out", "cut passes the gate", "flat ruled out", "pooled takes true"
    )
    for family in ("poisson", "tweedie(1.5)"):
        for expected_claims in (1, 5, 20, 40, 100):
            print_row(family, str(expected_claims), *(f"{share:.1%}" for share in shares(expected_claims, family)))
