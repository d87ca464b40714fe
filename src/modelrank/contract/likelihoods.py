"""The rules that hold where likelihoods decide the ranking: each must be right, and all must be of one kind."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from modelrank.contract.declared import with_usual
from modelrank.contract.rules import Breach, Rulebook, no_violations
from modelrank.contract.signs import Reading, is_refused, nothing_weighed, weighed
from modelrank.core.labels import CANDIDATE, is_among
from modelrank.core.ordering import beside, where
from modelrank.core.tables import PerCandidate, optional
from modelrank.stats.declared_likelihoods import DOUBTS, unconfirmed_gain
from modelrank.stats.evaluation import with_figures
from modelrank.stats.figures import LIKELIHOOD_CRITERIA
from modelrank.stats.partial_likelihoods import OF_PARTIAL_LIKELIHOODS

IS_RANKED_BY_LIKELIHOOD = (
    ~pl.col("excluded") & ~pl.col("lacks_criterion") & pl.col("ranked_by").is_in(LIKELIHOOD_CRITERIA)
)


class _Likelihood(PerCandidate):
    family_name: pl.String
    is_discrete: pl.Boolean = optional()
    usual_kind: pl.Boolean = optional()
    is_unlike_the_declared: pl.Boolean


_LIKELIHOODS = Rulebook(
    _Likelihood,
    [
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


_READINGS = [
    Reading("likelihood_differs", each.problem, each.remedy, each.sign, is_proof=each.proof) for each in DOUBTS.values()
]
_NO_GAINS = pl.DataFrame(schema={**PerCandidate.types(), "unconfirmed_gain": pl.Float64})
_OF_THE_VALUE = [doubt.problem for doubt in DOUBTS.values() if doubt.is_about_the_value]


@dataclass(frozen=True)
class Doubts:
    signs: pl.DataFrame
    gains: pl.DataFrame
    """The `unconfirmed_gain` of candidates."""

    def added_to(self, candidates: pl.DataFrame, accepted: Sequence[str]) -> pl.DataFrame:
        doubtful = self.signs
        if doubtful.height:
            doubtful = doubtful.filter(is_refused(accepted), pl.col("problem").is_in(_OF_THE_VALUE))
        is_doubtful = is_among(doubtful) & ~pl.col("excluded")
        return beside(candidates, self.gains, CANDIDATE).with_columns_seq(has_doubtful_likelihood=is_doubtful)


def doubts_about(candidates: pl.DataFrame, looked_at: pl.DataFrame | None) -> Doubts:
    """Holds each declared likelihood against the rows, whatever the criterion."""
    if not candidates["declared_log_lik"].count() and not candidates["declared_n_parameters"].count():
        return Doubts(nothing_weighed(), _NO_GAINS)
    if looked_at is None:
        looked_at = candidates.clear().with_columns(**dict.fromkeys(OF_PARTIAL_LIKELIHOODS, 0.0))
    fits = candidates.filter(~pl.col("excluded"), pl.col("n").is_not_null())
    fits = beside(fits, looked_at.select(*CANDIDATE, *OF_PARTIAL_LIKELIHOODS), CANDIDATE)
    fits = with_figures(fits, ["rows_log_lik", "rss", "own_pearson"])
    return Doubts(
        weighed(fits, _READINGS), fits.with_columns(unconfirmed_gain=unconfirmed_gain())[*CANDIDATE, "unconfirmed_gain"]
    )


def likelihood_violations(candidates: pl.DataFrame) -> pl.DataFrame:
    """Of counts and densities, the rarer kind is blamed."""
    compared = where(candidates, IS_RANKED_BY_LIKELIHOOD)
    if compared.is_empty():
        return no_violations()
    # A likelihood without a family, of a response that is not whole, is a density.
    is_discrete = pl.col("is_discrete").fill_null(pl.when(pl.col("n_fractional") > 0).then(False))
    compared = compared.with_columns(is_discrete=is_discrete, usual_kind=is_discrete)
    return _LIKELIHOODS.violations(with_usual(compared, "usual_kind"))
