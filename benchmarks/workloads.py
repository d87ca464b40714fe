"""Seeded inputs for the speed benchmarks. Each writes files as Polars does by default, and knows its settings."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

N_WINDOWS = 4
HORIZON = 28
FIRST_CUTOFF = np.datetime64("2026-01-01")


@dataclass(frozen=True)
class Regressions:
    """Each candidate is a line on a noisy copy of the signal, for counts on the log scale."""

    n_candidates: int
    n_rows: int
    n_segments: int = 1
    in_one_file: bool = False
    is_shuffled: bool = False
    has_leverage: bool = False
    is_poisson: bool = False

    row_id = ("row_id",)
    is_wide = False

    @property
    def by(self) -> list[str]:
        return ["region"] if self.n_segments > 1 else []

    @property
    def settings(self) -> dict:
        return {"by": self.by, "family": "poisson"} if self.is_poisson else {"by": self.by}

    def tables(self) -> Iterator[pl.DataFrame]:
        return iter([pl.concat(self._fits())]) if self.in_one_file else self._fits()

    def _fits(self) -> Iterator[pl.DataFrame]:
        rng = np.random.default_rng(0)
        for segment in range(self.n_segments):
            signal = rng.normal(size=self.n_rows)
            if self.is_poisson:
                y = rng.poisson(np.exp(1 + 0.3 * signal)).astype(float)
            else:
                y = 10 + signal + rng.normal(size=self.n_rows)
            shared = pl.DataFrame({"row_id": np.arange(self.n_rows) + segment * self.n_rows, "y": y})
            if self.n_segments > 1:
                text_ids = "POL-" + pl.col("row_id").cast(pl.String).str.zfill(9)
                shared = shared.with_columns(row_id=text_ids, region=pl.lit(f"r{segment:04}"))
            for number in range(self.n_candidates):
                x = signal + rng.uniform(0.2, 2) * rng.normal(size=self.n_rows)
                x -= x.mean()
                own = {"fitted": pl.Series(y.mean() + x * (x @ y) / (x @ x))}
                if self.is_poisson:
                    own = {"fitted": pl.Series(np.exp(1 + 0.3 * x * (x @ signal) / (x @ x)))}
                if self.has_leverage:
                    own["leverage"] = pl.Series(1 / self.n_rows + x * x / (x @ x))
                table = shared.with_columns(model_id=pl.lit(f"m{number:05}"), n_predictors=1, **own)
                yield table[rng.permutation(table.height)] if self.is_shuffled else table


def series_names(n_series: int) -> pl.Series:
    return pl.Series([f"FOODS_{number % 3}_{number:06}_CA_1" for number in range(n_series)])


@dataclass(frozen=True)
class Backtest:
    """Daily sales, many of them sparse, and forecasters that misjudge each window's level more or less."""

    n_series: int
    is_wide: bool = True
    n_candidates: int = 10

    row_id = ("ds", "cutoff")
    by = ("unique_id",)

    @property
    def settings(self) -> dict:
        columns = {"row_id": list(self.row_id)}
        if self.is_wide:
            columns["candidates"] = "*"
        return {"by": list(self.by), "columns": columns, "out_of_sample": True, "rank_by": "holdout_rmse"}

    def tables(self) -> Iterator[pl.DataFrame]:
        rng = np.random.default_rng(0)
        series, window, day = np.indices((self.n_series, N_WINDOWS, HORIZON)).reshape(3, -1)
        level = rng.gamma(1, 2, self.n_series)[series]
        cutoff = FIRST_CUTOFF + window * HORIZON
        columns = {"unique_id": series_names(self.n_series)[series], "ds": cutoff + day + 1, "cutoff": cutoff}
        columns["y"] = rng.poisson(level).astype(float)
        shared = list(columns)
        for number in range(self.n_candidates):
            misjudged = rng.lognormal(0, 0.1 + 0.05 * number, (self.n_series, N_WINDOWS))[series, window]
            columns[f"m{number}"] = (level * misjudged + rng.normal(0, 0.05 * number, len(level))).clip(0)
        table = pl.DataFrame(columns)
        if not self.is_wide:
            table = table.unpivot(index=shared, variable_name="model_id", value_name="fitted")
            table = table.sort("unique_id", "ds", maintain_order=True)
        yield table


@dataclass(frozen=True)
class QuantileBacktest(Backtest):
    """Each forecast has two normal intervals about it, in statsforecast's columns."""

    @property
    def settings(self) -> dict:
        return super().settings | {"rank_by": "holdout_wis", "quantiles": [0.1, 0.25, 0.5, 0.75, 0.9]}

    def tables(self) -> Iterator[pl.DataFrame]:
        deviations = {"lo-80": -1.2816, "lo-50": -0.6745, "hi-50": 0.6745, "hi-80": 1.2816}
        for table in super().tables():
            for name in (f"m{number}" for number in range(self.n_candidates)):
                middle = pl.col(name)
                bounds = {f"{name}-{side}": (middle + z * middle.sqrt()).clip(0) for side, z in deviations.items()}
                table = table.with_columns(**bounds)
            yield table


