"""Seeded data for the tests of residual_table."""

import numpy as np
import pandas as pd
from scipy.special import expit


def observations(n, seed=0):
    """Predictors x and g, which matter, and noise; responses of each family; exposure, weights and groups."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=n), "noise": rng.normal(size=n)}, index=[f"r{i}" for i in range(n)])
    data["g"] = np.resize(list("uvw"), n)
    data["group"] = np.arange(n) % 10
    data["w"] = rng.uniform(0.2, 4, n)
    data["years"] = rng.uniform(0.3, 3, n)
    data["trials"] = rng.integers(5, 30, n)
    data["y"] = data.x + rng.normal(size=10)[data.group] + rng.normal(size=n)
    mean = data.years * np.exp(0.7 + 0.4 * data.x)
    data["visits"] = rng.poisson(mean)
    data["claims"] = rng.negative_binomial(2, 2 / (2 + mean))
    data["inflated"] = data.claims * rng.binomial(1, 0.7, n)
    data["hits"] = rng.binomial(data.trials, expit(0.3 * data.x))
    data["yes"] = rng.binomial(1, expit(data.x))
    data["cost"] = rng.gamma(3, np.exp(0.3 * data.x + rng.normal(0, 0.4, 10)[data.group]))
    return data
