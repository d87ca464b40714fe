"""How often the report calls a segment clearly worse: on steady data, and where its noise grows 1.5 times a night.

python benchmarks/worsening.py draws fresh rows for each night, which is the hardest case for false alarms.
"""

import numpy as np
import polars as pl
from scipy.special import xlogy

from modelrank.stats.worsening import worsening

N_SEGMENTS = 50
N_REPORTS = 200


def deviance(claims: np.ndarray, mean: float) -> np.ndarray:
    return 2 * (xlogy(claims, claims / mean) - claims + mean)


LOSSES = {
    "normal errors": lambda rng, shape: rng.normal(size=shape) ** 2,
    "t errors, 5 df": lambda rng, shape: rng.standard_t(5, shape) ** 2,
    "t errors, 3 df": lambda rng, shape: rng.standard_t(3, shape) ** 2,
    "sparse sales, 0.3 a day": lambda rng, shape: (rng.poisson(0.3, shape) - 0.3) ** 2,
    "claims, 0.1 a policy": lambda rng, shape: deviance(rng.poisson(0.1, shape), 0.1),
    "lognormal amounts, squared": lambda rng, shape: (rng.lognormal(size=shape) - np.exp(0.5)) ** 2,
}


def is_worse(means: np.ndarray, n_rows: int) -> np.ndarray:
    """`means` has a row for each night."""
    run, segment = np.indices(means.shape).reshape(2, -1)
    losses = pl.DataFrame({"run": run, "segment": segment, "mean_loss": means.ravel()})
    return worsening(losses, pl.DataFrame({"segment": range(N_SEGMENTS), "n_rows": n_rows}))["is_worse"].to_numpy()


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    print("data | rows | nights | segments falsely named | reports with one | growth found")
    for name, draw in LOSSES.items():
        for n_rows in (50, 500):
            pool = draw(rng, (40_000, n_rows)).mean(axis=1)
            pool = pool[pool > 0]
            for n_nights in (5, 30):
                steady = rng.choice(pool, (N_REPORTS, n_nights, N_SEGMENTS))
                alarms = np.array([is_worse(means, n_rows) for means in steady])
                steady[:, -5:, 0] *= 2.25 ** np.arange(min(5, n_nights))
                found = np.mean([is_worse(means, n_rows)[0] for means in steady[:100]])
                shares = f"{alarms.mean():.2%} | {alarms.any(axis=1).mean():.1%} | {found:.0%}"
                print(f"{name} | {n_rows} | {n_nights} | {shares}")
