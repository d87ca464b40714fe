"""Reads the labels of all pieces: each distinct set of labels, and the stretches of rows that have it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from modelrank.core import limits
from modelrank.core.labels import joined_ids
from modelrank.core.positions import starts_of
from modelrank.core.roles import MODEL_ROLES, role_of
from modelrank.core.tuning import Tuning
from modelrank.core.workers import Workers
from modelrank.read.binding import BoundPiece
from modelrank.read.catalog.stretches import Labelled, labelled_pieces
from modelrank.read.ids.convert import as_fact, as_text
from modelrank.read.ids.labels import label_texts

_TASK_ROWS = 8_000_000
_TASK_PIECES = 256
_SAMPLED_PIECES = 32
_N_SPLITS = 3
_MOST_LABELS = _N_SPLITS * limits.CANDIDATES.most


@dataclass(frozen=True)
class Census:
    labels: pl.DataFrame
    """As text, with a column for each field that some table has."""
    stretches: pl.DataFrame
    """`piece`, `start`, `length`, and the row of `labels` as `label`."""
    is_interleaved: list[bool]
    """For each piece, whether its rows must be reordered to make its stretches."""
    label_texts: pl.DataFrame


@dataclass(frozen=True)
class _Task:
    pieces: Sequence[BoundPiece]
    tuning: Tuning


def take_census(pieces: Sequence[BoundPiece], workers: Workers) -> Census:
    _refuse_scattered_rows(pieces, workers)
    tasks = [_Task(share, workers.tuning) for share in shared_out(pieces)]
    answers = workers.map("Finding candidates", _census_of, tasks)
    return _as_one(list(_within_limits(answers, workers.tuning.stretches)))


def shared_out(pieces: Sequence[BoundPiece]) -> list[Sequence[BoundPiece]]:
    """Consecutive pieces for each task: about eight shares, unless those would be very small or large."""
    an_eighth = sum(piece.n_rows for piece in pieces) // 8
    most_rows = int(np.clip(an_eighth, _TASK_ROWS // 16, _TASK_ROWS))
    shares: list[list[BoundPiece]] = [[]]
    n_rows = 0
    for piece in pieces:
        is_full = n_rows >= most_rows or len(shares[-1]) >= _TASK_PIECES
        if is_full and piece.loaded is not shares[-1][-1].loaded:
            shares.append([])
            n_rows = 0
        shares[-1].append(piece)
        n_rows += piece.n_rows
    return list(shares)


def numbered(frame: pl.DataFrame) -> pl.Series:
    """0, 1, 2, ... for the distinct rows, in the order in which they first appear."""
    first_row = pl.col("row").min().over(frame.columns)
    return frame.with_row_index("row").select(first_row.rank("dense") - 1).to_series()


def _refuse_scattered_rows(pieces: Sequence[BoundPiece], workers: Workers) -> None:
    """To count up to the limit on stretches takes minutes and gigabytes, so a sample of the pieces comes first."""
    n_rows = sum(piece.n_rows for piece in pieces)
    if n_rows <= workers.tuning.stretches.most:
        return
    places = np.unique(np.linspace(0, len(pieces) - 1, _SAMPLED_PIECES).astype(int))
    sample = [_Task([pieces[place]], workers.tuning) for place in places]
    n_stretches = sum(workers.map("Sampling labels", _count_stretches, sample))
    n_sampled_rows = sum(task.pieces[0].n_rows for task in sample)
    workers.tuning.stretches.enforce(n_stretches * n_rows // n_sampled_rows)


def _count_stretches(task: _Task) -> int:
    return sum(len(labelled.lengths) for labelled in labelled_pieces(task.pieces, task.tuning))


def _census_of(task: _Task) -> Census:
    labels = []
    texts: list[pl.DataFrame] = []
    stretches = []
    is_interleaved = []
    for number, labelled in enumerate(labelled_pieces(task.pieces, task.tuning)):
        piece = task.pieces[number]
        limits.CANDIDATES.enforce(len(labelled.lengths) // _N_SPLITS, piece.binding.table)
        labels.append(_as_text(labelled, piece.binding.candidate))
        texts += _texts_of(labels[-1], labelled, piece)
        places = {"piece": number, "start": starts_of(labelled.lengths), "length": labelled.lengths}
        stretches.append(pl.DataFrame(places).cast(pl.UInt32))
        is_interleaved.append(labelled.is_interleaved)
    of_stretches = pl.concat(labels, how="diagonal", rechunk=True).drop("origin")
    if of_stretches.height > _MOST_LABELS:  # refuse a label that varies by row before numbering it
        limits.CANDIDATES.enforce(of_stretches.hash_rows().n_unique() // _N_SPLITS)
    label = numbered(of_stretches)
    return Census(
        _copied(of_stretches.filter(label.is_first_distinct())),
        pl.concat(stretches).with_columns(label=label.cast(pl.UInt32)),
        is_interleaved,
        _copied(pl.concat(texts, how="vertical").unique()),
    )


def _as_text(labelled: Labelled, candidate: str | None) -> pl.DataFrame:
    """A row for each stretch."""
    columns: dict[str, object] = {"has_split": "split" in labelled.labels}
    for field, values in labelled.labels.items():
        columns[field] = as_fact(values) if field in MODEL_ROLES else as_text(values)
    if candidate is not None:
        columns["model_id:0"] = candidate
    return pl.DataFrame(columns)


def _texts_of(labels: pl.DataFrame, labelled: Labelled, piece: BoundPiece) -> Iterator[pl.DataFrame]:
    ids = joined_ids(labels.select(field for field in labels.columns if role_of(field) == "model_id"))
    yield label_texts("model_id", labels["origin"], ids, pl.String())
    for field, values in labelled.labels.items():
        if role_of(field) == "by":
            is_stored = piece.binding.columns[field] in piece.loaded.stored_columns
            yield label_texts(field, labels["origin"], labels[field], values.dtype if is_stored else None)


def _copied(text: pl.DataFrame) -> pl.DataFrame:
    """Text still points into the decoder's buffers, which a copy lets go."""
    return pl.DataFrame(text.to_arrow())


def _within_limits(censuses: Iterable[Census], stretches: limits.Limit) -> Iterator[Census]:
    """Refuses as soon as the counts so far pass a limit."""
    seen = []
    n_labels = 0
    n_stretches = 0
    for census in censuses:
        n_stretches += census.stretches.height
        stretches.enforce(n_stretches)
        seen.append(census.labels)
        n_labels += census.labels.height
        if n_labels > _MOST_LABELS:
            seen = [pl.concat(seen, how="diagonal").unique()]
            n_labels = seen[0].height
            limits.CANDIDATES.enforce(n_labels // _N_SPLITS)
        yield census


def _as_one(censuses: Sequence[Census]) -> Census:
    """Each numbers its own pieces and labels from 0."""
    stretches = []
    is_interleaved: list[bool] = []
    n_labels = 0
    for census in censuses:
        stretches.append(
            census.stretches.with_columns(pl.col("piece") + len(is_interleaved), pl.col("label") + n_labels)
        )
        is_interleaved += census.is_interleaved
        n_labels += census.labels.height
    return Census(
        pl.concat([census.labels for census in censuses], how="diagonal"),
        pl.concat(stretches),
        is_interleaved,
        pl.concat([census.label_texts for census in censuses]),
    )
