"""All that a ranking gives, and all that is stored of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from modelrank.core.applied import Applied
from modelrank.core.diagnostics import DIAGNOSTICS
from modelrank.core.files import Source
from modelrank.core.settings import Settings
from modelrank.stats.arithmetic import SEGMENT_INDEX

YARDSTICK_COLUMNS = {
    **dict.fromkeys(("segment", "judged_on", "loss", "ranked_by", "origin", "date", "horizon"), pl.String),
    "window_width": pl.Int64,
    "quantiles": pl.String,
}
HORIZONS_COLUMNS = {
    "model_id": pl.String,
    **dict.fromkeys(("horizon", "n_rows"), pl.Int64),
    **dict.fromkeys(("rmse", "wape", "bias"), pl.Float64),
}
COVERAGE_COLUMNS = {"segment": pl.String, "model_id": pl.String, "quantile": pl.Float64, "coverage": pl.Float64}


@dataclass(frozen=True, eq=False)
class Result:
    table: pl.DataFrame
    """One row for each segment and candidate, best first."""
    violations: pl.DataFrame
    """One row for each excluded candidate and the rule that it breaks."""
    settings: Settings = field(repr=False)
    workings: pl.DataFrame = field(repr=False)
    """Row for row with the table, its Workings."""
    incumbents: Mapping[str, str] = field(repr=False)
    inputs: Sequence[Source] = field(default=(), repr=False)
    diagnostics: Mapping[str, pl.DataFrame] = field(default_factory=dict, repr=False)
    """The tables of DIAGNOSTICS, by name. None of them, unless the leaders' rows were read."""
    horizons: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=HORIZONS_COLUMNS), repr=False)
    """Each model's errors at each horizon of a backtest, over all segments. `rank` makes them with `diagnose`."""
    coverage: pl.DataFrame = field(default_factory=lambda: pl.DataFrame(schema=COVERAGE_COLUMNS), repr=False)
    """For each candidate and quantile, the share of weight whose y is at most the prediction."""
    applied: Applied | None = field(default=None, repr=False)
    """The choice, applied to a job's `predictions`."""
    seconds: float = field(default=0.0, repr=False)

    @property
    def yardsticks(self) -> pl.DataFrame:
        """One row for each segment: the rows that judge it, its loss and criterion, and a backtest's times."""
        judged_on = pl.when("ranks_holdout").then("holdout_name").otherwise(pl.lit("training"))
        segments = self.workings.lazy().filter(pl.col(SEGMENT_INDEX).is_first_distinct())
        return segments.with_columns(judged_on=judged_on).select(*YARDSTICK_COLUMNS).collect(engine="in-memory")

    def diagnostic(self, name: str) -> pl.DataFrame:
        return self.diagnostics.get(name, pl.DataFrame(schema=DIAGNOSTICS[name]))
