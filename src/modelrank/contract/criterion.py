"""The criterion of each candidate's segment, and the rules that a ranking by likelihood needs."""

import polars as pl

from modelrank.contract.declared import with_usual
from modelrank.contract.rules import Breach, Rulebook
from modelrank.core.settings import Settings
from modelrank.core.tables import PerCandidate, StepTable, optional
from modelrank.core.validation import collected
from modelrank.stats.figures import CRITERIA, with_figures

_ADMITTED = ~pl.col("excluded")
_BY_LIKELIHOOD = [name for name, criterion in CRITERIA.items() if criterion.needs == "likelihood"]


class _Kinds(PerCandidate):
    family_name: pl.String
    is_discrete: pl.Boolean
    usual_kind: pl.Boolean
    is_unlike_the_declared: pl.Boolean


_KINDS = Rulebook(
    _Kinds,
    [
        Breach(
            "families_differ",
            pl.col("is_discrete") != pl.col("usual_kind"),
            pl.when("is_discrete")
            .then(pl.format("is {}, a family of counts, among continuous ones", "family_name"))
            .otherwise(pl.format("is {}, a continuous family, among families of counts", "family_name")),
            "A probability cannot be compared with a density. Give test rows and rank by holdout_deviance, "
            "or leverage and rank by loo_deviance.",
        ),
        Breach(
            "families_differ",
            pl.col("is_unlike_the_declared"),
            "has no log_lik, beside weighted fits that declare one",
            "A computed likelihood takes a Poisson fit's weights for exposure, where R's takes them for repeated rows, "
            "and a summary's knows of no weights. Declare log_lik for all candidates, or for none.",
        ),
    ],
)


class _Mix(StepTable):
    segment: pl.String
    model_id: pl.String = optional()
    without_likelihood: pl.List = optional(pl.String)


_FAMILIES_WITHOUT = pl.col("without_likelihood").list
_NO_CRITERION = Rulebook(
    _Mix,
    [
        Breach(
            "nothing_to_rank",
            _FAMILIES_WITHOUT.len() > 0,
            pl.format(
                "the run mixes families, and {} {} no likelihood here",
                _FAMILIES_WITHOUT.join(" and "),
                pl.when(_FAMILIES_WITHOUT.len() > 1).then(pl.lit("have")).otherwise(pl.lit("has")),
            ),
            "Training rows cannot compare them. Give test rows, and use out_of_sample or rank_by holdout_deviance.",
        )
    ],
)


def with_criterion(candidates: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """Adds `ranked_by`, which is null where nothing in the training rows can compare the candidates."""
    if settings.in_sample:
        candidates = collected(with_figures(candidates.lazy(), ["log_lik", "is_unlike_the_declared"]))
    return candidates.with_columns(ranked_by=_criterion(settings), ranks_test_rows=not settings.in_sample)


def _criterion(settings: Settings) -> pl.Expr:
    if settings.rank_by:
        return pl.lit(settings.rank_by)
    if settings.out_of_sample:
        return pl.when(loss="squared").then(pl.lit("holdout_r2")).otherwise(pl.lit("holdout_deviance"))
    is_least_squares = (pl.col("family_name") == "gaussian") & pl.col("declared_log_lik").is_null()
    # A saturated fit has no likelihood in any case, and is left unranked.
    has_likelihood = pl.col("log_lik").is_not_null() | (pl.col("n") <= pl.col("edf")).fill_null(False)
    families = pl.col("family").filter(_ADMITTED)
    return (
        pl.when(is_least_squares.filter(_ADMITTED).all())
        .then(pl.lit("adj_r2"))
        .when(has_likelihood.filter(_ADMITTED).all())
        .then(pl.lit("aic"))
        .when(families.n_unique() == 1, families.count() > 0)
        .then(pl.lit("cp"))
    )


def likelihood_violations(candidates: pl.DataFrame) -> pl.DataFrame:
    """The rarer kind of family is blamed."""
    compared = candidates.filter(
        _ADMITTED, pl.col("ranked_by").is_in(_BY_LIKELIHOOD), pl.col("is_discrete").is_not_null()
    )
    return _KINDS.violations(with_usual(compared.with_columns(usual_kind="is_discrete"), "usual_kind"))


def criterion_violations(candidates: pl.DataFrame) -> pl.DataFrame:
    lacking = pl.col("family_name").filter(pl.col("log_lik").is_null() & _ADMITTED).unique().sort()
    segments = candidates.filter(pl.col("ranked_by").is_null()).group_by("segment").agg(without_likelihood=lacking)
    return _NO_CRITERION.violations(segments.with_columns(model_id=None))
