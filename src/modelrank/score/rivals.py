"""How far a p-value must be raised because its rival was picked among many. Arrays are as in pairs.py."""

import numpy as np

from modelrank.core.positions import Floats, Ints
from modelrank.score.pairs import Pairs
from modelrank.stats.arithmetic import FLOAT_NOISE

_LEAST_P = 1e-300
_MOST_UNLIKE = 1.999


def allowance(pairs: Pairs, least_p: Floats, loss: Floats) -> Floats:
    """An approximation to Hunter's bound, as a factor.

    A rival counts by how unlike it is to the most similar one that predicts better.
    """
    from scipy import special

    # NumPy is quick only along a long last axis, so the segments go there.
    z = -special.ndtri(least_p.T.clip(_LEAST_P, 0.5), order="C")
    errors = np.ascontiguousarray(pairs.error.T)
    root_df = np.sqrt(pairs.df.T, dtype=np.float64, order="C")
    n_rivals = len(errors)
    further = np.zeros(z.shape)
    n_further = np.zeros(z.shape)
    for rival in range(1, n_rivals):
        unlike = _unlikeness(errors, root_df[rival], rival)
        counts = ~np.isnan(unlike)
        further += np.where(counts, share_of_a_rival(z, unlike), 0)
        n_further += counts
    # Beyond the best few, each candidate that predicts better counts as they do on average.
    n_beyond = (_n_better(loss) - n_rivals).clip(0)
    factor: Floats = 1 + further.T * (1 + n_beyond / n_further.T.clip(1))
    return factor


def share_of_a_rival(z: Floats, unlike: Floats) -> Floats:
    """The chance that one normal score stays below z given that another, correlated by 1 - unlike, is above it.

    This takes the other to be z itself, which is quick, and somewhat too small.
    """
    from scipy import special

    share: Floats = special.erf(z * np.sqrt(unlike / (4 - 2 * unlike)))
    return share


def _unlikeness(errors: Floats, root_df: Floats, rival: int) -> Floats:
    """1 - the largest correlation of the difference to this rival with that to a better one. NaN if there is none.

    `errors` go by rival, candidate and segment.
    """
    to_this = errors[rival]
    to_better = errors[:rival]
    between = to_better[:, rival, None]
    product = 2 * to_this * to_better
    product[product == 0] = np.nan
    # The law of cosines.
    unlike: Floats = np.fmin.reduce((between**2 - (to_this - to_better) ** 2) / product)
    unlike = unlike.clip(0, _MOST_UNLIKE)
    # The largest of several correlations on few blocks is too large, so it is lowered by its standard error.
    chance = unlike * (2 - unlike) / root_df
    unlike += chance
    return unlike.clip(0, _MOST_UNLIKE)


def _n_better(loss: Floats) -> Ints:
    """Losses [1, 2, 2, 3] give [0, 1, 1, 3]."""
    is_worse = np.zeros(loss.shape, dtype=bool)
    is_worse[:, 1:] = loss[:, 1:] > loss[:, :-1] * (1 + FLOAT_NOISE)
    return np.maximum.accumulate(np.where(is_worse, np.arange(loss.shape[1]), 0), axis=1)
