"""A nightly refit on fresh data: how often each policy changes its choice, what that costs, and how soon it follows a
real change. Each segment is one history, in which another predictor starts to matter after 20 nights.

With the argument `cost`: what a job on 10,000 series costs beside its dry run, and as its history grows."""

import logging
import resource
import shutil
import sys
import tempfile
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl

import modelrank
from printing import print_header, print_row
from speed import MODELRANK, of_process
from workloads import Backtest

N_ROWS = 300
N_HISTORIES = 100
STEADY_NIGHTS = 20
N_SERIES = 10_000
LAST_NIGHT = 150
POLICIES = ("best", "simplest", "incumbent")
# The intercept, and the slopes of the predictors 0 to 4.
BEFORE = np.array([0, 0.8, 0.5, 0.1, 0, 0])
AFTER = np.array([0, 0.8, 0.5, 0.1, 0.7, 0])
MODELS = {"x" + "".join(map(str, each)): [0, *each] for size in range(5) for each in combinations(range(1, 5), size)}


def columns_of(predictors: list[int]) -> list[int]:
    """In the design, which starts with the intercept: [0, 3] gives [0, 1, 4]."""
    return [0, *(predictor + 1 for predictor in predictors)]


def night(rng: np.random.Generator, truth: np.ndarray) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The residuals, and each fit's expected squared error on a new row."""
    x = rng.normal(size=(N_HISTORIES, N_ROWS, len(truth)))
    x[:, :, 0] = 1
    y = x @ truth + rng.normal(size=(N_HISTORIES, N_ROWS))
    history, row_id = np.indices(y.shape).reshape(2, -1)
    rows = []
    errors = []
    for name, predictors in MODELS.items():
        columns = columns_of(predictors)
        basis, triangle = np.linalg.qr(x[:, :, columns])
        found = np.zeros((N_HISTORIES, len(truth)))
        found[:, columns] = np.linalg.solve(triangle, basis.transpose(0, 2, 1) @ y[..., None])[..., 0]
        fit = {"y": y.ravel(), "fitted": (x @ found[..., None]).ravel(), "leverage": (basis**2).sum(axis=2).ravel()}
        rows.append(pl.DataFrame({"history": history, "row_id": row_id, **fit}).with_columns(model_id=pl.lit(name)))
        error = 1 + ((found - truth) ** 2).sum(axis=1)
        errors.append(pl.DataFrame({"history": range(N_HISTORIES), "model_id": name, "error": error}))
    return pl.concat(rows), pl.concat(errors)


def nightly_winners() -> dict[str, list[pl.DataFrame]]:
    """For each policy and night, the winners with their expected squared errors."""
    rng = np.random.default_rng(0)
    nights = {policy: [] for policy in POLICIES}
    for number in range(STEADY_NIGHTS + 1):
        rows, errors = night(rng, BEFORE if number < STEADY_NIGHTS else AFTER)
        for policy, earlier in nights.items():
            incumbents = earlier[-1] if earlier and policy == "incumbent" else None
            winners = modelrank.rank(rows, by="history", choose=policy, incumbents=incumbents).winners
            earlier.append(winners.join(errors, on=["history", "model_id"]).sort("history"))
    return nights


def steadiness() -> None:
    print("| `choose` | nights with a change | expected squared error | has the new predictor on its first night |")
    print("| --- | --- | --- | --- |")
    for policy, (*steady, changed) in nightly_winners().items():
        choices = np.array([each["model_id"] for each in steady])
        flips = (choices[1:] != choices[:-1]).mean()
        error = pl.concat(steady)["error"].mean()
        follows = changed["model_id"].str.contains("3").mean()
        print(f"| `{policy}` | {flips:.1%} | {error:.4f} | {follows:.0%} |")


def cost_of(*arguments: object) -> np.ndarray:
    """Seconds by the clock, seconds of processor, and megabytes."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    cost = of_process(*MODELRANK, *arguments)
    return np.array([cost.seconds, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, cost.megabytes])


def write_job(folder: Path, out: str, policy: str) -> Path:
    config = folder / "job.toml"
    config.write_text(
        "[input]\nresiduals = 'backtest.parquet'\n[columns]\norigin = 'cutoff'\ndate = 'ds'\ncandidates = '*'\n"
        f"[selection]\nby = 'unique_id'\nchoose = '{policy}'\n[output]\ndir = '{out}'\n"
    )
    return config


def write_histories(folder: Path) -> None:
    """`short` has one night, and `long` all but the last. Two policies take turns, so that many choices change."""
    (table,) = Backtest(N_SERIES).tables()
    table.write_parquet(folder / "backtest.parquet")
    _, *selections = (modelrank.run(write_job(folder, "long", policy)) for policy in ("best", "incumbent", "pooled"))
    shutil.rmtree(folder / "long")
    selections[0].publish(folder / "short")
    for night in range(1, LAST_NIGHT):
        selections[night % 2].publish(folder / "long")


def compare(title: str, costs: list[list[np.ndarray]]) -> None:
    """The least of some rounds, in each of which the two commands took turns."""
    base, other = np.min(costs, axis=0)
    cells = ("{:.2f} s, {:.2f} s of processor, {:,.0f} MB".format(*each) for each in (other, base))
    print_row(title, *cells, ", ".join(f"{ratio:.2f}×" for ratio in other / base))


def costs(folder: Path, n_rounds: int = 3) -> None:
    def job(out: str, policy: str = "best", *options: str) -> np.ndarray:
        return cost_of("run", write_job(folder, out, policy), *options)

    rounds = range(n_rounds)
    outs = ("short", "long")
    print_header("command", "cost", "beside", "ratios")
    compare("a job, beside its dry run", [[job("short", "best", "--dry-run"), job("short")] for _ in rounds])
    for policy in ("best", "incumbent"):
        compare(
            f"a late night of `{policy}`, beside an early one", [[job(out, policy) for out in outs] for _ in rounds]
        )
    for query in ("select count(*) from winners", "select count(*) from changes where is_latest"):
        compare(f"`{query}`, the same", [[cost_of("sql", folder / out, query) for out in outs] for _ in rounds])
    compare("`report`, the same", [[cost_of("report", folder / out) for out in outs]])


if __name__ == "__main__":
    if sys.argv[1:] == ["cost"]:
        logging.disable(logging.WARNING)
        with tempfile.TemporaryDirectory() as scratch:
            write_histories(Path(scratch))
            costs(Path(scratch))
    else:
        steadiness()
