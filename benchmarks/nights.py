"""A nightly refit on fresh data: how often each policy changes its choice, what that costs, and how soon it follows a
real change. Each segment is one history, in which another predictor starts to matter after 20 nights."""

from itertools import combinations

import numpy as np
import polars as pl

import modelrank

N_ROWS = 300
N_HISTORIES = 100
STEADY_NIGHTS = 20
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


if __name__ == "__main__":
    print("| `choose` | nights with a change | expected squared error | has the new predictor on its first night |")
    print("| --- | --- | --- | --- |")
    for policy, (*steady, changed) in nightly_winners().items():
        choices = np.array([each["model_id"] for each in steady])
        flips = (choices[1:] != choices[:-1]).mean()
        error = pl.concat(steady)["error"].mean()
        follows = changed["model_id"].str.contains("3").mean()
        print(f"| `{policy}` | {flips:.1%} | {error:.4f} | {follows:.0%} |")
