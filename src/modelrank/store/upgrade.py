"""Reads the tables that another version stored as today's. No other file knows of earlier formats."""

from collections.abc import Callable, Collection, Mapping, Sequence

import polars as pl

from modelrank.core.labels import free_name, free_own_names, own_names_in
from modelrank.core.layout import RUN_FILES
from modelrank.core.published import SELECTION_COLUMNS, STAMP, STORED_COLUMNS

FORMAT_VERSION = 3
_LEVEL = 0.05
_LIFT_OF_FORMAT_2 = "bands"
FILES_OF_ANY_FORMAT = RUN_FILES | {f"{_LIFT_OF_FORMAT_2}.parquet"}
_TABLES_OF_FORMAT_1 = ("selection", "winners", "violations", "details", "residual_bins")
LOSS_PARTS = {
    "selection": ("holdout_deviance", "holdout_rmse", "loo_deviance", "loss"),
    "details": ("holdout_weight", "train_weight"),
}
# Format 1 knew least squares alone, and always chose rank 1. In SQL, since DuckDB reads old selections by itself.
_IMPLIED_BY_FORMAT_1 = {
    "edf": "cast(n_predictors + cast(has_intercept as bigint) as double)",
    "n_parameters": "cast(n_predictors + cast(has_intercept as bigint) + 1 as double)",
    "deviance": "rss",
    "null_deviance": "tss",
    "d2": "r2",
    "loo_deviance": "press",
    "holdout_d2": "holdout_r2",
    "dispersion": "sigma * sigma",
    "reason": "case when selected then 'best' end",
    "loss": "'squared'",
}


def file_of(table: str, format_version: int) -> str:
    """The name of the file in which a run has one of today's tables."""
    stored_as = _LIFT_OF_FORMAT_2 if format_version == 2 and table == "lift" else table
    return f"{stored_as}.parquet"


def has_table(table: str, format_version: int, files: Collection[str]) -> bool:
    """False for a table that was added after the run was stored. `files` are those that its run.json lists."""
    return table in _TABLES_OF_FORMAT_1 if format_version == 1 else file_of(table, format_version) in files


def implied_columns(format_version: int) -> dict[str, str]:
    """The SQL for those columns of the selection table that follow from the stored ones."""
    return _IMPLIED_BY_FORMAT_1 if format_version == 1 else {}


def names_today(stored: Sequence[str], n_by: int) -> list[str]:
    """The names of a stored selection table's columns. A user's column gives way to one that has been added since.

    With one `by` column, `segment, hqic, model_id` becomes `segment, by_hqic, model_id`.
    """
    names = list(stored)
    for place in range(1, 1 + n_by):
        names[place] = free_name(names[place], names, list(SELECTION_COLUMNS))
    own = own_names_in(names) if "flags" in names else []
    renamed = dict(zip(own, free_own_names(own, list(SELECTION_COLUMNS)), strict=True))
    return [renamed.get(name, name) for name in names]


def in_todays_names(table: str, format_version: int, n_by: int, read: Callable[[str], pl.DataFrame]) -> pl.DataFrame:
    """All that a stored table says. `read` gives any table of the run as it is stored."""
    frame = read(table)
    if table == "selection":
        frame.columns = names_today(frame.columns, n_by)
        return frame.with_columns(pl.sql_expr(sql).alias(name) for name, sql in implied_columns(format_version).items())
    if format_version == 2 and table == "lift":
        frame = frame.rename({"standard_error": "std_error"}).with_columns(pl.col("band") + 1)
    if format_version < 3 and table in ("lift", "residual_bins"):
        # They were made for the choice alone, and did not name it.
        choices = read("winners").select("segment", "model_id")
        return frame.drop("model_id", strict=False).join(choices, on="segment", how="left", maintain_order="left")
    if format_version == 1 and table == "winners":
        return frame.with_columns(reason=pl.lit("best"))
    if format_version == 1 and table == "details":
        selection = read("selection")
        return frame.rename({"adj_r2_order": "size_order"}).with_columns(
            size_criterion=pl.lit("adj_r2"),
            size_score=selection["adj_r2"],
            is_about_zero=~selection["has_intercept"],
        )
    return frame


def mean_losses(selection: pl.DataFrame, details: pl.DataFrame) -> pl.Series:
    """Each candidate's on unseen rows. Format 1 stored no deviance on hold-out rows, and knew only squared error."""
    rows = selection.select(LOSS_PARTS["selection"]).hstack(details.select(LOSS_PARTS["details"]))
    mean_loss = pl.coalesce(
        pl.col("holdout_deviance") / pl.col("holdout_weight"),
        pl.when(loss="squared").then(pl.col("holdout_rmse") ** 2),
        pl.col("loo_deviance") / pl.col("train_weight"),
    )
    return rows.select(mean_loss=mean_loss.fill_nan(None)).to_series()


def _implied_by_the_run(
    table: str, frame: pl.DataFrame, settings: Mapping[str, object], selection: Callable[[], pl.DataFrame]
) -> dict[str, pl.Expr | pl.Series]:
    """Columns that were added later, where what a run did store says what they would have been."""
    if table == "winners":
        # All segments then shared one criterion and loss, and a verdict went by the p-value alone.
        implied: dict[str, pl.Expr | pl.Series] = {
            "yardstick": pl.lit(f"{settings.get('rank_by')} {settings.get('loss', 'squared')}")
        }
        sides = (side for side in ("behind", "ahead") if f"previous_p_{side}" in frame.columns)
        return implied | {f"previous_is_clearly_{side}": pl.col(f"previous_p_{side}") < _LEVEL for side in sides}
    if table != "details" or "is_backtest" in frame.columns:
        return {}
    # Without weights, each row counts as 1.
    of_selection = selection().select(
        train_weight=pl.col("n").cast(pl.Float64),
        holdout_weight=pl.col("n_holdout").cast(pl.Float64),
        compares_holdout=pl.col("n_holdout").count().over("segment") > 0,
        is_backtest=False,
    )
    tests = [name for name in ("p_behind_selected", "p_ahead_of_selected") if name in frame.columns]
    verdicts = {name.replace("p_", "is_clearly_", 1): pl.col(name) < _LEVEL for name in tests}
    return {**of_selection.to_dict(), **verdicts}


def completed(
    table: str, frame: pl.DataFrame, settings: Mapping[str, object], selection: Callable[[], pl.DataFrame]
) -> pl.DataFrame:
    """With the columns that it lacks: as the run implies them, or else null. Unknown columns are kept."""
    types = STORED_COLUMNS[table]
    if not frame.width:
        return pl.DataFrame(schema=types)
    implied = _implied_by_the_run(table, frame, settings, selection)
    frame = frame.with_columns(value.alias(name) for name, value in implied.items() if name not in frame.columns)
    stored = set(frame.columns)
    frame = frame.with_columns(pl.lit(None, dtype).alias(name) for name, dtype in types.items() if name not in stored)
    if "as_of" in types:
        return frame.drop(list(STAMP)).hstack(frame.select(list(STAMP)))
    return frame
