"""Each feature of forecasts through Python, the command line and a job, on tables unlike those of speed.py.

They are long, in the order of their windows, with Float32 values and prices as weights, as PyArrow writes them.
"""

import json
import logging
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

import modelrank
from printing import print_header, print_row
from speed import MODELRANK, of_process

N_PAST_STEPS = 100
COLUMNS = {"origin": "made", "date": "due", "sample_weight": "price"}
DEVIATIONS = {0.1: -1.2816, 0.5: 0.0, 0.9: 1.2816}


@dataclass(frozen=True)
class Shape:
    title: str
    n_series: int
    n_windows: int
    horizon: int
    step: str

    def actuals(self) -> pl.DataFrame:
        n_steps = N_PAST_STEPS + self.n_windows + self.horizon + 1
        item, step = np.indices((self.n_series, n_steps)).reshape(2, -1)
        y = np.random.default_rng(1).gamma(4, 1 + item % 7).astype(np.float32)
        return pl.DataFrame({"item": item, "due": self._time(step), "y": y, "price": 1.0 + item % 5})

    def forecasts(self, windows: range) -> pl.DataFrame:
        """Of four models. Each window starts one step after the last."""
        window, model, item, ahead = np.indices((len(windows), 4, self.n_series, self.horizon)).reshape(4, -1)
        made = N_PAST_STEPS + windows.start + window
        fitted = np.random.default_rng(2).normal(4 * (1 + item % 7), 0.5 + 0.2 * model).astype(np.float32)
        times = {"made": self._time(made), "due": self._time(made + ahead + 1)}
        rows = pl.DataFrame({"model_id": pl.Series(list("dcba"))[model], "item": item, **times, "fitted": fitted})
        return rows.join(self.actuals(), on=["item", "due"], maintain_order="left")

    def _time(self, steps: np.ndarray) -> np.ndarray:
        return np.datetime64("2020-01-06", "us") + steps * np.timedelta64(1, self.step)


SHAPES = [
    Shape("20 weekly series", 20, n_windows=20, horizon=8, step="W"),
    Shape("8,000 weekly series", 8_000, n_windows=20, horizon=8, step="W"),
    Shape("one hourly series", 1, n_windows=25_000, horizon=48, step="h"),
]


def write_inputs(shape: Shape, folder: Path) -> None:
    points = shape.forecasts(range(shape.n_windows))
    levels = (points.with_columns(pl.col("fitted") + 2 * z, quantile=level) for level, z in DEVIATIONS.items())
    new_rows = shape.forecasts(range(shape.n_windows, shape.n_windows + 1)).drop("y")
    tables = {"points": points, "quantiles": pl.concat(levels), "actuals": shape.actuals(), "next": new_rows}
    for name, table in tables.items():
        table.write_parquet(folder / f"{name}.parquet", use_pyarrow=True, compression="snappy")


def of_call(call: Callable[[], object]) -> str:
    """The second of two."""
    call()
    started = time.perf_counter()
    call()
    return f"{time.perf_counter() - started:.2f} s"


def of_job(folder: Path, **inputs: Path) -> object:
    """It publishes to the folder `out`."""
    sections = {"input": inputs, "columns": COLUMNS, "selection": {"by": "item"}, "output": {"dir": "out"}}
    lines = []
    for name, section in sections.items():
        lines += [f"[{name}]", *(f"{key} = {json.dumps(str(value))}" for key, value in section.items())]
    (folder / "job.toml").write_text("\n".join(lines))
    return of_process(*MODELRANK, "run", folder / "job.toml")


def measure(shape: Shape, folder: Path) -> None:
    points, quantiles, actuals, new_rows = (
        folder / f"{name}.parquet" for name in ("points", "quantiles", "actuals", "next")
    )
    out = folder / "out"
    rank = partial(modelrank.rank, by="item", columns=COLUMNS)
    command = partial(of_process, *MODELRANK)
    options = ["--by=item", *(f"--column={role}={name}" for role, name in COLUMNS.items())]
    job = partial(of_job, folder)

    print_header(f"{shape.title}, {pl.read_parquet(points).height:,} rows", "Python", "command", "job")
    print_row("`rank`", of_call(lambda: rank(points)), command("rank", points, *options), job(residuals=points))
    print_row(
        "with actuals",
        of_call(lambda: rank(points, actuals=actuals)),
        command("rank", points, *options, "--actuals", actuals),
        job(residuals=points, actuals=actuals),
    )
    print_row(
        "of three quantiles",
        of_call(lambda: rank(quantiles)),
        command("rank", quantiles, *options),
        job(residuals=quantiles),
    )
    applying = job(residuals=points, predictions=new_rows)
    print_row(
        "`apply`",
        of_call(lambda: modelrank.apply(out, new_rows)),
        command("apply", out, new_rows, "--to", folder / "applied.parquet"),
        applying,
    )
    print_row("`outcomes`", of_call(lambda: modelrank.outcomes(out, actuals)), command("outcomes", out, actuals), "")
    print_row("`report`", "", command("report", out, "--actuals", actuals), "")


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    for each in SHAPES:
        with tempfile.TemporaryDirectory() as scratch:
            write_inputs(each, Path(scratch))
            measure(each, Path(scratch))
