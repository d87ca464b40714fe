"""Tells each group what the passes need to know of its candidate."""

import polars as pl

from modelrank.core.labels import CANDIDATE
from modelrank.core.ordering import beside, where
from modelrank.core.tables import Groups
from modelrank.core.workers import Workers
from modelrank.read.catalog.catalog import Catalog
from modelrank.scan.plan.tasks import Pass
from modelrank.scan.reduce.lognormal import log_errors, lognormal_traits
from modelrank.stats.families import FAMILIES, read_family, read_loss
from modelrank.stats.losses import SQUARED

_LOG_ERRORS = Pass("Measuring lognormal fits", log_errors)
_AS_GIVEN = {"to_median": 1.0, "given_variance": 0.0, "log_variance": 0.0}


def groups_to_read(catalog: Catalog, facts: pl.DataFrame, workers: Workers) -> pl.DataFrame:
    """Groups, each its own reference. Those of candidates that `facts` lacks are left out."""
    candidates = facts.select_seq(
        *CANDIDATE, "loss", has_form=pl.col("model_form").is_not_null(), family=pl.col("family").fill_null("gaussian")
    )
    kinds = pl.DataFrame([_kind(*pair) for pair in candidates["family", "loss"].unique().iter_rows()])
    groups = beside(catalog.groups.drop_nulls(), beside(candidates, kinds, ["family", "loss"]), CANDIDATE)

    is_train = pl.col("split") == "train"
    is_compared = pl.col("split") == "holdout"
    has_holdout = is_compared.any().over("segment") if groups["split"].n_unique() > 1 else is_compared
    can_be_left_out = is_train & pl.col("is_deviance") & ("leverage" in catalog.layout.roles)
    groups = Groups.of(
        groups.drop_nulls("loss").with_columns_seq(
            **_AS_GIVEN,
            reference="group",
            place=0,
            is_holdout=~is_train,
            has_unseen_rows=is_compared | (can_be_left_out & ~has_holdout),
            knows_unobserved=catalog.knows_unobserved,
            needs_null_score=pl.col("is_glm_on_its_loss") & ~pl.col("has_form") & is_train,
        )
    )

    lognormal = where(groups, groups["is_lognormal"])
    if lognormal.is_empty():
        return groups
    traits = lognormal_traits(lognormal.join(_LOG_ERRORS.over(lognormal, catalog.layout, workers), on="group"))
    groups = beside(groups.drop(list(_AS_GIVEN)), traits, CANDIDATE)
    return groups.with_columns(pl.col(name).fill_null(value) for name, value in _AS_GIVEN.items())


def plain_groups(groups: pl.DataFrame) -> pl.DataFrame:
    """For a pass over rows that are no candidate's."""
    traits = {name: pl.lit(0) for name in Groups.types() if name not in groups.columns}
    return Groups.of(groups.with_columns(**traits | {"reference": pl.col("group"), "loss": pl.lit("squared")}))


def _kind(family_text: str, loss_text: str) -> dict[str, object]:
    family = read_family(family_text)
    loss = read_loss(loss_text)
    is_deviance = loss.kind.pearson is not None
    return {
        "family": family_text,
        "loss": loss_text,
        "family_number": list(FAMILIES).index(family.name),
        "parameter": family.parameter or 0.0,
        "is_deviance": is_deviance,
        "has_own_loss": family.loss not in (loss, SQUARED),
        "is_glm_on_its_loss": family.loss == loss != SQUARED,
        # A quantile is neither a median nor a mean, so under such a loss the values stay as given.
        "is_lognormal": family.name == "lognormal" and is_deviance,
    }
