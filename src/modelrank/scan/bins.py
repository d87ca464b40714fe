"""Small aggregates of each chosen candidate's rows, from which the report draws its charts."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from modelrank.core.result import BINS
from modelrank.core.roles import FIT_ROLES
from modelrank.read.formats.table import Handles
from modelrank.scan.batches import read_batches
from modelrank.scan.census import Census
from modelrank.scan.plan import Task, scan
from modelrank.scan.runs import Floats, Ints, per_row, spanned, starts_of
from modelrank.scan.scoring import with_errors
from modelrank.scan.workers import Workers

_GRID = {"fitted": 24, "residual": 16}
_BANDS = 10
_ROW_BYTES = 100


@dataclass(frozen=True)
class _Runs:
    """The rows of a batch that have a weight above 0. Batches stay apart, so that no step copies a whole candidate."""

    members: Ints
    lengths: Ints
    values: dict[str, Floats]

    def of_groups(self, values: np.ndarray) -> np.ndarray:
        return per_row(values[self.members], self.lengths)

    def rates(self) -> np.ndarray:
        """In single precision, so that float noise parts no equal predictions."""
        with np.errstate(over="ignore"):
            return (self.values["fitted"] / self.values["exposure"]).astype(np.float32)


def winners_bins(census: Census, groups: pl.DataFrame, workers: Workers) -> dict[str, pl.DataFrame]:
    """Counts on a grid of fitted value by residual, and actual against expected by band of prediction."""
    if groups.is_empty():
        return {}
    found = scan("Binning residuals", _aggregates, census, groups.select("group"), workers, _ROW_BYTES)
    found = groups.select("segment", "group").join(found, on="group")
    return {
        name: found.select(*schema).cast(pl.Schema(schema)).drop_nulls().sort(pl.all()) for name, schema in BINS.items()
    }


def _aggregates(task: Task) -> pl.DataFrame:
    batches = list(_counted_rows(task))
    return pl.concat([_grid(batches, task.groups), _bands(batches, task.groups)], how="diagonal_relaxed")


def _counted_rows(task: Task) -> Iterator[_Runs]:
    with Handles() as handles:
        for visit in task.visits:
            for batch in read_batches(visit, [*FIT_ROLES, "sample_weight", "exposure"], handles):
                y = batch.measured("y").values
                rows = with_errors(pl.DataFrame({**batch.fit, "y": y, "given_y": y}))
                values = {"fitted": rows["fitted"].to_numpy(), "residual": rows["error"].to_numpy()}
                values |= {role: batch.measured(role).values for role in ("sample_weight", "exposure")}
                counts = values["sample_weight"] > 0
                if counts.all():
                    yield _Runs(batch.members, batch.lengths, values)
                elif counts.any():
                    lengths = np.add.reduceat(counts, starts_of(batch.lengths), dtype=np.int64)
                    kept = {name: column[counts] for name, column in values.items()}
                    yield _Runs(batch.members[lengths > 0], lengths[lengths > 0], kept)


def _grid(batches: list[_Runs], groups: Ints) -> pl.DataFrame:
    scales, shape = _scales(batches, len(groups)), (len(groups), *_GRID.values())
    counted = []
    for runs in batches:
        cells = runs.of_groups(np.arange(len(groups)))
        for axis, (start, width) in scales.items():
            places = (runs.values[axis] - runs.of_groups(start)) / runs.of_groups(width)
            cells = cells * _GRID[axis] + places.clip(0, _GRID[axis] - 1).astype(np.int64)
        counted.append(pl.Series("cell", cells).value_counts(name="n_rows"))
    counts = pl.concat(counted).group_by("cell").sum()
    members, *bins = np.unravel_index(counts["cell"].to_numpy(), shape)
    edges = {
        f"{axis}_{edge}": start[members] + (place + step) * width[members]
        for (axis, (start, width)), place in zip(scales.items(), bins, strict=True)
        for step, edge in enumerate(("low", "high"))
    }
    return pl.DataFrame({"group": groups[members], "n_rows": counts["n_rows"], **edges})


def _scales(batches: list[_Runs], n_groups: int) -> dict[str, tuple[Floats, Floats]]:
    """For each axis, where each group's first bin starts, and how wide its bins are."""
    lows, highs = ({axis: np.full(n_groups, bound) for axis in _GRID} for bound in (np.inf, -np.inf))
    for runs in batches:
        for axis in _GRID:
            for extreme, found in ((np.minimum, lows), (np.maximum, highs)):
                extreme.at(found[axis], runs.members, extreme.reduceat(runs.values[axis], starts_of(runs.lengths)))
    spans = {axis: highs[axis] - lows[axis] for axis in _GRID}
    # One value but for float noise, such as a mean-only model's, lies in the middle of one narrow bin.
    least = (1e-3 * np.maximum(*spans.values())).clip(1e-300)
    scales = {}
    for axis, n_bins in _GRID.items():
        width = np.maximum(spans[axis] * (1 + 1e-9), least) / n_bins
        scales[axis] = (highs[axis] + lows[axis] - width * (n_bins + (spans[axis] < 0.01 * least))) / 2, width
    return scales


def _bands(batches: list[_Runs], groups: Ints) -> pl.DataFrame:
    """Tenths of the rows, by their prediction for a unit of exposure. Equal predictions stay together."""
    tops, totals = _band_tops(batches, len(groups)), np.zeros((5, len(groups), _BANDS))
    for runs in batches:
        rates, bands = runs.rates(), np.zeros(runs.lengths.sum(), dtype=np.uint8)
        for top in tops:
            bands += rates > runs.of_groups(top)
        keys = per_row(_BANDS * np.arange(len(runs.members)), runs.lengths) + bands
        weight, fitted, residual, exposure = (runs.values[name] for name in ("sample_weight", *_GRID, "exposure"))
        terms = (None, weight * exposure, weight * fitted, weight * (fitted + residual), (weight * residual) ** 2)
        for total, term in zip(totals, terms, strict=True):
            np.add.at(total, runs.members, np.bincount(keys, term, _BANDS * len(runs.members)).reshape(-1, _BANDS))
    members, band = np.nonzero(totals[0])
    n_rows, weight, expected, actual, squares = totals[:, members, band]
    means = {"expected": expected / weight, "actual": actual / weight, "standard_error": np.sqrt(squares) / weight}
    return pl.DataFrame(
        {"group": groups[members], "band": band, "n_rows": n_rows.astype(np.int64), "weight": weight, **means}
    )


def _band_tops(batches: list[_Runs], n_groups: int) -> np.ndarray:
    """The highest rate of each band but the last, for each group."""
    members, lengths = (np.concatenate([getattr(runs, name) for runs in batches]) for name in ("members", "lengths"))
    order, sizes = members.argsort(kind="stable"), np.bincount(members, lengths, n_groups).astype(np.int64)
    rates = np.concatenate([runs.rates() for runs in batches])[spanned(starts_of(lengths)[order], lengths[order])]
    for own in np.split(rates, starts_of(sizes)[1:]):
        own.sort()
    return np.asarray(rates[starts_of(sizes) - 1 - (-np.arange(1, _BANDS)[:, None] * sizes // _BANDS)])
