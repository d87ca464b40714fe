"""The sums that depend on the response alone. They are computed once for all members that share a reference."""

from collections.abc import Callable, Mapping

import numpy as np
import polars as pl

from modelrank.core.positions import Floats, Ints
from modelrank.scan.match.reference import References
from modelrank.scan.plan.tasks import Task
from modelrank.scan.reduce.totals import Totals
from modelrank.stats.families import FAMILIES, FAMILY_KINDS, gamma_shape_term
from modelrank.stats.losses import SQUARED
from modelrank.stats.sums import (
    ABOUT_THE_MEAN,
    OF_FAMILY,
    OF_LOGARITHMS,
    OF_NULL_MODEL,
    OF_RESPONSE,
    OF_SHAPES,
    OFF_THE_EDGE,
    Sum,
)


def response_totals(task: Task, references: References) -> dict[str, Floats]:
    """For each member. The null model is the weighted mean, or with exposure the mean rate."""
    each = np.arange(len(references.sizes))
    totals = _summed(OF_RESPONSE, references, each)
    totals["centre"] = totals["sum_y"] / totals["sum_w"]
    totals["size_of_y"] = np.nan_to_num(np.sqrt(totals["sum_y2"] / totals["sum_w"]), posinf=0)
    totals |= _summed(ABOUT_THE_MEAN, references, each, given={"centre": totals["centre"]})
    totals |= _null_model_totals(task, references, totals)
    if task.loss.kind.edges:
        totals["n_events"] = _n_events(task, references)
    return {name: values[task.reference_of] for name, values in totals.items()}


def likelihood_constants(task: Task, references: References) -> dict[str, Floats]:
    """For each member, the part of its family's likelihood that no fitted value changes."""
    constants = np.zeros(len(task.members))
    weight = pl.col("sample_weight") if "sample_weight" in task.roles else pl.lit(1.0)
    for number in np.unique(task.traits.family_number):
        constant: Callable[..., pl.Expr] | None = FAMILY_KINDS[number].constant
        if constant is None:
            continue
        # Members of one reference and parameter share the sum.
        is_of_family = task.traits.family_number == number
        pairs = np.column_stack([task.reference_of[is_of_family], task.traits.parameter[is_of_family]])
        distinct, pair_of = np.unique(pairs, axis=0, return_inverse=True)
        totals = _summed(
            OF_FAMILY,
            references,
            distinct[:, 0].astype(np.int64),
            given={"parameter": distinct[:, 1]},
            computed={"constant": constant(pl.col("y"), weight, pl.col("parameter"))},
        )
        constants[is_of_family] = totals["sum_constant"][pair_of.ravel()]
    return {"sum_constant": constants}


def gamma_shapes(task: Task, references: References, dispersions: Floats) -> dict[str, Floats]:
    """For each weighted gamma fit, the part of its likelihood that the rows' shapes decide: weight over dispersion."""
    terms = np.zeros(len(task.members))
    is_gamma = task.traits.family_number == list(FAMILIES).index("gamma")
    members = np.flatnonzero(is_gamma & ~task.traits.is_holdout)
    if "sample_weight" in task.roles and len(members):
        terms[members] = _summed(
            OF_SHAPES,
            references,
            task.reference_of[members],
            given={"dispersion": dispersions[members]},
            computed={"shape_term": gamma_shape_term(pl.col("sample_weight") / pl.col("dispersion"))},
        )["sum_shape_terms"]
    return {"sum_shape_terms": terms}


def _n_events(task: Task, references: References) -> Floats:
    """How many rows are not 0, or for a probability, not 1 if those are fewer."""
    each = np.arange(len(references.sizes))
    counts = [_summed(OFF_THE_EDGE, references, each, computed={"edge": pl.lit(edge)}) for edge in task.loss.kind.edges]
    fewest: Floats = np.min([count["n_events"] for count in counts], axis=0)
    return fewest


def _null_model_totals(task: Task, references: References, totals: Mapping[str, Floats]) -> dict[str, Floats]:
    each = np.arange(len(references.sizes))
    has_exposure = "exposure" in task.roles
    # The squares about the mean serve for squared error, and only a deviance is least at the mean.
    if (task.loss == SQUARED and not has_exposure) or not task.loss.kind.pearson:
        return dict.fromkeys(OF_NULL_MODEL, np.zeros(len(each)))
    exposure = pl.col("exposure") if has_exposure else pl.lit(1.0)
    if task.loss.kind.is_on_logarithms:
        logarithms = _summed(OF_LOGARITHMS, references, each, computed={"rate": pl.col("y") / exposure})
        rate = np.exp(logarithms["sum_log_rate"] / totals["sum_w"])
    else:
        rate = totals["sum_y"] / totals["sum_exposure" if has_exposure else "sum_w"]
    null_loss = task.loss.kind.of_row(task.loss.row(pl.col("rate") * exposure))
    found = _summed(OF_NULL_MODEL, references, each, given={"rate": rate}, computed={"null_loss": null_loss})
    return found | {"null_rate": rate}


def _summed(
    sums: Mapping[str, Sum],
    references: References,
    which: Ints,
    given: Mapping[str, Floats] | None = None,
    computed: Mapping[str, pl.Expr] | None = None,
) -> dict[str, Floats]:
    """For each of `which` references. The sums may read a value that is `given` for each, and `computed` columns."""
    totals = Totals(sums, len(which))
    for rows, owners, lengths in references.responses(which):
        rows = rows.with_columns(**{name: np.repeat(values[owners], lengths) for name, values in (given or {}).items()})
        if computed:
            rows = rows.lazy().with_columns(**computed).collect(engine="in-memory")
        totals.add(rows, owners, lengths)
    return totals.values
