"""The work of one task: its groups' rows are matched to their references, checked, and summed."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import polars as pl

from modelrank.model.sums import EXPORT_ERROR, OF_CANDIDATE, OF_ROUNDING, OF_SCALE
from modelrank.read.table import Handles
from modelrank.scan.blocks import BlockSums
from modelrank.scan.coverage import Coverage, Gaps
from modelrank.scan.faults import Faults
from modelrank.scan.match.reference import Matched, Reference
from modelrank.scan.plan import Task
from modelrank.scan.response import likelihood_constants, response_totals
from modelrank.scan.runs import Floats
from modelrank.scan.scoring import settled_aliases, with_errors, with_losses
from modelrank.scan.totals import Totals


def tally(task: Task) -> pl.DataFrame:
    """A row for each group: its sums, its counts of faulty rows, and whether it has just the reference's rows."""
    faults, totals = Faults(len(task.groups), with_examples=False), Totals(OF_CANDIDATE, len(task.groups))
    with _opened(task) as (reference, response):
        coverage, blocks = Coverage(task, reference), BlockSums(task, reference)
        for matched in reference.matched():
            rows = _scored(matched, task, response)
            coverage.mark(matched)
            faults.check(rows, matched.batch)
            totals.add(rows, matched.batch.members, matched.batch.lengths)
            blocks.add(rows, matched)
        sums = {**response, **likelihood_constants(task, reference), **settled_aliases(totals.values, task)}
    return pl.DataFrame(
        {"group": task.groups, **sums, "blocks": blocks.sums(), **faults.counts, "is_complete": coverage.is_complete()}
    )


def explain(task: Task) -> pl.DataFrame:
    """A row for each group, with its missing and repeated rows, and examples of each fault. Run for offenders only."""
    faults = Faults(len(task.groups), with_examples=True)
    with _opened(task) as (reference, response):
        gaps = Gaps(task, reference)
        for matched in reference.matched(with_ids=True):
            gaps.mark(matched)
            faults.check(_scored(matched, task, response), matched.batch)
    gaps.report(faults)
    counts = {fault: faults.counts[fault] for fault in ("missing", "repeated")}
    return pl.DataFrame({"group": task.groups, **counts, **faults.examples().to_dict()})


def scrutinise(task: Task) -> pl.DataFrame:
    """A row for each group, with the sums that show its rounding or its scale. Run for suspects only."""
    rounding, scale = Totals(OF_ROUNDING, len(task.groups)), Totals(OF_SCALE, len(task.groups))
    with _opened(task) as (reference, response):
        for matched in reference.matched():
            batch, rows = matched.batch, with_errors(matched.frame)
            if task.traits["check_scale"][batch.members].any():
                scale.add(rows, batch.members, batch.lengths)
            if task.traits["check_rounding"][batch.members].any():
                rows = rows.with_columns(
                    centre=batch.of_groups(response["centre"]),
                    run=np.repeat(np.arange(len(batch.lengths)), batch.lengths),
                )
                # The group's other runs are taken to repeat each fitted value as often as this one does.
                n_alike = pl.len().over("run", "fitted") * batch.of_groups(task.sizes) / pl.len().over("run")
                weight = pl.col("sample_weight") if "sample_weight" in rows.columns else 1.0
                rows = rows.with_columns(export_error=EXPORT_ERROR, weight_moved_alike=n_alike * weight)
                rounding.add(rows, batch.members, batch.lengths)
    return pl.DataFrame({"group": task.groups, **rounding.values, **scale.values})


@contextmanager
def _opened(task: Task) -> Iterator[tuple[Reference, dict[str, Floats]]]:
    # Faulty values are counted, so NumPy need not warn of them.
    with Handles() as handles, np.errstate(all="ignore"):
        reference = Reference(task, handles)
        yield reference, response_totals(task, reference)


def _scored(matched: Matched, task: Task, response: dict[str, Floats]) -> pl.DataFrame:
    """The rows with all that the rules and the sums read. docs/architecture.md lists the columns."""
    batch, rows = matched.batch, matched.frame
    context: dict[str, pl.Series | pl.Expr | float] = {"centre": batch.of_groups(response["centre"])}
    if "given_y" in rows.columns:
        context |= {"size_of_y": batch.of_groups(response["size_of_y"]), "precision": batch.binding.fit_precision}
    if "leverage" in rows.columns:
        is_training = ~batch.of_groups(task.traits["is_test"])
        context["needs_leverage"] = (
            is_training & (rows["sample_weight"] > 0) if "sample_weight" in rows.columns else is_training
        )
        context["leverage_precision"] = batch.binding.precision("leverage")
    if "fitted" in rows.columns:
        context["given_fitted"] = rows["fitted"]
    return with_losses(with_errors(rows.with_columns(**context)), batch, task)
