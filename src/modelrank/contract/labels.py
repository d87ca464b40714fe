"""The rules on the labels of rows: each needs a candidate, a segment and a split."""

import polars as pl

from modelrank.contract.rules import Breach, Rulebook, no_violations
from modelrank.core.labels import CANDIDATE
from modelrank.core.roles import MEDIAN
from modelrank.core.tables import StepTable, optional
from modelrank.core.text import counted


class _Labels(StepTable):
    segment: pl.String
    model_id: pl.String = optional()
    split: pl.String = optional()
    split_name: pl.String = optional()
    level: pl.Float64 = optional()
    n_rows: pl.Int64
    has_null_segment: pl.Boolean


def _invalid(broken: pl.Expr, problem: str, remedy: str, *words: pl.Expr) -> Breach:
    """The problem has a place for each of the words, and then for the number of rows."""
    n_rows = pl.col("n_rows")
    return Breach("invalid_value", broken, pl.format(problem, *words, counted(n_rows, "row")), remedy, n_rows)


_LABELS = Rulebook(
    _Labels,
    [
        _invalid(pl.col("model_id").is_null(), "model_id is empty on {}", "Name the candidate on every row."),
        _invalid(
            pl.col("level").is_null(),
            "quantile is no level between 0 and 1 on {}",
            "Give 0.9 for 90%, and keep only the rows of quantiles: in hubverse files, output_type tells them. "
            "If the column means something else, switch the role off.",
        ),
        _invalid(pl.col("has_null_segment"), "a by column is null on {}", "Fill it in, with a word such as 'unknown'."),
        _invalid(
            pl.col("split").is_null() & pl.col("split_name").ne_missing("train"),
            "split is {}, and none of train, test and validation, on {}",
            "Label each row train or test. If the column means something else, switch the role off.",
            pl.format("'{}'", "split_name").fill_null("empty"),
        ),
        _invalid(
            pl.col("split").is_null() & pl.col("split_name").eq_missing("train"),
            "split says train on {}, but out_of_sample takes every row for a hold-out row",
            "Rank by holdout_deviance without out_of_sample, or remove the training rows.",
        ),
    ],
)


def label_violations(groups: pl.DataFrame, listed: pl.DataFrame | None) -> pl.DataFrame:
    """Of the residual table's groups, and of the rows of a table of models or summaries."""
    if listed is not None:
        groups = pl.concat(
            [
                groups,
                listed.select(*CANDIDATE, r"^by:\d+$").with_columns(
                    split=pl.lit("train"), split_name=None, level=MEDIAN, n_rows=1
                ),
            ],
            how="diagonal_relaxed",
        )
    if not any(groups.null_count().row(0)):  # a label that is at fault has become null
        return no_violations()
    has_null_segment = pl.any_horizontal(pl.lit(False), pl.col(r"^by:\d+$").is_null())
    return _LABELS.violations(groups.with_columns(has_null_segment=has_null_segment))
