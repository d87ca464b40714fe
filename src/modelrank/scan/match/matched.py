"""Reads the rows of a task's members, and sets each beside the row of its reference that has the same id."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from modelrank.core.positions import Floats, Mask, Positions, Stretches, as_rows, per_row
from modelrank.read.formats.table import Handles
from modelrank.scan.match.index import NOT_FOUND, has_key
from modelrank.scan.match.reference import References
from modelrank.scan.plan.batches import Batch, read_batches
from modelrank.scan.plan.tasks import Task

_OWN_FIELDS = ["fitted", "residual", "leverage"]


@dataclass(frozen=True)
class Matched:
    batch: Batch
    frame: pl.DataFrame
    """The reference's values and the batch's own. What is proven equal and valid has no `own_` column."""
    positions: Positions
    """Where the rows are in the references. Any valid position for a row that its reference lacks."""
    is_matched: Mask | None
    """None if the references have them all."""

    @property
    def is_in_order(self) -> bool:
        """Whether each group's n-th row is its reference's n-th row."""
        return isinstance(self.positions, Stretches)


def matched_batches(
    task: Task, references: References, handles: Handles, *, with_ids: bool = False, slices_of: Mask | None = None
) -> Iterator[Matched]:
    """Ids and shared values that are known to be the reference's are not decoded, unless `with_ids` asks for them.

    The columns of the slices are decoded only in pieces that hold rows of the members that `slices_of` marks.
    """
    for wanted in task.members.pieces:
        is_copy = not with_ids and references.is_copied_by(wanted)
        fields = _OWN_FIELDS if is_copy else [*_OWN_FIELDS, *references.shared_fields]
        if slices_of is not None and slices_of[wanted.members].any():
            fields = [*fields, *wanted.piece.binding.slice_types]
        for batch in read_batches(wanted, fields, handles, task.tuning):
            positions, is_matched = _find(batch, task, references, is_copy)
            shared = references.values_at(positions)
            columns = {**shared, **_fit_columns(batch, task, shared["y"])}
            columns |= _values_to_compare(batch, references, positions, shared, is_copy)
            if is_matched is not None:
                columns |= {"is_matched": is_matched, "has_id": has_key(batch.keys)}
            elif any(name.startswith("own_") for name in columns):
                columns["is_matched"] = np.ones(batch.n_rows, dtype=bool)
            yield Matched(batch, pl.DataFrame(columns), positions, is_matched)


def _find(batch: Batch, task: Task, references: References, is_copy: bool) -> tuple[Positions, Mask | None]:
    """The positions of the rows, and which were found. The reference's own order is tried before any lookup."""
    own_references = task.reference_of[batch.members]
    starts = references.starts[own_references]
    sizes = references.sizes[own_references]
    may_be_in_order = task.tuning.fast_paths and (batch.offsets + batch.lengths <= sizes).all()
    in_order = Stretches(starts + batch.offsets, batch.lengths)
    if may_be_in_order and (is_copy or references.keys.are_at(batch, in_order)):
        return in_order, None
    positions = references.keys.find(batch.keys, per_row(starts, batch.lengths), per_row(starts + sizes, batch.lengths))
    is_matched = positions != NOT_FOUND
    if is_matched.all():
        return positions, None
    return np.where(is_matched, positions, 0), is_matched


def _fit_columns(batch: Batch, task: Task, y: Floats) -> dict[str, object]:
    """`fitted`, `residual` and `leverage` as stored, and `given_y` where all three values are."""
    columns: dict[str, object] = {role: column for role, column in batch.fit.items() if role != "y"}
    if len(columns) == 2 and batch.binding.has("y"):
        columns["given_y"] = batch.fit.get("y", y)
    if batch.binding.has("leverage"):
        columns["leverage"] = batch.column("leverage")
    elif "leverage" in task.roles:
        columns["leverage"] = pl.Series(dtype=pl.Float64).clear(batch.n_rows)
    return columns


def _values_to_compare(
    batch: Batch, references: References, positions: Positions, shared: dict[str, Floats], is_copy: bool
) -> dict[str, object]:
    """The batch's own shared values, where they are not simply equal to valid ones of the reference."""
    columns: dict[str, object] = {}
    for role, held in references.held.items():
        is_rebuilt = role == "y" and not batch.binding.has("y")
        if is_copy and not is_rebuilt:
            continue
        measured = batch.measured(role)
        if not (references.is_sound and np.array_equal(measured.values, shared[role])):
            columns[f"own_{role}"] = measured.values
            columns[f"{role}_slack"] = np.maximum(held.slack(as_rows(positions)), measured.slack())
        if measured.rebuilt_from is not None:
            columns["rebuilt_from"] = measured.rebuilt_from
    if references.clusters is not None and not is_copy:
        columns["cluster"] = references.clusters[as_rows(positions)]
        columns["own_cluster"] = batch.column("cluster")
    return columns
