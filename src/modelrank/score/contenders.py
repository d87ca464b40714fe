"""Which candidates the data cannot separate from the best predictor. docs/comparison.md gives the method."""

import polars as pl
from scipy import special

from modelrank.score.division import ratio

_LEVEL = 0.05
_LEAST_EVIDENCE = 8
_FLOAT_NOISE = 1e-12
_LOSS, _BEST = pl.col("loss"), pl.col("best_loss")


def with_losses(ranked: pl.DataFrame) -> pl.DataFrame:
    """Adds each candidate's out-of-sample `loss`, the `group` of rows that gives it, and those of the best."""
    on_test_rows = pl.col("holdout_sse").is_not_null().any().over("segment")

    def either(of_test: str, of_training: str) -> pl.Expr:
        return pl.when(on_test_rows).then(of_test).otherwise(of_training)

    frame = ranked.with_columns(
        loss=either("holdout_sse", "press"),
        group=either("test_group", "train_group"),
        n_compared=either("n_holdout", "n"),
    )
    scored = frame.drop_nulls("loss").with_columns(
        best_loss=_LOSS.min().over("segment"), n_others=pl.len().over("segment").cast(pl.Int64) - 1
    )
    best = (
        scored.filter(_LOSS <= _BEST * (1 + _FLOAT_NOISE))
        .sort("k", "model_id", nulls_last=True)
        .unique("segment", keep="first")
        .select("segment", "n_others", best_loss="loss", reference="group")
    )
    return frame.join(best, on="segment", how="left", maintain_order="left")


def pairs_to_compare(with_loss: pl.DataFrame) -> pl.DataFrame:
    return with_loss.filter(_LOSS > _BEST * (1 + _FLOAT_NOISE)).select("group", "reference")


def with_contenders(with_loss: pl.DataFrame, differences: pl.DataFrame | None) -> pl.DataFrame:
    """Adds `contender` and `p_worse`, and each `gap` to the best with its margin, as shares of the best's loss."""
    if differences is None:
        columns = dict.fromkeys(("difference", "difference2", "n_clusters"), pl.Float64)
        differences = pl.DataFrame(schema={"group": pl.Int64, **columns})
    units = pl.col("n_clusters").fill_null(pl.col("n_compared"))
    total = pl.col("difference")
    frame = with_loss.join(differences, on="group", how="left", maintain_order="left").with_columns(
        df=pl.when(units > 1).then(units - 1),
        error=ratio((pl.col("difference2") * units - total**2).clip(0), units - 1).sqrt(),
    )
    df, others = frame["df"].to_numpy(), frame["n_others"].to_numpy()
    tail = pl.Series(
        special.stdtr(df, -frame.select(ratio(total, pl.col("error"))).to_series().to_numpy()), nan_to_null=True
    )
    critical = pl.Series(-special.stdtrit(df, _LEVEL / others.clip(1)), nan_to_null=True)
    is_level = _LOSS <= _BEST * (1 + _FLOAT_NOISE)
    p_worse = pl.when(is_level).then(1.0).otherwise((pl.lit(tail) * pl.col("n_others")).clip(upper_bound=1))
    evidence = pl.col("n_compared") * ratio(_LOSS, _BEST).log()
    frame = frame.with_columns(p_worse=p_worse)
    return frame.with_columns(
        # With one row or one cluster there is no test, and so nothing is ruled out.
        contender=pl.when(_LOSS.is_not_null()).then(
            ~((pl.col("p_worse") < _LEVEL) & (evidence >= _LEAST_EVIDENCE)).fill_null(False)
        ),
        gap=pl.when(is_level).then(0.0).otherwise(ratio(_LOSS, _BEST) - 1),
        gap_margin=pl.when(is_level).then(0.0).when(_BEST > 0).then(ratio(pl.lit(critical) * pl.col("error"), _BEST)),
    )
