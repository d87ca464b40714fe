"""All that the scan hands to the contract."""

from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True)
class Evidence:
    tallies: pl.DataFrame
    """Tallies, a row for each candidate and split."""
    by_level: pl.DataFrame
    """Tallies, a row for each fully labelled group. Without quantiles, they are the same."""
    examples: pl.DataFrame
    """For each `group` that has faulty rows, the ids of the first few."""
    rounding: pl.DataFrame | None = None
    likelihoods: pl.DataFrame | None = None
    scales: pl.DataFrame | None = None
    """The tallies of the groups that got each second look, with its sums. None if there was no suspect."""
