"""Tells predictions on another scale than y from poor ones: they are far off, and one simple step repairs them."""

import polars as pl

from modelrank.stats.arithmetic import FLOAT_NOISE, ratio, special
from modelrank.stats.flukes import is_no_fluke
from modelrank.stats.losses import Loss
from modelrank.stats.sums import Sum

_BY_CHANCE = 1e-6
_NEVER_BY_CHANCE = 1e-9
_OTHER_CLASS_BY_CHANCE = 1e-3  # a classifier is seldom worse than a guess
_SURE_GAIN = 7  # in log-likelihood
_FEWEST_ROWS = 10
_SOME_ROWS = 30
_MANY_ROWS = 100
_LONG_SERIES = 500
_SHARE_OF_SEGMENTS = 0.2
_SMALL_MEAN = 10
_LARGE_MEAN = 90
_RIGHT_TOTAL = 0.15  # as a share of the actual one
_SURE_ERRORS = 5

_FITTED = pl.col("fitted")
_N = pl.col("n")
_RSS = pl.col("sum_e2")
_TSS = pl.col("sum_centred_y2")
_MEAN = ratio(pl.col("sum_y"), pl.col("sum_w"))
_BIAS = ratio(pl.col("sum_e"), pl.col("sum_w"))
_REPAIRED_RSS = _TSS + 0.1 * (_RSS - _TSS)
_IS_WORSE = pl.all_horizontal(
    "is_sound",
    _RSS > 1.001 * _TSS,
    pl.col("negated_ceiling") <= 0,  # no y is negative
    _N >= _FEWEST_ROWS,
    # The second look reads each group's own y, and one that is rebuilt from a diverged fit has lost its digits.
    pl.col("sum_w") * pl.col("blur") ** 2 < 0.01 * _TSS,
)
_IS_WILD = ~(pl.col("sum_y") - pl.col("sum_e")).is_between(pl.col("sum_y") / 3, pl.col("sum_y") * 3)

_INVERSES = {
    "logistic": 1 / (1 + (-_FITTED).exp()),
    "exponential": _FITTED.clip(None, 100).exp(),
    "reciprocal": 1 / _FITTED,
    "complement": 1 - _FITTED,
}
OF_SCALE = {
    **{f"sum_{name}": Sum(value) for name, value in _INVERSES.items()},
    **{f"sum_e2_{name}": Sum((pl.col("y") - value) ** 2) for name, value in _INVERSES.items()},
    **{f"sum_loss_{name}": Sum(pl.col(f"loss_{name}")) for name in _INVERSES},
    "n_no_probability": Sum(~_FITTED.is_between(0, 1), is_count=True),
}
"""Summed in the second look, for the candidates that `may_be_on_a_link_scale`."""


def undone_losses(loss: Loss) -> dict[str, pl.Expr]:
    """A row's loss with each link undone. A deviance needs none, since it aims at the mean as squared error does."""
    if loss.kind.pearson:
        return {}
    return {f"loss_{name}": loss.kind.of_row(loss.row(value)) for name, value in _INVERSES.items()}


def may_be_on_a_link_scale(tallies: pl.DataFrame) -> pl.Series:
    """The groups that are worse than the mean, in a cell where some candidate is plainly so and might be repaired."""
    marked = tallies.with_columns(is_worse=_IS_WORSE, might_be_repaired=_IS_WORSE & _bias_allows_a_repair())
    if not marked["might_be_repaired"].any() and not marked["has_link_scale_peer"].any():
        return tallies["group"].clear()
    # Among thousands of short series, an honest forecast looks repaired in a few. A wrong export does in most.
    is_unmistakable = (_N >= _LONG_SERIES) | _follows_y_from_afar() | _is_the_log_of_a_large_mean()
    might_be_culprit = is_no_fluke(pl.col("might_be_repaired"), is_unmistakable, _SHARE_OF_SEGMENTS)
    marked = marked.with_columns(might_be_culprit=might_be_culprit)
    in_doubt = marked.filter(pl.col("has_link_scale_peer") | pl.col("might_be_culprit").any().over("reference"))
    is_plainly_worse = pl.col("is_sound") & (_chance_of(_RSS, _TSS) < 0.01)
    in_bad_company = pl.col("has_link_scale_peer") | is_plainly_worse.any().over("reference")
    return in_doubt.filter("is_worse", in_bad_company)["group"]


def _follows_y_from_afar() -> pl.Expr:
    """A poor forecast is not closely correlated with y while its total is wild, or while it mistakes the classes."""
    covariance = (_TSS + pl.col("sum_centred_fit2") - _RSS) / 2
    explained = ratio(covariance * covariance, pl.col("sum_centred_fit2") - pl.col("sum_w") * _BIAS * _BIAS)
    # This bounds the p-value of the correlation from above, and is far quicker to work out.
    chance = (1 - ratio(explained, _TSS)).clip(0) ** ((_N - 2) / 2)
    is_binary = (pl.col("n_fractional") == 0) & (pl.col("floor") <= 1)
    # Near a small mean the exponential is almost a line, so it also repairs a forecast that is merely too low.
    may_be_too_low = (covariance > 0) & (_BIAS < _MEAN) & (_MEAN < _SMALL_MEAN)
    return (chance < _NEVER_BY_CHANCE) & ((_IS_WILD & ~may_be_too_low) | is_binary)


def _is_the_log_of_a_large_mean() -> pl.Expr:
    """Such a forecast is twenty times too low, and by just the factor that a logarithm would give."""
    variance = ratio(pl.col("sum_centred_fit2"), pl.col("sum_w")) - _BIAS * _BIAS
    return (_MEAN > _LARGE_MEAN) & ((_MEAN - _BIAS - _MEAN.log()).abs() <= _RIGHT_TOTAL + variance)


