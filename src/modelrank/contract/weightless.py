"""Leaves out a segment whose rows, or whose hold-out rows, have no weight, such as a part whose price is 0."""

import logging
from dataclasses import replace
from urllib.parse import unquote

import polars as pl

from modelrank.core.evidence import Evidence
from modelrank.core.text import listed, plural

log = logging.getLogger(__name__)


def without_weightless_segments(facts: pl.DataFrame, evidence: Evidence) -> tuple[pl.DataFrame, Evidence]:
    """Where candidates differ on the weights, or no segment has any, the rules on rows say so."""
    tallies = evidence.by_level
    if (tallies["n"] > 0).all():
        return facts, evidence
    is_holdout = pl.col("split") == "holdout"
    judges = is_holdout | ~is_holdout.any()
    is_weightless = ((pl.col("n") == 0) & pl.col("agrees")).filter(judges).all().over("segment")
    labels = tallies.filter(is_weightless)["segment"].unique(maintain_order=True)
    if len(labels) == tallies["segment"].n_unique():
        return facts, evidence
    if len(labels):
        names = listed([unquote(label) for label in labels], 5)
        log.warning("Left out %s whose judged rows all have a weight of 0: %s.", plural(len(labels), "segment"), names)
    is_kept = ~pl.col("segment").is_in(labels.implode())
    kept = replace(evidence, tallies=evidence.tallies.filter(is_kept), by_level=tallies.filter(is_kept))
    return facts.filter(is_kept), kept
