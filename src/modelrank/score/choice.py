"""Chooses each segment's candidate. A policy is one entry, and every later step reads `selected`, not the rank."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from modelrank.core.errors import ConfigError
from modelrank.core.ordering import abreast, in_order_of
from modelrank.core.positions import Ints
from modelrank.core.settings import Settings
from modelrank.core.tables import Choice, DataFrame
from modelrank.core.text import listed, plural
from modelrank.read.ids.labels import model_id_values
from modelrank.read.ids.segments import known_names, segments_named
from modelrank.read.incumbents import incumbents_of
from modelrank.score.assess import Assessment
from modelrank.score.contenders import against_marked
from modelrank.stats.arithmetic import FLOAT_NOISE, SEGMENT_INDEX
from modelrank.stats.families import IS_GAUSSIAN
from modelrank.stats.policies import PINNED, POLICIES, Pick

log = logging.getLogger(__name__)

_AGAINST_THE_CHOICE = {
    "p_behind": "p_behind_selected",
    "p_ahead": "p_ahead_of_selected",
    "is_clearly_behind": "is_clearly_behind_selected",
    "is_clearly_ahead": "is_clearly_ahead_of_selected",
}


def choose(
    assessment: Assessment, incumbents: Mapping[str, str], settings: Settings, segments: pl.Series
) -> DataFrame[Choice]:
    """`segments` are all those of the input. One that was left out may still have a pin."""
    policy = POLICIES[settings.choose]
    frame = _as_policies_see_it(assessment.candidates, incumbents, settings)
    frame = frame.with_columns_seq(pin=_pins(settings.pin, segments, incumbents))
    if policy.reads & {"is_best", "is_behind_best"}:
        is_best = _picked(frame, POLICIES["best"].picks)["selected"]
        against_best = against_marked(is_best, frame, assessment.test)
        frame = frame.with_columns(is_best=is_best, is_behind_best=against_best["is_clearly_behind"])
    if "is_within_one_error" in policy.reads:
        frame = frame.with_columns(is_within_one_error=_is_within_one_error(frame, assessment))
    picks = policy.picks
    if settings.pin is not None:
        picks = (PINNED, *(replace(pick, among=pick.among & pl.col("pin").is_null()) for pick in picks))
    chosen = _picked(frame, picks)
    against_selected = against_marked(chosen["selected"], frame, assessment.test)
    dead_ends = (pl.when(each.holds).then(number) for number, each in enumerate(policy.if_nothing))
    frame = abreast(frame, chosen, against_selected.rename(_AGAINST_THE_CHOICE).drop("standard_error"))
    return Choice.of(frame.with_columns_seq(dead_end=pl.coalesce(*dead_ends, None)))


def _is_within_one_error(frame: pl.DataFrame, assessment: Assessment) -> pl.Series:
    """Of the best predictor, by the standard error of their paired difference. Null without a test."""
    rows = frame.select(SEGMENT_INDEX, "contender", loss=pl.Series(assessment.test.loss, nan_to_null=True))
    rows = rows.with_columns(loss=pl.when(pl.col("contender").is_not_null()).then("loss"))
    loss = pl.col("loss")
    is_best_predictor = rows.select((loss.rank("ordinal") == 1).over(SEGMENT_INDEX)).to_series()
    error = against_marked(is_best_predictor, frame, assessment.test)["standard_error"].fill_null(0)
    most = loss.min().over(SEGMENT_INDEX) * (1 + FLOAT_NOISE) + error
    return rows.select((loss <= most) & pl.col("contender")).to_series()


def _as_policies_see_it(candidates: pl.DataFrame, incumbents: Mapping[str, str], settings: Settings) -> pl.DataFrame:
    is_judged_by_another_loss = (pl.col("loss") == "squared") & ~IS_GAUSSIAN & ~pl.col("compares_holdout")
    return candidates.with_columns_seq(
        may_be_chosen=pl.col("is_eligible") & pl.col("rank").is_not_null(),
        is_incumbent=_are_incumbents(candidates, incumbents, settings),
        top_stands=(settings.rank_by is not None) | (is_judged_by_another_loss & (settings.loss is None)),
    )


def _are_incumbents(candidates: pl.DataFrame, incumbents: Mapping[str, str], settings: Settings) -> pl.Series | bool:
    if settings.incumbent is None and not incumbents:
        return False
    name = pl.lit(settings.incumbent, pl.String)
    if settings.incumbent is None:
        labels = candidates["segment"].filter(candidates[SEGMENT_INDEX].is_first_distinct()).to_list()
        name = _by_segment(_of_these_segments(incumbents, labels, settings))
    rows = candidates.select(SEGMENT_INDEX, "model_id", name=name)
    rows = rows.with_columns(is_incumbent=_is_named(rows))
    if settings.incumbent is not None and not rows["is_incumbent"].any():
        models = listed(rows["model_id"].unique().sort(), 10)
        raise ConfigError(f"incumbent is {settings.incumbent!r}, which is no candidate. The candidates are {models}.")
    if "is_incumbent" in POLICIES[settings.choose].reads:
        _warn_of_absent_incumbents(rows)
    return rows["is_incumbent"]


def _warn_of_absent_incumbents(rows: pl.DataFrame) -> None:
    """A job prints no verdict, and a misspelt name looks just like a model that was retired."""
    absent = rows.drop_nulls("name").filter(~pl.col("is_incumbent").any().over(SEGMENT_INDEX))
    if absent.height:
        where = plural(absent[SEGMENT_INDEX].n_unique(), "segment")
        log.warning("In %s the incumbent is no candidate: %s.", where, listed(absent["name"].unique().sort(), 5))


def _is_named(candidates: pl.DataFrame) -> pl.Series:
    """Whether `name` is the candidate's id, or in a segment without that id the one other spelling of it: 1.0 for 1."""
    is_same = pl.col("model_id").eq_missing(pl.col("name"))
    is_lost = pl.col("name").is_not_null() & ~is_same.any().over(SEGMENT_INDEX)
    lost = candidates.filter(is_lost)
    if lost.is_empty():
        return candidates.select(is_same).to_series()
    ids = pl.concat([lost["model_id"], lost["name"]]).unique()
    values = model_id_values(ids)
    model = pl.col("model_id").replace(ids, values)
    name = pl.col("name").replace(ids, values)
    is_respelled = is_lost & model.eq_missing(name)
    return candidates.select(is_same | (is_respelled & (is_respelled.sum().over(SEGMENT_INDEX) == 1))).to_series()


