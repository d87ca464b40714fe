"""Times one tool on one workload, in a warm process of its own. Usage: tools.py TOOL WORKLOAD DATA REPEATS

`polars` and `duckdb` are the unchecked group-bys that a user would write, and `join` is what a careful one would.
Polars has no log-gamma, so its Poisson likelihood leaves the factorial term out.
"""

import logging
import statistics
import sys
import time
from functools import partial
from pathlib import Path

import duckdb
import polars as pl

from workloads import WORKLOADS, Backtest, QuantileBacktest, Rows, Workload

Y = pl.col("y")


def given(folder: Path, given_as: str) -> object:
    """What the user has in hand."""
    if given_as == "lazy":
        return pl.scan_parquet(folder)
    if given_as == "relation":
        return duckdb.read_parquet(f"{folder}/*.parquet")
    if given_as == "pandas":
        return pl.read_parquet(folder).to_pandas()
    return folder


def scanned(source: object, folder: Path, given_as: str) -> pl.LazyFrame:
    if given_as == "csv":
        return pl.scan_csv(f"{folder}/*.csv")
    if given_as == "delta":
        return pl.scan_delta(str(folder))
    if given_as == "pandas":
        return pl.from_pandas(source).lazy()
    return pl.scan_parquet(folder)


def predictions(rows: Rows) -> list[str]:
    names = [f"m{number}" for number in range(rows.n_candidates)]
    if isinstance(rows, QuantileBacktest):
        return [f"{name}{level}" for name in names for level in ("", "-lo-80", "-lo-50", "-hi-50", "-hi-80")]
    return names if rows.is_wide else ["fitted"]


def keys(rows: Rows) -> list[str]:
    return list(rows.by) if rows.is_wide else [*rows.by, "model_id"]


def sums(rows: Rows) -> dict[str, pl.Expr]:
    found = {"n": pl.len(), "variance": Y.var()}
    for name in predictions(rows):
        found[f"rss_{name}"] = ((Y - pl.col(name)) ** 2).sum()
    fitted = pl.col("fitted")
    if getattr(rows, "has_leverage", False):
        found["press"] = (((Y - fitted) / (1 - pl.col("leverage"))) ** 2).sum()
    if getattr(rows, "is_poisson", False):
        found["deviance"] = 2 * (pl.when(Y > 0).then(Y * (Y / fitted).log()).otherwise(0) - Y + fitted).sum()
        found["log_lik"] = (Y * fitted.log() - fitted).sum()
    return found


def with_modelrank(source: object, folder: Path, workload: Workload) -> None:
    import modelrank

    modelrank.rank(source, **workload.rows.settings, **workload.more_settings(folder.parent))


def with_polars(source: object, folder: Path, workload: Workload) -> None:
    rows = workload.rows
    table = scanned(source, folder, workload.given_as)
    query = table.group_by(keys(rows)).agg(**sums(rows)) if keys(rows) else table.select(**sums(rows))
    query.collect()


def with_duckdb(source: object, folder: Path, workload: Workload) -> None:
    rows = workload.rows
    totals = ["count(*)", "var_pop(y)", *(f'sum((y - "{name}") * (y - "{name}"))' for name in predictions(rows))]
    if getattr(rows, "has_leverage", False):
        totals.append("sum((y - fitted) * (y - fitted) / ((1 - leverage) * (1 - leverage)))")
    if getattr(rows, "is_poisson", False):
        totals.append("2 * sum(case when y > 0 then y * ln(y / fitted) else 0 end - y + fitted)")
        totals.append("sum(y * ln(fitted) - fitted - lgamma(y + 1))")
    if workload.given_as == "pandas":
        table = duckdb.from_df(source)
    elif workload.given_as == "csv":
        table = duckdb.read_csv(f"{folder}/*.csv")
    else:
        table = duckdb.read_parquet(f"{folder}/*.parquet")
    table.aggregate(", ".join(keys(rows) + totals)).to_arrow_table()


def with_a_join(source: object, folder: Path, workload: Workload) -> None:
    """Counts each candidate's distinct ids, and the rows whose y is that of the first candidate."""
    rows = workload.rows
    table = scanned(source, folder, workload.given_as)
    ids = [*rows.by, *rows.row_id]
    first = table.select("model_id").head(1).collect().item()
    reference = table.filter(model_id=first).select(*ids, expected=Y).with_row_index("position")
    checks = {"n_ids": pl.col("position").n_unique(), "n_same": (pl.col("expected") == Y).sum()}
    table.join(reference, on=ids, how="left").group_by(keys(rows)).agg(**sums(rows), **checks).collect()


def with_utilsforecast(source: object, folder: Path, workload: Workload) -> None:
    from utilsforecast import losses
    from utilsforecast.evaluation import evaluate

    rows = workload.rows
    table = source if workload.given_as == "pandas" else pl.read_parquet(folder)
    if not rows.is_wide:
        table = table.pivot("model_id", values="fitted")
    table = table[[name for name in table.columns if name != "cutoff"]]
    models = [f"m{number}" for number in range(rows.n_candidates)]
    if isinstance(rows, QuantileBacktest):
        evaluate(table, [losses.rmse, losses.mae, losses.mqloss, losses.calibration], models, level=[50, 80])
    elif workload.past:
        settings = workload.more_settings(folder.parent)
        scaled = [partial(loss, seasonality=settings["season"]) for loss in (losses.mase, losses.rmsse)]
        figures = [losses.rmse, losses.mae, losses.wape, losses.bias, *scaled]
        evaluate(table, figures, models, train_df=pl.read_parquet(settings["actuals"]))
    else:
        evaluate(table, [losses.rmse, losses.mae], models)


TOOLS = {
    "modelrank": with_modelrank,
    "polars": with_polars,
    "duckdb": with_duckdb,
    "join": with_a_join,
    "utilsforecast": with_utilsforecast,
}


def suits(tool: str, workload: Workload) -> bool:
    """A wide table needs no join, and DuckDB reads Delta only with an extension."""
    limits = {
        "join": not workload.rows.is_wide,
        "utilsforecast": isinstance(workload.rows, Backtest),
        "duckdb": workload.given_as != "delta",
    }
    return limits.get(tool, True)


def median_seconds(tool: str, name: str, data: Path, repeats: int) -> float:
    workload = WORKLOADS[name]
    folder = workload.written(data)
    source = given(folder, workload.given_as)
    seconds = []
    for _ in range(1 + repeats):
        started = time.perf_counter()
        TOOLS[tool](source, folder, workload)
        seconds.append(time.perf_counter() - started)
    return statistics.median(seconds[1:] or seconds)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    print(median_seconds(sys.argv[1], sys.argv[2], Path(sys.argv[3]), int(sys.argv[4])))
