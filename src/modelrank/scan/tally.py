"""The work of one task: its groups' rows are matched to their references, checked, and summed."""

import numpy as np
import polars as pl

from modelrank.model.sums import ABOUT_THE_MEAN, OF_CANDIDATE, OF_RESPONSE
from modelrank.read.table import Handles
from modelrank.scan.coverage import Coverage, Gaps
from modelrank.scan.faults import Faults
from modelrank.scan.match.reference import Matched, Reference
from modelrank.scan.plan import Task
from modelrank.scan.runs import Floats
from modelrank.scan.totals import Totals


def tally(task: Task) -> pl.DataFrame:
    """A row for each group: its sums, its counts of faulty rows, and whether it has just the reference's rows."""
    n_groups = len(task.groups)
    faults, totals = Faults(n_groups, with_examples=False), Totals(OF_CANDIDATE, n_groups)
    # Faulty values are counted, so NumPy need not warn of them.
    with Handles() as handles, np.errstate(all="ignore"):
        reference = Reference(task, handles)
        response, coverage = response_totals(task, reference), Coverage(task, reference)
        for matched in reference.matched():
            rows = _with_context(matched, task, response)
            coverage.mark(matched)
            faults.check(rows, matched.batch)
            totals.add(with_errors(rows), matched.batch.members, matched.batch.lengths)
    counts = {**faults.counts, "is_complete": coverage.is_complete()}
    return pl.DataFrame({"group": task.groups, **response, **totals.values, **counts})


def explain(task: Task) -> pl.DataFrame:
    """A row for each group, with its missing and repeated rows, and examples of each fault. Run for offenders only."""
    faults = Faults(len(task.groups), with_examples=True)
    with Handles() as handles, np.errstate(all="ignore"):
        reference = Reference(task, handles)
        response, gaps = response_totals(task, reference), Gaps(task, reference)
        for matched in reference.matched(with_ids=True):
            gaps.mark(matched)
            faults.check(_with_context(matched, task, response), matched.batch)
    gaps.report(faults)
    counts = {fault: faults.counts[fault] for fault in ("missing", "repeated")}
    return pl.DataFrame({"group": task.groups, **counts, **faults.examples().to_dict()})


def response_totals(task: Task, reference: Reference) -> dict[str, Floats]:
    """For each group, the sums of its reference's response. They are computed once for all that share it."""
    each = np.arange(len(reference.sizes))
    plain, centred = Totals(OF_RESPONSE, len(each)), Totals(ABOUT_THE_MEAN, len(each))
    for rows, owners, lengths in reference.responses(each):
        plain.add(rows, owners, lengths)
    centre = plain.values["sum_y"] / plain.values["sum_w"]
    for rows, owners, lengths in reference.responses(each):
        centred.add(rows.with_columns(centre=np.repeat(centre[owners], lengths)), owners, lengths)
    totals = {**plain.values, **centred.values, "centre": centre}
    totals["size_of_y"] = np.nan_to_num(np.sqrt(totals["sum_y2"] / totals["sum_w"]), posinf=0)
    return {name: values[task.reference_of] for name, values in totals.items()}


def with_errors(rows: pl.DataFrame) -> pl.DataFrame:
    """Adds `error`, and `fitted` where it is not stored. Without a stored y, the residual has the more digits."""
    y, fitted, residual = map(pl.col, ("y", "fitted", "residual"))
    if "residual" not in rows.columns:
        return rows.with_columns(error=y - fitted)
    if "fitted" not in rows.columns:
        return rows.with_columns(error=residual, fitted=y - residual)
    if "given_y" not in rows.columns:
        return rows.with_columns(error=residual)
    error = pl.when(pl.col("given_y").is_not_null()).then(y - fitted).fill_null(residual)
    return rows.with_columns(error=error, fitted=fitted.fill_null(y - residual))


def _with_context(matched: Matched, task: Task, response: dict[str, Floats]) -> pl.DataFrame:
    """Adds what the rules and sums need to know of each row's group and table."""
    batch, rows = matched.batch, matched.frame

    def of_group(values: np.ndarray) -> pl.Series:
        return pl.Series(np.repeat(values[batch.members], batch.lengths))

    context: dict[str, pl.Series | pl.Expr | float] = {"centre": of_group(response["centre"])}
    if "given_y" in rows.columns:
        context |= {"size_of_y": of_group(response["size_of_y"]), "precision": batch.binding.fit_precision}
    if "leverage" in rows.columns:
        is_training = ~of_group(task.is_test)
        context["needs_leverage"] = (
            is_training & (rows["sample_weight"] > 0) if "sample_weight" in rows.columns else is_training
        )
        context["leverage_precision"] = batch.binding.precision("leverage")
    return rows.with_columns(**context)
