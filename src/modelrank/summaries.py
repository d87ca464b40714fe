"""Ranks candidates from a table of their sums, without seeing their rows."""

from collections.abc import Sequence

import polars as pl

from modelrank.conclusion import marked_if, ranked_or_refused, selection_of
from modelrank.contract.declared import settle_facts, with_usual
from modelrank.contract.rows import label_violations
from modelrank.contract.summary import HAS_VALID_N, HAS_VALID_TSS, SAME_SUM, SUMMARIES
from modelrank.errors import ConfigError
from modelrank.labels import CANDIDATE, segment_fields, segment_label
from modelrank.read.inputs import Input
from modelrank.read.models import read_summaries
from modelrank.read.roles import SUMMARY_ROLES
from modelrank.score.contenders import with_contenders, with_losses
from modelrank.score.sums import SUMS
from modelrank.selection import Selection
from modelrank.settings import Settings, settings_from

# With r2 alone the sums are known only up to a factor, on which these figures depend.
_NEED_A_SCALE = ("rss", "regss", "tss", "explained", "total", "sigma", "log_lik", "aic", "aicc", "bic")


def rank_summaries(summaries: object, *, by: str | Sequence[str] = (), rank_by: str | None = None) -> Selection:
    """Rank from `model_id`, `n`, `n_predictors`, and `rss` with `tss` or else `r2`."""
    return rank_summary_table(summaries, settings_from(by=by, rank_by=rank_by))


def rank_summary_table(summaries: object, settings: Settings) -> Selection:
    source = Input("summary table", summaries)
    with source.unchanged():
        rows, segment_types = read_summaries(source, settings)
    fields = segment_fields(settings.by)
    absent = (pl.lit(None, pl.Float64).alias(role) for role in SUMMARY_ROLES if role not in rows.columns)
    rows = rows.with_columns(segment_label(fields), *absent)
    candidates, found = _checked_candidates(rows, list(fields))
    if settings.rank_by in _NEED_A_SCALE and not candidates["has_scale"].all() and found.is_empty():
        raise ConfigError(f"{settings.rank_by} needs rss and tss, and a segment has only r2. Rank by adj_r2 or cp.")
    ranked, found = ranked_or_refused(candidates, found, settings)
    ranked = ranked.with_columns(pl.when("has_scale").then(name).alias(name) for name in _NEED_A_SCALE)
    segments = rows.select("segment", *fields).unique("segment")
    return selection_of(
        with_contenders(with_losses(ranked), None), found, segments, segment_types, settings, source.files
    )


def _checked_candidates(rows: pl.DataFrame, fields: list[str]) -> tuple[pl.DataFrame, pl.DataFrame]:
    labelled = rows.with_columns(split=pl.lit("train"), n_rows=pl.lit(1, pl.Int64))
    unlabelled = label_violations(labelled, fields, out_of_sample=False)
    facts, misdeclared = settle_facts(rows)
    rows = marked_if(rows.select(*CANDIDATE, *SUMMARY_ROLES).join(facts, on=CANDIDATE), misdeclared, "is_misdeclared")
    tss = pl.when(HAS_VALID_TSS).then("tss")
    # Totals that differ by float noise vote together, as the smallest of them.
    starts_anew = (tss - tss.shift() > SAME_SUM * tss) | (pl.col("segment") != pl.col("segment").shift())
    rows = rows.sort("segment", tss, nulls_last=True).with_columns(
        valid_n=pl.when(HAS_VALID_N).then("n"),
        valid_tss=pl.when(HAS_VALID_TSS).then(pl.when(starts_anew.fill_null(True)).then(tss).forward_fill()),
        needs_count=~pl.col("is_misdeclared"),
    )
    rows = with_usual(rows, "valid_n", -pl.col("valid_n")).rename({"usual_valid_n": "usual_n"})
    # On a draw, the total of a candidate with the usual n is the reference.
    voters = rows.with_columns(valid_tss=pl.when(pl.col("n") == pl.col("usual_n")).then("valid_tss"))
    rows = with_usual(voters, "valid_tss").rename({"usual_valid_tss": "usual_tss"})
    found = pl.concat([unlabelled, misdeclared, SUMMARIES.violations(rows)])
    total = pl.col("usual_tss").fill_null(1.0)
    rss = pl.when(pl.col("usual_tss").is_not_null()).then("rss").fill_null((1 - pl.col("r2")) * total)
    candidates = rows.unique(CANDIDATE).select(
        *facts.columns,
        n=pl.when(HAS_VALID_N).then("n").cast(pl.Int64),
        rss=rss,
        tss=total,
        regss=pl.when("has_intercept").then((total - rss).clip(0)),
        sum_log_w=0.0,
        has_scale=pl.col("usual_tss").is_not_null(),
        rows_unverified=True,
    )
    return pl.concat([candidates, pl.DataFrame(schema=SUMS)], how="diagonal"), found
