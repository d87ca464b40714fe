"""`apply` beside a join that checks nothing, and `outcomes` over many nights of a large catalogue."""

import argparse
import logging
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl

import modelrank
from printing import print_header, print_row
from speed import MODELRANK, of_process
from workloads import HORIZON, M5_SERIES, Backtest

N_NIGHTS = 90
N_PAST_DAYS = 1000
IDS = ["unique_id", "ds"]


def unchecked(selection: modelrank.Selection, forecasts: pl.DataFrame) -> pl.DataFrame:
    if "model_id" not in forecasts.columns:
        forecasts = forecasts.unpivot(index=IDS, variable_name="model_id", value_name="fitted")
    return (
        forecasts.join(selection.table, on=["unique_id", "model_id"])
        .group_by(IDS)
        .agg(
            chosen=pl.col("fitted").filter("selected").first(),
            blended=(pl.col("fitted") * pl.col("blend_weight")).sum(),
        )
    )


def seconds(call: Callable[..., object], *arguments: object) -> tuple[float, float]:
    """The least of three, by the clock and on the processor."""
    costs = []
    for _ in range(3):
        started = np.array([time.perf_counter(), time.process_time()])
        call(*arguments)
        costs.append(np.array([time.perf_counter(), time.process_time()]) - started)
    return tuple(np.min(costs, axis=0))


def ranked(is_wide: bool) -> tuple[modelrank.Selection, pl.DataFrame]:
    """A backtest's selection, and its last window as the new rows."""
    rows = Backtest(M5_SERIES, is_wide)
    (table,) = rows.tables()
    forecasts = table.filter(pl.col("cutoff") == pl.max("cutoff")).drop("y", "cutoff")
    return modelrank.rank(table, **rows.settings, baseline="m9"), forecasts


def applying() -> None:
    print_header("30,490 series, 28 days, ten forecasters", "`apply`", "unchecked join", "ratio", "of processor time")
    for is_wide in (True, False):
        arguments = ranked(is_wide)
        ours, bare = (seconds(call, *arguments) for call in (modelrank.apply, unchecked))
        ratios = (f"{own / other:.2f}×" for own, other in zip(ours, bare, strict=True))
        print_row("wide" if is_wide else "long", f"{ours[0]:.2f} s", f"{bare[0]:.2f} s", *ratios)


def judging() -> None:
    """Each night forecasts from a day later. The actuals hold a long past too."""
    # `outcomes` reads no database, and building one each night would take most of the time.
    with tempfile.TemporaryDirectory() as scratch, mock.patch("modelrank.store.folder.Folder.refresh"):
        out = Path(scratch, "out")
        (table,) = Backtest(M5_SERIES).tables()
        table.write_parquet(Path(scratch, "backtest.parquet"))
        forecasts = table.filter(pl.col("cutoff") == pl.max("cutoff")).drop("y", "cutoff")
        forecasts.write_parquet(Path(scratch, "next.parquet"))
        Path(scratch, "job.toml").write_text(
            "[input]\nresiduals = 'backtest.parquet'\npredictions = 'next.parquet'\n"
            "[columns]\norigin = 'cutoff'\ndate = 'ds'\ncandidates = '*'\n"
            "[selection]\nby = 'unique_id'\nbaseline = 'm9'\ndiagnose = false\n[output]\ndir = 'out'\n"
        )
        selection = modelrank.run(Path(scratch, "job.toml"))
        applied = selection.applied
        for night in range(1, N_NIGHTS):
            rows = applied.rows.with_columns(pl.col(applied.date) + timedelta(night))
            replace(selection, applied=replace(applied, rows=rows)).publish(out)

        first: date = forecasts["ds"].min()
        days = pl.date_range(first - timedelta(N_PAST_DAYS), first + timedelta(N_NIGHTS + HORIZON), eager=True)
        actuals = forecasts.select("unique_id").unique(maintain_order=True).join(days.to_frame("ds"), how="cross")
        y = np.random.default_rng(0).poisson(2, actuals.height)
        actuals.with_columns(y=y).write_parquet(Path(scratch, "actuals.parquet"))
        cost = of_process(*MODELRANK, "outcomes", out, Path(scratch, "actuals.parquet"))
        print_header("command", "cost")
        print_row(f"`outcomes` of {N_NIGHTS} such runs, with {actuals.height / 1e6:.0f}M actuals", cost)


SECTIONS = {"apply": applying, "outcomes": judging}

if __name__ == "__main__":
    logging.disable(logging.WARNING)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"some of {', '.join(SECTIONS)}")
    for name in parser.parse_args().names or SECTIONS:
        SECTIONS[name]()
