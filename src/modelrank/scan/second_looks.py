"""Reads once more the rows of the few groups that look wrong by their sums."""

import polars as pl

from modelrank.core.labels import CANDIDATE
from modelrank.core.ordering import beside, where
from modelrank.core.workers import Workers
from modelrank.read.catalog.layout import Layout
from modelrank.scan.plan.tasks import Pass
from modelrank.scan.reduce.link_scales import undone_links
from modelrank.scan.reduce.partial_likelihoods import partial_likelihoods
from modelrank.scan.reduce.rounding import export_errors
from modelrank.stats.partial_likelihoods import may_be_partial
from modelrank.stats.rounding import may_be_rounded
from modelrank.stats.scales import may_be_halved, may_be_sure
from modelrank.stats.signs import FEWEST_SEGMENTS, shows_in_many

_EXPORT_ERRORS = Pass("Checking fits", export_errors)
_PARTIAL_LIKELIHOODS = Pass("Checking likelihoods", partial_likelihoods)
_UNDONE_LINKS = Pass("Checking scales", undone_links)


def second_looks(
    sound: pl.DataFrame, facts: pl.DataFrame, in_sample: bool, layout: Layout, workers: Workers
) -> dict[str, pl.DataFrame | None]:
    """`sound` has the tallies of the candidates that have no faulty row. Gives those fields of Evidence."""

    def looked_at(suspects: pl.DataFrame, look: Pass) -> pl.DataFrame | None:
        if suspects.is_empty():
            return None
        return suspects.join(look.over(suspects, layout, workers), on="group", maintain_order="left")

    may_be_off_scale = (sound["sum_e2"] > sound["sum_centred_y2"]).any()
    scales = looked_at(_off_scale(sound).with_columns(reference="group"), _UNDONE_LINKS) if may_be_off_scale else None
    training = where(sound, sound["split"] == "train")
    if training.is_empty():
        return {"scales": scales}

    training = beside(training, facts[*CANDIDATE, "has_intercept", "family", "declared_log_lik"], CANDIDATE)
    has_log_lik = pl.col("declared_log_lik").is_not_null()
    undeclared = where(training, pl.col("family").is_null() & ~has_log_lik & in_sample)
    gaussian = where(training, (pl.col("family").fill_null("gaussian") == "gaussian") & has_log_lik)
    return {
        "scales": scales,
        "rounding": looked_at(where(undeclared, may_be_rounded()), _EXPORT_ERRORS),
        "likelihoods": looked_at(where(gaussian, may_be_partial()), _PARTIAL_LIKELIHOODS),
    }


def _off_scale(sound: pl.DataFrame) -> pl.DataFrame:
    """All groups of a model that may show the sign in many segments, and any other that may show it surely."""
    marks = sound.select("model_id", "split", "has_few_series", halved=may_be_halved(), sure=may_be_sure())
    # Among many series, one that is far off is no news.
    is_one_of_many = pl.col("has_few_series") & (pl.len().over("model_id", "split") >= FEWEST_SEGMENTS)
    is_due = shows_in_many(pl.col("halved"), "split") | (pl.col("sure") & ~is_one_of_many)
    return where(sound, marks.select(is_due).to_series())
