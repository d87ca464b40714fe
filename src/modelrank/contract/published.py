"""The schema of the selection table. Nothing that breaks it leaves the stage."""

import pandera.polars as pa
import polars as pl

from modelrank.contract.rules import failures

_FIGURES = (
    "rss regss tss r2 adj_r2 r2_uncentered multiple_r sigma press pred_r2 f_stat f_pvalue cohen_f2 effect_size "
    "log_lik aic bic aicc akaike_weight cp n_holdout holdout_rmse holdout_r2 contender p_worse nested_f nested_pvalue"
)
_NOT_FLOAT = {"effect_size": pl.String(), "n_holdout": pl.Int64(), "contender": pl.Boolean()}
COLUMNS: dict[str, pl.DataType] = {
    "segment": pl.String(),
    "model_id": pl.String(),
    "rank": pl.Int64(),
    "selected": pl.Boolean(),
    "ranked_by": pl.String(),
    "delta": pl.Float64(),
    "n": pl.Int64(),
    "n_predictors": pl.Int64(),
    "has_intercept": pl.Boolean(),
    "df_resid": pl.Int64(),
    **{name: _NOT_FLOAT.get(name, pl.Float64()) for name in _FIGURES.split()},
    "flags": pl.List(pl.String()),
}
_NEVER_NULL = ("segment", "model_id", "selected", "ranked_by", "flags")
_RANK = pl.col("rank")
_INVARIANTS = {
    "no figure is NaN": ~pl.any_horizontal(pl.col(pl.Float64).is_nan().fill_null(False)),
    "ranks count from 1 without gaps": _RANK.is_null() | (pl.int_range(1, pl.len() + 1).over("segment") == _RANK),
    "rank 1 alone is selected": pl.col("selected") == _RANK.eq_missing(1),
    "a ranked candidate has a distance": _RANK.is_null() | (pl.col("delta") >= 0),
    "an unranked candidate has a flag": _RANK.is_not_null() | (pl.col("flags").list.len() > 0),
}


def _invariant(name: str, holds: pl.Expr) -> pa.Check:
    return pa.Check(lambda data: data.lazyframe.select(holds.fill_null(False).all()), name=name, ignore_na=False)


SELECTION = pa.DataFrameSchema(
    {name: pa.Column(dtype, nullable=name not in _NEVER_NULL) for name, dtype in COLUMNS.items()},
    checks=[_invariant(name, holds) for name, holds in _INVARIANTS.items()],
    unique=["segment", "model_id"],
    strict=True,
)


def verified(table: pl.DataFrame) -> pl.DataFrame:
    if (cases := failures(SELECTION, table)) is not None:
        raise RuntimeError(f"The selection table breaks its own schema: {cases.select('column', 'check').row(0)}")
    return table