@dataclass(frozen=True)
class Sales:
    """The days of each series of a Backtest, up to its first cutoff."""

    n_series: int
    n_days: int

    def tables(self) -> Iterator[pl.DataFrame]:
        rng = np.random.default_rng(0)
        series, day = np.indices((self.n_series, self.n_days)).reshape(2, -1)
        y = rng.poisson(rng.gamma(1, 2, self.n_series)[series]).astype(float)
        dates = FIRST_CUTOFF + day + 1 - self.n_days
        yield pl.DataFrame({"unique_id": series_names(self.n_series)[series], "ds": dates, "y": y})


@dataclass(frozen=True)
class Predictions:
    """One wide table of test rows."""

    n_candidates: int
    n_rows: int

    row_id = ("row_id",)
    by = ()
    is_wide = True

    @property
    def settings(self) -> dict:
        return {"columns": {"candidates": "m*"}, "out_of_sample": True}

    def tables(self) -> Iterator[pl.DataFrame]:
        rng = np.random.default_rng(0)
        signal = rng.normal(size=self.n_rows)
        columns = {"row_id": np.arange(self.n_rows), "y": signal + rng.normal(size=self.n_rows)}
        for number in range(self.n_candidates):
            columns[f"m{number}"] = signal + rng.uniform(0.2, 0.9) * rng.normal(size=self.n_rows)
        yield pl.DataFrame(columns)


Rows = Regressions | Backtest | Predictions | Sales


@dataclass(frozen=True)
class Workload:
    title: str
    rows: Rows
    given_as: str = "parquet"
    """Or csv, delta, lazy, pandas or relation."""
    past: Sales | None = None

    def more_settings(self, data: Path) -> dict:
        return {"actuals": Workload("", self.past).written(data), "season": 7} if self.past else {}

    def written(self, data: Path) -> Path:
        """The folder of its files, which are written if need be."""
        stored_as = self.given_as if self.given_as in ("csv", "delta") else "parquet"
        folder = data / "-".join([type(self.rows).__name__, *map(str, vars(self.rows).values()), stored_as])
        if folder.exists():
            return folder
        unfinished = folder.with_suffix(".unfinished")
        unfinished.mkdir(parents=True)
        for number, table in enumerate(self.rows.tables()):
            if stored_as == "delta":
                table.write_delta(unfinished, mode="append")
            elif stored_as == "csv":
                table.write_csv(unfinished / f"{number:05}.csv")
            else:
                table.write_parquet(unfinished / f"{number:05}.parquet")
        return unfinished.rename(folder)


M5_SERIES = 30_490
WORKLOADS = {
    "wide": Workload("a backtest of 30,490 series, wide", Backtest(M5_SERIES)),
    "long": Workload("the same, long, by series and date", Backtest(M5_SERIES, is_wide=False)),
    "scaled": Workload("the wide one, with a year of actuals", Backtest(M5_SERIES), past=Sales(M5_SERIES, 365)),
    "quantiles": Workload("five forecasters of five quantiles", QuantileBacktest(M5_SERIES, n_candidates=5)),
    "csv": Workload("10M rows of CSV", Regressions(10, 10**6, in_one_file=True), "csv"),
    "lazy": Workload("20M rows as a LazyFrame", Regressions(20, 10**6), "lazy"),
    "columns": Workload("30 columns of 2M test rows", Predictions(30, 2 * 10**6)),
    "tiny": Workload("10,000 files of 1,000 rows", Regressions(10_000, 1_000)),
    "shuffled": Workload("40 shuffled files of 1M rows", Regressions(40, 10**6, is_shuffled=True)),
    "segments": Workload("1,000 segments of 50 candidates, text ids", Regressions(50, 1_000, 1_000, in_one_file=True)),
    "many": Workload("20,000 candidates of 5,000 rows, one file", Regressions(20_000, 5_000, in_one_file=True)),
    "poisson": Workload("60 files of 1M rows, Poisson", Regressions(60, 10**6, is_poisson=True)),
    "leverage": Workload("60 files of 1M rows, with leverage", Regressions(60, 10**6, has_leverage=True)),
    "files": Workload("100 files of 1M rows", Regressions(100, 10**6)),
    "delta": Workload("20M rows as a Delta table", Regressions(20, 10**6), "delta"),
    "relation": Workload("20M rows as a DuckDB relation", Regressions(20, 10**6), "relation"),
    "pandas": Workload("the wide backtest as a pandas frame", Backtest(M5_SERIES), "pandas"),
}
