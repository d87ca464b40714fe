"""Each flag, defined once: when a candidate gets it, and what the terminal and the report say that it means."""

from dataclasses import dataclass

import polars as pl


@dataclass(frozen=True, eq=False)
class Flag:
    holds: pl.Expr
    """Reads the candidate's row of Scores, Ranks, Comparison and Choice."""
    meaning: str


FLAGS = {
    "excluded": Flag(pl.col("excluded"), "it breaks the contract, so it is not ranked"),
    "no_holdout": Flag(pl.col("lacks") == "test rows", "it has no test rows, which the criterion needs"),
    "no_leverage": Flag(
        (pl.col("lacks") == "leverage") & ~pl.col("has_leverage").fill_null(False),
        "it has no leverage, which the criterion needs",
    ),
    "no_residual_df": Flag(
        (pl.col("df_resid") <= 0) | (pl.col("lacks") == "training rows"),
        "it has too many parameters for its number of rows",
    ),
    "not_least_squares": Flag(~pl.col("squares_add_up"), "its sums of squares do not add up, so it gets no F test"),
    "overfit": Flag(
        pl.col("adj_r2") - pl.min_horizontal("pred_r2", "holdout_r2") > 0.2,
        "its R² on unseen rows is more than 0.2 below its adjusted R²",
    ),
    "perfect_fit": Flag(pl.col("is_perfect"), "it has no error at all; check that no predictor leaks the response"),
    "rows_unverified": Flag(pl.col("is_summary"), "it is ranked from a summary, so its rows could not be compared"),
    "tied": Flag(pl.col("is_tied"), "another has the same score; fewer parameters, then the id, decide"),
    "unit_leverage": Flag(pl.col("has_unit_leverage"), "some row decides its own fit, so it has no predicted R²"),
}
