"""How often the contenders include the truly best model, beside arch's Model Confidence Set and ΔAIC < 2.

Predictors are independent standard normals. The truly best model is the one with the lowest expected
squared error on a new row, which is known in closed form. Each simulated data set is one segment.
"""

import argparse
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import polars as pl
from arch.bootstrap import MCS

import modelrank

N = 200
SINGLES = tuple((index,) for index in range(20))
SUBSETS = tuple(subset for size in range(6) for subset in combinations(range(5), size))
EQUAL, WEAK, STRONG = (0.3,) * 20, (0.2, 0.15, 0.1, 0.0, 0.0), (1.0, 0.8, 0.6, 0.0, 0.0)


@dataclass(frozen=True)
class Design:
    title: str
    effects: tuple[float, ...]
    models: tuple[tuple[int, ...], ...]
    weighted: bool = False
    n_test: int = 0
    heavy_tails: bool = False
    cluster_size: int = 1
    use_clusters: bool = False

    def expected_losses(self) -> np.ndarray:
        """Omitted effects plus noise, inflated by the cost of estimating the coefficients."""
        effects = np.array(self.effects)
        noise = np.array([1 + effects @ effects - (effects[list(model)] ** 2).sum() for model in self.models])
        sizes = np.array([len(model) for model in self.models])
        return noise * (1 + sizes / (N - sizes - 2))

    def simulate(self, rng: np.random.Generator) -> pl.DataFrame:
        n = N + self.n_test
        cluster = np.arange(n) // self.cluster_size

        def draw(*shape: int) -> np.ndarray:
            """With clusters, 70% of the variance is shared by a cluster's rows."""
            own = rng.normal(size=(n, *shape))
            return own if self.cluster_size == 1 else 0.3**0.5 * own + 0.7**0.5 * rng.normal(size=(n, *shape))[cluster]

        weights = rng.lognormal(0, 0.75, n) if self.weighted else np.ones(n)
        x, noise = draw(len(self.effects)), rng.standard_t(3, n) / 3**0.5 if self.heavy_tails else draw()
        y = x @ self.effects + noise / np.sqrt(weights / weights.mean())
        shared = {"row_id": np.arange(n), "y": y, "sample_weight": weights, "cluster": cluster}
        shared["split"] = ["train"] * N + ["test"] * self.n_test
        tables, root = [], np.sqrt(weights[:N])
        for number, model in enumerate(self.models):
            design = np.column_stack([np.ones(n), x[:, list(model)]])
            basis, triangle = np.linalg.qr(design[:N] * root[:, None])
            fitted = design @ np.linalg.solve(triangle, basis.T @ (y[:N] * root))
            leverage = np.append((basis**2).sum(axis=1), np.zeros(self.n_test))
            tables.append(pl.DataFrame({"model_id": f"{number:02}", **shared, "fitted": fitted, "leverage": leverage}))
        return pl.concat(tables)


DESIGNS = [
    Design("20 equal models", EQUAL, SINGLES),
    Design("… with weights", EQUAL, SINGLES, weighted=True),
    Design("… on 100 test rows", EQUAL, SINGLES, n_test=100),
    Design("… with weights, on 100 test rows", EQUAL, SINGLES, weighted=True, n_test=100),
    Design("… with heavy-tailed noise", EQUAL, SINGLES, heavy_tails=True),
    Design("… in 20 clusters, `cluster` mapped", EQUAL, SINGLES, cluster_size=10, use_clusters=True),
    Design("… in 20 clusters, not mapped (misuse)", EQUAL, SINGLES, cluster_size=10),
    Design("2 equal models", (0.5, 0.5), SINGLES[:2]),
    Design("32 subsets, weak effects", WEAK, SUBSETS),
    Design("… with weights", WEAK, SUBSETS, weighted=True),
    Design("… on 100 test rows", WEAK, SUBSETS, n_test=100),
    Design("32 subsets, strong effects", STRONG, SUBSETS),
    Design("… with weights", STRONG, SUBSETS, weighted=True),
    Design("… on 100 test rows", STRONG, SUBSETS, n_test=100),
]


def confidence_set(rows: pl.DataFrame, design: Design, seed: int) -> np.ndarray:
    """arch's 95% set, on the same losses that modelrank compares."""
    rows = rows.filter(split="test" if design.n_test else "train")
    loss = pl.col("sample_weight") * ((pl.col("y") - pl.col("fitted")) / (1 - pl.col("leverage"))) ** 2
    unit = "cluster" if design.use_clusters else "row_id"
    losses = rows.with_columns(loss=loss).pivot("model_id", index=unit, values="loss", aggregate_function="sum")
    mcs = MCS(losses.drop(unit).to_numpy(), size=0.05, reps=500, block_size=1, seed=seed)
    mcs.compute()
    return np.isin(np.arange(len(design.models)), mcs.included)


def summary(kept: np.ndarray, design: Design) -> str:
    """Coverage, mean size, and the share of clear losers that is kept. `kept` has a row for each data set."""
    losses = design.expected_losses()
    # Where several models are equally good, the coverage is that of any one of them.
    text = f"{kept[:, np.isclose(losses, losses.min())].mean():.1%}, {kept.sum(axis=1).mean():.1f}"
    losers = losses > 1.5 * losses.min()
    return f"{text}, {kept[:, losers].mean():.1%}" if losers.any() else text


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--mcs-runs", type=int, default=200, help="the bootstrap is slow, so it sees only the first")
    arguments = parser.parse_args()
    print("| design | contenders | arch MCS | ΔAIC < 2 |\n| --- | --- | --- | --- |")
    for seed, design in enumerate(DESIGNS):
        rng = np.random.default_rng(seed)
        samples = [design.simulate(rng).with_columns(run=run) for run in range(arguments.runs)]
        columns = {"cluster": "cluster" if design.use_clusters else None}
        table = modelrank.rank(pl.concat(samples), by="run", rank_by="aic", columns=columns).table.sort(
            "run", "model_id"
        )
        ours, by_aic = (
            kept.to_numpy().reshape(arguments.runs, -1) for kept in (table["contender"], table["delta"] < 2)
        )
        by_mcs = np.array([confidence_set(rows, design, run) for run, rows in enumerate(samples[: arguments.mcs_runs])])
        print(
            "|",
            " | ".join([design.title, *(summary(kept, design) for kept in (ours, by_mcs, by_aic))]),
            "|",
            flush=True,
        )
