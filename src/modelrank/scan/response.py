"""The sums that depend on the response alone. They are computed once for all groups that share a reference."""

import numpy as np
import polars as pl

from modelrank.scan.match.reference import Reference
from modelrank.scan.plan import Task
from modelrank.scan.runs import Floats
from modelrank.scan.scoring import FAMILY_NAMES
from modelrank.scan.totals import Totals
from modelrank.stats.families import FAMILIES
from modelrank.stats.losses import SQUARED
from modelrank.stats.sums import ABOUT_THE_MEAN, OF_FAMILY, OF_LOGARITHMS, OF_RESPONSE


def response_totals(task: Task, reference: Reference) -> dict[str, Floats]:
    """For each group. The null model is the weighted mean, or with exposure the mean rate."""
    each, has_exposure = np.arange(len(reference.sizes)), "exposure" in task.roles
    plain, centred = Totals(OF_RESPONSE, len(each)), Totals(ABOUT_THE_MEAN, len(each))
    logarithms, exposure = Totals(OF_LOGARITHMS, len(each)), pl.col("exposure") if has_exposure else pl.lit(1.0)
    for rows, owners, lengths in reference.responses(each):
        plain.add(rows, owners, lengths)
        if task.loss.kind.is_on_logarithms:
            logarithms.add(rows.with_columns(rate=pl.col("y") / exposure), owners, lengths)
    centre = plain.values["sum_y"] / plain.values["sum_w"]
    rate = plain.values["sum_y"] / plain.values["sum_exposure"] if has_exposure else centre
    if task.loss.kind.is_on_logarithms:
        rate = np.exp(logarithms.values["sum_log_rate"] / plain.values["sum_w"])
    null_loss = task.loss.kind.of_row(task.loss.row(pl.col("rate") * exposure))
    for rows, owners, lengths in reference.responses(each):
        rows = rows.with_columns(centre=np.repeat(centre[owners], lengths))
        if has_exposure or task.loss != SQUARED:
            rows = (
                rows.lazy()
                .with_columns(rate=np.repeat(rate[owners], lengths))
                .with_columns(null_loss=null_loss)
                .collect(engine="in-memory")
            )
        centred.add(rows, owners, lengths)
    totals = {**plain.values, **centred.values, "centre": centre}
    totals["size_of_y"] = np.nan_to_num(np.sqrt(totals["sum_y2"] / totals["sum_w"]), posinf=0)
    return {name: values[task.reference_of] for name, values in totals.items()}


def likelihood_constants(task: Task, reference: Reference) -> dict[str, Floats]:
    """For each group, the part of its family's likelihood that no fitted value changes."""
    constants = np.zeros(len(task.groups))
    weight = pl.col("sample_weight") if "sample_weight" in task.roles else pl.lit(1.0)
    for number in np.unique(task.traits["family"]):
        if constant := FAMILIES[FAMILY_NAMES[number]].constant:
            members = task.traits["family"] == number
            cases = np.column_stack([task.reference_of[members], task.traits["parameter"][members]])
            distinct, case_of = np.unique(cases, axis=0, return_inverse=True)
            totals, term = Totals(OF_FAMILY, len(distinct)), constant(pl.col("y"), weight, pl.col("parameter"))
            for rows, owners, lengths in reference.responses(distinct[:, 0].astype(np.int64)):
                with_parameter = rows.lazy().with_columns(parameter=np.repeat(distinct[owners, 1], lengths))
                totals.add(with_parameter.with_columns(constant=term).collect(engine="in-memory"), owners, lengths)
            constants[members] = totals.values["sum_constant"][case_of.ravel()]
    return {"sum_constant": constants}
