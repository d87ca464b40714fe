"""The rule that y must vary, on the rows whose criterion divides by its spread."""

import polars as pl

from modelrank.contract.rows import HAS_SHARED_ROWS, ROW_NOUN
from modelrank.contract.rules import Breach, Rulebook, no_violations
from modelrank.core.ordering import where
from modelrank.core.settings import Settings
from modelrank.core.tables import PerCandidate, optional
from modelrank.core.text import counted
from modelrank.stats.sums import total_squares, varies

_SMALLEST_TSS = 1e-100
_R_SQUARES = ("adj_r2", "pred_r2", "holdout_r2")


class _Spread(PerCandidate):
    split_name: pl.String
    n: pl.Int64
    varies: pl.Boolean
    needs_spread: pl.Boolean
    tss: pl.Float64 = optional()


_SPREAD = Rulebook(
    _Spread,
    [
        Breach(
            "constant_response",
            ~pl.col("varies") & pl.col("needs_spread"),
            pl.format("y has one value on all of its {}", counted(pl.col("n"), ROW_NOUN)),
            "There is no variation to explain. Leave this segment out or merge it with another, "
            "or for forecasts rank by holdout_rmse.",
            pl.col("n"),
        ),
        Breach(
            "invalid_value",
            pl.col("varies") & (pl.col("tss") < _SMALLEST_TSS),
            "y or its weights are so small that tss is below 1e-100",
            "Scale them up.",
            pl.col("n"),
        ),
    ],
)


def spread_violations(tallies: pl.DataFrame, in_sample: pl.Series, settings: Settings) -> pl.DataFrame:
    """`in_sample` has the segments that training rows rank."""
    if settings.rank_by == "holdout_r2":
        is_judged = pl.col("split") == "holdout"
    else:
        is_judged = (pl.col("split") == "train") & pl.col("segment").is_in(in_sample.implode())
    judged = where(tallies, is_judged & (pl.col("n") > 0))
    if not judged["is_clean"].all():
        judged = judged.filter(HAS_SHARED_ROWS)
    if judged.is_empty():
        return no_violations()
    # One segment of zeros must not stop a run, and only an R² divides by the spread.
    is_alone = judged["segment"].n_unique() == tallies["segment"].n_unique()
    needs_spread = (~varies().any() & is_alone) | (settings.rank_by in _R_SQUARES)
    return _SPREAD.violations(judged.with_columns_seq(varies=varies(), needs_spread=needs_spread, tss=total_squares()))
