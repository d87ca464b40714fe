"""The rule that y must vary, on the rows whose criterion divides by its spread."""

import polars as pl

from modelrank.contract.rows import HAS_SHARED_ROWS, ROW_NOUN
from modelrank.contract.rules import Breach, Rulebook
from modelrank.core.settings import Settings
from modelrank.core.tables import PerCandidate, optional
from modelrank.core.text import counted
from modelrank.stats.sums import total_squares, varies

_SMALLEST_TSS = 1e-100


class _Spread(PerCandidate):
    split: pl.String
    n: pl.Int64
    varies: pl.Boolean
    tss: pl.Float64 = optional()


_SPREAD = Rulebook(
    _Spread,
    [
        Breach(
            "constant_response",
            ~pl.col("varies"),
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


def spread_violations(tallies: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    by_holdout_r2 = pl.lit(settings.rank_by == "holdout_r2")
    if settings.rank_by is None:
        by_holdout_r2 = pl.col("ranks_holdout") & (pl.col("loss") == "squared")
    is_judged_in_sample = (pl.col("split") == "train") & ~pl.col("ranks_holdout")
    judged = tallies.filter(
        is_judged_in_sample | by_holdout_r2, pl.col("split") != "final", HAS_SHARED_ROWS, pl.col("n") > 0
    )
    return _SPREAD.violations(judged.with_columns(varies=varies(), tss=total_squares()))
