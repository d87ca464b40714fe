"""Chooses each segment's candidate. A policy is one entry, and every later step reads `selected`, not the rank."""

from collections.abc import Mapping
from urllib.parse import unquote

import numpy as np
import polars as pl

from modelrank.model.errors import ConfigError
from modelrank.model.policies import POLICIES, Pick
from modelrank.model.settings import Settings
from modelrank.model.tables import Choice, Comparison, DataFrame, Ranks, Scores
from modelrank.model.text import listed
from modelrank.read.labels import as_labelled_today
from modelrank.score.blocks import PairedTest
from modelrank.score.contenders import row_of


def choose(
    scores: DataFrame[Scores],
    ranks: DataFrame[Ranks],
    comparison: DataFrame[Comparison],
    is_eligible: pl.Series,
    test: PairedTest,
    settings: Settings,
    incumbents: Mapping[str, str],
) -> DataFrame[Choice]:
    segment, model = pl.col("segment"), pl.col("model_id")
    pin = _pins(settings.pin, scores["segment"])
    is_judged_by_another_loss = (
        (pl.col("loss") == "squared") & (pl.col("family_name") != "gaussian") & pl.col("n_holdout").is_null()
    )
    frame = scores.select(
        "segment",
        "model_id",
        "edf",
        "n_parameters",
        "excluded",
        ranks["rank"],
        comparison["contender"],
        may_be_chosen=is_eligible & ranks["rank"].is_not_null(),
        is_incumbent=model.eq_missing(
            segment.replace_strict(
                {**as_labelled_today(incumbents), **incumbents}, default=None, return_dtype=pl.String
            )
        ),
        top_stands=(settings.rank_by is not None) | (is_judged_by_another_loss & (settings.loss is None)),
        pin=pin,
    )

    def p_behind(marked: pl.Series) -> pl.Series:
        rivals = row_of(marked, test.segment)
        p = pl.Series(test.p_worse(np.arange(frame.height), rivals[:, None]), nan_to_null=True)
        return p.set(comparison["contender"].is_null(), None)

    if settings.choose != "best":
        best = _picked(frame, POLICIES["best"])["selected"]
        frame = frame.with_columns(is_best=best, p_behind_best=p_behind(best))
    pinned = Pick("pinned", (model == pl.col("pin")) & ~pl.col("excluded"))
    unpinned = [
        Pick(pick.reason, pick.among & pl.col("pin").is_null(), pick.order) for pick in POLICIES[settings.choose]
    ]
    chosen = _picked(frame, [pinned, *unpinned])
    return Choice.of(chosen.with_columns(frame["pin"], p_behind_selected=p_behind(chosen["selected"])))


def _picked(frame: pl.DataFrame, picks: list[Pick]) -> pl.DataFrame:
    """The first pick that finds a candidate in a segment decides there."""
    rows, reason = frame.with_row_index("row"), pl.lit(None, pl.String)
    found = pl.concat(
        rows.filter(pick.among)
        .sort(*pick.order, "rank", nulls_last=True)
        .select("segment", "row", reason=reason.fill_null(pick.reason))
        for pick in picks
    ).unique("segment", keep="first")
    reasons = rows.select("row").join(found, on="row", how="left", maintain_order="left")
    return reasons.select("reason", selected=pl.col("reason").is_not_null())


def _pins(pin: str | Mapping[str, str] | None, segments: pl.Series) -> pl.Expr:
    if pin is None or isinstance(pin, str):
        return pl.lit(pin, pl.String)
    labels = segments.unique(maintain_order=True)
    known = {unquote(label): label for label in labels} | {label: label for label in labels}
    pin = (
        pin
        if pin.keys() <= known.keys()
        else as_labelled_today(pin) | {name: pin[name] for name in pin if name in known}
    )
    if unknown := [name for name in pin if name not in known]:
        raise ConfigError(f"pin names {listed(unknown)}, which is no segment. The segments are {listed(labels, 5)}.")
    return pl.col("segment").replace_strict(
        {known[name]: pin[name] for name in pin}, default=None, return_dtype=pl.String
    )
