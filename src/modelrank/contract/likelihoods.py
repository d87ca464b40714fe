"""The rules that hold where likelihoods decide the ranking: each must be right, and all must be of one kind."""

import polars as pl

from modelrank.contract.declared import with_usual
from modelrank.contract.rules import Breach, Rulebook
from modelrank.core.tables import PerCandidate, optional
from modelrank.stats.declared_likelihoods import DOUBTS
from modelrank.stats.figures import CRITERIA

_BY_LIKELIHOOD = [name for name, criterion in CRITERIA.items() if criterion.needs == "likelihood"]


class _Likelihood(PerCandidate):
    family_name: pl.String
    is_discrete: pl.Boolean = optional()
    usual_kind: pl.Boolean = optional()
    is_unlike_the_declared: pl.Boolean
    likelihood_doubt: pl.String = optional()


_LIKELIHOODS = Rulebook(
    _Likelihood,
    [
        *(
            Breach("likelihood_differs", pl.col("likelihood_doubt").eq_missing(name), doubt.problem, doubt.remedy)
            for name, doubt in DOUBTS.items()
        ),
        Breach(
            "families_differ",
            (pl.col("is_discrete") != pl.col("usual_kind")).fill_null(False),
            pl.when("is_discrete")
            .then(pl.format("is {}, a family of counts, among continuous ones", "family_name"))
            .otherwise(pl.format("is {}, a continuous family, among families of counts", "family_name")),
            "A probability cannot be compared with a density. Give hold-out rows and rank by holdout_deviance, "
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


def likelihood_violations(candidates: pl.DataFrame) -> pl.DataFrame:
    """Of counts and densities, the rarer kind is blamed."""
    compared = candidates.filter(
        ~pl.col("excluded"), ~pl.col("lacks_criterion"), pl.col("ranked_by").is_in(_BY_LIKELIHOOD)
    )
    # A likelihood without a family, of a response that is not whole, is a density.
    is_discrete = pl.col("is_discrete").fill_null(pl.when(pl.col("n_fractional") > 0).then(False))
    compared = compared.with_columns(is_discrete=is_discrete, usual_kind=is_discrete)
    return _LIKELIHOODS.violations(with_usual(compared, "usual_kind"))
