"""How many parameters each candidate pays for."""

import polars as pl

from modelrank.stats.arithmetic import ratio
from modelrank.stats.families import ESTIMATES_SPREAD, family_is, family_name

COEFFICIENTS = pl.col("n_predictors") + pl.col("has_intercept")
LEVERAGE_SUM = pl.col("leverage_sum")

_WHOLE_NUMBER_SLACK = 1e-4
_DECLARED = pl.col("declared_n_parameters")
_N_SPREADS = pl.col("n_spreads")
_HAS_FAMILY = pl.col("family").is_not_null() | pl.col("declared_log_lik").is_null()
# A model that was fitted once, and whose rows were then cut into segments.
_IS_CUT_UP = ((LEVERAGE_SUM.count() > 1) & ((LEVERAGE_SUM.sum() - COEFFICIENTS.max()).abs() <= 0.01)).over("model_id")
# An export's rounding moves the sum, so the count that it rounds to stands in.
_FROM_LEVERAGE = (
    pl.when(LEVERAGE_SUM.round() == COEFFICIENTS, ~pl.col("is_cut_up"))
    .then(COEFFICIENTS)
    .when((LEVERAGE_SUM - LEVERAGE_SUM.round()).abs() <= _WHOLE_NUMBER_SLACK)
    .then(LEVERAGE_SUM.round())
    .otherwise(LEVERAGE_SUM)
)
_FROM_PARAMETERS = _DECLARED - _N_SPREADS
_EDF = pl.coalesce(
    pl.when((LEVERAGE_SUM > 0) | ~pl.col("has_intercept")).then(_FROM_LEVERAGE),
    COEFFICIENTS,
    pl.when(_HAS_FAMILY, pl.col("has_intercept") <= _FROM_PARAMETERS).then(_FROM_PARAMETERS),
)
# A variance is estimated from each segment's own rows, but a θ is the whole fit's.
_SHARE_OF_SPREAD = pl.when("is_cut_up", "is_discrete").then(ratio(LEVERAGE_SUM, COEFFICIENTS)).fill_null(1.0)
_HAS_PLAIN_COUNT = (pl.col("edf") + _N_SPREADS >= _DECLARED).fill_null(_DECLARED.is_null())
_IS_DISCRETE = pl.when(_HAS_FAMILY).then(family_is(lambda kind: kind.is_discrete))


def with_size(summed: pl.DataFrame) -> pl.DataFrame:
    """Adds `edf`: the sum of the leverages, or else the declared coefficients, or what n_parameters implies."""
    summed = summed.with_columns_seq(
        family_name=family_name(pl.col("family")), leverage_sum=pl.when(pl.col("n_leverage") > 0).then("sum_h")
    )
    may_be_cut_up = summed["leverage_sum"].count() and summed["n_predictors"].count()
    summed = summed.with_columns_seq(
        is_cut_up=_IS_CUT_UP.fill_null(False) if may_be_cut_up else False,
        is_discrete=_IS_DISCRETE,
        n_spreads=ESTIMATES_SPREAD,
    )
    summed = summed.with_columns_seq(edf=_EDF, spread_parameters=_N_SPREADS * _SHARE_OF_SPREAD)
    return summed.with_columns_seq(has_plain_count=_HAS_PLAIN_COUNT)
