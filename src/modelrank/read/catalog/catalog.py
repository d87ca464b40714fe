"""The first step: everything that the input's headers and labels say, before any value is read."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from numpy.typing import NDArray

from modelrank.core import limits
from modelrank.core.errors import ConfigError
from modelrank.core.labels import CANDIDATE, UserColumns, model_ids, segment_fields, segment_label, typed_segments
from modelrank.core.ordering import abreast, in_order_of, text_ranks, where, with_constants, without_repeats
from modelrank.core.positions import Ints, starts_of_equals
from modelrank.core.published import SELECTION_COLUMNS
from modelrank.core.roles import LACKS, LEVEL_DECIMALS, MEDIAN, MODEL_ROLES, role_of
from modelrank.core.settings import Settings
from modelrank.core.workers import Workers
from modelrank.read.binding import Binding
from modelrank.read.catalog.census import Census, take_census
from modelrank.read.catalog.layout import Layout
from modelrank.read.ids.labels import label_spellings, with_spellings
from modelrank.read.inputs import Input
from modelrank.read.models import Listing, in_segments, read_models
from modelrank.read.own_columns import own_by_candidate
from modelrank.read.residuals import ResidualPieces, read_residuals

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("validation", "valid", "val"), "validation"),
}
UNOBSERVED = " unobserved"
"""Follows the split of the hold-out and final rows that lack their y."""
_IS_UNOBSERVED = pl.col("split").str.ends_with(UNOBSERVED).fill_null(False)


@dataclass(frozen=True)
class Tables:
    """The inputs, opened. Some can be read only once."""

    residuals: ResidualPieces
    models: Listing | None
    tells_unobserved: bool = False

    def telling_unobserved_rows(self) -> "Tables":
        """It costs one more reading of y, so it is done only for an input that is found to lack some."""
        pieces = [replace(each, binding=each.binding.telling_unobserved_rows()) for each in self.residuals.pieces]
        return replace(self, residuals=replace(self.residuals, pieces=pieces), tells_unobserved=True)


@dataclass(frozen=True)
class Catalog:
    groups: pl.DataFrame
    """`group`, `segment` and its fields, `model_id`, `split`, `split_name`, `level`, `cell`, `n_rows`, `precision`.

    The rows go by segment and model, but groups are numbered in the order in which they are stored. A *cell* is the
    groups that must share their rows: those of one segment and split. `split_name` is the user's word for the split.
    """
    unobserved: pl.DataFrame
    """The same of the rows that lack their y. They are in no group above, and are never read again."""
    knows_unobserved: bool
    layout: Layout
    stated: pl.DataFrame
    """What the residual tables and the models table say about each candidate, as text, in any number of rows."""
    models: pl.DataFrame | None
    """The models table, with a row for each candidate."""
    user_columns: UserColumns


def open_tables(residuals: Input, models: Input | None, settings: Settings) -> Tables:
    listing = None if models is None else read_models(models, settings)
    return Tables(read_residuals(residuals, settings, () if listing is None else listing.rows.columns), listing)


def catalogue(tables: Tables, settings: Settings, workers: Workers) -> Catalog:
    by = segment_fields(settings.by)
    listing = tables.models
    read = tables.residuals
    census = take_census(read.pieces, workers)

    labels = with_constants(census.labels)
    labels = _with_splits(labels.with_columns_seq(_model_ids(labels), level=_levels(labels)), settings)
    texts = census.label_texts if listing is None else pl.concat([census.label_texts, listing.label_texts])
    spellings = label_spellings(texts, labels, by)
    labels = with_spellings(labels, spellings).with_columns(segment_label(by))
    labels = _with_unobserved_apart(labels, census)
    numbers = _numbers_of(labels)
    labels = abreast(_facts_in(labels), labels[*by, "split", "split_name", "level"], numbers)
    labels = in_order_of(labels.with_row_index("label"), ["group_rank"])
    groups, layout = _grouped(labels, census, read, list(by))
    _refuse_unclear_cluster(read, groups, layout)

    stated = without_repeats(_facts_in(labels))  # splits and levels repeat it
    segments = without_repeats(groups["segment", *by])
    listed = None
    if listing is not None:
        listed = in_segments(with_spellings(listing.rows, spellings), segments, settings.by)
        stated = pl.concat([stated, _facts_in(listed)], how="diagonal")
        segments = pl.concat([segments, listed.select(segments.columns)])
    own = own_by_candidate(groups.clear() if listed is None else listed)
    user_columns = UserColumns(typed_segments(segments, read.segment_types), settings.by, own, list(SELECTION_COLUMNS))
    is_unobserved = groups.with_columns_seq(_IS_UNOBSERVED)["split"]
    observed = where(groups, ~is_unobserved)
    unobserved = where(groups, is_unobserved)
    return Catalog(observed, unobserved, tables.tells_unobserved, layout, stated, listed, user_columns)


def _facts_in(rows: pl.DataFrame) -> pl.DataFrame:
    return rows[[*CANDIDATE, *(role for role in MODEL_ROLES if role in rows.columns)]]


def _model_ids(labels: pl.DataFrame) -> pl.Series:
    return model_ids(labels.select(field for field in labels.columns if role_of(field) == "model_id"))


def _levels(labels: pl.DataFrame) -> pl.Expr:
    """Null where it is no level of a quantile."""
    if "quantile" not in labels.columns:
        return pl.lit(MEDIAN)
    level = pl.col("quantile").str.strip_chars().cast(pl.Float64, strict=False).round(LEVEL_DECIMALS)
    return pl.when(level.is_between(0, 1, closed="none")).then(level)


def _with_splits(labels: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """`split` is `train`, `holdout`, `final` for test rows beside validation rows, or null where it is at fault."""
    untold = "hold-out" if settings.out_of_sample or settings.is_backtest else "train"
    if "split" not in labels.columns:
        split = "train" if untold == "train" else "holdout"
        return labels.with_columns_seq(split=pl.lit(split), split_name=pl.lit(untold))
    typed = pl.col("split")
    word = typed.str.strip_chars().str.to_lowercase().replace_strict(_SPLITS, default=None, return_dtype=pl.String)
    if settings.out_of_sample:
        word = pl.when(typed.is_null()).then(pl.lit(untold)).otherwise(word)
    else:
        word = pl.when("has_split").then(word).otherwise(pl.lit(untold))
    labels = labels.with_columns_seq(split=word, split_name=word.fill_null(typed))

    splits = dict.fromkeys(("hold-out", "validation", "test"), "holdout")
    if {"test", "validation"} <= set(labels["split"].unique()):
        splits["test"] = "final"
    if not settings.out_of_sample:
        splits["train"] = "train"
    return with_constants(labels.with_columns_seq(pl.col("split").replace_strict(splits, default=None)))


def _with_unobserved_apart(labels: pl.DataFrame, census: Census) -> pl.DataFrame:
    """A candidate that lacks a y which others have keeps its rows together, and is blamed for them."""
    if "lacks_y" not in labels.columns:
        return labels
    lacks = [pl.col(label).ne_missing("0") for label in LACKS if label in labels.columns]
    lacks_y = pl.all_horizontal(pl.col("lacks_y").is_not_null(), pl.col("split") != "train", *lacks)
    sizes = np.bincount(census.stretches["label"].to_numpy(), census.stretches["length"].to_numpy(), labels.height)
    cell = ["segment", "split"]
    group = ["model_id", "level", *cell]
    counted = labels.with_columns(lacks_y=lacks_y, size=sizes).with_columns(
        n_rows=pl.sum("size").over(group),
        n_lacking=(pl.col("size") * pl.col("lacks_y")).sum().over(group),
    )
    n_lacking = pl.col("n_lacking")
    lacks_more = n_lacking > n_lacking.min().over("n_rows", *cell)
    lacks_all_alone = (n_lacking == pl.col("n_rows")) & ~pl.col("lacks_y").all().over(cell)
    is_unobserved = pl.col("lacks_y") & ~lacks_more & ~lacks_all_alone
    split = pl.when(is_unobserved).then(pl.col("split") + UNOBSERVED).otherwise("split")
    return labels.with_columns(counted.select(split=split))


def _numbers_of(labels: pl.DataFrame) -> pl.DataFrame:
    """The `cell`, and a `group_rank` that puts the groups in order of their segment, model, split and level."""
    segment, model, split = (text_ranks(column) for column in labels["segment", "model_id", "split"])
    n_splits = split.max() + 1
    candidate = segment * (model.max() + 1) + model
    group_rank = candidate * n_splits + split
    if "quantile" in labels.columns:
        level = labels["level"].rank("dense").fill_null(0).to_numpy()
        group_rank = group_rank * (level.max() + 1) + level
    return pl.DataFrame({"cell": segment * n_splits + split, "group_rank": group_rank})


def _grouped(labels: pl.DataFrame, census: Census, read: ResidualPieces, by: list[str]) -> tuple[pl.DataFrame, Layout]:
    """`labels` are in order of their `group_rank`, and have their row of the census as `label`."""
    firsts = starts_of_equals(labels["group_rank"].to_numpy())
    group_of_label = _numbered_as_stored(labels["label"].to_numpy(), firsts)
    numbers = group_of_label[labels["label"].to_numpy()[firsts]].astype(np.int64)
    stretches = census.stretches.with_columns(group=group_of_label[census.stretches["label"].to_numpy()])
    layout = Layout(
        read.pieces,
        census.reorderings,
        stretches.sort("group", maintain_order=True).select("piece", "start", "length"),
        np.bincount(stretches["group"].to_numpy()),
    )
    groups = labels["segment", *by, "model_id", "split", "split_name", "level", "cell"]
    if len(firsts) < labels.height:
        groups = groups[firsts]
    if groups.height > limits.CANDIDATES.most:
        limits.CANDIDATES.enforce(groups.n_unique(CANDIDATE))
    limits.CANDIDATE_ROWS.enforce(int(layout.n_rows.max()))
    precisions = np.array([_precision(piece.binding) for piece in read.pieces])
    sizes = {"n_rows": layout.n_rows[numbers], "precision": layout.largest_over_pieces(precisions)[numbers]}
    return abreast(groups, with_constants(pl.DataFrame({"group": numbers, **sizes}))), layout


def _numbered_as_stored(labels: NDArray[np.uint32], firsts: Ints) -> NDArray[np.uint32]:
    """The group of each label. The labels [1, 3, 0, 2] in groups that start at [0, 2, 3] give [0, 1, 2, 1]."""
    is_first_of_a_group = np.zeros(len(labels), dtype=bool)
    is_first_of_a_group[labels[firsts]] = True
    numbers = np.cumsum(is_first_of_a_group)[labels[firsts]] - 1
    group_of_label = np.empty(len(labels), dtype=np.uint32)
    group_of_label[labels] = np.repeat(numbers, np.diff(firsts, append=len(labels)))
    return group_of_label


def _precision(binding: Binding) -> float:
    """How coarse a table's response is, and less so its weights. A rebuilt response is coarser than its parts."""
    of_response = binding.precision("y") if binding.has("y") else 2 * binding.fit_precision
    return 4 * of_response + binding.precision("sample_weight")


def _refuse_unclear_cluster(read: ResidualPieces, groups: pl.DataFrame, layout: Layout) -> None:
    if read.unclear_cluster is None:
        return
    with_unseen_rows = groups if "leverage" in layout.roles else groups.filter(split="holdout")
    if with_unseen_rows["cell"].is_duplicated().any():
        raise ConfigError(read.unclear_cluster)
