"""The result of a ranking."""

import os
from datetime import date, datetime

import polars as pl

from modelrank.core.applied import APPLIED_COLUMNS
from modelrank.core.result import Result
from modelrank.stats.standing import overall


class Selection(Result):
    """The ranked `table`, the `violations` of excluded candidates, and the means to publish them."""

    def __str__(self) -> str:
        """The verdict and the short table, as the command line prints them."""
        from modelrank.show.passages import as_text
        from modelrank.show.verdict import verdict_of

        return as_text(verdict_of(self))

    def _repr_html_(self) -> str:
        """The same for a notebook."""
        from modelrank.show.passages import as_html
        from modelrank.show.verdict import verdict_of

        return as_html(verdict_of(self))

    @property
    def winners(self) -> pl.DataFrame:
        """The selected candidate of each segment."""
        return self.table.filter("selected")

    @property
    def overall(self) -> pl.DataFrame:
        """How each model does over all segments, the least loss first."""
        return overall(self.table, self.workings)

    @property
    def lift(self) -> pl.DataFrame:
        """Actual against expected in ten bands of each leader's predictions. Empty without `diagnose`."""
        return self.diagnostic("lift")

    @property
    def double_lift(self) -> pl.DataFrame:
        """The choice against its rival, in ten bands of their ratio. Empty without `diagnose`."""
        return self.diagnostic("double_lift")

    @property
    def slices(self) -> pl.DataFrame:
        """Actual against expected at each level of the columns that `slices` names."""
        return self.diagnostic("slices")

    @property
    def predictions(self) -> pl.DataFrame:
        """The choice, applied to a job's `predictions`. Empty without them."""
        return self.applied.table if self.applied else pl.DataFrame(schema=APPLIED_COLUMNS)

    def publish(
        self,
        output_dir: str | os.PathLike[str],
        *,
        run_id: str | None = None,
        as_of: datetime | date | str | None = None,
        replace: bool = False,
    ) -> str:
        """Add this ranking to an output folder as one run, atomically. Returns the run's id."""
        from modelrank.store.publisher import publish
        from modelrank.store.request import publish_request

        request = publish_request(lambda *_: output_dir, run_id, as_of, replace)
        publish(self, request)
        return request.run_id
