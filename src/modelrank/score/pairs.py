"""Paired t-tests on block sums, for many segments at once. Arrays go by segment, by candidate, and by block or rival.

The candidates of a segment come in the order of their loss, the best predictor first.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np
from numpy.typing import NDArray

from modelrank.core.positions import Floats, Ints, Mask, starts_of
from modelrank.core.ragged import evenly_shared

MOST_RIVALS = 16
_FEWEST_BLOCKS = 10
# A false alarm moves a p-value far, so the first sign of dependence must be strong. Further signs need not be.
_LEVEL_OF_FIRST_HALVING = 0.005
_LEVEL_OF_LATER_HALVINGS = 0.05
_MOST_SIGNS = 20
_NO_DIFFERENCE = 1e-10
_LOST_DIGITS = 1e-13


@dataclass(frozen=True)
class Pairs:
    """By segment, candidate and rival."""

    t: Floats
    """Positive where the candidate has more loss than the rival. NaN where the two are the same in every block."""
    error: Floats
    """Of the difference in total loss. NaN where there is no test."""
    df: NDArray[np.uint8]

    @classmethod
    def untested(cls, *shape: int) -> Self:
        return cls(np.full(shape, np.nan), np.full(shape, np.nan), np.ones(shape, dtype=np.uint8))

    def at(self, index: object) -> "Pairs":
        return Pairs(self.t[index], self.error[index], self.df[index])  # type: ignore[call-overload]

    def put(self, index: Ints | Mask, other: "Pairs") -> None:
        self.t[index] = other.t
        self.error[index] = other.error
        self.df[index] = other.df

    def or_less_sure(self, other: "Pairs") -> "Pairs":
        is_other = np.isnan(self.error)
        if is_other.all():
            return other
        is_other |= np.isnan(other.t) | (np.abs(other.normal_score()) < np.abs(self.normal_score()))
        return Pairs(
            np.where(is_other, other.t, self.t),
            np.where(is_other, other.error, self.error),
            np.where(is_other, other.df, self.df),
        )

    def tail(self) -> Floats:
        """The chance of a t so far from 0, on its side. It is slow to work out."""
        from scipy import special

        tail: Floats = special.stdtr(self.df.astype(np.float64), -np.abs(self.t))
        return tail

    def p_values(self, tail: Floats) -> tuple[Floats, Floats]:
        """One-sided: that the candidate predicts worse than the rival, and that it predicts better."""
        if_same = np.where(np.isnan(self.error), np.nan, 1)
        sides = [self.t > 0, self.t <= 0]
        return np.select(sides, [tail, 1 - tail], if_same), np.select(sides, [1 - tail, tail], if_same)

    def normal_score(self) -> Floats:
        """Wallace's approximation. It puts tests in order far sooner than their p-values would."""
        df = self.df.astype(np.float64)
        size = np.sqrt(df * np.log1p(self.t * self.t / df)) * (8 * df + 1) / (8 * df + 3)
        return np.copysign(size, self.t)


def paired_tests(sums: Floats, rivals: Ints) -> Pairs:
    """Every candidate against each of its segment's `rivals`, which are places among the candidates."""
    # What all candidates share would cost the Gram matrix its digits.
    extra = sums - sums[:, :1]
    noise = _NO_DIFFERENCE * sums.sum(axis=2)
    found = Pairs.untested(*sums.shape[:2], rivals.shape[1])
    for is_due, blocks, sizes in independent_blocks(sums, extra):
        found.put(is_due, _t_tests(blocks, sizes, rivals[is_due], noise[is_due]))
    return found


def independent_blocks(sums: Floats, values: Floats) -> Iterator[tuple[Mask, Floats, Floats]]:
    """Joins the blocks of `values` as far as those of `sums` need it.

    For the segments that need equally much: which they are, their joined values, and how many blocks went into each.
    """
    others = sums[:, 1:MOST_RIVALS]
    n_halvings = _n_halvings(others - sums[:, :1], _NO_DIFFERENCE * others.sum(axis=2))
    for step in np.unique(n_halvings):
        is_due = n_halvings == step
        blocks = values if is_due.all() else values[is_due]
        sizes = np.ones(sums.shape[2])
        for _ in range(step):
            blocks = _halved(blocks)
            sizes = _halved(sizes)
        yield is_due, blocks, sizes


def _n_halvings(extra: Floats, noise: Floats) -> Ints:
    """Blocks are joined for as long as a coarser cut shows more variance, and then once more for what went unseen.

    Dependence in any one candidate's extra loss counts. In a mean over them, the independent ones would hide it.
    """
    from scipy import special

    n_halvings = np.zeros(len(extra), dtype=np.int64)
    if extra.shape[2] < 2 * _FEWEST_BLOCKS or not extra.shape[1]:
        return n_halvings
    counts, squares = _squares_at_each_halving(extra)
    for fine in range(len(counts) - 1):
        level = (_LEVEL_OF_LATER_HALVINGS if fine else _LEVEL_OF_FIRST_HALVING) / extra.shape[1]
        is_dependent = np.zeros(noise.shape, dtype=bool)
        for coarse in range(fine + 1, len(counts)):
            # The F-test of a one-way analysis of variance, as the share of the squares that lies between the groups.
            most = special.betaincinv((counts[coarse] - 1) / 2, (counts[fine] - counts[coarse]) / 2, 1 - level)
            is_dependent |= squares[coarse] > most * squares[fine] + noise * noise
        n_halvings += (n_halvings == fine) & is_dependent.any(axis=1)
    return np.where(n_halvings > 0, np.minimum(n_halvings + 1, len(counts) - 1), 0)


