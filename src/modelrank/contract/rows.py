"""The rules on rows, checked on the tally of each group."""

import re
from typing import Any

import polars as pl

from modelrank.contract.rules import Breach, Rulebook
from modelrank.core.row_rules import FAULTS, ROW_NAMES, ROW_RULES, RowRule
from modelrank.core.settings import Settings
from modelrank.core.tables import PerCandidate, columns, optional
from modelrank.core.text import as_seen, counted
from modelrank.stats.sums import total_squares, varies

_SMALLEST_TSS = 1e-100
_ROW = pl.when(pl.col("split") == "test").then(pl.lit("test row")).otherwise(pl.lit("row"))
_SHARES_ROWS = (pl.col("missing") == 0) & (pl.col("extra") == 0)
_IS_SOUND = pl.sum_horizontal(rule.fault for rule in ROW_RULES if rule.is_shared) == 0
_NEEDS_SPREAD = pl.col("needs_spread") & _IS_SOUND & (pl.col("n") > 0)
_AS_SEEN = as_seen(pl.element()).str.to_lowercase()
_LACKED = pl.col("missing_at").list.eval(_AS_SEEN)
_EXTRA = pl.col("extra_at").list.eval(_AS_SEEN)
_LIKELY_CAUSE = (
    pl.when(_LACKED.list.set_intersection(_EXTRA).list.len() > 0)
    .then(pl.lit("These ids differ only in letter case, spaces or the encoding of an accent. Spell them alike."))
    .when(pl.coalesce("extra_at", "repeated_at") == ["NA"], pl.col("extra") + pl.col("repeated") > 1)
    .then(pl.lit(f"R writes NA for no id at all. {ROW_NAMES}"))
)


_Counts: Any = columns(dict.fromkeys(FAULTS, pl.Int64))


class _Tally(PerCandidate, _Counts):  # type: ignore[misc]
    group: pl.Int64
    split: pl.String
    n_rows: pl.Int64
    n: pl.Int64
    varies: pl.Boolean
    has_totals_row: pl.Boolean
    tss: pl.Float64 = optional()
    n_peers: pl.Int64
    needs_spread: pl.Boolean


def _worded(rule: RowRule) -> Breach:
    places = {"{rows}": counted(pl.col(rule.fault), _ROW), "{peers}": counted(pl.col("n_peers"), "other candidate")}
    words = [places.get(part, pl.lit(part)) for part in re.split(r"(\{\w+\})", rule.problem)]
    if rule.detail is not None:
        words.append(pl.col(f"{rule.fault}_detail"))
    problem = pl.concat_str(words, ignore_nulls=True)
    remedy = _LIKELY_CAUSE.fill_null(rule.remedy) if rule.fault in ("missing", "extra", "repeated") else rule.remedy
    return Breach(rule.rule, rule.is_violated, problem, remedy, pl.col(rule.fault), f"{rule.fault}_at")


_ROWS = Rulebook(
    _Tally,
    [
        *map(_worded, ROW_RULES),
        Breach(
            "invalid_value",
            _IS_SOUND & (pl.col("n") == 0),
            pl.format("has a sample_weight of 0 on every {}", _ROW),
            "Some rows must count.",
            pl.col("n_rows"),
        ),
        Breach(
            "invalid_value",
            _IS_SOUND & pl.col("has_totals_row"),
            "has a totals row: its id says so, and its y is the sum of all others",
            "Delete that row; if it is data, rename it.",
            pl.lit(1),
        ),
        Breach(
            "constant_response",
            _NEEDS_SPREAD & ~pl.col("varies"),
            pl.format("y has one value on all of its {}", counted(pl.col("n"), _ROW)),
            "There is no variation to explain. Leave this segment out or merge it with another, "
            "or for forecasts rank by holdout_rmse.",
            pl.col("n"),
        ),
        Breach(
            "invalid_value",
            _NEEDS_SPREAD & pl.col("varies") & (pl.col("tss") < _SMALLEST_TSS),
            "y or its weights are so small that tss is below 1e-100",
            "Scale them up.",
            pl.col("n"),
        ),
    ],
)


def row_violations(tallies: pl.DataFrame, examples: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    by_holdout_r2 = pl.lit(settings.rank_by == "holdout_r2")
    if settings.rank_by is None and settings.out_of_sample:
        by_holdout_r2 = pl.col("loss") == "squared"
    is_judged_in_sample = (pl.col("split") == "train") & settings.in_sample
    totals_add_up = pl.col("y_over_totals").abs() < 1e-3 * pl.col("y_of_totals").abs()
    judged = tallies.with_columns(
        n_peers=_SHARES_ROWS.sum().over("reference") - _SHARES_ROWS.cast(pl.UInt32),
        needs_spread=is_judged_in_sample | by_holdout_r2,
        varies=varies(),
        has_totals_row=(pl.col("n_called_total") == 1) & totals_add_up,
        tss=total_squares(),
    )
    return _ROWS.violations(judged, examples)