def _bias_allows_a_repair() -> pl.Expr:
    """Undoing a link must come close to the mean. The sums mostly rule that out, which spares a second look."""
    weight = pl.col("sum_w")
    predicted = _MEAN - _BIAS
    spread = ratio(pl.col("sum_centred_fit2"), weight).sqrt()
    is_share = pl.col("floor") <= 1
    # A convex function averages at least its value at the average. The logistic's slope is at most a quarter.
    least_bias = pl.min_horizontal(
        predicted.exp() - _MEAN,
        pl.when(_IS_WILD, predicted > 0).then(1 / predicted - _MEAN),
        pl.when(is_share).then((1 / (1 + (-predicted).exp()) - _MEAN).abs() - spread / 4),
        pl.when(is_share).then((1 - predicted - _MEAN).abs()),
    )
    return weight * least_bias.clip(0) ** 2 <= _REPAIRED_RSS


def undone_by() -> pl.Expr:
    """On the sound tallies, after the second look: the name of the function that repairs a candidate, or null."""
    return pl.coalesce(pl.when(_is_undone_by(inverse)).then(pl.lit(inverse)) for inverse in _INVERSES)


def are_rates() -> pl.Expr:
    """On the tallies: whether `fitted` does not grow with the exposure, and times the exposure is far the better."""
    weight = pl.col("sum_w")
    actual = pl.col("sum_y")
    as_given = actual - pl.col("sum_e")
    as_rates = pl.col("sum_fitted_exposure")
    poisson_gain = pl.col("sum_y_log_exposure") - (as_rates - as_given)
    dispersion = ratio(_TSS, actual)
    noise = (_TSS * weight / _N).sqrt()
    has_better_total = (as_rates - actual).abs() <= (as_given - actual).abs() + noise
    # The mean exposure, weighted by predictions that ignore it, and by predictions in proportion to it.
    if_rates = ratio(pl.col("sum_exposure"), weight)
    if_totals = ratio(pl.col("sum_exposure2"), pl.col("sum_exposure"))
    ignores_exposure = ratio(as_rates, as_given) <= (if_rates + if_totals) / 2 * (1 + FLOAT_NOISE)
    is_far_better = poisson_gain > _SURE_GAIN * dispersion * ratio(weight, _N)
    has_sign = (pl.col("negated_ceiling") <= 0) & (as_given > 0) & ignores_exposure & has_better_total & is_far_better
    # Where exposures are few or alike, rates cannot be told from totals that are merely too high.
    exposures_differ = _N * (ratio(if_totals, if_rates) - 1) > _SURE_ERRORS**2
    is_put_right = (as_given - actual).abs() > (as_rates - actual).abs() + _SURE_ERRORS * noise
    return is_no_fluke(has_sign.fill_null(False), exposures_differ & is_put_right)


def _chance_of(larger: pl.Expr, smaller: pl.Expr) -> pl.Expr:
    """How likely one sum of squared errors is to exceed another by so much, were the better prediction mere luck."""
    return special("stdtr", _N - 2, -ratio((_N - 2) * (larger - smaller).clip(0), smaller).sqrt())


def _is_undone_by(inverse: str) -> pl.Expr:
    """Plainly so, if undoing the link beats the mean beyond chance, or beats it at all and puts a wild total right.

    A weak model can do neither, so it is judged by the company it keeps.
    """
    undone = _rss_when_undone(inverse)
    total = pl.col("sum_y")
    noise = 2 * (_TSS * pl.col("sum_w") / _N).sqrt()
    is_total_right = (pl.col(f"sum_{inverse}") - total).abs() < _RIGHT_TOTAL * total + noise
    puts_it_right = _IS_WILD & is_total_right & (undone < _TSS) & (_N >= _SOME_ROWS)
    # The logistic also tames probabilities that are merely too bold, and the reciprocal a forecast that is upside down.
    signs = {"logistic": pl.col("n_no_probability") > 0.1 * _N, "reciprocal": _IS_WILD}
    has_sign = signs.get(inverse, pl.lit(True))
    chance = _OTHER_CLASS_BY_CHANCE if inverse == "complement" else _BY_CHANCE
    is_plain = (has_sign & ((_chance_of(_TSS, undone) < chance) | puts_it_right)).fill_null(False)
    is_repaired = (undone < _REPAIRED_RSS).fill_null(False)
    is_far_off = (has_sign & (_chance_of(_RSS, _TSS) < _BY_CHANCE)).fill_null(False)
    all_are_off = ((is_repaired & is_far_off).all() & (pl.len() > 1)).over("reference") & (_N >= _MANY_ROWS)
    keeps_bad_company = is_plain.any().over("reference") | pl.col("has_link_scale_peer") | all_are_off
    return is_plain | (is_repaired & keeps_bad_company)


def _rss_when_undone(inverse: str) -> pl.Expr:
    """Null where that link is out of the question."""
    # An honest quantile may lie far from the mean, but then undoing a link does not help it on its own loss.
    is_possible = pl.col("check_scale") & (pl.col(f"sum_loss_{inverse}").fill_nan(None) < 0.8 * pl.col("sum_loss"))
    if inverse in ("logistic", "complement"):
        is_possible &= pl.col("floor") <= 1  # no y is above 1
    if inverse == "complement":
        is_possible &= pl.col("n_no_probability") == 0
    return pl.when(is_possible).then(f"sum_e2_{inverse}").fill_nan(None)
