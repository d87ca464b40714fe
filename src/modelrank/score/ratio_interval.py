"""Fieller's interval for a ratio of losses: each R at which the paired test cannot tell one from R times the other.

Arrays go by pair, and then by block.
"""

import numpy as np

from modelrank.core.positions import Floats
from modelrank.score.pairs import for_signs, independent_blocks


def ratio_interval(sums: Floats, level: float) -> Floats:
    """`sums` go by pair, then denominator and numerator, then block. Gives each pair's lower and upper end.

    `level` is the chance of lying beyond one end.
    """
    found = np.empty((len(sums), 2))
    for is_due, blocks, sizes in independent_blocks(sums, sums):
        with np.errstate(all="ignore"):
            found[is_due] = _interval(blocks[:, 0], blocks[:, 1], sizes, level)
    found[(sums[:, 0] == sums[:, 1]).all(axis=1)] = 1
    return found


def _interval(below: Floats, above: Floats, sizes: Floats, level: float) -> Floats:
    from scipy import special

    n = len(sizes)
    total = below.sum(axis=1, keepdims=True)
    estimate = above.sum(axis=1) / total[:, 0]
    rest = (above - estimate[:, None] * below) / total
    base = below / total - sizes / sizes.sum()
    scale = special.stdtrit(n - 1, level) ** 2 * n / (n - 1)
    low = high = estimate
    # The test takes the larger of two variances, so R stands if it does under either.
    for product in (_product, _product_with_neighbours):
        square = 1 - scale * product(base, base)
        linear = scale * product(rest, base)
        constant = scale * product(rest, rest).clip(0)
        low = np.minimum(low, estimate - _reach(square, -linear, constant, estimate - 1))
        high = np.maximum(high, estimate + _reach(square, linear, constant, 1 - estimate))
    ratios = for_signs(above) / for_signs(below)
    if 0.5 ** ratios.shape[1] < level:  # beyond these, one of the two loses in every block
        low = np.fmax(low, ratios.min(axis=1))
        high = np.fmin(high, ratios.max(axis=1))
    return np.column_stack([low.clip(0), high])


def _product(left: Floats, right: Floats) -> Floats:
    product: Floats = np.einsum("pb,pb->p", left, right)
    return product


def _product_with_neighbours(left: Floats, right: Floats) -> Floats:
    n: int = left.shape[1]
    shared = _product(left[:, 1:], right[:, :-1]) + _product(left[:, :-1], right[:, 1:])
    return _product(left, right) * (1 + 2 / n) + shared


def _reach(square: Floats, linear: Floats, constant: Floats, to_equal: Floats) -> Floats:
    """The largest step d from the estimate at which square d² + 2 linear d ≤ constant.

    Where one block holds most of the denominator, `square` is negative, and large steps all stand. The interval then
    has no end, unless the test rules out equal losses, which lie at the step `to_equal`.
    """
    rules_out_equal = (to_equal > 0) & ((square * to_equal + 2 * linear) * to_equal > constant)
    root = np.sqrt(linear * linear + square * constant)
    return np.select([square > 0, rules_out_equal], [(root - linear) / square, constant / (root + linear)], np.inf)
