"""How many parameters each candidate pays for."""

import polars as pl

from modelrank.stats.arithmetic import ratio
from modelrank.stats.families import ESTIMATES_SPREAD, family_is, family_name

COEFFICIENTS = pl.col("n_predictors") + pl.col("has_intercept")
LEVERAGE_SUM = pl.col("leverage_sum")

_WHOLE_NUMBER_SLACK = 1e-4
_DECLARED = pl.col("declared_n_parameters")
_HAS_FAMILY = pl.col("family").is_not_null() | pl.col("declared_log_lik").is_null()
# A model that was fitted once, and whose rows were then cut into segments.
_IS_CUT_UP = ((LEVERAGE_SUM.count() > 1) & ((LEVERAGE_SUM.sum() - COEFFICIENTS.max()).abs() <= 0.01)).over("model_id")


def with_size(summed: pl.DataFrame) -> pl.DataFrame:
    """Adds `edf`: the sum of the leverages, or else the declared coefficients, or what n_parameters implies."""
    summed = summed.with_columns(
        family_name=family_name(pl.col("family")), leverage_sum=pl.when(pl.col("n_leverage") > 0).then("sum_h")
    )
    summed = summed.with_columns(
        is_cut_up=_IS_CUT_UP.fill_null(False) if summed["leverage_sum"].count() else False,
        is_discrete=pl.when(_HAS_FAMILY).then(family_is(lambda kind: kind.is_discrete)),
    )

    # An export's rounding moves the sum, so the count that it rounds to stands in.
    from_leverage = (
        pl.when(LEVERAGE_SUM.round() == COEFFICIENTS, ~pl.col("is_cut_up"))
        .then(COEFFICIENTS)
        .when((LEVERAGE_SUM - LEVERAGE_SUM.round()).abs() <= _WHOLE_NUMBER_SLACK)
        .then(LEVERAGE_SUM.round())
        .otherwise(LEVERAGE_SUM)
    )
    from_parameters = _DECLARED - ESTIMATES_SPREAD
    # A variance is estimated from each segment's own rows, but a θ is the whole fit's.
    has_shared_spread = pl.col("is_cut_up") & pl.col("is_discrete")
    share_of_spread = pl.when(has_shared_spread).then(ratio(LEVERAGE_SUM, COEFFICIENTS)).fill_null(1.0)
    summed = summed.with_columns(
        edf=pl.coalesce(
            pl.when((LEVERAGE_SUM > 0) | ~pl.col("has_intercept")).then(from_leverage),
            COEFFICIENTS,
            pl.when(_HAS_FAMILY, from_parameters >= pl.col("has_intercept")).then(from_parameters),
        ),
        spread_parameters=ESTIMATES_SPREAD * share_of_spread,
    )
    is_plain = _DECLARED <= pl.col("edf") + ESTIMATES_SPREAD
    return summed.with_columns(has_plain_count=is_plain.fill_null(_DECLARED.is_null()))
