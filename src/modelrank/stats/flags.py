"""Each flag, defined once: when a candidate gets it, and what the terminal and the report say that it means."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from modelrank.stats.arithmetic import SEGMENT_INDEX
from modelrank.stats.figures import LIKELIHOOD_CRITERIA
from modelrank.stats.signs import SIGNS

_LACKS = pl.col("lacks")
_NO_DF = pl.col("n") <= pl.col("edf")
_NO_LEVERAGE = (_LACKS == "leverage") & ~pl.col("has_leverage").fill_null(False)
_NO_LIKELIHOOD = (_LACKS == "likelihood") & pl.col("aic").is_null() & ~_NO_DF.fill_null(False)
_NO_COUNT = _LACKS.is_in(["training rows", "deviance"]) & pl.col("edf").is_null()
_NO_DEVIANCE = (
    _LACKS.is_in(["leverage", "deviance", "training rows"])
    & pl.col("loss_dispersion").is_null()
    & (pl.col("n") > pl.col("edf"))
)
_BY_LIKELIHOOD = pl.col("ranked_by").is_in(LIKELIHOOD_CRITERIA)
# Of rank 1 over the best rival, had that one's likelihood been that of its rows too.
_LEAD = (
    (pl.col("delta") + 2 * pl.col("unconfirmed_gain").fill_null(0)).filter(pl.col("rank") > 1).min().over(SEGMENT_INDEX)
)
# Absolute error has no D². A median may lag the mean a little in squares, but not by this much.
_MISSES_AS_A_MEDIAN = (pl.col("loss") == "absolute") & (pl.col("holdout_r2") < -1)


@dataclass(frozen=True, eq=False)
class Flag:
    holds: pl.Expr
    """Reads the candidate's row of Scores, Ranks and Comparison, and `is_eligible`."""
    meaning: str
    doubt: str | None = None
    """What a winner with this flag is, where that needs attention."""
    given: str | None = None
    """A column without which it cannot hold."""


FLAGS = {
    **{rule: Flag(pl.col(f"shows_{rule}"), sign.meaning, sign.doubt) for rule, sign in SIGNS.items()},
    "excluded": Flag(pl.col("excluded"), "it breaks the contract, so it is not ranked"),
    "ineligible": Flag(
        ~pl.col("is_eligible") & ~pl.col("excluded"),
        "it fails a requirement, so only a pin can choose it",
        "ineligible: it fails a requirement",
    ),
    "likelihood_unconfirmed": Flag(
        (pl.col("rank") == 1) & _BY_LIKELIHOOD & (2 * pl.col("unconfirmed_gain") > _LEAD),
        "it is ahead only by a declared log_lik above that of its rows",
        "ahead only by a declared log_lik above that of its rows: right for GARCH, not for a fit of a changed y",
        given="unconfirmed_gain",
    ),
    "no_count": Flag(_NO_COUNT, "its number of coefficients is unknown, which the criterion needs", given="lacks"),
    "no_deviance": Flag(
        _NO_DEVIANCE, "the criterion needs a deviance, which this loss or table does not give", given="lacks"
    ),
    "no_holdout": Flag(_LACKS == "hold-out rows", "it has no hold-out rows, which the criterion needs", given="lacks"),
    "no_leverage": Flag(_NO_LEVERAGE, "it has no leverage, which the criterion needs", given="lacks"),
    "no_likelihood": Flag(
        _NO_LIKELIHOOD, "its family has no likelihood on these rows, and it declares none", given="lacks"
    ),
    "no_residual_df": Flag(
        _NO_DF | ((_LACKS == "likelihood") & pl.col("aic").is_not_null()),
        "it has too many parameters for its number of rows",
    ),
    "no_training_rows": Flag(
        (_LACKS != "hold-out rows") & pl.col("n").is_null(),
        "it has only hold-out rows, which the criterion does not judge",
        given="lacks",
    ),
    "not_compared": Flag(
        pl.col("is_untested"),
        "no test can tell whether it predicts worse, for want of unseen rows with enough distinct ids",
    ),
    "not_least_squares": Flag(
        ~pl.col("squares_add_up") & pl.col("declared_log_lik").is_null() & (pl.col("loss") != "wis"),
        "its sums of squares do not add up, so it gets no F test",
    ),
    "one_row_dominates": Flag(pl.col("one_row_dominates"), "over half of its loss lies in one row"),
    "overdispersed": Flag(
        pl.col("is_overdispersed"),
        "y varies more than its family allows, which favours large models",
        "overdispersed: fit a negative binomial or a quasi family",
    ),
    "overfit": Flag(
        (
            pl.col("adjusted_d2")
            - pl.min_horizontal(1 - pl.col("loo_deviance") / pl.col("null_deviance"), "holdout_d2")
            > 0.2
        )
        | pl.col("loses_most"),
        "the share that it explains in the fit falls by over 0.2 on unseen rows, or clearly by over half",
        "overfit: it does much worse on unseen rows",
    ),
    "perfect_fit": Flag(
        pl.col("is_perfect") | pl.col("is_perfect_on_holdout"),
        "it has no error at all; check that no predictor leaks the response",
        "a perfect fit: check that no predictor leaks the response",
    ),
    "rows_unverified": Flag(
        pl.col("is_summary"),
        "it is ranked from a summary, so its rows could not be compared",
        "unverified: a summary cannot show that all candidates had the same rows",
    ),
    "tied": Flag(pl.col("is_tied"), "another has the same score; fewer parameters, then the id, decide"),
    "unit_leverage": Flag(
        pl.col("has_unit_leverage"), "some row decides its own fit, so it has no leave-one-out error"
    ),
    "worse_than_mean": Flag(
        # Nobody knew the mean of a backtest's rows.
        (pl.col("is_worse_than_mean") | (pl.col("holdout_d2") < -1e-6) | _MISSES_AS_A_MEDIAN) & ~pl.col("is_backtest"),
        "the mean of these rows would predict them better",
        "worse than the mean: the average of the rows, had it been known, would predict them better",
    ),
}


_OFTEN_ABSENT = {flag.given for flag in FLAGS.values() if flag.given}


def flag_lists(candidates: pl.DataFrame) -> pl.Series:
    """The names of each candidate's flags, sorted."""
    absent = {name for name in _OFTEN_ABSENT if not candidates[name].count()}
    conditions = {name: FLAGS[name].holds for name in sorted(FLAGS) if FLAGS[name].given not in absent}
    return names_that_hold(candidates, conditions).alias("flags")


def names_that_hold(candidates: pl.DataFrame, conditions: Mapping[str, pl.Expr]) -> pl.Series:
    """A list for each row. Lists are slow to make, so each distinct one is made once."""
    holds = candidates.select_seq(**conditions)
    bits = np.zeros(candidates.height, dtype=np.int64)
    for place, column in enumerate(holds):
        if column.any():
            bits += column.fill_null(False).to_numpy() * (1 << place)
    distinct = pl.Series(bits).unique().sort().to_numpy()
    lists = [[name for place, name in enumerate(conditions) if mark & (1 << place)] for mark in distinct]
    return pl.Series(lists, dtype=pl.List(pl.String))[distinct.searchsorted(bits)]
