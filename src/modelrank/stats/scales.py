"""The signs of predictions on another scale than y: one simple step repairs them."""

from dataclasses import dataclass

import polars as pl

from modelrank.stats.arithmetic import ratio, special
from modelrank.stats.losses import SQUARED, Loss
from modelrank.stats.sums import Sum

_BY_CHANCE = 1e-6
_SURE_ERRORS = 5
_LARGEST_SEASON = 10

_FITTED = pl.col("fitted")
_N = pl.col("n")
_WEIGHT = pl.col("sum_w")
_RSS = pl.col("sum_e2")
_TSS = pl.col("sum_centred_y2")
_ACTUAL = pl.col("sum_y")
_PREDICTED = _ACTUAL - pl.col("sum_e")
_MEAN = ratio(_ACTUAL, _WEIGHT)
_MEAN_FIT = ratio(_PREDICTED, _WEIGHT)
_SPREAD = ratio(pl.col("sum_centred_fit2"), _WEIGHT).sqrt()
_IS_SHARE = pl.col("floor") <= 1  # no y is above 1
_IS_TIMED = pl.col("has_few_series") | (pl.col("window_width") > 0)
_ARE_PROBABILITIES = pl.col("n_no_probability") == 0
_IS_WILD = ~_PREDICTED.is_between(_ACTUAL / 3, _ACTUAL * 3)
_AS_GOOD_AS_THE_MEAN = _TSS * (1 + 4 / _N)  # a constant that was fitted on other rows misses it a little
_CAN_BE_JUDGED = pl.all_horizontal(
    pl.col("negated_ceiling") <= 0,  # no y is negative
    # A y that is rebuilt from a diverged fit has lost its digits.
    _WEIGHT * pl.col("blur") ** 2 < 0.01 * _TSS,
)


@dataclass(frozen=True, eq=False)
class Undoing:
    of_row: pl.Expr
    least_bias: pl.Expr
    """That it can leave, by the sums of the main pass. Null where the step is out of the question."""
    applies: pl.Expr | bool = True
    shows_by_level: pl.Expr | bool = False
    """Whether a level that it puts right is a sign by itself. Forecasts of sparse counts are often far off."""


# A convex function averages at least its value at the average. The logistic's slope is at most a quarter.
UNDOINGS = {
    "logistic": Undoing(
        1 / (1 + (-_FITTED).exp()),
        pl.when(_IS_SHARE).then((1 / (1 + (-_MEAN_FIT).exp()) - _MEAN).abs() - _SPREAD / 4),
        ~_ARE_PROBABILITIES,
        shows_by_level=True,
    ),
    "exponential": Undoing(
        _FITTED.clip(None, 100).exp(), _MEAN_FIT.exp() - _MEAN, shows_by_level=~_MEAN_FIT.is_between(0, 1)
    ),
    # Near 1, a reciprocal only turns a forecast upside down.
    "reciprocal": Undoing(1 / _FITTED, pl.when(_MEAN_FIT > 0, _IS_WILD).then(1 / _MEAN_FIT - _MEAN)),
    "complement": Undoing(1 - _FITTED, pl.when(_IS_SHARE).then((1 - _MEAN_FIT - _MEAN).abs()), _ARE_PROBABILITIES),
}

OF_SCALE = {
    **{f"squares_{name}": Sum((pl.col("y") - each.of_row) ** 2) for name, each in UNDOINGS.items()},
    **{name: Sum(pl.col(name)) for name in ("error_as_given", *(f"error_{name}" for name in UNDOINGS))},
    "sum_fit2": Sum(_FITTED * _FITTED),
    "sum_y_fit": Sum(pl.col("y") * _FITTED),
    "n_no_probability": Sum(~_FITTED.is_between(0, 1), is_count=True),
    "n_predicted": Sum(_FITTED != 0, is_count=True),
}
"""Summed in a second look."""


def errors_when_undone(loss: Loss) -> dict[str, pl.Expr]:
    """A row's squared error, or its loss where that does not aim at the mean: an honest quantile lies far from it."""
    judge = SQUARED if loss.kind.pearson else loss
    predictions = {"as_given": _FITTED, **{name: each.of_row for name, each in UNDOINGS.items()}}
    return {f"error_{name}": judge.kind.of_row(judge.row(value)) for name, value in predictions.items()}


def _least_squares_when_undone() -> pl.Expr:
    least_bias = pl.min_horizontal(each.least_bias for each in UNDOINGS.values())
    return pl.when(_CAN_BE_JUDGED).then(_WEIGHT * least_bias.clip(0) ** 2)


def may_be_halved() -> pl.Expr:
    """By the sums of the main pass. They mostly rule it out, which spares a second look."""
    return ((_least_squares_when_undone() <= _RSS / 2) & (_RSS > _TSS)).fill_null(False)


