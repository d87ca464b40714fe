"""Which candidates the data cannot separate from the best predictor. docs/comparison.md gives the method."""

from collections.abc import Callable

import polars as pl

from modelrank.model.arithmetic import FLOAT_NOISE, ratio, special
from modelrank.model.labels import CANDIDATE
from modelrank.model.tables import Comparison, DataFrame, Scores

_LEVEL = 0.05
_LEAST_EVIDENCE = 8
_LOSS, _BEST, _UNITS, _TOTAL = map(pl.col, ("loss", "best_loss", "units", "difference"))
_IS_LEVEL = _LOSS <= _BEST * (1 + FLOAT_NOISE)


def compare(
    scores: DataFrame[Scores], groups: pl.DataFrame | None, differences: Callable[[pl.DataFrame], pl.DataFrame] | None
) -> DataFrame[Comparison]:
    on_test_rows = pl.col("holdout_sse").is_not_null().any().over("segment")
    frame = scores.select(
        *CANDIDATE,
        "edf",
        split=pl.when(on_test_rows).then(pl.lit("test")).otherwise(pl.lit("train")),
        loss=pl.when(on_test_rows).then("holdout_sse").otherwise("press"),
        n=pl.when(on_test_rows).then("n_holdout").otherwise("n"),
    ).with_columns(best_loss=_LOSS.min().over("segment"), n_others=_LOSS.count().over("segment").cast(pl.Int64) - 1)
    if groups is not None and differences and not frame.filter(~_IS_LEVEL).is_empty():
        frame = frame.join(
            groups.select(*CANDIDATE, "split", "group"), on=[*CANDIDATE, "split"], how="left", maintain_order="left"
        )
        best = pl.when(_IS_LEVEL).then("group").sort_by("edf", "model_id", nulls_last=True).drop_nulls().first()
        pairs = frame.with_columns(reference=best.over("segment")).filter(~_IS_LEVEL)
        frame = frame.join(differences(pairs), on="group", how="left", maintain_order="left")
    else:
        frame = frame.with_columns(**dict.fromkeys(("difference", "difference2", "units"), pl.lit(None, pl.Float64)))
    df, others = pl.when(_UNITS > 1).then(_UNITS - 1), pl.col("n_others")
    error = ratio((pl.col("difference2") * _UNITS - _TOTAL**2).clip(0), df).sqrt()
    p_worse = (
        pl.when(_IS_LEVEL).then(1.0).otherwise((special("stdtr", df, -ratio(_TOTAL, error)) * others).clip(None, 1))
    )
    is_out = (p_worse < _LEVEL) & (pl.col("n") * ratio(_LOSS, _BEST).log() >= _LEAST_EVIDENCE)
    critical = -special("stdtrit", df, ratio(pl.lit(_LEVEL), others.clip(1)))
    return Comparison.of(
        frame.select(
            p_worse=p_worse,
            contender=pl.when(_LOSS.is_not_null()).then(~is_out.fill_null(False)),
            gap=pl.when(_IS_LEVEL).then(0.0).otherwise(ratio(_LOSS, _BEST) - 1),
            gap_margin=pl.when(_IS_LEVEL).then(0.0).when(_BEST > 0).then(ratio(critical * error, _BEST)),
        )
    )
