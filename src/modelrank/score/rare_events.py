"""Segments whose unseen rows hold few *events*, such as claims. docs/methods.md says how they are compared.

There, luck decides the size of every loss. A prediction that is too low wins on each row but the events, and the rows
show no sign of the events that did not happen.
"""

import numpy as np
import polars as pl

from modelrank.core.positions import Floats
from modelrank.stats.arithmetic import ratio
from modelrank.stats.families import read_loss
from modelrank.stats.losses import Loss

_FEWEST_EVENTS = 30


def event_dispersions(candidates: pl.DataFrame) -> Floats:
    """For each candidate, the dispersion φ of its segment's loss. NaN where events are not rare."""
    found = np.full(candidates.height, np.nan)
    for text in candidates["loss"].unique():
        loss = read_loss(text)
        if not loss.kind.edges:
            continue
        n_events = _unseen("n_events")
        are_rare = (pl.col("loss") == text) & (n_events < _FEWEST_EVENTS) & (2 * n_events < _unseen("n"))
        rows = candidates.select_seq(pl.arg_where(are_rare)).to_series().to_numpy()
        found[rows] = _by_the_number_of_events(candidates[rows], loss) if loss.name == "tweedie" else 1
    return found


def least_error(difference: Floats, dispersion: Floats) -> Floats:
    """Of a difference in deviance. It makes a t-test no surer than the likelihood ratio is."""
    error: Floats = np.sqrt(np.abs(difference) * dispersion)
    return error


def _unseen(name: str) -> pl.Expr:
    return pl.when("compares_holdout").then(f"holdout_{name}").otherwise(name)


def _by_the_number_of_events(candidates: pl.DataFrame, loss: Loss) -> Floats:
    """A Tweedie model expects as many events as its deviance without any, over 2φ. Its segments share that φ."""
    weight = _unseen("sum_w")
    rows = candidates.select("model_id", y=0.0, mean=ratio(_unseen("sum_y") - _unseen("sum_e"), weight))
    without_events = rows.select(loss.kind.of_row(loss.row(pl.col("mean"))).fill_nan(0)).to_series()
    weights, n_events = candidates.select(weight, _unseen("n_events")).to_numpy().T
    models = rows["model_id"].rank("dense").to_numpy()
    dispersions = np.bincount(models, weights * without_events.to_numpy()) / (2 * (np.bincount(models, n_events) + 1))
    found: Floats = dispersions[models]
    return found
