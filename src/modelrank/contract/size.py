"""How many parameters each candidate pays for."""

import polars as pl

from modelrank.stats.arithmetic import ratio
from modelrank.stats.families import ESTIMATES_SPREAD, family_is, family_name

_WHOLE_NUMBER_SLACK = 1e-4

COEFFICIENTS = pl.col("n_predictors") + pl.col("has_intercept")
LEVERAGE_SUM = pl.col("leverage_sum")
IS_WHOLE = (LEVERAGE_SUM - LEVERAGE_SUM.round()).abs() <= _WHOLE_NUMBER_SLACK

_DECLARED = pl.col("declared_n_parameters")
_HAS_FAMILY = pl.col("family").is_not_null() | pl.col("declared_log_lik").is_null()


def with_size(summed: pl.DataFrame) -> pl.DataFrame:
    """Adds `edf`: the declared coefficients, or the sum of the hat values, or what n_parameters implies."""
    summed = summed.with_columns(
        family_name=family_name(pl.col("family")), leverage_sum=pl.when(pl.col("n_leverage") > 0).then("sum_h")
    )
    summed = summed.with_columns(
        is_cut_up=_is_cut_up() if summed["leverage_sum"].count() else False,
        is_discrete=pl.when(_HAS_FAMILY).then(family_is(lambda kind: kind.is_discrete)),
    )
    from_leverage = pl.when(IS_WHOLE).then(LEVERAGE_SUM.round()).otherwise(LEVERAGE_SUM)
    from_parameters = pl.when(_HAS_FAMILY).then(_DECLARED - ESTIMATES_SPREAD)
    implied = (pl.when(size >= pl.col("has_intercept")).then(size) for size in (from_leverage, from_parameters))
    # A variance is estimated from each segment's own rows, but a θ is the whole fit's.
    has_shared_spread = pl.col("is_cut_up") & pl.col("is_discrete")
    share_of_spread = pl.when(has_shared_spread).then(ratio(LEVERAGE_SUM, COEFFICIENTS)).fill_null(1.0)
    summed = summed.with_columns(
        edf=pl.coalesce(pl.when("is_cut_up").then(from_leverage), COEFFICIENTS, *implied),
        spread_parameters=ESTIMATES_SPREAD * share_of_spread,
    )
    is_plain = _DECLARED <= pl.col("edf") + ESTIMATES_SPREAD
    return summed.with_columns(has_plain_count=is_plain.fill_null(_DECLARED.is_null()))


def _is_cut_up() -> pl.Expr:
    """Whether a model was fitted once, and its rows then cut into segments. Its leverages give each segment's share.

    They add up to its coefficients over all segments. Where some are left out, a small share still shows by itself.
    """
    adds_up = (LEVERAGE_SUM.count() > 1) & ((LEVERAGE_SUM.sum() - COEFFICIENTS.max()).abs() <= 0.01)
    is_small_share = ~IS_WHOLE & (LEVERAGE_SUM <= (COEFFICIENTS / 2).fill_null(1))
    is_cut_up = adds_up.over("model_id") | (is_small_share & (pl.col("segment") != ""))
    return (is_cut_up & (LEVERAGE_SUM > 0)).fill_null(False)
