"""On which rows, and with which loss, each segment is judged. No segment has a say in another's."""

import polars as pl

from modelrank.core.settings import Settings
from modelrank.stats.families import FAMILIES, read_family

_HAS_SAY = pl.col("has_say")


def with_judged_rows(candidates: pl.DataFrame, has_say: pl.Expr, settings: Settings) -> pl.DataFrame:
    """Adds `ranks_holdout`. Training rows cannot judge a candidate without a size, so hold-out rows then do."""
    if settings.rank_by or settings.out_of_sample:
        return candidates.with_columns(ranks_holdout=not settings.in_sample)
    needs_holdout = pl.col("has_holdout").filter(_HAS_SAY).all() & (~pl.col("has_size")).filter(_HAS_SAY).any()
    return _with_say(candidates, has_say).with_columns(ranks_holdout=needs_holdout.over("segment")).drop("has_say")


def segment_losses(candidates: pl.DataFrame, has_say: pl.Expr, settings: Settings) -> pl.Series:
    """For each candidate, the loss that is named or that suits its segment's families. Null where none suits them."""
    named = settings.loss or ("absolute" if settings.rank_by == "holdout_mae" else None)
    if named or not candidates["family"].count():
        return pl.repeat(named or "squared", candidates.height, eager=True)
    families = {text: read_family(text) for text in {"gaussian", *candidates["family"].drop_nulls().unique()}}
    # In the training rows, no family means least squares. A prediction of hold-out rows may come from anything.
    family = pl.when(~pl.col("ranks_holdout")).then(pl.col("family").fill_null("gaussian")).otherwise("family")
    voting = _with_say(candidates, has_say).select("segment", family=pl.when(_HAS_SAY).then(family))
    own = pl.col("family").replace_strict({text: str(each.loss) for text, each in families.items()}, default=None)
    of_a_mix = pl.col("family").replace_strict(
        {text: FAMILIES[each.name].loss_of_a_mix or str(each.loss) for text, each in families.items()}, default=None
    )
    undeclared = pl.when(pl.col("family").count() == 0).then(pl.lit("squared"))
    return voting.select(
        pl.coalesce(_if_all_agree(own), _if_all_agree(of_a_mix), undeclared).over("segment")
    ).to_series()


def with_loss(candidates: pl.DataFrame, has_say: pl.Expr, settings: Settings) -> pl.DataFrame:
    """Squared error serves any mix of families."""
    return candidates.with_columns(loss=segment_losses(candidates, has_say, settings).fill_null("squared"))


def _with_say(candidates: pl.DataFrame, has_say: pl.Expr) -> pl.DataFrame:
    """Where nobody has a say, everybody has."""
    return candidates.with_columns(has_say=has_say).with_columns(_HAS_SAY | ~_HAS_SAY.any().over("segment"))


def _if_all_agree(value: pl.Expr) -> pl.Expr:
    return pl.when(value.min() == value.max()).then(value.min())
