"""Seeded inputs for speed.py. Each candidate is a line on a noisy copy of the signal, for counts on the log scale."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl


@dataclass(frozen=True)
class Workload:
    title: str
    n_candidates: int
    n_rows: int
    n_segments: int = 1
    in_one_file: bool = False
    is_shuffled: bool = False
    has_leverage: bool = False
    is_poisson: bool = False
    broken: str | None = None
    """`one`: the first candidate lacks a row. `all`: each lacks a row of its own."""

    def write(self, folder: Path) -> None:
        """Files as Polars writes them by default, and a models table beside their folder."""
        (folder / "residuals").mkdir(parents=True, exist_ok=True)
        tables = self._tables()
        for number, table in enumerate([pl.concat(tables)] if self.in_one_file else tables):
            table.write_parquet(folder / "residuals" / f"{number:05}.parquet")
        ids = [f"m{number:05}" for number in range(self.n_candidates)]
        pl.DataFrame(
            {"model_id": ids, "n_predictors": 1, **({"family": "poisson"} if self.is_poisson else {})}
        ).write_csv(folder / "models.csv")

    def _tables(self) -> Iterator[pl.DataFrame]:
        rng = np.random.default_rng(0)
        for segment in range(self.n_segments):
            signal = rng.normal(size=self.n_rows)
            y = (
                rng.poisson(np.exp(1 + 0.3 * signal)).astype(float)
                if self.is_poisson
                else 10 + signal + rng.normal(size=self.n_rows)
            )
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
                table = shared.with_columns(model_id=pl.lit(f"m{number:05}"), **own)
                if self.broken == "all" or (self.broken == "one" and number == 0):
                    lost = number % self.n_rows
                    table = pl.concat([table[:lost], table[lost + 1 :]])
                yield table[rng.permutation(table.height)] if self.is_shuffled else table


MAIN = {
    "files": Workload("100 files of 1M rows, same order", 100, 10**6),
    "many": Workload("20,000 candidates of 5,000 rows, one file", 20_000, 5_000, in_one_file=True),
    "shuffled": Workload("40 files of 1M rows, each in its own order", 40, 10**6, is_shuffled=True),
    "segments": Workload("1,000 segments of 50 candidates of 1,000 rows, text ids", 50, 1_000, 1_000, in_one_file=True),
    "tiny": Workload("10,000 files of 1,000 rows", 10_000, 1_000),
    "leverage": Workload("60 files of 1M rows with leverage, contenders included", 60, 10**6, has_leverage=True),
    "poisson": Workload("60 files of 1M rows, Poisson deviance and likelihood", 60, 10**6, is_poisson=True),
    "tall": Workload("5 candidates of 20M rows", 5, 20 * 10**6),
}
