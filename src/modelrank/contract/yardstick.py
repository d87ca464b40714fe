"""Settles each segment's yardstick: the rows that judge it, its loss, and what its times are.

Candidates carry their segment's columns of Yardstick. No segment has a say in another's. criterion.py adds the last.
"""

import polars as pl

from modelrank.core.labels import CANDIDATE
from modelrank.core.ordering import beside, by_stretch, where
from modelrank.core.roles import TIME_ROLES
from modelrank.core.settings import Settings
from modelrank.read.catalog.layout import Layout
from modelrank.stats.arithmetic import SEGMENT_INDEX
from modelrank.stats.coverage import coverage_miss
from modelrank.stats.families import FAMILIES, read_family
from modelrank.stats.figures import CRITERIA

_HAS_SAY = pl.col("has_say")

_WITHOUT_TIMES = {
    **dict.fromkeys(("holdout_name", "first_date", *TIME_ROLES), pl.lit(None, pl.String)),
    **dict.fromkeys(("is_backtest", "has_few_series"), pl.lit(False)),
    "window_width": pl.lit(None, pl.Int64),
}
WITHOUT_HOLDOUT = {
    **_WITHOUT_TIMES,
    "quantiles": pl.lit(None, pl.String),
    **dict.fromkeys(("n_unobserved", "coverage_error", "past_scale", "past_root_scale"), pl.lit(None)),
}


def with_times(candidates: pl.DataFrame, by_level: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """What the scan found of each segment's hold-out rows. All its groups have that from their one reference."""
    if not (by_level["split"] == "holdout").any():
        return candidates.with_columns_seq(**_WITHOUT_TIMES)
    binding = layout.pieces[0].binding
    names = {place: binding.columns[field] for place, field in enumerate(binding.id_fields)}
    is_backtest = pl.col("window_width") > 0
    holdout = by_level.lazy().filter(pl.col("group") == pl.col("reference"), split="holdout")
    segments = holdout.select(
        "segment",
        "has_few_series",
        "first_date",
        *(
            pl.col(f"{role}_place").replace_strict(names, default=None, return_dtype=pl.String).alias(role)
            for role in TIME_ROLES
        ),
        holdout_name="split_name",
        is_backtest=is_backtest,
        window_width=pl.when(is_backtest).then("window_width"),
    )
    return beside(candidates, segments.collect(engine="in-memory"), ["segment"]).with_columns(
        pl.col("is_backtest", "has_few_series").fill_null(False)
    )


def with_levels(candidates: pl.DataFrame, by_level: pl.DataFrame) -> pl.DataFrame:
    """Adds the `quantiles` that a segment's admitted candidates share, and each one's `coverage_error`."""
    if not (candidates["loss"] == "wis").any():
        return candidates.with_columns(quantiles=None, coverage_error=None)
    holdout = where(by_level, by_level["split"] == "holdout").select(*CANDIDATE, "level", miss=coverage_miss())
    own = by_stretch(holdout, CANDIDATE).agg(pl.first(*CANDIDATE), "level", pl.max("miss"))
    own = beside(candidates[*CANDIDATE, SEGMENT_INDEX, "excluded"], own, CANDIDATE)
    firsts = own.filter(~pl.col("excluded"), pl.col("level").is_not_null()).unique(
        SEGMENT_INDEX, keep="first", maintain_order=True
    )
    quantiles = firsts.select(SEGMENT_INDEX, quantiles=pl.col("level").cast(pl.List(pl.String)).list.join(" "))
    return beside(candidates, quantiles, [SEGMENT_INDEX]).with_columns(
        coverage_error=pl.when(~pl.col("excluded")).then(own["miss"])
    )


def with_judged_rows(candidates: pl.DataFrame, has_say: pl.Expr, settings: Settings) -> pl.DataFrame:
    """Adds `ranks_holdout`, from `has_holdout`, `has_validation`, `is_backtest` and `has_size`.

    Hold-out rows that all candidates have decide if they were set aside for that, or if some candidate has no size.
    """
    if settings.rank_by or not settings.in_sample:
        return candidates.with_columns(ranks_holdout=not settings.in_sample)
    if not candidates["has_holdout"].any():
        return candidates.with_columns(ranks_holdout=False)

    def for_all(holds: str) -> pl.Expr:
        return pl.col(holds).filter(_HAS_SAY).all()

    decide = for_all("has_holdout") & (for_all("has_validation") | for_all("is_backtest") | ~for_all("has_size"))
    return _with_say(candidates, has_say).with_columns(ranks_holdout=decide.over("segment")).drop("has_say")


def segment_losses(candidates: pl.DataFrame, has_say: pl.Expr, settings: Settings) -> pl.Series:
    """For each candidate, the loss that is named or that suits its segment's families. Null where none suits them."""
    by_mae = settings.rank_by is not None and "holdout_mae" in (settings.rank_by, CRITERIA[settings.rank_by].orders_as)
    named = settings.loss or ("absolute" if by_mae else None)
    if named or not candidates["family"].count():
        return pl.Series([named or "squared"]).new_from_index(0, candidates.height)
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
    return candidates.with_columns_seq(loss=pl.lit(segment_losses(candidates, has_say, settings)).fill_null("squared"))


def _with_say(candidates: pl.DataFrame, has_say: pl.Expr) -> pl.DataFrame:
    """Where nobody has a say, everybody has."""
    return candidates.with_columns(has_say=has_say).with_columns(_HAS_SAY | ~_HAS_SAY.any().over("segment"))


def _if_all_agree(value: pl.Expr) -> pl.Expr:
    return pl.when(value.min() == value.max()).then(value.min())
