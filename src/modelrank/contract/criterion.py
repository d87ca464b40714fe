"""The criterion of each segment, and the rule that a segment must have one."""

import polars as pl

from modelrank.contract.rules import Breach, Rulebook
from modelrank.contract.yardstick import segment_losses
from modelrank.core.settings import Settings
from modelrank.core.tables import StepTable, optional
from modelrank.core.validation import collected
from modelrank.stats.arithmetic import SEGMENT_INDEX
from modelrank.stats.figures import with_figures

_ADMITTED = ~pl.col("excluded")
_FAMILIES = pl.col("families").list
_WITHOUT_LIKELIHOOD = pl.col("without_likelihood").list


class _Mix(StepTable):
    segment: pl.String
    model_id: pl.String = optional()
    ranks_holdout: pl.Boolean
    families: pl.List = optional(pl.String)
    without_likelihood: pl.List = optional(pl.String)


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
            "Training rows cannot compare them. Give hold-out rows, and use out_of_sample or rank_by holdout_deviance.",
        ),
        Breach(
            "nothing_to_rank",
            pl.col("ranks_holdout"),
            pl.format("the candidates mix the families {}, which share no loss", _FAMILIES.join(" and ")),
            "Name the loss on which the hold-out rows are to judge them, such as loss = poisson, gamma or squared.",
        ),
    ],
)


def with_criterion(candidates: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Adds `ranked_by`, and `lacks_criterion` where that is a stand-in, since nothing compares the candidates."""
    candidates = candidates.with_columns(lacks_loss=segment_losses(candidates, _ADMITTED, settings).is_null())
    if settings.in_sample:
        figures = ["log_lik", "is_unlike_the_declared", "likelihood_doubt"]
        candidates = collected(with_figures(candidates.lazy(), figures))
    criterion = _criterion(settings)
    return candidates.with_columns(
        ranked_by=criterion.fill_null("aic"), lacks_criterion=criterion.is_null()
    ).with_columns(pl.col("lacks_criterion") | _needs_a_loss(settings))


def criterion_violations(candidates: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    family = pl.col("family").str.replace(r"\(.*", "")
    lacks_likelihood = pl.col("log_lik").is_null() if settings.in_sample else pl.lit(False)
    segments = (
        candidates.filter("lacks_criterion", _ADMITTED)
        .group_by("segment")
        .agg(
            pl.first("ranks_holdout"),
            families=family.drop_nulls().unique().sort(),
            without_likelihood=pl.when(lacks_likelihood).then("family_name").drop_nulls().unique().sort(),
        )
    )
    return _MIXES.violations(segments.with_columns(model_id=None))


def _needs_a_loss(settings: Settings) -> pl.Expr:
    """A criterion that names its own loss, such as holdout_rmse, does not."""
    return pl.col("lacks_loss") & pl.col("ranks_holdout") & (settings.rank_by in (None, "holdout_deviance"))


def _criterion(settings: Settings) -> pl.Expr:
    if settings.rank_by:
        return pl.lit(settings.rank_by)
    on_holdout = pl.when(loss="squared").then(pl.lit("holdout_r2")).otherwise(pl.lit("holdout_deviance"))
    if settings.out_of_sample:
        return on_holdout
    declares_likelihood = pl.col("declared_log_lik").is_not_null() | pl.col("lacks_log_lik")
    is_least_squares = (pl.col("family_name") == "gaussian") & ~declares_likelihood
    # A saturated fit has no likelihood in any case, and is left unranked.
    is_saturated = (pl.col("n") <= pl.col("edf")).fill_null(False)
    has_likelihood = pl.col("log_lik").is_not_null() | declares_likelihood | is_saturated
    families = pl.col("family").filter(_ADMITTED)
    in_sample = (
        pl.when(is_least_squares.filter(_ADMITTED).all())
        .then(pl.lit("adj_r2"))
        .when(has_likelihood.filter(_ADMITTED).all())
        .then(pl.lit("aic"))
        .when(families.n_unique() == 1, families.count() > 0)
        .then(pl.lit("cp"))
    )
    return pl.when("ranks_holdout").then(on_holdout).otherwise(in_sample.over(SEGMENT_INDEX))
