"""Reads the labels of all pieces: each distinct set of labels, and the stretches of rows that have it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import polars as pl

from modelrank.core import limits
from modelrank.core.labels import joined_ids
from modelrank.core.positions import Ints, starts_of
from modelrank.core.roles import MODEL_ROLES, role_of
from modelrank.core.tuning import Tuning
from modelrank.core.workers import Workers
from modelrank.read.binding import BoundPiece
from modelrank.read.catalog.stretches import Labelled, Reordering, labelled_pieces
from modelrank.read.formats.table import Handles
from modelrank.read.ids.alike import numbered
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
    reorderings: list[Reordering | None]
    """For each piece."""
    label_texts: pl.DataFrame


@dataclass(frozen=True)
class _Task:
    pieces: Sequence[BoundPiece]
    tuning: Tuning


def take_census(pieces: Sequence[BoundPiece], workers: Workers) -> Census:
    _refuse_many_wide_candidates(pieces, workers)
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


def _refuse_many_wide_candidates(pieces: Sequence[BoundPiece], workers: Workers) -> None:
    """The census repeats a wide table's labels for each of its columns, so its segments are counted first."""
    wide = [piece for piece in pieces if piece.binding.candidate is not None and piece.binding.has("by:0")]
    if sum(piece.n_rows for piece in wide) <= limits.CANDIDATES.most:
        return
    by_columns = defaultdict(list)
    for _, group in groupby(wide, lambda piece: id(piece.loaded)):
        columns = list(group)
        by_columns[frozenset(piece.binding.candidate for piece in columns)].append(columns[0])
    for candidates, stored in by_columns.items():
        segments = pl.Series(dtype=pl.UInt64)
        for found in workers.map("Counting segments", _segment_hashes, shared_out(stored)):
            segments = segments.append(found).unique()
            limits.CANDIDATES.enforce(len(segments) * len(candidates))


def _segment_hashes(pieces: Sequence[BoundPiece]) -> pl.Series:
    hashes = []
    with Handles() as handles:
        for piece in pieces:
            columns = piece.read([field for field in piece.binding.labels if role_of(field) == "by"], handles)
            starts = np.concatenate([column.starts() for column in columns.values()])
            segments = pl.DataFrame({field: as_text(column.at(starts)) for field, column in columns.items()})
            hashes.append(segments.hash_rows().unique())
    return pl.concat(hashes).unique()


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
    labelled = []
    n_stretches = 0
    n_before_counting = limits.CANDIDATES.most
    for piece, found in zip(task.pieces, labelled_pieces(task.pieces, task.tuning), strict=True):
        limits.CANDIDATES.enforce(len(found.lengths) // _N_SPLITS, piece.binding.table)
        labelled.append(found)
        n_stretches += len(found.lengths)
        if n_stretches > n_before_counting:
            hashes = map(_candidate_hashes, task.pieces, labelled)
            limits.CANDIDATES.enforce(pl.concat(hashes).n_unique())
            n_before_counting *= 2
    labels = []
    texts: list[pl.DataFrame] = []
    for fields, alike in groupby(zip(task.pieces, labelled, strict=True), lambda pair: _stored_fields(*pair)):
        labels.append(_as_text(list(alike)))
        texts += _texts_of(labels[-1], fields)
    of_stretches = pl.concat(labels, how="diagonal", rechunk=True).drop("table")
    distinct, label = _distinct_rows(of_stretches)
    return Census(
        _copied(distinct),
        _stretches([each.lengths for each in labelled]).with_columns(label=label).cast(pl.UInt32),
        [each.reordering for each in labelled],
        _copied(pl.concat(texts, how="vertical")),
    )


def _candidate_hashes(piece: BoundPiece, labelled: Labelled) -> pl.Series:
    """They take far less memory than the labels do once they are spelled out together."""
    ids = {field: as_text(values) for field, values in labelled.labels.items() if role_of(field) in ("by", "model_id")}
    return pl.DataFrame({**ids, "column": piece.binding.candidate or ""}).hash_rows()


def _stored_fields(piece: BoundPiece, labelled: Labelled) -> dict[str, tuple[pl.DataType, bool]]:
    """The type of each label, and whether it is stored. Pieces that are alike in these are spelled at once."""
    return {
        field: (values.dtype, piece.binding.columns[field] in piece.loaded.stored_columns)
        for field, values in labelled.labels.items()
    }


def _as_text(alike: list[tuple[BoundPiece, Labelled]]) -> pl.DataFrame:
    """A row for each stretch."""
    first_piece, first = alike[0]
    columns: dict[str, object] = {"has_split": "split" in first.labels}
    for field in first.labels:
        values = pl.concat([labelled.labels[field] for _, labelled in alike], rechunk=True)
        columns[field] = as_fact(values) if field in MODEL_ROLES else as_text(values)
    if first_piece.binding.candidate is not None:
        candidates = pl.Series([piece.binding.candidate for piece, _ in alike])
        of_stretch = np.repeat(np.arange(len(alike)), [len(each.lengths) for _, each in alike])
        columns["model_id:0"] = candidates[of_stretch]
        if first_piece.binding.level is not None:
            columns["quantile"] = pl.Series([str(piece.binding.level) for piece, _ in alike])[of_stretch]
    return pl.DataFrame(columns)


def _texts_of(labels: pl.DataFrame, fields: Mapping[str, tuple[pl.DataType, bool]]) -> Iterator[pl.DataFrame]:
    ids = joined_ids(labels.select(field for field in labels.columns if role_of(field) == "model_id"))
    yield label_texts("model_id", labels["table"], ids, pl.String())
    for field, (dtype, is_stored) in fields.items():
        if role_of(field) == "by":
            yield label_texts(field, labels["table"], labels[field], dtype if is_stored else None)


def _stretches(lengths_by_piece: Sequence[Ints]) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "piece": np.repeat(np.arange(len(lengths_by_piece)), [len(each) for each in lengths_by_piece]),
            "start": np.concatenate([starts_of(each) for each in lengths_by_piece]),
            "length": np.concatenate(lengths_by_piece),
        }
    )


def _distinct_rows(labels: pl.DataFrame) -> tuple[pl.DataFrame, pl.Series]:
    """The distinct rows, and which of them each row is."""
    if labels.height > _MOST_LABELS:  # refuse a label that varies by row before numbering it
        limits.CANDIDATES.enforce(labels.hash_rows().n_unique() // _N_SPLITS)
    firsts, numbers = numbered(labels)
    return labels[firsts], pl.Series(numbers)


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
    reorderings: list[Reordering | None] = []
    n_labels = 0
    for census in censuses:
        stretches.append(census.stretches.with_columns(pl.col("piece") + len(reorderings), pl.col("label") + n_labels))
        reorderings += census.reorderings
        n_labels += census.labels.height
    return Census(
        pl.concat([census.labels for census in censuses], how="diagonal"),
        pl.concat(stretches),
        reorderings,
        pl.concat([census.label_texts for census in censuses]),
    )
