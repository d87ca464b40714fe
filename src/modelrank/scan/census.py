"""The first pass reads labels only: which candidates there are, and where their rows lie."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
import polars as pl

from modelrank.core import limits
from modelrank.core.errors import InputError
from modelrank.core.labels import model_ids, segment_fields, segment_label
from modelrank.core.roles import MODEL_ROLES, VALUE_ROLES, role_of
from modelrank.core.settings import Settings
from modelrank.read.binding import Binding, BoundPiece
from modelrank.read.formats.table import Handles
from modelrank.read.ids.convert import as_fact, as_text
from modelrank.read.ids.labels import Spellings, label_spellings, with_spellings
from modelrank.read.partitions import refuse_conflict
from modelrank.read.residuals import Residuals
from modelrank.scan.runs import Ints, Mask, starts_of
from modelrank.scan.stretches import stretches_of
from modelrank.scan.workers import Workers
from modelrank.stats.losses import SQUARED, Loss

_TASK_ROWS = 8_000_000
_TASK_PIECES = 256
_SPLITS = {
    "train": "train",
    "training": "train",
    "test": "test",
    "testing": "test",
    "validation": "validation",
    "valid": "validation",
    "val": "validation",
}


@dataclass(frozen=True)
class Census:
    """A *group* is the rows of one candidate in one split. A *cell* is the groups that must share their rows."""

    groups: pl.DataFrame
    """`group` (its position), `cell`, `segment`, the segment fields, `model_id`, `split`, `n_rows`, `precision`."""
    declared: pl.DataFrame
    """What the residual tables say about each model, as text."""
    spellings: Spellings
    """The labels that were replaced by another spelling of their value."""
    pieces: Sequence[BoundPiece]
    roles: frozenset[str]
    """The values that some table has. A table that lacks one of them has its default."""
    interleaved: Mask
    """For each piece, whether its rows must be reordered to make its stretches."""
    stretches: pl.DataFrame
    """`piece`, `start` and `length` of all stretches, group after group."""
    first_stretch: Ints
    """Where each group's stretches begin, and at the end their number."""
    traits: Sequence[pl.Series] = ()
    """For each group, what tasks are told of it."""
    loss: Loss = SQUARED


@dataclass(frozen=True)
class _Found:
    binding: Binding
    labels: dict[str, pl.Series]
    lengths: Ints
    interleaved: bool

    def form(self) -> object:
        return [(field, values.dtype) for field, values in self.labels.items()], list(self.binding.constants)


@dataclass(frozen=True)
class _Count:
    labels: pl.DataFrame
    stretches: pl.DataFrame
    interleaved: list[bool]


def take_census(residuals: Residuals, models: pl.DataFrame | None, settings: Settings, workers: Workers) -> Census:
    tasks = in_tasks(pieces := residuals.pieces)
    counts = list(_within_limits(workers.map("Finding candidates", _count, tasks), workers.tuning.stretches))
    labels = _named(pl.concat([count.labels for count in counts], how="diagonal"), settings)
    segments = segment_fields(settings.by)
    spellings = label_spellings(labels, models, segments, residuals.stored_types, residuals.is_one_table)
    labels = with_spellings(labels, spellings).with_columns(segment_label(segments))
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
    first_stretch = np.append(0, np.cumsum(np.bincount(stretches["group"].to_numpy())))
    n_rows = np.add.reduceat(stretches["length"].to_numpy(), first_stretch[:-1], dtype=np.int64)
    precisions = np.array([_precision(piece) for piece in pieces])[stretches["piece"].to_numpy()]
    groups = (
        labels.filter(pl.col("group").is_first_distinct())
        .select(pl.col("group").cast(pl.Int64), "segment", *segments, "model_id", "split", "cell")
        .with_columns(n_rows=n_rows, precision=np.maximum.reduceat(precisions, first_stretch[:-1]))
    )
    if groups.height > limits.CANDIDATES.most:
        limits.CANDIDATES.enforce(groups.n_unique(["segment", "model_id"]))
    limits.CANDIDATE_ROWS.enforce(int(n_rows.max()))
    return Census(
        groups=groups,
        declared=labels.select("segment", "model_id", *(role for role in MODEL_ROLES if role in labels.columns)),
        spellings=spellings,
        pieces=pieces,
        roles=frozenset({"y", *(role for role in VALUE_ROLES if any(piece.binding.has(role) for piece in pieces))}),
        interleaved=np.concatenate([count.interleaved for count in counts]),
        stretches=stretches.drop("group"),
        first_stretch=first_stretch,
    )


