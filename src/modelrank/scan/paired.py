"""The second pass: each candidate's out-of-sample loss against the best one's, row by row."""

from dataclasses import replace

import numpy as np
import polars as pl

from modelrank.model.arithmetic import ordered_sum
from modelrank.model.losses import SQUARED
from modelrank.read.table import Handles
from modelrank.scan.census import Census
from modelrank.scan.match.reference import Reference
from modelrank.scan.plan import Task, scan
from modelrank.scan.runs import as_array
from modelrank.scan.tally import with_errors
from modelrank.scan.workers import Workers


def paired_differences(census: Census, pairs: pl.DataFrame, workers: Workers) -> pl.DataFrame:
    """For each `group`: the number of rows or clusters, and the sum and sum of squares of their loss differences."""
    return scan("Comparing with the best", _differences, census, pairs, workers, bytes_per_row=40)


def _differences(task: Task) -> pl.DataFrame:
    is_test = np.zeros(len(task.reference_sizes), dtype=bool)
    is_test[task.reference_of] = task.is_test
    own = replace(task, visits=task.reference_visits, reference_of=np.arange(len(is_test)), is_test=is_test)
    best = _losses(own).select("position", best="loss")
    units = (
        _losses(task)
        .join(best, on="position")
        .group_by("member", "unit")
        .agg(d=ordered_sum(pl.col("loss") - pl.col("best")))
    )
    sums = units.group_by("member").agg(
        difference=ordered_sum(pl.col("d")), difference2=ordered_sum(pl.col("d") ** 2), units=pl.len()
    )
    return sums.with_columns(group=pl.Series(task.groups).gather(sums["member"])).drop("member")


def _losses(task: Task) -> pl.DataFrame:
    frames = []
    with Handles() as handles:
        reference = Reference(task, handles)
        for matched in reference.matched():
            rows, members = with_errors(matched.frame), np.repeat(matched.batch.members, matched.batch.lengths)
            weight = pl.col("sample_weight") if "sample_weight" in rows.columns else pl.lit(1.0)
            kept = (
                pl.when(pl.Series(task.is_test[members]))
                .then(1)
                .otherwise(1 - pl.col("leverage") if "leverage" in rows.columns else 1)
            )
            positions = as_array(matched.positions)
            loss = weight * SQUARED.of_row(pl.col("y"), pl.col("fitted"), pl.col("error") / kept)
            unit = positions if reference.clusters is None else reference.clusters[positions]
            frames.append(
                rows.with_columns(member=members, position=positions, unit=unit, loss=loss).filter(weight > 0)
            )
    return pl.concat(frame.select("member", "position", "unit", "loss") for frame in frames)
