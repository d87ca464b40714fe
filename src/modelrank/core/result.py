"""All that a ranking gives, and all that is stored of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from modelrank.core.files import Source
from modelrank.core.settings import Settings

BINS = {
    "residual_bins": {
        "segment": pl.String,
        **dict.fromkeys(("fitted_low", "fitted_high", "residual_low", "residual_high"), pl.Float64),
        "n_rows": pl.Int64,
    },
    "bands": {
        "segment": pl.String,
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
    inputs: Sequence[Source] = field(repr=False)
    gaps: pl.Series = field(repr=False)
    """For each row of the table, its extra loss on unseen rows, as a share of the best in its segment."""
    details: Callable[[], pl.DataFrame] = field(repr=False)
    """Worked out only if the run is stored."""
    incumbents: Mapping[str, str] | None = field(repr=False)
    response: str | None = field(repr=False)
    bins: Mapping[str, pl.DataFrame] = field(repr=False)
    """Small aggregates of the chosen candidates' rows, by the name of their table."""
    seconds: float = field(repr=False)
