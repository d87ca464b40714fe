"""The work of one task: its groups' rows are matched to their references, checked, and summed."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import polars as pl

from modelrank.read.formats.table import Handles
from modelrank.scan.blocks import BlockSums
from modelrank.scan.coverage import Coverage, Gaps
from modelrank.scan.faults import Faults
from modelrank.scan.match.reference import Matched, Reference
from modelrank.scan.plan import Task
from modelrank.scan.response import likelihood_constants, response_totals
from modelrank.scan.runs import Floats
from modelrank.scan.scoring import RowQuery, errors_from, settled_aliases, with_errors, with_losses
from modelrank.scan.totals import Totals
from modelrank.stats.sums import INVERSES, OF_CANDIDATE, OF_ROUNDING, OF_SCALE, with_export_error

_UNIT_LEVERAGE = 1e-10


def tally(task: Task) -> pl.DataFrame:
    """A row for each group: its sums, its counts of faulty rows, and whether it has just the reference's rows."""
    faults, totals = Faults(len(task.groups), with_examples=False), Totals(OF_CANDIDATE, len(task.groups))
    with _opened(task) as (reference, response):
        coverage, blocks = Coverage(task, reference), BlockSums(task, reference)
        for matched in reference.matched():
            rows = _scored(matched, task, response)
            coverage.mark(matched)
            # One query serves all three, since handing work to Polars' threads costs as much as a sum.
            terms = rows.select(
                **faults.screen(rows.columns), **totals.terms(rows.columns), **blocks.terms(rows.columns, matched)
            )
            faults.check(terms, rows.rows, matched.batch)
            totals.add_terms(terms, matched.batch.members, matched.batch.lengths)
            blocks.add_terms(terms, matched)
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
            rows = _scored(matched, task, response)
            faults.check(rows.select(**faults.screen(rows.columns)), rows.rows, matched.batch)
    gaps.report(faults)
    counts = {fault: faults.counts[fault] for fault in ("missing", "repeated")}
    return pl.DataFrame({"group": task.groups, **counts, **faults.examples().to_dict()})


def scrutinise(task: Task) -> pl.DataFrame:
    """A row for each group, with the sums that show its rounding or its scale. Run for suspects only."""
    rounding, scale = Totals(OF_ROUNDING, len(task.groups)), Totals(OF_SCALE, len(task.groups))
    inverses = {} if task.loss.kind.pearson else INVERSES  # a deviance, like squared error, aims at the mean
    undone = {f"loss_{name}": task.loss.kind.of_row(task.loss.row(value)) for name, value in inverses.items()}
    with _opened(task) as (reference, response):
        for matched in reference.matched():
            batch, rows = matched.batch, with_errors(matched.frame)
            if task.traits["check_scale"][batch.members].any():
                scale.add(rows.with_columns(**undone), batch.members, batch.lengths)
            if task.traits["check_rounding"][batch.members].any():
                rows = rows.with_columns(
                    centre=batch.of_groups(response["centre"]),
                    run=np.repeat(np.arange(len(batch.lengths)), batch.lengths),
                )
                # The group's other runs are taken to repeat each fitted value as often as this one does.
                n_alike = pl.len().over("run", "fitted") * batch.of_groups(task.sizes) / pl.len().over("run")
                weight = pl.col("sample_weight") if "sample_weight" in rows.columns else 1.0
                rows = with_export_error(rows).with_columns(weight_moved_alike=n_alike * weight)
                rounding.add(rows, batch.members, batch.lengths)
    return pl.DataFrame({"group": task.groups, **rounding.values, **scale.values})


@contextmanager
def _opened(task: Task) -> Iterator[tuple[Reference, dict[str, Floats]]]:
    # Faulty values are counted, so NumPy need not warn of them.
    with Handles() as handles, np.errstate(all="ignore"):
        reference = Reference(task, handles)
        yield reference, response_totals(task, reference)


def _scored(matched: Matched, task: Task, response: dict[str, Floats]) -> RowQuery:
    """The rows with all that the rules and the sums read. docs/architecture.md lists the columns."""
    batch, rows = matched.batch, RowQuery.of(matched.frame)

    def of_groups(values: np.ndarray) -> pl.Expr:
        """Not for a divisor: Polars divides by a literal in another way than by a column."""
        own = values[batch.members]
        return pl.lit(own[0].item() if (own == own[0]).all() else batch.of_groups(values))

    context: dict[str, pl.Expr | float] = {"centre": of_groups(response["centre"]), **errors_from(rows.columns)}
    if "fitted" in rows.columns:
        context["given_fitted"] = pl.col("fitted")
    if "given_y" in rows.columns:
        context |= {"size_of_y": of_groups(response["size_of_y"]), "precision": batch.binding.fit_precision}
    if "leverage" in rows.columns:
        is_training = of_groups(~task.traits["is_test"])
        context["needs_leverage"] = (
            is_training & (pl.col("sample_weight") > 0) if "sample_weight" in rows.columns else is_training
        )
        context["most_leverage"] = 1 - max(_UNIT_LEVERAGE, 2 * batch.binding.precision("leverage"))
    return with_losses(rows.with_columns(**context), batch, task)
