"""The rules on rows, checked on the labels and on the tally of each candidate and split."""

import re

import polars as pl

from modelrank.contract.rules import Rule, Rulebook
from modelrank.core.row_rules import ROW_NAMES, ROW_RULES, RowRule
from modelrank.core.tables import Faults, Table, optional
from modelrank.core.text import as_seen, counted
from modelrank.stats.sums import total_squares, varies

_SMALLEST_TSS = 1e-100
_ROW = pl.when(pl.col("split") == "test").then(pl.lit("test row")).otherwise(pl.lit("row"))
_SHARES_ROWS = (pl.col("missing") == 0) & (pl.col("extra") == 0)
_IS_SOUND = pl.sum_horizontal(rule.fault for rule in ROW_RULES if rule.is_shared) == 0
_NEEDS_SPREAD = pl.col("needs_spread") & _IS_SOUND & (pl.col("n") > 0)
_LACKED, _EXTRA = (
    pl.col(ids).list.eval(as_seen(pl.element()).str.to_lowercase()) for ids in ("missing_at", "extra_at")
)
_LIKELY_CAUSE = (
    pl.when(_LACKED.list.set_intersection(_EXTRA).list.len() > 0)
    .then(pl.lit("These ids differ only in letter case, spaces or the encoding of an accent. Spell them alike."))
    .when(pl.coalesce("extra_at", "repeated_at") == ["NA"], pl.col("extra") + pl.col("repeated") > 1)
    .then(pl.lit(f"R writes NA for no id at all. {ROW_NAMES}"))
)


class _Faults(Faults):
    n: pl.Int64
    varies: pl.Boolean
    has_totals_row: pl.Boolean
    tss: pl.Float64 = optional()
    n_peers: pl.Int64
    needs_spread: pl.Boolean


def _worded(rule: RowRule) -> Rule:
    places = {"{rows}": counted(pl.col(rule.fault), _ROW), "{peers}": counted(pl.col("n_peers"), "other candidate")}
    words = [places.get(part, pl.lit(part)) for part in re.split(r"(\{\w+\})", rule.problem)]
    problem = pl.concat_str(*words, *([] if rule.detail is None else [f"{rule.fault}_detail"]), ignore_nulls=True)
    remedy = _LIKELY_CAUSE.fill_null(rule.remedy) if rule.fault in ("missing", "extra", "repeated") else rule.remedy
    return Rule(rule.rule, rule.is_violated, problem, remedy, pl.col(rule.fault), f"{rule.fault}_at")


_ROWS = Rulebook(
    _Faults,
    [
        *map(_worded, ROW_RULES),
        Rule(
            "invalid_value",
            _IS_SOUND & (pl.col("n") == 0),
            pl.format("has a sample_weight of 0 on every {}", _ROW),
            "Some rows must count.",
            pl.col("n_rows"),
        ),
        Rule(
            "invalid_value",
            _IS_SOUND & pl.col("has_totals_row"),
            "has a totals row: its id says so, and its y is the sum of all others",
            "Delete that row; if it is data, rename it.",
            pl.lit(1),
        ),
        Rule(
            "constant_response",
            _NEEDS_SPREAD & ~pl.col("varies"),
            pl.format("y has one value on all of its {}", counted(pl.col("n"), _ROW)),
            "There is no variation to explain. Leave this segment out or merge it with another, "
            "or for forecasts rank by holdout_rmse.",
            pl.col("n"),
        ),
        Rule(
            "invalid_value",
            _NEEDS_SPREAD & pl.col("varies") & (pl.col("tss") < _SMALLEST_TSS),
            "y or its weights are so small that tss is below 1e-100",
            "Scale them up.",
            pl.col("n"),
        ),
    ],
)


class _Labels(Table):
    segment: pl.String
    model_id: pl.String = optional()
    split: pl.String = optional()
    n_rows: pl.Int64
    has_null_segment: pl.Boolean
    out_of_sample: pl.Boolean


_LABELS = Rulebook(
    _Labels,
    [
        Rule("invalid_value", broken, pl.format(problem, counted(pl.col("n_rows"), "row")), remedy, pl.col("n_rows"))
        for broken, problem, remedy in [
            (pl.col("model_id").is_null(), "model_id is empty on {}", "Name the candidate on every row."),
            (pl.col("has_null_segment"), "a by column is null on {}", "Fill it in, with a word such as 'unknown'."),
            (
                pl.col("split").is_null() & ~pl.col("out_of_sample"),
                "split is none of train, test and validation on {}",
                "Label each row train or test. If the column means something else, switch the role off.",
            ),
            (
                pl.col("split").is_null() & pl.col("out_of_sample"),
                "split says train on {}, but out_of_sample takes every row for a test row",
                "Rank by holdout_deviance without out_of_sample, or remove the training rows.",
            ),
        ]
    ],
)


def label_violations(groups: pl.DataFrame, declared: pl.DataFrame | None, out_of_sample: bool) -> pl.DataFrame:
    """Of the residual table's groups, and of the rows of a table of models or summaries."""
    if declared is not None:
        groups = pl.concat([groups, declared.with_columns(split=pl.lit("train"), n_rows=1)], how="diagonal_relaxed")
    has_null_segment = pl.any_horizontal(pl.lit(False), pl.col(r"^by:\d+$").is_null())
    return _LABELS.violations(groups.with_columns(has_null_segment=has_null_segment, out_of_sample=out_of_sample))


def row_violations(tallies: pl.DataFrame, test_rows_must_vary: bool, in_sample: bool) -> pl.DataFrame:
    return _ROWS.violations(
        tallies.with_columns(
            n_peers=_SHARES_ROWS.sum().over("reference") - _SHARES_ROWS.cast(pl.UInt32),
            needs_spread=pl.when(split="train").then(in_sample or test_rows_must_vary).otherwise(test_rows_must_vary),
            varies=varies(),
            has_totals_row=(pl.col("n_called_total") == 1)
            & (pl.col("y_over_totals").abs() < 1e-3 * pl.col("y_of_totals").abs()),
            tss=total_squares(),
        )
    )
