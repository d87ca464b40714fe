"""Cuts a pass into tasks. A task holds whole groups, so it returns final sums and nothing is merged.

A group's sums depend only on the pieces that its rows lie in, never on the cuts. That is why results
repeat bit for bit for any number of workers.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from modelrank.read.binding import BoundPiece
from modelrank.scan.census import Census
from modelrank.scan.runs import Ints, as_array, spanned, starts_of
from modelrank.scan.workers import Workers
from modelrank.stats.losses import Loss

_HELD_ROW_BYTES = 40


@dataclass(frozen=True, slots=True)
class Visit:
    """The stretches of one piece that a task needs."""

    piece: BoundPiece
    interleaved: bool
    starts: Ints
    lengths: Ints
    members: Ints
    """Whose rows each stretch holds, as a position among the task's groups or references."""
    offsets: Ints
    """How many of that group's rows come before the stretch."""


@dataclass(frozen=True)
class Task:
    groups: Ints
    sizes: Ints
    visits: list[Visit]
    traits: dict[str, np.ndarray]
    """What the work needs to know of each group."""
    reference_of: Ints
    """For each group, which of the task's references it is compared with."""
    reference_visits: list[Visit]
    reference_sizes: Ints
    roles: frozenset[str]
    loss: Loss


def scan(
    step: str,
    work: Callable[[Task], pl.DataFrame],
    census: Census,
    pairs: pl.DataFrame,
    workers: Workers,
    bytes_per_row: int = 1,
) -> pl.DataFrame:
    """Apply `work` to every `group` of `pairs`, which also names the group that is its `reference`, if it needs one."""
    pairs, tuning = pairs.sort("group"), census.pieces[0].tuning
    groups, n_rows = pairs["group"].to_numpy(), census.groups["n_rows"].to_numpy()
    has_references = "reference" in pairs.columns
    references = pairs["reference"].to_numpy() if has_references else np.full(len(groups), n_rows.argmin())
    costs, largest = n_rows[groups], int(n_rows[references].max())

    def cut(order: Ints, reference_rows: int) -> list[Ints]:
        target = max(tuning.usual_task, tuning.rows_per_reference_row * reference_rows)
        held = n_rows[references[order]] * pl.Series(references[order]).is_first_distinct().to_numpy()
        loads = bytes_per_row * costs[order] + _HELD_ROW_BYTES * held
        most = max(tuning.task_bytes, largest * (tuning.rows_per_reference_row + _HELD_ROW_BYTES))
        cuts = _even_cuts(census, groups[order], costs[order], target, workers.count(largest))
        return np.split(order, _bounded(cuts, loads, most))

    # Segment by segment, a task needs few references. That fails where each file holds all segments mixed.
    shares = cut(np.argsort(references, kind="stable"), largest)
    if (references[1:] < references[:-1]).any():
        as_stored = cut(np.arange(len(groups)), int(n_rows[np.unique(references)].sum()))
        shares = min(shares, as_stored, key=lambda plan: _rows_read(census, groups, references, plan, costs))
    tasks = [_task(census, groups[share], references[share]) for share in shares]
    return pl.concat(workers.map(step, work, tasks, largest), how="diagonal")


def _task(census: Census, groups: Ints, references: Ints) -> Task:
    distinct, reference_of = np.unique(references, return_inverse=True)
    n_rows, traits = census.groups["n_rows"].to_numpy(), {each.name: each[groups].to_numpy() for each in census.traits}
    held = (reference_of, _visits(census, distinct), n_rows[distinct])
    return Task(groups, n_rows[groups], _visits(census, groups), traits, *held, census.roles, census.loss)


def _stretches(census: Census, groups: Ints) -> tuple[pl.DataFrame, Ints]:
    first = census.first_stretch[groups]
    counts = census.first_stretch[groups + 1] - first
    rows = spanned(first, counts)
    return census.stretches[rows] if isinstance(rows, slice) else census.stretches[as_array(rows)], counts


def _piece_rows(census: Census) -> Ints:
    return np.array([piece.n_rows for piece in census.pieces])


def _even_cuts(census: Census, groups: Ints, costs: Ints, target: int, n_workers: int) -> list[int]:
    """Where to cut the groups into tasks of about `target` rows, and few pieces are needed on both sides."""
    before = np.append(0, np.cumsum(costs))
    total = int(before[-1])
    n_tasks = min(-(-total // (target * n_workers)) * n_workers, total // census.pieces[0].tuning.smallest_task)
    if n_tasks < 2:
        return []
    size = total / n_tasks
    stretches, counts = _stretches(census, groups)
    spans = (
        stretches.select("piece", position=pl.Series(np.repeat(np.arange(len(groups), dtype=np.int32), counts)))
        .group_by("piece")
        .agg(first=pl.col("position").min(), last=pl.col("position").max())
    )
    read_twice = np.zeros(len(groups) + 1, dtype=np.int64)
    piece_rows = _piece_rows(census)[spans["piece"].to_numpy()]
    np.add.at(read_twice, spans["first"].to_numpy() + 1, piece_rows)
    np.subtract.at(read_twice, spans["last"].to_numpy() + 1, piece_rows)
    cheap = np.flatnonzero(np.cumsum(read_twice) <= size / 4)
    wanted = np.arange(size, total - size / 2, size)
    return [int(cut) for cut in cheap[np.searchsorted(before[cheap], wanted).clip(max=len(cheap) - 1)]]


def _bounded(cuts: list[int], loads: Ints, most: int) -> list[int]:
    """Adds cuts that bound the memory of a task. Fully interleaved candidates have no others."""
    before, bounded = np.append(0, np.cumsum(loads)), set(cuts)
    for low, high in pairwise(np.unique([0, *cuts, len(loads)])):
        bounded.update(np.searchsorted(before, np.arange(before[low] + most, before[high], most)).tolist())
    return sorted(bounded - {0, len(loads)})


def _rows_read(census: Census, groups: Ints, references: Ints, shares: list[Ints], costs: Ints) -> int:
    """A plan's cost: all rows that it decodes, and its longest task once more, since the others wait for that."""
    piece_rows = _piece_rows(census)
    needed = (own for share in shares for own in (groups[share], np.unique(references[share])))
    decoded = sum(int(piece_rows[_stretches(census, own)[0]["piece"].unique().to_numpy()].sum()) for own in needed)
    return decoded + max(int(costs[share].sum()) for share in shares)


def _visits(census: Census, groups: Ints) -> list[Visit]:
    stretches, counts = _stretches(census, groups)
    pieces, starts, lengths = (stretches[name].to_numpy().astype(np.int64) for name in ("piece", "start", "length"))
    members = np.repeat(np.arange(len(groups)), counts)
    offsets = starts_of(lengths)
    offsets -= offsets[starts_of(counts)][members]
    order = np.lexsort((starts, pieces))
    pieces, *columns = (column[order] for column in (pieces, starts, lengths, members, offsets))
    bounds = [0, *(np.flatnonzero(np.diff(pieces)) + 1), len(pieces)]
    return [
        Visit(census.pieces[pieces[low]], bool(census.interleaved[pieces[low]]), *(c[low:high] for c in columns))
        for low, high in pairwise(bounds)
    ]
