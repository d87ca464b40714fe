"""Runs a pass as tasks. A task holds whole groups, so it returns final sums and nothing is merged.

A group's sums depend only on the pieces that its rows lie in, and never on which groups share its task. That is why
results repeat bit for bit for any number of workers.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields

import numpy as np
import polars as pl

from modelrank.core.ordering import in_order_of, where
from modelrank.core.positions import Floats, Ints, Mask, starts_of, starts_of_equals
from modelrank.core.tuning import Tuning
from modelrank.core.workers import Workers
from modelrank.read.binding import Binding, BoundPiece
from modelrank.read.catalog.layout import Layout
from modelrank.read.catalog.stretches import Reordering
from modelrank.scan.plan.shares import shares
from modelrank.stats.families import read_loss
from modelrank.stats.losses import Loss


@dataclass(frozen=True)
class Traits:
    """What the work needs to know of each member: the columns of `Groups` of these names."""

    is_holdout: Mask
    has_unseen_rows: Mask
    knows_unobserved: Mask
    level: Floats
    family_number: Ints
    parameter: Floats
    has_own_loss: Mask
    needs_null_score: Mask
    is_lognormal: Mask
    to_median: Floats
    given_variance: Floats
    log_variance: Floats
    place: Ints


_TRAITS = [trait.name for trait in fields(Traits)]


@dataclass(frozen=True, slots=True)
class PieceToRead:
    """A piece, and those of its stretches that a task needs."""

    piece: BoundPiece
    reordering: Reordering | None
    starts: Ints
    lengths: Ints
    members: Ints
    """Whose rows each stretch holds."""
    offsets: Ints
    """How many of that group's rows come before the stretch."""


@dataclass(frozen=True)
class GroupsToRead:
    """Some groups, and where their rows lie. A *member* is a position among these groups."""

    groups: Ints
    sizes: Ints
    pieces: list[PieceToRead]

    def __len__(self) -> int:
        return len(self.groups)


@dataclass(frozen=True)
class Task:
    members: GroupsToRead
    references: GroupsToRead
    reference_of: Ints
    """For each member, the position of its reference among `references`."""
    traits: Traits
    roles: frozenset[str]
    loss: Loss
    tuning: Tuning

    @property
    def binding(self) -> Binding:
        """For what all tables share, such as the fields of the row id."""
        return self.references.pieces[0].piece.binding


@dataclass(frozen=True)
class Pass:
    """One reading of some groups' rows."""

    title: str
    work: Callable[[Task], pl.DataFrame]
    bytes_per_row: int = 1
    """What the work keeps in memory for each row of its members."""
    keeps_cells_whole: bool = False
    n_workers: int | None = None
    """Work that adds up the members of a task plans for so many, and not for those there are. Its sums then repeat."""

    def over(self, groups: pl.DataFrame, layout: Layout, workers: Workers) -> pl.DataFrame:
        """`groups` are rows of Groups."""
        tasks = []
        needed = groups["group", "reference", *_TRAITS]
        for loss in sorted(groups["loss"].unique()):
            alike = in_order_of(where(needed, groups["loss"] == loss), ["group"])
            pairs = alike["group"].to_numpy(), alike["reference"].to_numpy()
            for share in shares(layout, *pairs, workers, self.bytes_per_row, self.keeps_cells_whole, self.n_workers):
                tasks.append(_task(layout, alike, share, read_loss(loss), workers.tuning))
        largest_reference = int(layout.n_rows[groups["reference"].to_numpy()].max())
        return pl.concat(workers.map(self.title, self.work, tasks, largest_reference), how="diagonal")


def _task(layout: Layout, groups: pl.DataFrame, share: Ints, loss: Loss, tuning: Tuning) -> Task:
    references, reference_of = np.unique(groups["reference"].to_numpy()[share], return_inverse=True)
    return Task(
        members=_to_read(layout, groups["group"].to_numpy()[share]),
        references=_to_read(layout, references),
        reference_of=reference_of,
        traits=Traits(*(column.to_numpy() for column in groups[_TRAITS][share])),
        roles=layout.roles,
        loss=loss,
        tuning=tuning,
    )


def _to_read(layout: Layout, groups: Ints) -> GroupsToRead:
    """The layout lists stretches group by group, and a task reads them piece by piece."""
    stretches = layout.stretches_of(groups).cast(pl.Int64)
    pieces, starts, lengths = (column.to_numpy() for column in stretches["piece", "start", "length"])
    sizes = layout.n_rows[groups]
    members = np.repeat(np.arange(len(groups)), layout.n_stretches[groups])
    offsets = starts_of(lengths) - starts_of(sizes)[members]
    as_stored = np.lexsort((starts, pieces))
    to_read = []
    for in_piece in np.split(as_stored, starts_of_equals(pieces[as_stored])[1:]):
        number = pieces[in_piece[0]]
        to_read.append(
            PieceToRead(
                layout.pieces[number],
                layout.reorderings[number],
                starts[in_piece],
                lengths[in_piece],
                members[in_piece],
                offsets[in_piece],
            )
        )
    return GroupsToRead(groups, sizes, to_read)
