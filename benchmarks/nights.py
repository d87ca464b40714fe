"""A nightly refit on fresh data: how often each policy changes its choice, what that costs, and how soon it follows a
real change. Each segment is one history, in which a fourth predictor starts to matter after 30 nights."""

from itertools import combinations

import numpy as np
import polars as pl

import modelrank

N_ROWS, N_HISTORIES, STEADY_NIGHTS = 300, 100, 30
BEFORE, AFTER = np.array([0.8, 0.5, 0.1, 0.0, 0.0]), np.array([0.8, 0.5, 0.1, 0.7, 0.0])
MODELS = {"x" + "".join(map(str, each)): [0, *each] for size in range(5) for each in combinations(range(1, 5), size)}


def night(rng: np.random.Generator, slopes: np.ndarray) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The residuals, and each fit's expected squared error on a new row."""
    x = np.concatenate([np.ones((N_HISTORIES, N_ROWS, 1)), rng.normal(size=(N_HISTORIES, N_ROWS, 5))], axis=2)
    truth = np.append(0, slopes)
    y, rows, errors = x @ truth + rng.normal(size=x.shape[:2]), [], []
    history, row_id = np.indices(y.shape).reshape(2, -1)
    for name, model in MODELS.items():
        columns, found = [0, *(1 + np.array(model))], np.zeros((N_HISTORIES, 6))
        basis, triangle = np.linalg.qr(x[:, :, columns])
        found[:, columns] = np.linalg.solve(triangle, basis.transpose(0, 2, 1) @ y[..., None])[..., 0]
        fit = {"y": y.ravel(), "fitted": (x @ found[..., None]).ravel(), "leverage": (basis**2).sum(axis=2).ravel()}
        rows.append(pl.DataFrame({"history": history, "row_id": row_id, **fit}).with_columns(model_id=pl.lit(name)))
        error = 1 + ((found - truth) ** 2).sum(axis=1)
        errors.append(pl.DataFrame({"history": range(N_HISTORIES), "model_id": name, "error": error}))
    return pl.concat(rows), pl.concat(errors)


if __name__ == "__main__":
    print("| `choose` | nights with a change | expected squared error | has the new predictor on its first night |")
    print("| --- | --- | --- | --- |")
    for policy in ("best", "simplest", "incumbent"):
        rng, winners, nights = np.random.default_rng(0), None, []
        for slopes in [*[BEFORE] * STEADY_NIGHTS, AFTER]:
            rows, errors = night(rng, slopes)
            winners = modelrank.rank(rows, by="history", choose=policy, incumbents=winners).winners
            nights.append(winners.join(errors, on=["history", "model_id"]).sort("history"))
        *steady, changed = nights
        choices = np.array([each["model_id"] for each in steady])
        flips, error = (choices[1:] != choices[:-1]).mean(), pl.concat(steady)["error"].mean()
        print(f"| `{policy}` | {flips:.1%} | {error:.4f} | {changed['model_id'].str.contains('3').mean():.0%} |")
