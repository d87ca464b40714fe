"""Chooses each segment's candidate. A policy is one entry, and every later step reads `selected`, not the rank."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from urllib.parse import unquote

import numpy as np
import polars as pl

from modelrank.core.errors import ConfigError
from modelrank.core.settings import Settings
from modelrank.core.tables import Choice, Comparison, DataFrame, Ranks, Scores
from modelrank.core.text import listed
from modelrank.read.ids.segments import segments_named
from modelrank.score.blocks import PairedTest
from modelrank.score.contenders import row_of
from modelrank.stats.families import IS_GAUSSIAN
from modelrank.stats.policies import PINNED, POLICIES, Pick, columns_read_by

log = logging.getLogger(__name__)


def choose(
    scores: DataFrame[Scores],
    ranks: DataFrame[Ranks],
    comparison: DataFrame[Comparison],
    is_eligible: pl.Series,
    test: PairedTest,
    settings: Settings,
    incumbents: Mapping[str, str],
) -> DataFrame[Choice]:
    segment, model, each = pl.col("segment"), pl.col("model_id"), np.arange(scores.height)
    labels = scores["segment"].unique(maintain_order=True).to_list()
    meant = segments_named(incumbents, labels)
    held = {label: incumbents[name] for name, label in meant.items()}
    if len(held) < min(len(incumbents), len(labels)) and settings.needs_incumbents:
        log.warning("The incumbents of %s fit no segment of this run.", listed(sorted(incumbents.keys() - meant), 5))
    is_judged_by_another_loss = (pl.col("loss") == "squared") & ~IS_GAUSSIAN & pl.col("n_holdout").is_null()
    frame = scores.hstack([*ranks, *comparison]).with_columns(
        may_be_chosen=is_eligible & ranks["rank"].is_not_null(),
        is_incumbent=model.eq_missing(segment.replace_strict(held, default=None, return_dtype=pl.String)),
        top_stands=(settings.rank_by is not None) | (is_judged_by_another_loss & (settings.loss is None)),
        pin=_pins(settings.pin, labels),
    )

    def p_worse(these: np.ndarray, rivals: np.ndarray) -> pl.Series:
        p = pl.Series(test.p_worse(these, rivals[:, None]), nan_to_null=True)
        return p.set(comparison["contender"].is_null(), None)

    if columns_read_by(settings.choose) & {"is_best", "p_behind_best"}:
        best = _picked(frame, POLICIES["best"])["selected"]
        frame = frame.with_columns(is_best=best, p_behind_best=p_worse(each, row_of(best, test.segment)))
    unpinned = (replace(pick, among=pick.among & pl.col("pin").is_null()) for pick in POLICIES[settings.choose])
    chosen = _picked(frame, [PINNED, *unpinned])
    selected = row_of(chosen["selected"], test.segment)
    tests = {"p_behind_selected": p_worse(each, selected), "p_ahead_of_selected": p_worse(selected, each)}
    return Choice.of(chosen.with_columns(frame["pin"], **tests))


def _picked(frame: pl.DataFrame, picks: list[Pick]) -> pl.DataFrame:
    """The first pick that finds a candidate in a segment decides there."""
    rows = frame.lazy().with_row_index("row")
    found = pl.concat(
        rows.filter(pick.among)
        .sort(*pick.order, "rank", nulls_last=True)
        .select("segment", "row", reason=pl.lit(pick.reason))
        for pick in picks
    ).unique("segment", keep="first", maintain_order=True)
    reasons = rows.select("row").join(found, on="row", how="left", maintain_order="left")
    return reasons.select("reason", selected=pl.col("reason").is_not_null()).collect(engine="in-memory")


def _pins(pin: str | Mapping[str, str] | None, labels: list[str]) -> pl.Expr:
    if pin is None or isinstance(pin, str):
        return pl.lit(pin, pl.String)
    known = {unquote(label): label for label in labels} | segments_named(pin, labels)
    if unknown := [name for name in pin if name not in known]:
        raise ConfigError(f"pin names {listed(unknown)}, which is no segment. The segments are {listed(labels, 5)}.")
    return pl.col("segment").replace_strict(
        {known[name]: pin[name] for name in pin}, default=None, return_dtype=pl.String
    )
