"""What the first screen asks a reader to look at, the most urgent first."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from modelrank.core.text import plural
from modelrank.report.changes import REAL
from modelrank.report.overview import comparable_fit
from modelrank.report.record import Record
from modelrank.show.shown import figure, loss_title, loss_titles, percent, signed_percent, times
from modelrank.show.wording import DOUBTS, Row

_NAMED = 3
_ALL_NAMED = 5
_CAUSE = pl.col("cause")
_HAS_CHOICE = pl.col("model_id").is_not_null()


@dataclass(frozen=True)
class Concern:
    key: str
    words: str
    segments: pl.Series
    """The worst first."""
    examples: dict[str, str]
    """The first few, each with a note that may be empty."""
    is_serious: bool


def concerns_of(record: Record, segments: pl.DataFrame, changes: pl.DataFrame) -> list[Concern]:
    with_choice = changes.filter(_HAS_CHOICE)
    forced = with_choice.filter(~_CAUSE.is_in([*REAL, "within_noise", "new_segment"]))
    with_violations = "with a candidate that was excluded, or another violation of the contract"
    missing = segments.drop_nulls("z").sort(pl.col("z").abs(), descending=True, maintain_order=True)
    worse = segments.filter("is_worse").sort("growth", descending=True, maintain_order=True)
    noise = changes.filter(cause="within_noise")
    is_behind = ((pl.col("gap") > 0) & (pl.col("model_id") != pl.col("best_predictor"))).fill_null(False)
    behind = segments.filter(is_behind).sort("gap", descending=True, maintain_order=True)
    passed_over = segments.filter(_HAS_CHOICE, pl.col("rank").ne_missing(1), ~is_behind)
    found = [
        _concern("worse", "where the loss has clearly grown", worse, _on_growth),
        _concern("changed", "changed choice, beyond noise", with_choice.filter(_CAUSE.is_in(REAL)), _on_a_change),
        _concern("forced", "changed choice without a test to decide it", forced, _on_a_change),
        _concern("gone", "gone since the run before", changes.filter(cause="segment_gone"), _on_the_last_choice),
        _concern("lost", "without a choice", segments.filter(~_HAS_CHOICE)),
        _concern("fallbacks", "where another model than the choice gave predictions", record.fallbacks, _on_a_fallback),
        _concern("violations", with_violations, segments.drop_nulls("n_violations")),
        *_doubts(record, segments),
        _concern("misses", "where the choice misses by more than chance allows", missing, _on_a_miss),
        _concern("noise", "changed choice, with no clear gain", noise, _on_a_change, is_serious=False),
        _concern("new", "new since the run before", changes.filter(cause="new_segment"), is_serious=False),
        _concern("second", "where the choice is not the best predictor", behind, _on_the_best, is_serious=False),
        _concern("passed", "where the choice is not rank 1", passed_over, is_serious=False),
    ]
    return [concern for concern in found if len(concern.segments)]


def by_urgency(segments: pl.DataFrame, concerns: list[Concern]) -> pl.DataFrame:
    """Adds the keys of each segment's `concerns`, and whether it `needs_attention`.

    Those that the first screen names come first, so that even a page on a very large run has their detail.
    """
    serious = [label for concern in concerns if concern.is_serious for label in concern.segments]
    named = [label for concern in concerns if concern.is_serious for label in concern.examples]
    merely_named = [label for concern in concerns for label in concern.examples]
    places = {label: place for place, label in enumerate(dict.fromkeys([*named, *merely_named, *serious]))}
    label = pl.col("segment")
    keys = (pl.when(label.is_in(concern.segments.implode())).then(pl.lit(concern.key)) for concern in concerns)
    marked = segments.with_columns(
        concerns=pl.concat_str(pl.lit(None, pl.String), *keys, separator=" ", ignore_nulls=True),
        needs_attention=label.is_in(serious),
    )
    place = label.replace_strict(places, default=None, return_dtype=pl.Int64)
    return marked.sort(place, nulls_last=True, maintain_order=True)


def _concern(
    key: str, words: str, rows: pl.DataFrame, note: Callable[[Row], str] | None = None, *, is_serious: bool = True
) -> Concern:
    named = rows if rows.height <= _ALL_NAMED else rows.head(_NAMED)
    examples = {row["segment"]: note(row) if note else "" for row in named.to_dicts()}
    return Concern(key, words, rows["segment"], examples, is_serious)


def _doubts(record: Record, segments: pl.DataFrame) -> list[Concern]:
    title, _ = comparable_fit(record.table)

    def on_its_fit(row: Row) -> str:
        if record.is_backtest:
            return f"{row['model_id']}, WAPE {percent(row['holdout_wape'])}, bias {signed_percent(row['holdout_bias'])}"
        return row["model_id"] if row["fit"] is None else f"{row['model_id']}, {title} {figure(row['fit'])}"

    fit = -pl.col("holdout_wape") if record.is_backtest else pl.col("fit")
    worst_first = segments.sort(fit, nulls_last=True, maintain_order=True)
    found = []
    for number, doubt in enumerate(DOUBTS):
        doubted = worst_first.filter(pl.col("doubts").list.contains(doubt))
        kind = doubt.format(loss=loss_titles(doubted)).partition(":")[0]
        found.append(_concern(f"doubt-{number}", f"with a doubtful choice that is {kind}", doubted, on_its_fit))
    return found


def _on_a_change(row: Row) -> str:
    note = f"{row['previous_model_id']} to {row['model_id']}"
    if row["extra_loss"] is None:
        return note
    return f"{note}, {loss_title(row['loss'])} {signed_percent(row['extra_loss'])} against the old choice"


def _on_a_fallback(row: Row) -> str:
    return f"{plural(row['n_rows'], 'row')} from {row['models']}"


def _on_growth(row: Row) -> str:
    return f"{loss_title(row['loss'])} {times(row['growth'])} times its usual"


def _on_the_last_choice(row: Row) -> str:
    return f"last choice {row['previous_model_id']}"


def _on_the_best(row: Row) -> str:
    return f"{row['model_id']} has {percent(row['gap'])} more {loss_title(row['loss'])} than {row['best_predictor']}"


def _on_a_miss(row: Row) -> str:
    return f"{row['part']}, by {abs(row['z']):.1f} standard errors"
