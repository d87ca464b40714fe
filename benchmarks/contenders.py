"""How often the contenders include a truly best model, beside arch's Model Confidence Set."""

import argparse

import numpy as np
import polars as pl
from arch.bootstrap import MCS
from scipy.special import xlogy

import modelrank
from designs import DESIGNS, Design

LOSSES = {
    "squared": lambda y, fitted: (y - fitted) ** 2,
    "poisson": lambda y, fitted: xlogy(y, y / fitted) - y + fitted,
    "binomial": lambda y, fitted: -xlogy(y, fitted) - xlogy(1 - y, 1 - fitted),
    "quantile(0.9)": lambda y, fitted: np.maximum(0.9 * (y - fitted), 0.1 * (fitted - y)),
}


def confidence_set(rows: pl.DataFrame, design: Design, seed: int) -> np.ndarray:
    """arch's 95% set on the same losses, with its default: a stationary bootstrap of blocks of √n rows."""
    losses = LOSSES[design.loss](rows["y"].to_numpy(), rows["fitted"].to_numpy()).reshape(len(design.losses), -1)
    mcs = MCS(losses.T, size=0.05, reps=300, seed=seed)
    mcs.compute()
    return np.isin(np.arange(len(design.losses)), mcs.included)


def summary(kept: np.ndarray, design: Design) -> str:
    """Coverage, mean size, and the share of clear losers that is kept. `kept` has a row for each data set."""
    losses = design.losses
    # Where several models are equally good, the coverage is that of any one of them.
    text = f"{kept[:, np.isclose(losses, losses.min())].mean():.1%}, {kept.sum(axis=1).mean():.1f}"
    losers = losses > 1.5 * losses.min()
    return f"{text}, {kept[:, losers].mean():.1%}" if losers.any() else text


def verdicts(samples: list[pl.DataFrame], design: Design) -> pl.Series:
    """`contender`, by data set and candidate."""
    ids = [name for name in samples[0].columns if name not in ("model_id", "y", "fitted")]
    rows = pl.concat(sample.with_columns(sample=number) for number, sample in enumerate(samples))
    selection = modelrank.rank(rows, by="sample", out_of_sample=True, loss=design.loss, columns={"row_id": ids})
    return selection.table.sort("sample", "model_id")["contender"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=500)
    parser.add_argument("--mcs-samples", type=int, default=50, help="the bootstrap is slow, so it sees only the first")
    parser.add_argument("--first-design", type=int, default=0, help="how many designs to pass over")
    arguments = parser.parse_args()
    print("| design | contenders | arch MCS |\n| --- | --- | --- |")
    for seed, design in list(enumerate(DESIGNS))[arguments.first_design :]:
        rng = np.random.default_rng(seed)
        samples = [design.draw(rng) for _ in range(arguments.samples)]
        found = verdicts(samples, design)
        ours = summary(found.to_numpy().reshape(len(samples), -1), design) if found.count() else "not compared"
        by_mcs = [confidence_set(rows, design, number) for number, rows in enumerate(samples[: arguments.mcs_samples])]
        print(f"| {design.title} | {ours} | {summary(np.array(by_mcs), design) if by_mcs else ''} |", flush=True)