def _squares_at_each_halving(extra: Floats) -> tuple[list[int], list[Floats]]:
    """The number of blocks, and each candidate's sum of squares between them."""
    centred = extra - extra.mean(axis=2, keepdims=True)
    sizes = np.ones(extra.shape[2])
    counts = []
    squares = []
    while len(sizes) >= _FEWEST_BLOCKS:
        counts.append(len(sizes))
        squares.append(np.einsum("scb,scb,b->sc", centred, centred, 1 / sizes))
        centred = _halved(centred)
        sizes = _halved(sizes)
    return counts, squares


def _halved(blocks: Floats) -> Floats:
    """Joins neighbours along the last axis, and an odd one to the last pair. [1, 2, 3, 4, 5] gives [3, 12]."""
    halved = blocks[..., :-1:2] + blocks[..., 1::2]
    if blocks.shape[-1] % 2:
        halved[..., -1] += blocks[..., -1]
    return halved


def _t_tests(blocks: Floats, sizes: Floats, rivals: Ints, noise: Floats) -> Pairs:
    n = len(sizes)
    totals = blocks.sum(axis=2)
    centred = blocks - totals[..., None] * (sizes / sizes.sum())
    squares, of_both = _products_of_differences(centred, centred, rivals)
    # Neighbouring blocks may still share noise, as windows that overlap do.
    shared, _ = _products_of_differences(centred[..., 1:], centred[..., :-1], rivals)
    shared += squares / n  # what centring takes from it
    least = _LOST_DIGITS * of_both
    error = np.sqrt((np.maximum(squares, least) + 2 * shared.clip(0)) * (n / (n - 1)))
    difference = totals[..., None] - _of_rivals(totals, rivals)[:, None]
    with np.errstate(all="ignore"):
        size = np.abs(difference) / error
    # One huge block can blunt the t-test. Losing in every block is as unlikely as that many heads in a row.
    size = np.where(_are_unanimous(blocks, rivals), np.maximum(size, _t_of_all_heads(n)), size)
    noise = noise[..., None]
    is_same = (np.abs(difference) <= noise) & (squares <= least + noise * noise)
    t = np.where(is_same, np.nan, np.copysign(size, difference))
    return Pairs(t, np.where(is_same, 0, error), np.full(t.shape, n - 1, dtype=np.uint8))


def _products_of_differences(left: Floats, right: Floats, rivals: Ints) -> tuple[Floats, Floats]:
    """The sum over blocks of (left - the rival's left) (right - the rival's right), from Gram matrices.

    The second result is that sum without the cross terms, which shows how many digits have cancelled.
    """
    own = np.einsum("scb,scb->sc", left, right)
    of_both = own[..., None] + _of_rivals(own, rivals)[:, None]
    gram = left @ _of_rivals(right, rivals).transpose(0, 2, 1)
    mirrored = gram if left is right else right @ _of_rivals(left, rivals).transpose(0, 2, 1)
    return of_both - gram - mirrored, of_both


def for_signs(blocks: Floats) -> Floats:
    """Joined along the last axis into at most _MOST_SIGNS."""
    if blocks.shape[-1] <= _MOST_SIGNS:
        return blocks
    sizes = evenly_shared(np.array([blocks.shape[-1]]), np.array([_MOST_SIGNS]))
    return np.add.reduceat(blocks, starts_of(sizes), axis=-1)


def _are_unanimous(blocks: Floats, rivals: Ints) -> Mask:
    """Whether one of the two loses in every block."""
    blocks = for_signs(blocks)
    # NumPy is quick only along a long last axis, so the segments go there.
    own = np.ascontiguousarray(blocks.T)[:, :, None]
    theirs = np.ascontiguousarray(_of_rivals(blocks, rivals).T)[:, None]
    is_unanimous: Mask = np.logical_and.reduce(own > theirs) | np.logical_and.reduce(own < theirs)
    return is_unanimous.transpose(2, 0, 1)


def _of_rivals(values: Floats, rivals: Ints) -> Floats:
    are_the_best = (rivals == np.arange(rivals.shape[1])).all()
    return values[:, : rivals.shape[1]] if are_the_best else values[np.arange(len(values))[:, None], rivals]


@cache
def _t_of_all_heads(n_blocks: int) -> float:
    from scipy import special

    return float(-special.stdtrit(n_blocks - 1, 0.5 ** min(n_blocks, _MOST_SIGNS)))
