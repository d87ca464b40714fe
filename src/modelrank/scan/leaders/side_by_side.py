"""Lays the rows of each segment's *leaders*, the few candidates that a review looks at, side by side."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from modelrank.core.positions import Floats, Ints, Mask, as_array, as_rows, counts_in, starts_of
from modelrank.read.formats.table import Handles
from modelrank.scan.match.matched import Matched, matched_batches
from modelrank.scan.match.reference import References
from modelrank.scan.plan.tasks import Task
from modelrank.scan.reduce.predictions import with_predictions
from modelrank.stats.losses import Loss

NO_GROUP = -1


@dataclass(frozen=True)
class Rows:
    """What the candidates share on the rows that have weight, cell after cell."""

    sizes: Ints
    """The number of rows of each cell."""
    y: Floats
    sample_weight: Floats | None
    exposure: Floats | None

    @cached_property
    def starts(self) -> Ints:
        return starts_of(self.sizes)

    @cached_property
    def weight(self) -> Floats:
        """w times the exposure."""
        return self.weighted(np.broadcast_to(1.0, len(self.y)) if self.exposure is None else self.exposure)

    @property
    def weigh_alike(self) -> bool:
        return self.sample_weight is None and self.exposure is None

    def weighted(self, values: Floats) -> Floats:
        return values if self.sample_weight is None else values * self.sample_weight

    def rates(self, values: Floats) -> Floats:
        return values if self.exposure is None else values / self.exposure

    def per_row(self, of_cells: np.ndarray) -> np.ndarray:
        return np.broadcast_to(of_cells, len(self.y)) if len(of_cells) == 1 else np.repeat(of_cells, self.sizes)

    def sums(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, self.starts)

    def least(self, values: Floats) -> Floats:
        return np.minimum.reduceat(values, self.starts)

    def most(self, values: Floats) -> Floats:
        return np.maximum.reduceat(values, self.starts)


@dataclass(frozen=True)
class Place:
    """The first leader of each cell, or the second, and so on."""

    groups: Ints
    """For each cell. NO_GROUP where it has fewer leaders."""
    fitted: Floats
    """0 in those cells. Of a lognormal fit, the mean."""
    judged: Floats
    """What the loss judges, which is a lognormal fit's median if the loss is on logarithms."""


@dataclass(frozen=True)
class SideBySide:
    """The leaders of some whole segments, which have one loss."""

    rows: Rows
    places: list[Place]
    slices: pl.DataFrame
    """The fields of the slices, as the first leader of each cell has them."""
    loss: Loss


def side_by_side(task: Task) -> SideBySide:
    place_of = task.traits.place
    is_first = place_of == 0
    with Handles() as handles:
        references = References(task, handles)
        fitted = np.zeros((place_of.max() + 1, references.sizes.sum()))
        judged = np.zeros_like(fitted) if task.loss.kind.is_on_logarithms else fitted
        slices = []
        for matched in matched_batches(task, references, handles, slices_of=is_first):
            predictions = with_predictions(matched.frame, matched.batch, task)
            _fill(fitted, predictions["fitted"], matched, place_of)
            if judged is not fitted:
                _fill(judged, predictions.get_column("median", default=predictions["fitted"]), matched, place_of)
            if matched.batch.slice_fields:
                slices.append(_slices_of(matched, is_first))
    groups = np.full((len(fitted), len(references.sizes)), NO_GROUP)
    groups[place_of, task.reference_of] = task.members.groups
    has_weight = references.has_weight
    kept = slice(None) if has_weight is None else np.flatnonzero(has_weight)
    shared = {role: held.values[kept] for role, held in references.held.items()}
    rows = Rows(
        sizes=references.sizes if has_weight is None else counts_in(has_weight, references.sizes),
        y=shared["y"],
        sample_weight=shared.get("sample_weight"),
        exposure=shared.get("exposure"),
    )
    places = []
    for place, own_groups in enumerate(groups):
        own_fitted = fitted[place, kept]
        places.append(Place(own_groups, own_fitted, own_fitted if judged is fitted else judged[place, kept]))
    in_order = _by_position(pl.concat(slices))[kept] if slices else pl.DataFrame()
    return SideBySide(rows, places, in_order, task.loss)


def _fill(by_place: Floats, values: pl.Series, matched: Matched, place_of: Ints) -> None:
    places = np.unique(place_of[matched.batch.members])
    if len(places) == 1:
        by_place[places[0], as_rows(matched.positions)] = values.to_numpy()
    else:
        by_place[matched.batch.per_row(place_of), as_array(matched.positions)] = values.to_numpy()


def _slices_of(matched: Matched, is_first: Mask) -> pl.DataFrame:
    batch = matched.batch
    columns = {field: batch.column(field) for field in batch.slice_fields}
    return pl.DataFrame({**columns, "position": as_array(matched.positions)}).filter(batch.column_of(is_first))


def _by_position(frame: pl.DataFrame) -> pl.DataFrame:
    positions = frame["position"]
    return (frame if positions.is_sorted() else frame.sort("position")).drop("position")
