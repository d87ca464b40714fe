"""The rules on rows, checked on the tally of each candidate and split."""

import polars as pl

from modelrank.contract.rules import Rule, Rulebook, counted
from modelrank.limits import LARGEST_VALUE

_SMALLEST_TSS = 1e-100
_ROW = pl.when(pl.col("split") == "test").then(pl.lit("test row")).otherwise(pl.lit("row"))
_SAME_ROWS = "Candidates usually lose rows to missing predictor values. Refit them all on the same rows."
_FINITE = f"null, NaN, infinite or beyond ±{LARGEST_VALUE:.0e}"
_REFIT = "Correct or refit this candidate; no row is dropped for you. Pass tables with different columns as a list."


def _faulty_rows(rule: str, fault: str, problem: str | pl.Expr, remedy: str, when: pl.Expr | None = None) -> Rule:
    """A rule that any row with the fault breaks. A `problem` in text has a place for the number of rows."""
    count = pl.col(fault)
    worded = pl.format(problem, counted(count, _ROW)) if isinstance(problem, str) else problem
    return Rule(rule, count > 0 if when is None else (count > 0) & when, worded, remedy, count, f"{fault}_at")


_PEERS = counted(pl.col("n_peers"), "other candidate")
# A repeated key has no one value to compare.
_UNIQUE = pl.col("repeated") == 0
_IS_SOUND = pl.sum_horizontal("missing", "extra", "other_y", "bad_y", "bad_sample_weight", "other_weight") == 0
_NEEDS_SPREAD = pl.col("needs_spread") & _IS_SOUND

ROWS = Rulebook(
    "rows",
    {"segment": pl.String, "model_id": pl.String, "split": pl.String, "n_rows": pl.Int64},
    [
        _faulty_rows(
            "missing_rows",
            "missing",
            pl.format("lacks {} found in {}", counted(pl.col("missing"), _ROW), _PEERS),
            _SAME_ROWS,
        ),
        _faulty_rows(
            "extra_rows",
            "extra",
            pl.format("has {} absent from {}", counted(pl.col("extra"), _ROW), _PEERS),
            _SAME_ROWS,
        ),
        _faulty_rows(
            "duplicate_rows",
            "repeated",
            "repeats an earlier row_id on {}",
            "Remove copied files or rows. If the rows differ, add the column that tells them apart "
            "to row_id, model_id or by.",
        ),
        _faulty_rows(
            "response_differs",
            "other_y",
            pl.format("has another y than {} on {}", _PEERS, counted(pl.col("other_y"), _ROW)),
            "Candidates must model the same response on the same scale. Transform fitted values back, "
            "check the row ids, and export at full precision.",
            _UNIQUE,
        ),
        _faulty_rows(
            "weights_differ",
            "other_weight",
            pl.format("has another sample_weight than {} on {}", _PEERS, counted(pl.col("other_weight"), _ROW)),
            "Fit all candidates with the same weights. A table without the column has weights of 1.",
            _UNIQUE,
        ),
        _faulty_rows(
            "invalid_value",
            "other_cluster",
            "puts {} in another cluster than the other candidates do",
            "A row belongs to one cluster for all candidates.",
            _UNIQUE,
        ),
        _faulty_rows("invalid_value", "bad_key", "has no row_id on {}", "Give every row an id."),
        _faulty_rows("invalid_value", "bad_cluster", "has no cluster on {}", "Give every row a cluster."),
        *(
            _faulty_rows("invalid_value", f"bad_{field}", f"{field} is {_FINITE} on {{}}", _REFIT)
            for field in ("y", "fitted", "residual")
        ),
        _faulty_rows(
            "invalid_value",
            "bad_sample_weight",
            f"sample_weight is negative, {_FINITE} on {{}}",
            "Weights are 0 or more, and 1 for an unweighted fit.",
        ),
        _faulty_rows(
            "invalid_value",
            "bad_leverage",
            "leverage is NaN or outside 0 to 1 on {}",
            "Leverage is the hat value. If the column means something else, switch the role off.",
        ),
        *(
            _faulty_rows(
                "invalid_value",
                f"no_{field}",
                f"has no {field} on {{}}, but has one on others",
                f"Give {field} on all of a candidate's rows, or on none.",
                pl.col(f"n_{field}") > 0,
            )
            for field in ("residual", "leverage")
        ),
        _faulty_rows(
            "residual_mismatch",
            "mismatch",
            "residual has the reverse sign of y - fitted on {}",
            "Negate the column, or switch the residual role off.",
            pl.col("n_reversed") == pl.col("mismatch"),
        ),
        _faulty_rows(
            "residual_mismatch",
            "mismatch",
            "residual is not y - fitted on {}",
            "Give raw residuals on the scale of y, not standardised or deviance ones, or switch the residual role off.",
            pl.col("n_reversed") < pl.col("mismatch"),
        ),
        Rule(
            "invalid_value",
            _IS_SOUND & (pl.col("n") == 0) & (pl.col("bad_key") == 0),
            pl.format("has a sample_weight of 0 on every {}", _ROW),
            "Some rows must count.",
            pl.col("n_rows"),
        ),
        Rule(
            "constant_response",
            _NEEDS_SPREAD & (pl.col("n") > 0) & (pl.col("spread") <= 0),
            pl.format("y has one value on all of its {}", counted(pl.col("n"), _ROW)),
            "There is no variation to explain. Leave this segment out, or merge it with another.",
            pl.col("n"),
        ),
        Rule(
            "invalid_value",
            _NEEDS_SPREAD & (pl.col("spread") > 0) & (pl.col("tss") < _SMALLEST_TSS),
            "y or its weights are so small that tss is below 1e-100",
            "Scale them up.",
            pl.col("n"),
        ),
    ],
)

LABELS = Rulebook(
    "labels",
    {"segment": pl.String, "model_id": pl.String, "split": pl.String, "n_rows": pl.Int64},
    [
        Rule("invalid_value", broken, pl.format(problem, counted(pl.col("n_rows"), "row")), remedy, pl.col("n_rows"))
        for broken, problem, remedy in [
            (pl.col("model_id").is_null(), "model_id is empty on {}", "Name the candidate on every row."),
            (pl.col("has_null_segment"), "a by column is null on {}", "Fill it in, with a word such as 'unknown'."),
            (
                pl.col("split").is_null() & ~pl.col("out_of_sample"),
                "split is neither train nor test on {}",
                "Label each row train or test. If the column means something else, switch the role off.",
            ),
            (
                pl.col("split").is_null() & pl.col("out_of_sample"),
                "split says train on {}, but out_of_sample takes every row for a test row",
                "Rank by holdout_r2 without out_of_sample, or remove the training rows.",
            ),
        ]
    ],
)


def label_violations(groups: pl.DataFrame, segment_fields: list[str], out_of_sample: bool) -> pl.DataFrame:
    has_null_segment = pl.any_horizontal(pl.lit(False), *(pl.col(field).is_null() for field in segment_fields))
    return LABELS.violations(groups.with_columns(has_null_segment=has_null_segment, out_of_sample=out_of_sample))


def row_violations(tallies: pl.DataFrame, ranks_on_test_rows: bool) -> pl.DataFrame:
    shares_rows = (pl.col("missing") == 0) & (pl.col("extra") == 0)
    return ROWS.violations(
        tallies.with_columns(
            n_peers=shares_rows.sum().over("cell") - shares_rows.cast(pl.UInt32),
            needs_spread=(pl.col("split") == "train") | ranks_on_test_rows,
        )
    )
