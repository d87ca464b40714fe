"""The paired test of docs/methods.md on blocks that need no joining, written plainly."""

import math

import numpy as np
from scipy import stats


def paired_error(differences):
    n = len(differences)
    centred = differences - differences.mean()
    squares = centred @ centred
    shared = centred[1:] @ centred[:-1] + squares / n
    return math.sqrt((squares + 2 * max(0, shared)) * n / (n - 1))


def paired_p(differences):
    n = len(differences)
    p = stats.t.sf(differences.sum() / paired_error(differences), n - 1)
    n_signs = min(n, 20)
    coarse = np.bincount(np.arange(n) * n_signs // n, differences)
    if (coarse > 0).all():
        return min(p, 0.5**n_signs)
    return max(p, 1 - 0.5**n_signs) if (coarse < 0).all() else p
