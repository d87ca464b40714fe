"""All that a ranking gives, and all that is stored of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from modelrank.core.files import Source
from modelrank.core.settings import Settings

BINS = {
    "residual_bins": {
        "segment": pl.String,
        "model_id": pl.String,
        **dict.fromkeys(("fitted_low", "fitted_high", "residual_low", "residual_high"), pl.Float64),
        "n_rows": pl.Int64,
    },
    "bands": {
        "segment": pl.String,
        "model_id": pl.String,
        "band": pl.Int64,
        "n_rows": pl.Int64,
        **dict.fromkeys(("weight", "expected", "actual", "standard_error"), pl.Float64),
    },
}


@dataclass(frozen=True, eq=False)
class Result:
    table: pl.DataFrame
    """One row for each segment and candidate, best first."""
    violations: pl.DataFrame
    """One row for each excluded candidate and the rule that it breaks."""
    settings: Settings = field(repr=False)
    workings: pl.DataFrame = field(repr=False)
    """Row for row with the table, all that was worked out about each candidate, whether it is published or not."""
    incumbents: Mapping[str, str] | None = field(repr=False)
    inputs: Sequence[Source] = field(default=(), repr=False)
    bins: Mapping[str, pl.DataFrame] = field(default_factory=dict, repr=False)
    """Small aggregates of the chosen candidates' rows, by the name of their table."""
    seconds: float = field(default=0.0, repr=False)
