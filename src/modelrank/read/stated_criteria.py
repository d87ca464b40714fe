"""A summary table may state an AIC, AICc or BIC. That implies a likelihood, from which all figures follow as usual."""

import polars as pl

from modelrank.core.settings import Settings
from modelrank.read.columns.headers import Found
from modelrank.read.columns.summaries import Cure, stated_criterion

_ROUNDING = 0.2  # a log_lik and a criterion may each be given to one decimal

_N = pl.col("n")
_K = pl.col("n_parameters")
_LOG_LIK = pl.col("log_lik")
_PENALTIES = {"aic": 2 * _K, "aicc": 2 * _K * _N / (_N - _K - 1), "bic": _N.log() * _K}


def implied_likelihoods(numbers: pl.DataFrame, found: Found, settings: Settings, table: str) -> pl.DataFrame:
    """The `log_lik` and `n_parameters` that give the stated criterion exactly. `numbers` has a column for each role."""
    name = stated_criterion(found)
    assert name is not None
    stated = pl.col(name)
    if name != "aic" and "n" not in found:
        return numbers.select(_with_its_sign(stated), _K)
    if "n_parameters" not in found:
        numbers = numbers.with_columns(n_parameters=_count_in_an_aic())
    implied = (_PENALTIES[name] - stated) / 2
    # Papers often print a log-likelihood without its minus sign.
    gap = 2 * (implied.abs() - _LOG_LIK.abs()).abs()
    differing = numbers.with_columns(implied=implied).filter(gap > _ROUNDING)
    if differing.height:
        raise _contradiction(differing.row(0, named=True), name, found, settings).as_error(
            f"{table} contradicts itself."
        )
    return numbers.select(pl.coalesce(implied, _LOG_LIK).alias("log_lik"), _K)


def _count_in_an_aic() -> pl.Expr:
    """Whole but for rounding, unless some fit is smooth."""
    count = pl.col("aic") / 2 + _LOG_LIK
    is_whole = (count - count.round()).abs() <= 0.4 * _ROUNDING
    return pl.when(is_whole.all()).then(count.round()).otherwise(count)


def _with_its_sign(stated: pl.Expr) -> pl.Expr:
    """A criterion that cannot be worked out without n is still near the AIC, which shows a dropped minus sign."""
    by_the_criterion = _K - stated / 2
    is_unsigned = (_LOG_LIK > 0) & ((by_the_criterion + _LOG_LIK).abs() < (by_the_criterion - _LOG_LIK).abs() / 4)
    return pl.when(is_unsigned.all()).then(-_LOG_LIK).otherwise(_LOG_LIK).alias("log_lik")


def _contradiction(row: dict[str, float], name: str, found: Found, settings: Settings) -> Cure:
    cure = Cure(settings)
    reason = (
        f"One row's {name} of {row[name]:.6g} and its {row['n_parameters']:.6g} parameters imply a log_lik of "
        f"{row['implied']:.6g}, but it gives {row['log_lik']:.6g}. Correct it, or go by {found[name][0]!r} alone."
    )
    cure.add(reason, {name: found[name], "log_lik": [], "n_parameters": found["n_parameters"]})
    return cure
