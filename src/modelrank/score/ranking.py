"""Orders each segment's candidates on a criterion."""

import polars as pl

from modelrank.core.tables import DataFrame, Ranks, Scores
from modelrank.stats.arithmetic import FLOAT_NOISE
from modelrank.stats.figures import Criterion

_LAST_BITS = 4e-16
_PENALTY, _IS_IMPERFECT = pl.col("penalty"), pl.col("is_imperfect")


def placed(scores: DataFrame[Scores], criterion: Criterion) -> pl.LazyFrame:
    """For each candidate, in the order given: its `place` in its segment, `delta` and `is_tied`."""
    value = pl.col(criterion.name)
    noise = FLOAT_NOISE * criterion.sensitivity.abs() + _LAST_BITS * value.abs()
    joins_previous = pl.all_horizontal(
        *(pl.col(name) == pl.col(name).shift() for name in ("segment", "is_imperfect")),
        _PENALTY.is_finite() & (_PENALTY - _PENALTY.shift() <= pl.col("noise")),
    ).fill_null(False)
    best = _PENALTY.first().over("segment")
    return (
        scores.lazy()
        .select(
            "segment",
            "model_id",
            size=pl.col("n_parameters"),
            row=pl.int_range(pl.len()),
            penalty=-value if criterion.higher_is_better else value,
            noise=noise,
            is_imperfect=value.is_null() | (pl.col(criterion.error).ne_missing(0) if criterion.error else True),
        )
        .sort("segment", _IS_IMPERFECT, _PENALTY, nulls_last=True)
        .with_columns(penalty=_PENALTY.gather(pl.when(~joins_previous).then(pl.int_range(pl.len())).forward_fill()))
        .sort("segment", _IS_IMPERFECT, _PENALTY, "size", "model_id", nulls_last=True)
        .with_columns(
            place=pl.int_range(1, pl.len() + 1).over("segment"),
            delta=pl.when(best == _PENALTY).then(0.0).otherwise((_PENALTY - best).clip(0)),
            is_tied=_PENALTY.is_not_null() & (pl.len().over("segment", _IS_IMPERFECT, _PENALTY) > 1),
        )
        .sort("row")
    )


def rank_on(scores: DataFrame[Scores], criterion: Criterion) -> DataFrame[Ranks]:
    return Ranks.of(
        placed(scores, criterion).with_columns(
            rank=pl.when(_PENALTY.is_not_null()).then("place"),
            ranked_by=pl.lit(criterion.name),
            lacks=pl.when(_PENALTY.is_null() & ~scores["excluded"]).then(pl.lit(criterion.needs)),
        )
    )
