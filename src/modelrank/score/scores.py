"""Computes every figure, each after those that it reads."""

from graphlib import TopologicalSorter

import polars as pl

from modelrank.core.settings import Settings
from modelrank.core.tables import Candidates, DataFrame, Scores
from modelrank.stats.figures import FIGURES

_READS = {name: set(figure.value.meta.root_names()) & FIGURES.keys() - {name} for name, figure in FIGURES.items()}


def score(candidates: DataFrame[Candidates], settings: Settings) -> DataFrame[Scores]:
    asked = {"rank_by": pl.lit(settings.rank_by, pl.String), "on_test_rows": pl.lit(not settings.in_sample)}
    frame, order = candidates.lazy().with_columns(**asked), TopologicalSorter(_READS)
    order.prepare()
    while ready := order.get_ready():
        frame = frame.with_columns(FIGURES[name].value.alias(name) for name in ready)
        order.done(*ready)
    scaled = [name for name, figure in FIGURES.items() if not figure.is_scale_free]
    is_declared = {name for name in FIGURES if "log_lik" in {name, *_READS[name]}}
    known = {
        name: pl.col("has_scale") | (pl.col("declared_log_lik").is_not_null() & (name in is_declared))
        for name in scaled
    }
    return Scores.of(frame.with_columns(pl.when(is_known).then(name).alias(name) for name, is_known in known.items()))
