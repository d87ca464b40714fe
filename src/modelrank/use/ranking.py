"""What applying needs of a ranking, whether it is in memory or stored."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import polars as pl

from modelrank.core.errors import ConfigError
from modelrank.core.result import Result
from modelrank.core.settings import Settings, settings_from
from modelrank.core.text import listed
from modelrank.read.prediction_columns import Layout
from modelrank.store.history import StoredRun, published_runs
from modelrank.store.request import output_place


@dataclass(frozen=True, eq=False)
class Ranking:
    table: pl.DataFrame
    details: pl.DataFrame
    """Row for row with the table."""
    settings: Settings
    yardsticks: pl.DataFrame

    @classmethod
    def of(cls, result: Result) -> Self:
        return cls(result.table, result.workings, result.settings, result.yardsticks)

    @classmethod
    def of_run(cls, run: StoredRun) -> Self:
        return cls(run.read("selection"), run.read("details"), layout_settings(run), run.read("yardsticks"))

    @property
    def layout(self) -> Layout:
        dates = [*self.settings.columns.get("date", ()), *self.yardsticks["date"].drop_nulls().head(1)]
        has_levels = bool((self.table["loss"] == "wis").any())
        is_of_points = not has_levels and not self.table["loss"].str.starts_with("quantile").any()
        models = set(self.table["model_id"].unique())
        return Layout(self.settings, models, next(iter(dates), None), has_levels, is_of_points)


def ranking_in(source: object, run_id: str | None) -> Ranking:
    if isinstance(source, Result):
        if run_id is not None:
            raise ConfigError("run_id names a run of an output folder, and a Selection has none. Leave it out.")
        return Ranking.of(source)
    if not isinstance(source, str | os.PathLike):
        raise ConfigError(f"The choice must be a Selection or an output folder, and not a {type(source).__name__}.")
    place = output_place(source)
    runs = {run.facts.run_id: run for run in published_runs(place, n_latest=1 if run_id is None else None)}
    if run_id is not None and run_id not in runs:
        raise ConfigError(f"{place} has no run {run_id!r}. Its latest are {listed(reversed(runs), 5)}.")
    return Ranking.of_run(runs[next(reversed(runs)) if run_id is None else run_id])


def layout_settings(run: StoredRun) -> Settings:
    """Those of a stored run's settings that say how its tables are read, and who serves a segment that it lacks."""
    stored: Mapping[str, Any] = run.facts.settings
    return settings_from(
        **{name: stored[name] for name in ("by", "columns", "quantiles", "baseline", "pin") if name in stored}
    )
