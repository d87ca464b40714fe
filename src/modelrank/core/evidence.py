"""All that the scan hands to the contract."""

from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True)
class Evidence:
    tallies: pl.DataFrame
    """Tallies, by candidate: a row for each fully labelled group."""
    examples: pl.DataFrame
    """For each `group` that has faulty rows, the ids of the first few."""
    rounding: pl.DataFrame | None = None
    likelihoods: pl.DataFrame | None = None
    scales: pl.DataFrame | None = None
    """The tallies of the groups that got each second look, with its sums. None if there was no suspect."""