def may_be_sure() -> pl.Expr:
    return ((_least_squares_when_undone() < _AS_GOOD_AS_THE_MEAN) & (_RSS > _TSS)).fill_null(False)


def _when_undone(name: str, sum_name: str) -> pl.Expr:
    """A forecast of nothing but zeros is no logarithm, though its exponential may fit well."""
    undoing = UNDOINGS[name]
    applies = _CAN_BE_JUDGED & undoing.least_bias.is_not_null() & undoing.applies & (pl.col("n_predicted") > 0)
    return pl.when(applies).then(pl.col(f"{sum_name}_{name}").fill_nan(float("inf")))


def _may_be_a_season(name: str) -> pl.Expr:
    """Whether one factor for all of a model's series repairs this one as well. A season moves them all at once."""
    of_series = pl.when(_PREDICTED > 0).then(ratio(_ACTUAL, _PREDICTED))
    factor = of_series.median().over("model_id", "split").clip(0, _LARGEST_SEASON)
    squares = pl.col("sum_y2") - 2 * factor * pl.col("sum_y_fit") + factor * factor * pl.col("sum_fit2")
    return (_IS_TIMED & (_PREDICTED > 0) & (squares <= _when_undone(name, "squares"))).fill_null(False)


def vote_on(name: str) -> pl.Expr:
    """1 where this undoing at least halves an error that is worse than the mean's.

    -1 where a season would do as much, or where it doubles the error, or is out of the question.
    """
    undone = _when_undone(name, "error")
    as_given = pl.col("error_as_given")
    if_halved = pl.when(_may_be_a_season(name)).then(-1).otherwise(1)
    speaks_against = (undone >= 2 * as_given).fill_null(_CAN_BE_JUDGED & (pl.col("n_predicted") > 0))
    return pl.when(undone <= as_given / 2, _RSS > _TSS).then(if_halved).when(speaks_against).then(-1).otherwise(0)


def is_surely_undone_by(name: str) -> pl.Expr:
    """On independent rows: it is worse than the mean of y as given, and better beyond chance when undone.

    A weak model cannot be, so it is enough if its total is off threefold, and undoing makes it as good as the mean.
    """
    undone = _when_undone(name, "squares")
    is_far_off = _IS_WILD & _is_surely_more(_RSS, _TSS)
    is_put_right = is_far_off & (undone < _AS_GOOD_AS_THE_MEAN) & UNDOINGS[name].shows_by_level
    helps = (_when_undone(name, "error") < pl.col("error_as_given")) & ~_may_be_a_season(name)
    return ((_RSS > _TSS) & helps & (_is_surely_more(_TSS, undone) | is_put_right)).fill_null(False)


def _is_surely_more(larger: pl.Expr, smaller: pl.Expr) -> pl.Expr:
    """Whether one sum of squared errors exceeds another by more than luck in the better prediction could explain."""
    return special("stdtr", _N - 2, -ratio((_N - 2) * (larger - smaller).clip(0), smaller).sqrt()) < _BY_CHANCE


def _misses_as_rates() -> tuple[pl.Expr, pl.Expr]:
    """How far the total is off as given, and times the exposure. Null where `fitted` grows with the exposure."""
    as_rates = pl.col("sum_fitted_exposure")
    # The mean exposure, weighted by predictions that ignore it, and by predictions in proportion to it.
    if_rates = ratio(pl.col("sum_exposure"), _WEIGHT)
    if_totals = ratio(pl.col("sum_exposure2"), pl.col("sum_exposure"))
    ignores_exposure = ratio(as_rates, _PREDICTED) < (if_rates + if_totals) / 2
    # Where exposures are few or alike, rates cannot be told from totals that are merely too high.
    exposures_differ = _N * (ratio(if_totals, if_rates) - 1) > _SURE_ERRORS
    applies = pl.when(_CAN_BE_JUDGED, exposures_differ, ignores_exposure)
    return applies.then((_PREDICTED - _ACTUAL).abs()), applies.then((as_rates - _ACTUAL).abs())


def vote_on_rates() -> pl.Expr:
    """1 where multiplying by the exposure at least halves the miss of the total, and -1 where it doubles it."""
    as_given, as_rates = _misses_as_rates()
    return pl.when(as_rates <= as_given / 2).then(1).when(as_rates >= 2 * as_given).then(-1).otherwise(0)


def are_surely_rates() -> pl.Expr:
    as_given, as_rates = _misses_as_rates()
    standard_error = (pl.max_horizontal(_TSS, _RSS) * _WEIGHT / _N).sqrt()
    return ((vote_on_rates() == 1) & (as_given - as_rates > _SURE_ERRORS * standard_error)).fill_null(False)
