"""The first pass reads labels only: which candidates there are, and where their rows lie."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import polars as pl

from modelrank import limits
from modelrank.errors import InputError
from modelrank.labels import model_ids, segment_fields, segment_label
from modelrank.read.convert import as_text
from modelrank.read.pieces import Piece, role_of
from modelrank.read.roles import MODEL_ROLES
from modelrank.read.table import Handles
from modelrank.scan.runs import Ints, Mask, starts_of
from modelrank.scan.stretches import stretches_of
from modelrank.scan.workers import Workers
from modelrank.settings import Settings

_TASK_ROWS = 8_000_000
_TASK_PIECES = 256
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}


@dataclass(frozen=True)
class Census:
    """A *group* is the rows of one candidate in one split. A *cell* is the groups that must share their rows."""

    groups: pl.DataFrame
    """`group` (its position), `cell`, `segment`, the segment fields, `model_id`, `split`, `n_rows`, `precision`."""
    declared: pl.DataFrame
    """What the residual tables say about each model, as text."""
    pieces: Sequence[Piece]
    interleaved: Mask
    """For each piece, whether its rows must be reordered to make its stretches."""
    stretches: pl.DataFrame
    """`piece`, `start` and `length` of all stretches, group after group."""
    first_stretch: Ints
    """Where each group's stretches begin, and at the end their number."""


@dataclass(frozen=True)
class _Count:
    labels: pl.DataFrame
    stretches: pl.DataFrame
    interleaved: list[bool]


def take_census(pieces: Sequence[Piece], settings: Settings, workers: Workers) -> Census:
    counts, n_stretches, distinct = [], 0, pl.DataFrame()
    tasks = _tasks(pieces)
    for count in workers.map("Finding candidates", _count, tasks):
        counts.append(count)
        n_stretches += count.stretches.height
        limits.STRETCHES.enforce(n_stretches)
        distinct = pl.concat([distinct, count.labels], how="diagonal")
        if distinct.height > 2 * limits.CANDIDATES.most:
            distinct = distinct.unique()
            limits.CANDIDATES.enforce(distinct.height // 2)  # each may have training and test rows
    labels = _named(pl.concat([count.labels for count in counts], how="diagonal"), settings)
    segments = list(segment_fields(settings.by))
    labels = labels.with_columns(
        group=_numbered(labels["segment", "model_id", "split"]), cell=_numbered(labels["segment", "split"])
    )
    first_piece, first_label = (
        starts_of(np.array(sizes)) for sizes in ([len(t) for t in tasks], [c.labels.height for c in counts])
    )
    stretches = pl.concat(
        count.stretches.with_columns(
            pl.col("piece") + int(piece), label=labels["group"].gather(count.stretches["label"] + int(label))
        ).rename({"label": "group"})
        for count, piece, label in zip(counts, first_piece, first_label, strict=True)
    ).sort("group", maintain_order=True)
    precisions = pl.Series([_precision(piece) for piece in pieces])
    sizes = stretches.group_by("group", maintain_order=True).agg(
        n_rows=pl.col("length").cast(pl.Int64).sum(),
        n_stretches=pl.len().cast(pl.Int64),
        precision=pl.lit(precisions).gather(pl.col("piece")).max(),
    )
    groups = (
        labels.unique("group", keep="first", maintain_order=True)
        .select("group", "segment", *segments, "model_id", "split", "cell")
        .with_columns(sizes["n_rows"], sizes["precision"], pl.col("group").cast(pl.Int64))
    )
    limits.CANDIDATES.enforce(groups.n_unique(["segment", "model_id"]))
    limits.CANDIDATE_ROWS.enforce(int(sizes["n_rows"].to_numpy().max()))
    return Census(
        groups=groups,
        declared=labels.select("segment", "model_id", *(role for role in MODEL_ROLES if role in labels.columns)),
        pieces=pieces,
        interleaved=np.concatenate([count.interleaved for count in counts]),
        stretches=stretches.drop("group"),
        first_stretch=np.append(0, np.cumsum(sizes["n_stretches"].to_numpy())),
    )


def _tasks(pieces: Sequence[Piece]) -> list[Sequence[Piece]]:
    tasks, first, n_rows = [], 0, 0
    for stop, piece in enumerate(pieces, start=1):
        n_rows += piece.part.n_rows
        if n_rows >= _TASK_ROWS or stop - first == _TASK_PIECES or stop == len(pieces):
            tasks.append(pieces[first:stop])
            first, n_rows = stop, 0
    return tasks


def _count(pieces: Sequence[Piece]) -> _Count:
    frames, lengths, interleaved = [], [], []
    with Handles() as handles:
        for binding, siblings in groupby(pieces, key=lambda piece: piece.binding):
            labels = []
            for stretches in stretches_of(siblings, handles):
                limits.CANDIDATES.enforce(len(stretches.lengths) // 2, binding.table)
                labels.append(stretches.labels)
                lengths.append(stretches.lengths)
                interleaved.append(stretches.order is not None)
            text = {field: as_text(pl.concat([each[field] for each in labels])) for field in binding.labels}
            for field, constant in binding.constants.items():
                if field in text and constant is not None and len(other := text[field].filter(text[field] != constant)):
                    raise InputError(
                        f"{binding.table}: its folder says {binding.columns[field]} is {constant!r}, "
                        f"but the file says {other[0]!r}. Move the file, or correct the column."
                    )
                if field not in text and role_of(field) not in ("row_id", "cluster"):
                    n_stretches = sum(map(len, lengths[-len(labels) :]))
                    text[field] = pl.Series([constant], dtype=pl.String).new_from_index(0, n_stretches)
            frames.append(pl.DataFrame({"has_split": "split" in text, **text}))
    all_labels = pl.concat(frames, how="diagonal", rechunk=True)
    label = _numbered(all_labels)
    places = {
        "piece": np.repeat(np.arange(len(pieces)), list(map(len, lengths))),
        "start": np.concatenate(list(map(starts_of, lengths))),
        "length": np.concatenate(lengths),
    }
    found = pl.DataFrame({**places, "label": label}).cast(pl.UInt32)
    return _Count(all_labels.filter(label.is_first_distinct()), found, interleaved)


def _numbered(frame: pl.DataFrame) -> pl.Series:
    """0, 1, 2, ... for the distinct rows, in the order in which they first appear."""
    return frame.with_row_index("row").select(pl.col("row").min().over(frame.columns).rank("dense") - 1).to_series()


def _named(labels: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Adds `segment` and `model_id`, and makes `split` either train, test or null."""
    typed = (
        pl.col("split").str.strip_chars().str.to_lowercase() if "split" in labels.columns else pl.lit(None, pl.String)
    )
    split = typed.replace_strict(_SPLITS, default=None, return_dtype=pl.String)
    if settings.out_of_sample:
        split = pl.when(split.ne_missing("train")).then(pl.lit("test"))
    else:
        split = pl.when("has_split").then(split).otherwise(pl.lit("train"))
    ids = model_ids(labels.select(name for name in labels.columns if role_of(name) == "model_id"))
    return labels.with_columns(segment_label(segment_fields(settings.by)), ids, split=split)


def _precision(piece: Piece) -> float:
    """How coarse the piece's response is, and then its weights. A rebuilt response is coarser than its parts."""
    binding = piece.binding
    rebuilt = 2 * max(binding.precision("fitted"), binding.precision("residual"))
    return (binding.precision("y") if binding.has("y") else rebuilt) * (1 + binding.precision("sample_weight"))
