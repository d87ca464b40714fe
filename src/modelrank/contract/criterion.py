"""The criterion of each segment, and the rule that a segment must have one."""

from functools import cache

import polars as pl

from modelrank.contract.rules import Breach, Rulebook, no_violations
from modelrank.contract.yardstick import segment_losses
from modelrank.core.settings import Settings
from modelrank.core.tables import StepTable, optional
from modelrank.stats.arithmetic import SEGMENT_INDEX
from modelrank.stats.evaluation import with_figures
from modelrank.stats.families import IS_GAUSSIAN, read_family
from modelrank.stats.figures import LIKELIHOOD_CRITERIA
from modelrank.stats.sums import varies

_ADMITTED = ~pl.col("excluded")
_RANKED_BY = pl.col("ranked_by")
_FAMILIES = pl.col("families").list
_WITHOUT_LIKELIHOOD = pl.col("without_likelihood").list
_DECLARES_LIKELIHOOD = pl.col("declared_log_lik").is_not_null() | pl.col("lacks_log_lik")
_ARE_LEAST_SQUARES = ((IS_GAUSSIAN & ~_DECLARES_LIKELIHOOD & varies().fill_null(True)) | ~_ADMITTED).all()


class _Mix(StepTable):
    segment: pl.String
    model_id: pl.String = optional()
    ranks_holdout: pl.Boolean
    families: pl.List = optional(pl.String)
    without_likelihood: pl.List = optional(pl.String)
    likely_loss: pl.String = optional()


_MIXES = Rulebook(
    _Mix,
    [
        Breach(
            "nothing_to_rank",
            ~pl.col("ranks_holdout"),
            pl.format(
                "the candidates mix families, and {} {} no likelihood here",
                _WITHOUT_LIKELIHOOD.join(" and "),
                pl.when(_WITHOUT_LIKELIHOOD.len() > 1).then(pl.lit("have")).otherwise(pl.lit("has")),
            ),
            pl.format(
                "Training rows cannot compare them. Give hold-out rows, set rank_by to holdout_deviance, "
                "and name one loss for all, such as {}.",
                "likely_loss",
            ),
        ),
        Breach(
            "nothing_to_rank",
            pl.col("ranks_holdout"),
            pl.format("the candidates mix the families {}, which share no loss", _FAMILIES.join(" and ")),
            pl.format("Name the loss on which the hold-out rows are to judge them, such as {}.", "likely_loss"),
        ),
    ],
)


def with_criterion(candidates: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Adds `ranked_by`, and `lacks_criterion` where that is a stand-in, since nothing compares the candidates."""
    candidates = candidates.with_columns_seq(lacks_loss=segment_losses(candidates, _ADMITTED, settings).is_null())
    needs_likelihoods = _needs_likelihoods(candidates, settings)
    if needs_likelihoods:
        candidates = with_figures(candidates, ["log_lik", "is_unlike_the_declared"])
    criterion = (
        pl.lit(settings.rank_by) if settings.rank_by else _usual_criterion(settings.in_sample, needs_likelihoods)
    )
    found = candidates.with_columns_seq(ranked_by=criterion)
    return found.with_columns_seq(
        _RANKED_BY.fill_null("aic"), lacks_criterion=_RANKED_BY.is_null() | _needs_a_loss(settings)
    )


def _needs_likelihoods(candidates: pl.DataFrame, settings: Settings) -> bool:
    if settings.rank_by or not settings.in_sample:
        return settings.rank_by in LIKELIHOOD_CRITERIA
    return not candidates.select_seq(_ARE_LEAST_SQUARES).item()


def criterion_violations(candidates: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    if not candidates["lacks_criterion"].any():
        return no_violations()
    losses = {text: str(read_family(text).loss) for text in candidates["family"].drop_nulls().unique()}
    lacks_likelihood = pl.col("log_lik").is_null() if "log_lik" in candidates.columns else pl.lit(False)
    segments = (
        candidates.filter("lacks_criterion", _ADMITTED)
        .group_by("segment")
        .agg(
            pl.first("ranks_holdout"),
            families=pl.col("family").drop_nulls().unique().sort(),
            likely_loss=pl.col("family").replace_strict(losses, default=None, return_dtype=pl.String).max(),
            without_likelihood=pl.when(lacks_likelihood).then("family_name").drop_nulls().unique().sort(),
        )
    )
    return _MIXES.violations(segments.with_columns(model_id=None))


def _needs_a_loss(settings: Settings) -> pl.Expr:
    """A criterion that names its own loss, such as holdout_rmse, does not."""
    return pl.col("lacks_loss") & pl.col("ranks_holdout") & (settings.rank_by in (None, "holdout_deviance"))


@cache
def _usual_criterion(may_be_in_sample: bool, needs_likelihoods: bool) -> pl.Expr:
    # R² sets the errors against the spread about a mean that no forecaster knew, or that there is none of.
    is_flat = (~varies("holdout_")).any().over(SEGMENT_INDEX)
    on_holdout = (
        pl.when(loss="wis")
        .then(pl.lit("holdout_wis"))
        .when(pl.col("loss") != "squared")
        .then(pl.lit("holdout_deviance"))
        .when(pl.col("is_backtest") | is_flat)
        .then(pl.lit("holdout_rmse"))
        .otherwise(pl.lit("holdout_r2"))
    )
    if not may_be_in_sample:
        return on_holdout
    if not needs_likelihoods:
        return pl.when("ranks_holdout").then(on_holdout).otherwise(pl.lit("adj_r2"))
    # A saturated fit has no likelihood in any case, and is left unranked.
    is_saturated = (pl.col("n") <= pl.col("edf")).fill_null(False)
    has_likelihood = pl.col("log_lik").is_not_null() | _DECLARES_LIKELIHOOD | is_saturated
    families = pl.col("family").filter(_ADMITTED)
    in_sample = (
        pl.when(_ARE_LEAST_SQUARES)
        .then(pl.lit("adj_r2"))
        .when(has_likelihood.filter(_ADMITTED).all())
        .then(pl.lit("aic"))
        .when(families.n_unique() == 1, families.count() > 0)
        .then(pl.lit("cp"))
    )
    return pl.when("ranks_holdout").then(on_holdout).otherwise(in_sample.over(SEGMENT_INDEX))