def _within_limits(counts: Iterable[_Count], stretches: limits.Limit) -> Iterator[_Count]:
    """Refuses as soon as the counts so far pass a limit."""
    seen, n_labels, n_stretches = [], 0, 0
    for count in counts:
        seen.append(count.labels)
        n_labels, n_stretches = n_labels + count.labels.height, n_stretches + count.stretches.height
        stretches.enforce(n_stretches)
        if n_labels > 2 * limits.CANDIDATES.most:  # each may have training and test rows
            seen = [pl.concat(seen, how="diagonal").unique()]
            n_labels = seen[0].height
            limits.CANDIDATES.enforce(n_labels // 2)
        yield count


def in_tasks(pieces: Sequence[BoundPiece]) -> list[Sequence[BoundPiece]]:
    tasks, first, n_rows = [], 0, 0
    most_rows = min(_TASK_ROWS, max(_TASK_ROWS // 16, sum(piece.n_rows for piece in pieces) // 8))
    for stop, piece in enumerate(pieces, start=1):
        n_rows += piece.n_rows
        if n_rows >= most_rows or stop - first == _TASK_PIECES or stop == len(pieces):
            tasks.append(pieces[first:stop])
            first, n_rows = stop, 0
    return tasks


def _count(pieces: Sequence[BoundPiece]) -> _Count:
    found = []
    with Handles() as handles:
        for binding, siblings in groupby(pieces, key=lambda piece: piece.binding):
            for stretches in stretches_of(siblings, handles):
                limits.CANDIDATES.enforce(len(stretches.lengths) // 2, binding.table)
                found.append(_Found(binding, stretches.labels, stretches.lengths, stretches.order is not None))
    # There may be thousands of small files, so those that are alike are converted together.
    labels = pl.concat([_as_labels(list(alike)) for _, alike in groupby(found, key=_Found.form)], how="diagonal")
    if labels.height > 2 * limits.CANDIDATES.most:  # refuse a label that varies by row before numbering it
        limits.CANDIDATES.enforce(labels.hash_rows().n_unique() // 2)
    label = _numbered(labels.rechunk())
    lengths = [each.lengths for each in found]
    places = {
        "piece": np.repeat(np.arange(len(pieces)), list(map(len, lengths))),
        "start": np.concatenate(list(map(starts_of, lengths))),
        "length": np.concatenate(lengths),
    }
    # The text still points into the decoder's buffers, which a copy lets go.
    distinct = pl.DataFrame(labels.filter(label.is_first_distinct()).to_arrow())
    return _Count(distinct, pl.DataFrame({**places, "label": label}).cast(pl.UInt32), [f.interleaved for f in found])


def _as_labels(alike: list[_Found]) -> pl.DataFrame:
    """A row of text for each stretch."""
    owner = np.repeat(np.arange(len(alike)), [len(each.lengths) for each in alike])
    stored = {field: pl.concat([each.labels[field] for each in alike]) for field in alike[0].labels}
    text = {field: as_fact(values) if field in MODEL_ROLES else as_text(values) for field, values in stored.items()}
    for field in alike[0].binding.constants:
        constants = pl.Series([each.binding.constants[field] for each in alike], dtype=pl.String)[owner]
        if field in stored:
            column = alike[0].binding.columns[field]
            refuse_conflict(stored[field], constants, column, lambda row: alike[owner[row]].binding.table)
        elif role_of(field) not in ("row_id", "cluster"):
            text[field] = constants
    return pl.DataFrame({"has_split": "split" in text, **text})


def _numbered(frame: pl.DataFrame) -> pl.Series:
    """0, 1, 2, ... for the distinct rows, in the order in which they first appear."""
    return frame.with_row_index("row").select(pl.col("row").min().over(frame.columns).rank("dense") - 1).to_series()


def _named(labels: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Adds `model_id`, and makes `split` either train, test or null."""
    typed = (
        pl.col("split").str.strip_chars().str.to_lowercase() if "split" in labels.columns else pl.lit(None, pl.String)
    )
    split = typed.replace_strict(_SPLITS, default=None, return_dtype=pl.String)
    kinds = labels.select(split).to_series()
    if (kinds == "test").any() and (kinds == "validation").any():
        raise InputError(
            "split has both validation and test rows. Choose on the validation rows alone: "
            "leave the test rows out, so that they can still judge the choice."
        )
    split = split.replace("validation", "test")
    if settings.out_of_sample:
        split = pl.when(split.ne_missing("train")).then(pl.lit("test"))
    else:
        split = pl.when("has_split").then(split).otherwise(pl.lit("train"))
    ids = model_ids(labels.select(name for name in labels.columns if role_of(name) == "model_id"))
    return labels.with_columns(ids, split=split)


def _precision(piece: BoundPiece) -> float:
    """How coarse the piece's response is, and less so its weights. A rebuilt response is coarser than its parts."""
    binding = piece.binding
    return 4 * (binding.precision("y") if binding.has("y") else 2 * binding.fit_precision) + binding.precision(
        "sample_weight"
    )
