"""All that a ranking gives, and all that is stored of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import polars as pl

from modelrank.model.settings import Settings

BINS = pl.Schema(
    {
        "segment": pl.String(),
        **dict.fromkeys(("fitted_low", "fitted_high", "residual_low", "residual_high"), pl.Float64()),
        "n_rows": pl.Int64(),
    }
)


@dataclass(frozen=True)
class File:
    """An input file as it was when it was listed."""

    path: str
    size: int
    modified_ns: int
    version: str = ""
    """What else changes when it is rewritten."""

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def is_remote(self) -> bool:
        return "://" in self.path[:8]


@dataclass(frozen=True, eq=False)
class Result:
    table: pl.DataFrame
    """One row for each segment and candidate, best first."""
    violations: pl.DataFrame
    """One row for each excluded candidate and the rule that it breaks."""
    settings: Settings = field(repr=False)
    inputs: Sequence[File] = field(repr=False)
    details: pl.DataFrame = field(repr=False)
    residual_bins: pl.DataFrame = field(default_factory=BINS.to_frame, repr=False)
