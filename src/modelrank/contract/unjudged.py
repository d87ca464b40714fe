"""Leaves out a segment that a split has left without the rows that could judge it, as chance does with a small one."""

import logging
from urllib.parse import unquote

import polars as pl

from modelrank.core.text import listed, plural
from modelrank.read.catalog.catalog import Catalog

log = logging.getLogger(__name__)


def without_unjudged_segments(candidates: pl.DataFrame, catalog: Catalog, has_say: pl.Expr) -> pl.DataFrame:
    """Only where other segments have hold-out rows. Training rows can judge candidates that have a size."""
    if candidates["has_holdout"].all() or not candidates["has_holdout"].any():
        return candidates
    is_trained = pl.col("segment").is_in(catalog.groups.filter(split="train")["segment"].unique().implode())
    may_have_size = pl.col("has_size") | ("leverage" in catalog.layout.roles)
    is_judged = pl.col("has_holdout") | (is_trained & may_have_size & ~pl.col("ranks_holdout"))
    is_left_out = candidates.select(~(is_judged | ~has_say).any().over("segment")).to_series()
    if is_left_out.any():
        labels = [unquote(label) for label in candidates["segment"].filter(is_left_out).unique(maintain_order=True)]
        log.warning(
            "Left out %s without hold-out rows to judge by: %s.", plural(len(labels), "segment"), listed(labels, 5)
        )
    return candidates.filter(~is_left_out)
