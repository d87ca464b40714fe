"""The result of a ranking."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime

import polars as pl

from modelrank.read.storage import File
from modelrank.settings import Settings


@dataclass(frozen=True, eq=False)
class Selection:
    table: pl.DataFrame
    """One row for each segment and candidate, best first."""
    violations: pl.DataFrame
    """One row for each excluded candidate and the rule that it breaks."""
    settings: Settings = field(repr=False)
    inputs: Sequence[File] = field(repr=False)
    workings: pl.DataFrame = field(repr=False)
    """The table's rows with all intermediate columns. Not part of the interface."""
    residual_bins: pl.DataFrame | None = field(default=None, repr=False)

    @property
    def winners(self) -> pl.DataFrame:
        """The selected candidate of each segment."""
        return self.table.filter("selected")

    def publish(
        self,
        output_dir: str | os.PathLike[str],
        *,
        run_id: str | None = None,
        as_of: datetime | date | str | None = None,
        replace: bool = False,
    ) -> str:
        """Add this ranking to an output folder as one run, atomically. Returns the run's id."""
        from modelrank.publish.publisher import publish
        from modelrank.publish.request import publish_request

        request = publish_request(output_dir, run_id, as_of, replace)
        publish(self, request)
        return request.run_id
