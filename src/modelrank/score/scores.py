"""Computes every figure, each after those that it reads."""

from graphlib import TopologicalSorter

import polars as pl

from modelrank.model.figures import FIGURES
from modelrank.model.settings import Settings
from modelrank.model.tables import Candidates, DataFrame, Scores


def score(candidates: DataFrame[Candidates], settings: Settings) -> DataFrame[Scores]:
    reads = {name: set(figure.value.meta.root_names()) & FIGURES.keys() - {name} for name, figure in FIGURES.items()}
    frame, order = candidates.lazy().with_columns(rank_by=pl.lit(settings.rank_by, pl.String)), TopologicalSorter(reads)
    order.prepare()
    while ready := order.get_ready():
        frame = frame.with_columns(FIGURES[name].value.alias(name) for name in ready)
        order.done(*ready)
    scaled = [name for name, figure in FIGURES.items() if not figure.is_scale_free]
    return Scores.of(frame.with_columns(pl.when("has_scale").then(name).alias(name) for name in scaled))
