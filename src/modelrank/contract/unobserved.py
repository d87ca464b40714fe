"""Hold-out rows whose y has not arrived. They are counted and passed over, and so is a segment that has no others."""

import logging
from urllib.parse import unquote

import polars as pl

from modelrank.core.errors import InputError
from modelrank.core.labels import CANDIDATE
from modelrank.core.ordering import beside
from modelrank.core.text import listed, plural
from modelrank.read.catalog.catalog import Catalog

log = logging.getLogger(__name__)


def without_unobserved_segments(candidates: pl.DataFrame, catalog: Catalog) -> pl.DataFrame:
    """Of those that hold-out rows would rank, or that have no other rows."""
    if catalog.unobserved.is_empty():
        return candidates

    def is_in(groups: pl.DataFrame) -> pl.Expr:
        return pl.col("segment").is_in(groups["segment"].unique().implode())

    is_judged = (
        pl.when("ranks_holdout").then(is_in(catalog.groups.filter(split="holdout"))).otherwise(is_in(catalog.groups))
    )
    is_left_out = candidates.select(is_in(catalog.unobserved) & ~is_judged).to_series()
    if is_left_out.all():
        raise InputError("y is missing on every hold-out row, so nothing can be judged yet. Join the actual values.")

    of_cells = catalog.unobserved.group_by("cell").agg(pl.first("segment"), pl.max("n_rows"))
    rows = plural(int(of_cells["n_rows"].sum()), "hold-out row")
    log.warning("Passed over %s without a y, in %s.", rows, plural(of_cells["segment"].n_unique(), "segment"))
    if is_left_out.any():
        labels = [unquote(label) for label in candidates["segment"].filter(is_left_out).unique(maintain_order=True)]
        log.warning("Left out %s without any observed row: %s.", plural(len(labels), "segment"), listed(labels, 5))
    return candidates.filter(~is_left_out)


def with_unobserved_counts(summed: pl.DataFrame, catalog: Catalog) -> pl.DataFrame:
    """Also adds the `unobserved_group` of a candidate's hold-out rows, whose dates the horizons need."""
    none = pl.when(pl.col("holdout_n").is_not_null()).then(0)
    if catalog.unobserved.is_empty():
        return summed.with_columns_seq(n_unobserved=none, unobserved_group=pl.lit(None, pl.Int64))
    of_splits = catalog.unobserved.group_by(*CANDIDATE, "split").agg(pl.max("n_rows", "group"))  # levels count once
    counts = of_splits.group_by(CANDIDATE).agg(
        n_unobserved=pl.sum("n_rows"),
        unobserved_group=pl.when(pl.col("split").str.starts_with("holdout")).then("group").max(),
    )
    return beside(summed, counts, CANDIDATE).with_columns(pl.col("n_unobserved").fill_null(none))
