"""Whether a segment's loss has clearly grown over its recent runs. docs/methods.md gives the method."""

import polars as pl

from modelrank.stats.arithmetic import special

_GROWTH_IN_TWO_RUNS = 2
_GROWTH_IN_ONE_RUN = 10
_FALSE_ALARMS = 0.01
_VARIANCE_OF_A_ROW = 4
"""Of its loss, over the squared mean loss. For the squares of normal errors it is 2."""
_DEVIATIONS_IN_A_SIGMA = 1.4826
_FEWEST_STEPS = 10
_LOG = pl.col("mean_loss").log()


def worsening(losses: pl.DataFrame, sizes: pl.DataFrame) -> pl.DataFrame:
    """For each segment with an earlier loss: the `usual_loss`, the `latest_loss`, their `growth`, and `is_worse`.

    `losses` has a `mean_loss` for each `segment` and `run`, the oldest first. `sizes` has the `n_rows` of each segment
    in the latest run.
    """
    is_latest = pl.col("run") == pl.lit(losses["run"].max())
    known = losses.with_columns(is_latest=is_latest).filter(pl.col("mean_loss").is_finite(), pl.col("mean_loss") > 0)
    # Steps are taken about their own mean, so that steady growth does not pass for noise.
    known = known.with_columns(step=_LOG.diff().over("segment") / 2**0.5)
    step = pl.col("step")
    spread = _DEVIATIONS_IN_A_SIGMA * (step - step.median()).abs().median()
    typical = known.select(pl.when(step.count() >= _FEWEST_STEPS).then(spread)).item()
    is_earlier = ~pl.col("is_latest")
    is_usual = is_earlier & (pl.int_range(pl.len()) < pl.max_horizontal(1, pl.len().cast(pl.Int64) - 2))
    segments = known.with_columns(is_usual=is_usual.over("segment")).group_by("segment", maintain_order=True)
    found = segments.agg(
        usual_loss=pl.col("mean_loss").filter("is_usual").median(),
        previous_loss=pl.col("mean_loss").filter(is_earlier).last(),
        latest_loss=pl.col("mean_loss").filter("is_latest").first(),
        n_usual=pl.sum("is_usual"),
        own=step.filter("is_usual").std(),
    )
    found = found.drop_nulls(["usual_loss", "latest_loss"]).join(sizes, on="segment", maintain_order="left")
    noise = pl.max_horizontal("own", pl.lit(typical, pl.Float64), (_VARIANCE_OF_A_ROW / pl.col("n_rows")).sqrt())
    error = noise * (1 + 1 / pl.col("n_usual")).sqrt()

    def has_grown(loss: pl.Expr, least: float) -> pl.Expr:
        growth = loss / pl.col("usual_loss")
        return (growth >= least) & (special("ndtr", -growth.log() / error) * pl.len() < _FALSE_ALARMS)

    # One outlier can double a loss, but seldom in two runs in a row.
    latest = pl.col("latest_loss")
    is_worse = has_grown(pl.min_horizontal(latest, "previous_loss"), _GROWTH_IN_TWO_RUNS) | has_grown(
        latest, _GROWTH_IN_ONE_RUN
    )
    return found.select(
        "segment", "usual_loss", "latest_loss", growth=latest / pl.col("usual_loss"), is_worse=is_worse.fill_null(False)
    )