def _of_these_segments(incumbents: Mapping[str, str], labels: list[str], settings: Settings) -> dict[str, str]:
    found = incumbents_of(labels, incumbents)
    if len(found) < min(len(incumbents), len(labels)) and settings.needs_incumbents:
        gone = incumbents.keys() - set(labels)
        unfit = gone - segments_named(gone, found.keys() - incumbents.keys()).keys()
        log.warning("The incumbents of %s fit no segment of this run.", listed(sorted(unfit), 5))
    return found


def _picked(frame: pl.DataFrame, picks: Sequence[Pick]) -> pl.DataFrame:
    """`selected` and `reason`, for each row. The first pick that finds a candidate in a segment decides there."""
    segments = frame[SEGMENT_INDEX].to_numpy()
    picked_by = np.full(frame.height, len(picks))
    is_open = np.ones(segments[-1] + 1, dtype=bool)
    for number, pick in enumerate(picks):
        firsts = _first_allowed(frame, pick)
        firsts = firsts[is_open[segments[firsts]]]
        picked_by[firsts] = number
        is_open[segments[firsts]] = False
        if not is_open.any():
            break
    reasons = pl.Series([*(pick.reason for pick in picks), None])
    return pl.DataFrame({"reason": reasons[picked_by], "selected": picked_by < len(picks)})


def _first_allowed(frame: pl.DataFrame, pick: Pick) -> Ints:
    """Its row in each segment that has one. The order is worked out on all rows, since it may depend on all."""
    keys = {f"key {place}": key for place, key in enumerate(pick.order)}
    keyed = frame.select_seq(SEGMENT_INDEX, "rank", is_allowed=pick.among, **keys).with_row_index("row")
    allowed = in_order_of(keyed.filter("is_allowed"), [SEGMENT_INDEX, *keys, "rank"])
    _, firsts = np.unique(allowed[SEGMENT_INDEX].to_numpy(), return_index=True)
    return allowed["row"].to_numpy()[firsts].astype(np.int64)


def _pins(pin: str | Mapping[str, str] | None, segments: pl.Series, earlier: Collection[str]) -> pl.Expr:
    """A pin may wait for a segment that is among the `earlier` ones."""
    if pin is None or isinstance(pin, str):
        return pl.lit(pin, pl.String)
    labels = segments.sort().to_list()
    known = known_names(pin, labels)
    absent = [name for name in pin if name not in known]
    unknown = sorted(set(absent) - known_names(absent, earlier).keys())
    if unknown:
        raise ConfigError(f"pin names {listed(unknown)}, which is no segment. The segments are {listed(labels, 5)}.")
    return _by_segment({known[name]: model for name, model in pin.items() if name in known})


def _by_segment(models: Mapping[str, str]) -> pl.Expr:
    return pl.col("segment").replace_strict(models, default=None, return_dtype=pl.String)
