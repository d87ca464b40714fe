"""How much of the baseline's loss each candidate saves, and how sure that is."""

import logging

import numpy as np
import polars as pl

from modelrank.core.errors import ConfigError
from modelrank.core.ordering import with_nulls
from modelrank.core.positions import Floats
from modelrank.core.text import listed
from modelrank.score.blocks import Blocks
from modelrank.score.rare_events import least_error
from modelrank.score.ratio_interval import ratio_interval
from modelrank.stats.arithmetic import SEGMENT_INDEX, ratio

log = logging.getLogger(__name__)

_LEVEL_OF_EACH_END = 0.05
_NO_SKILLS = pl.DataFrame(schema=dict.fromkeys(("skill", "skill_low", "skill_high"), pl.Float64))


def skills(candidates: pl.DataFrame, blocks: pl.Series, baseline: str | None) -> pl.DataFrame:
    """Row for row: `skill`, `skill_low` and `skill_high`. No third candidate has a say in them."""
    if baseline is None:
        return with_nulls(blocks.to_frame(), _NO_SKILLS)[_NO_SKILLS.columns]
    _check(candidates, baseline)
    rows = candidates.with_columns(skill=skill_on("unseen_loss", baseline)).with_row_index("row")
    is_baseline = pl.col("model_id") == baseline
    # Neither has an infinite loss, so no block is left out for a row of leverage 1.
    paired = rows.select(
        "row",
        SEGMENT_INDEX,
        "unseen_loss",
        "event_dispersion",
        is_baseline=is_baseline,
        is_paired=pl.col("skill").is_finite()
        & (is_baseline & pl.col("unseen_loss").is_finite()).any().over(SEGMENT_INDEX),
    ).filter("is_paired")
    ratios = np.full((rows.height, 2), np.nan)
    if paired.height:
        ratios[paired["row"]] = _ratio_intervals(paired, blocks.gather(paired["row"]))
    return rows.select(
        "skill",
        skill_low=pl.Series(1 - ratios[:, 1], nan_to_null=True),
        skill_high=pl.Series(1 - ratios[:, 0], nan_to_null=True),
    )


def skill_on(loss_column: str, baseline: str | None) -> pl.Expr:
    if baseline is None:
        return pl.lit(None, pl.Float64)
    loss = pl.col(loss_column)
    of_baseline = pl.when(pl.col("model_id") == pl.lit(baseline)).then(loss).max().over(SEGMENT_INDEX)
    return pl.when(loss == of_baseline).then(0.0).when(of_baseline > 0).then(1 - ratio(loss, of_baseline))


def _check(candidates: pl.DataFrame, baseline: str) -> None:
    if not (candidates["model_id"] == baseline).any():
        models = listed(candidates["model_id"].unique().sort(), 10)
        raise ConfigError(f"baseline is {baseline!r}, which is no candidate. The candidates are {models}.")
    if not candidates.filter(model_id=baseline)["unseen_loss"].count():
        log.warning("The baseline %r is excluded or has no loss on unseen rows, so there is no skill.", baseline)


def _ratio_intervals(rows: pl.DataFrame, bundles: pl.Series) -> Floats:
    """Of each loss over the baseline's. It spans the intervals of all id columns, so the least sure decides."""
    blocks = Blocks(bundles, rows[SEGMENT_INDEX].to_numpy(), (rows["unseen_loss"] == 0).to_numpy())
    places = rows.select(SEGMENT_INDEX, "is_baseline", place=pl.int_range(pl.len()))
    pairs = places.select(pl.when("is_baseline").then("place").max().over(SEGMENT_INDEX).alias("baseline"), "place")
    found = np.full((rows.height, 2), np.nan)
    both = pairs.to_numpy()
    for cut, few in blocks.alike(np.arange(rows.height)):
        low, high = ratio_interval(blocks.sums(cut, both[few]), _LEVEL_OF_EACH_END).T
        found[few] = np.column_stack([np.fmin(found[few, 0], low), np.fmax(found[few, 1], high)])
    return _on_rare_events(found, rows["unseen_loss"].to_numpy()[both], rows["event_dispersion"].to_numpy()[both])


def _on_rare_events(intervals: Floats, losses: Floats, dispersions: Floats) -> Floats:
    """Widens the intervals as the paired test is blunted. The other two go by pair, the baseline first."""
    from scipy import special

    of_baseline, own = losses.T
    margin = -special.ndtri(_LEVEL_OF_EACH_END) * least_error(own - of_baseline, dispersions.max(axis=1))
    low, high = intervals.T
    with np.errstate(all="ignore"):
        lowest, highest = np.array([own - margin, own + margin]).clip(0) / of_baseline
    return np.column_stack([np.where(lowest < low, lowest, low), np.where(highest > high, highest, high)])
