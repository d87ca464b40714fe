"""The sums of a reference's response, which all candidates of its cell share."""

import numpy as np

from modelrank.read.table import Rows
from modelrank.scan.reference import Reference
from modelrank.scan.runs import Floats, blocks, per_row, run_sums, starts_of


def response_totals(reference: Reference) -> dict[str, Floats]:
    names = ("n", "sum_w", "sum_log_w", "sum_y", "sum_y2", "drift", "tss")
    totals = {name: np.zeros(len(reference.sizes)) for name in names}
    # The response is constant if one value lies within the error of every row.
    floor, ceiling = np.full(len(reference.sizes), -np.inf), np.full(len(reference.sizes), np.inf)
    for rows, cells, lengths in blocks(reference.sizes):
        y, weights = _counted(reference, rows)
        error, weighted = reference.y.rebuilding_error(rows), y
        low, high = (y, y) if error is None else (y - error, y + error)
        n = sum_w = lengths.astype(np.float64)
        if weights is not None:
            counts = weights > 0
            low, high, weighted = np.where(counts, low, -np.inf), np.where(counts, high, np.inf), weights * y
            n, sum_w = run_sums(counts.astype(np.float64), lengths), run_sums(weights, lengths)
            np.add.at(totals["sum_log_w"], cells, run_sums(np.log(np.where(counts, weights, 1)), lengths))
        np.maximum.at(floor, cells, np.maximum.reduceat(low, starts_of(lengths)))
        np.minimum.at(ceiling, cells, np.minimum.reduceat(high, starts_of(lengths)))
        sums = {"n": n, "sum_w": sum_w, "sum_y": run_sums(weighted, lengths), "sum_y2": run_sums(weighted * y, lengths)}
        for name, values in sums.items():
            np.add.at(totals[name], cells, values)
    centre = totals.pop("sum_y") / totals["sum_w"]
    for rows, cells, lengths in blocks(reference.sizes):
        y, weights = _counted(reference, rows)
        centred = y - per_row(centre[cells], lengths)
        weighted = centred if weights is None else weights * centred
        np.add.at(totals["drift"], cells, run_sums(weighted, lengths))
        np.add.at(totals["tss"], cells, run_sums(weighted * centred, lengths))
    # The centre is the mean rounded to a float. What it is off by is taken out of the squares again.
    drift = totals.pop("drift") / totals["sum_w"]
    totals["tss"] -= totals["sum_w"] * drift**2
    return {**totals, "centre": centre, "drift": drift, "spread": floor - ceiling}


def _counted(reference: Reference, rows: Rows) -> tuple[Floats, Floats | None]:
    """The response and its weights, which are 0 on a repeated or unnamed row."""
    y, weights = reference.y.values[rows], None if reference.weights is None else reference.weights.values[rows]
    if reference.keys.usable is None:
        return y, weights
    usable = reference.keys.usable[rows]
    return np.where(usable, y, 0), np.where(usable, 1.0 if weights is None else weights, 0)
