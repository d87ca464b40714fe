"""How often the bands and levels of a true model of rare claims look wrong.

python benchmarks/misses.py draws 500 portfolios of 3,000 policies, with 0.02 claims each, in eight zones.
"""

import logging

import numpy as np
import polars as pl

import modelrank

N_TRIALS = 500
N_POLICIES = 3_000
ZONES = [0.4, 0.3, 0.1, 0.1, 0.04, 0.02, 0.02, 0.02]
CLAIMS = {
    "poisson": lambda rng, mean: rng.poisson(mean),
    "binomial": lambda rng, mean: rng.binomial(1, mean),
    "negative_binomial(0.5)": lambda rng, mean: rng.poisson(mean * rng.gamma(0.5, 2, len(mean))),
    "tweedie(1.5)": lambda rng, mean: rng.gamma(rng.poisson(mean**0.5 / 4), 4 * mean**0.5),
    "squared": lambda rng, mean: rng.poisson(mean),
}

if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print("loss | some level is three std_error off | some band or level is_miss")
    for loss, draw in CLAIMS.items():
        rng = np.random.default_rng(1)
        trial = np.repeat(np.arange(N_TRIALS), N_POLICIES)
        mean = rng.gamma(2, 0.01, len(trial))
        zone = rng.choice(len(ZONES), len(trial), p=ZONES)
        frame = pl.DataFrame({"model_id": "true", "trial": trial, "zone": zone, "y": draw(rng, mean), "fitted": mean})
        found = modelrank.rank(frame.with_row_index("row_id"), by="trial", out_of_sample=True, loss=loss, slices="zone")
        off = found.slices.filter((pl.col("actual") - pl.col("expected")).abs() > 3 * pl.col("std_error"))
        missed = pl.concat([found.slices, found.lift], how="diagonal").filter("is_miss")
        print(loss, *(f"{rows['segment'].n_unique() / N_TRIALS:.1%}" for rows in (off, missed)), sep=" | ")
