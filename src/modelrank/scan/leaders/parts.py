"""Actual against expected in *parts* of cells, such as bands or levels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from modelrank.core.positions import Floats, Ints
from modelrank.scan.leaders.side_by_side import Rows
from modelrank.stats.losses import SQUARED, Loss

_WITHOUT_DISPERSION = ("poisson", "binomial", "negative_binomial")


@dataclass(frozen=True)
class Parts:
    """Each sum adds a part's rows in their own order, so it does not depend on the other cells of a task."""

    rows: Rows
    of_row: Ints
    cells: Ints
    """Of each part. Some parts may have no rows, and their figures are null."""

    @property
    def count(self) -> int:
        return len(self.cells)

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
        std_error = self._std_error(fitted)
        if loss.kind.pearson and loss != SQUARED and not loss.kind.is_on_logarithms:
            std_error = np.fmax(std_error, self._std_error_of_the_family(fitted, loss, std_error))
        own = {"expected": self.mean_rates(fitted), "std_error": std_error}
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

    def _std_error_of_the_family(self, fitted: Floats, loss: Loss, observed: Floats) -> Floats:
        """What it would be if the predictions were right. A dispersion is estimated from all parts of the cell."""
        variances = self.sums(self.rows.weighted(_variance_function(fitted, loss)))
        if loss.name not in _WITHOUT_DISPERSION:
            is_known = np.isfinite(observed)
            seen = np.bincount(self.cells, np.where(is_known, np.square(observed * self.weight), 0))
            variances *= (seen / np.bincount(self.cells, np.where(is_known, variances, 0)))[self.cells]
        return np.sqrt(variances) / self.weight


def _variance_function(fitted: Floats, loss: Loss) -> Floats:
    """The Pearson term of an error of 1 is its inverse."""
    assert loss.kind.pearson
    variance = 1 / loss.kind.pearson(loss.row()._replace(error=pl.lit(1.0)))
    return pl.DataFrame({"fitted": fitted}).select(variance).to_series().to_numpy()
