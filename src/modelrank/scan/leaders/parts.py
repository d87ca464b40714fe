"""Actual against expected in *parts* of cells, such as bands or levels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from modelrank.core.positions import Floats, Ints
from modelrank.scan.leaders.side_by_side import Rows
from modelrank.stats.losses import Loss


@dataclass(frozen=True)
class Parts:
    """Each sum adds a part's rows in their own order, so it does not depend on the other cells of a task."""

    rows: Rows
    of_row: Ints
    count: int
    """Some parts may have no rows. Their figures are null."""

    @cached_property
    def n_rows(self) -> Ints:
        return np.bincount(self.of_row, minlength=self.count)

    @cached_property
    def weight(self) -> Floats:
        return self.sums(self.rows.weight)

    @cached_property
    def actual(self) -> Floats:
        return self.mean_rates(self.rows.y)

    def sums(self, values: np.ndarray) -> Floats:
        return np.asarray(np.bincount(self.of_row, values, self.count), dtype=np.float64)

    def mean_rates(self, values: Floats) -> Floats:
        return self.sums(self.rows.weighted(values)) / self.weight

    def shared(self) -> pl.DataFrame:
        """What is the same for every candidate."""
        return pl.DataFrame({"n_rows": self.n_rows, "weight": self.weight, "actual": self.actual})

    def against(self, fitted: Floats, loss: Loss) -> pl.DataFrame:
        own = {"expected": self.mean_rates(fitted), "std_error": self._std_error(fitted)}
        # Only a deviance is least at the mean. A quantile is right if the due share of the weight lies at or below it.
        judges_means = loss.kind.pearson is not None
        coverage = None if judges_means else self.sums(self.rows.weight * (self.rows.y <= fitted)) / self.weight
        return self.shared().with_columns(**own, coverage=pl.lit(coverage, pl.Float64)).fill_nan(None)

    def _std_error(self, fitted: Floats) -> Floats:
        """Of actual less expected, from the spread of the rows' errors about the part's own mean error."""
        errors = self.rows.y - fitted
        centred = self.mean_rates(errors)[self.of_row]
        centred *= self.rows.weight
        centred -= self.rows.weighted(errors)
        centred /= self.weight[self.of_row]
        n_free = np.where(self.n_rows > 1, self.n_rows - 1, np.nan)
        return np.sqrt(self.sums(np.square(centred, out=centred)) * self.n_rows / n_free)
