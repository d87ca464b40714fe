"""What a segment's detail says in words."""

from collections.abc import Iterable, Iterator

import polars as pl

from modelrank.core.text import plural, printable
from modelrank.report.changes import cause_of, latest_changes, why_it_is_noise
from modelrank.report.leaders import against_the_choice
from modelrank.report.misses import worst_first
from modelrank.report.record import Record
from modelrank.show.shown import (
    LOSS_CRITERIA,
    figure,
    loss_title,
    margin,
    p_value,
    percent,
    signed_percent,
    times,
    title_of,
)
from modelrank.show.wording import (
    Row,
    doubts_of,
    on_prediction,
    on_the_choice,
    on_the_figures,
    on_the_final_test,
    on_the_scales,
    unseen_loss_title,
)
from modelrank.stats.figures import CRITERIA

_MOST_CHANGES = 12
_MOST_MISSES = 5
_MARK = "\0"  # around a name; no printable text holds it

Sentence = list[str]
"""Every second part is a name."""


class Sentences:
    def __init__(self, record: Record, parts: pl.DataFrame) -> None:
        table = record.table
        peaks = record.paths.filter("is_peak", pl.len().over("segment") > 1)
        criteria = pl.col("best_on")
        if record.is_backtest:
            criteria = criteria.list.filter(pl.element() != "holdout_r2")  # nobody knew its mean
        firsts = table.with_columns(criteria).filter(pl.col("best_on").list.len() > 0)
        self._leaders = against_the_choice(record).rows_by_key("segment", named=True)
        self._notes = _notes_on_figures(table)
        self._peaks = peaks.select("segment", "model_id", "size", "criterion").rows_by_key("segment", unique=True)
        self._firsts = firsts.select("segment", "model_id", "best_on").rows_by_key("segment")
        self._latest_changes = latest_changes(record).rows_by_key("segment", named=True)
        self._earlier_changes = record.changes.filter(is_latest=False).rows_by_key("segment", named=True)
        self._misses = worst_first(parts.filter("is_miss")).rows_by_key("segment", named=True)
        self._n_tested = dict(parts.group_by("segment").agg(pl.count("z")).iter_rows())

    def of(self, row: Row) -> dict[str, list[Sentence]]:
        """`row` is one of `overview.segments`."""
        said: dict[str, Iterable[str | None]] = {
            "says": self._on_the_outcome(row),
            "doubts": [f"{named(row['model_id'])} is {doubt}." for doubt in doubts_of(row)],
            "worse": [_on_growth(row)],
            "misses": self._on_misses(row),
            "calibration": [self._on_no_miss(row)],
            "notes": self._notes[row["segment"]],
            "finalTest": [on_the_final_test(row, named)],
            "history": self._on_changes(row),
        }
        return {kind: in_parts(sentences) for kind, sentences in said.items()}

    def _on_the_outcome(self, row: Row) -> Iterator[str | None]:
        if row["model_id"] is None:
            yield "No candidate could be selected. The violations below say why."
            return
        yield on_the_choice(row, named)
        yield on_the_scales(row)
        yield from (_on_a_leader(row, other) for other in self._leaders.get(row["segment"], []))
        yield on_prediction(row, named)
        if peak := self._peaks.get(row["segment"]):
            model, size, criterion = peak
            yield f"On {title_of(criterion, row['loss'])}, fit peaks at size {size:.4g}, with {named(model)}."
        yield _on_criteria(self._firsts.get(row["segment"], []), row["loss"])

    def _on_misses(self, row: Row) -> Iterator[str]:
        misses = self._misses.get(row["segment"], [])
        for miss in misses[:_MOST_MISSES]:
            part = named(miss["part"]) if miss["slice"] is not None else miss["part"]
            means = f"actual {figure(miss['actual'])} against expected {figure(miss['expected'])}"
            direction = "low" if miss["z"] > 0 else "high"
            yield f"The choice predicts too {direction} in {part}: {means}, {abs(miss['z']):.1f} standard errors apart."
        if len(misses) > _MOST_MISSES:
            yield f"It misses in {len(misses) - _MOST_MISSES:,} more, which the charts mark."

    def _on_no_miss(self, row: Row) -> str | None:
        n_tested = self._n_tested.get(row["segment"])
        if not n_tested or row["segment"] in self._misses:
            return None
        return f"The choice misses by no more than chance allows in any band or level ({n_tested:,} tested)."

    def _on_changes(self, row: Row) -> Iterator[str]:
        for change in self._latest_changes.get(row["segment"], []):
            yield _on_a_change(change, _sizes_of_the_latest(change, title_of(row["ranked_by"], row["loss"])))
        earlier = self._earlier_changes.get(row["segment"], [])
        for change in earlier[:_MOST_CHANGES]:
            yield _on_a_change(change, _sizes_of_an_earlier(change))
        if len(earlier) > _MOST_CHANGES:
            yield f"The view changes has {plural(len(earlier) - _MOST_CHANGES, 'earlier change')}."


def named(name: str) -> str:
    return f"{_MARK}{printable(name)}{_MARK}"


def in_parts(sentences: Iterable[str | None]) -> list[Sentence]:
    return [each.split(_MARK) for each in sentences if each]


def _notes_on_figures(table: pl.DataFrame) -> dict[str, list[str]]:
    """Segments that are alike have the same, so each kind is looked at once."""
    kinds = table.group_by("segment").agg(
        pl.first("ranked_by", "loss"), family=pl.col("family").filter(pl.col("family") == "lognormal").first()
    )
    found: dict[str, list[str]] = {}
    for alike in kinds.partition_by("ranked_by", "loss", "family"):
        found |= dict.fromkeys(alike["segment"], on_the_figures(alike))
    return found


def _on_a_leader(row: Row, other: Row) -> str | None:
    """`other` is a row of `against_the_choice`."""
    roles = {"runner-up": "is_runner_up", "baseline": "is_baseline", "incumbent": "is_incumbent"}
    role = next((role for role, column in roles.items() if other[column]), "challenger")
    name = named(other["model_id"])
    if other["p"] is None and other["contender"] is None:
        return f"The {role}, {name}, could not be tested against the choice, for want of enough unseen rows."
    if other["p"] is None or other["extra_loss"] is None:
        return None
    more = f"{percent(other['extra_loss'])} more {unseen_loss_title(row)}"
    if other["is_ahead"]:
        sentence = f"The choice has {more} than the {role}, {name} ({p_value(other['p'])})."
    else:
        sentence = f"The {role}, {name}, has {more} than the choice ({p_value(other['p'])})."
    if other["is_clear"] is None:
        return sentence  # the run was stored without the verdict
    verdict = "a clear difference" if other["is_clear"] else why_it_is_noise(other["p"], other["is_negligible"])
    if other["is_ruled_out"] and not other["is_clear"]:
        verdict += f", but {named(row['model_id']) if other['is_ahead'] else name} is clearly worse than a third"
    return f"{sentence} That is {verdict}."


def _on_growth(row: Row) -> str | None:
    if not row["is_worse"]:
        return None
    latest, usual = (figure(row[name], is_loss=True) for name in ("latest_loss", "usual_loss"))
    grown = f"{times(row['growth'])} times its usual {usual}"
    return f"This segment got clearly worse: the choice's mean {loss_title(row['loss'])} is {latest}, which is {grown}."


def _on_criteria(firsts: list[tuple[str, list[str]]], loss: str) -> str | None:
    """`firsts` has each candidate that some criteria put first, with those criteria."""
    if len(firsts) > 1:
        picks = [f"{named(model)} on {', '.join(title_of(name, loss) for name in names)}" for model, names in firsts]
        return f"The criteria disagree. First comes {'; '.join(picks)}."
    for model, names in firsts:
        if len(names) > 1:
            return f"{'Both' if len(names) == 2 else f'All {len(names)}'} criteria put {named(model)} first."
    return None


def _sizes_of_the_latest(change: Row, criterion: str) -> list[str]:
    sizes = []
    if change["margin"] is not None:
        sizes.append(f"ahead by {margin(change['margin'], change['is_loss'])} on {criterion}")
    if change["extra_loss"] is not None:
        sizes.append(f"{loss_title(change['loss'])} {signed_percent(change['extra_loss'])} against the old choice")
    return sizes


def _sizes_of_an_earlier(change: Row) -> list[str]:
    """History keeps the margin alone, which for a loss cannot be put in percent."""
    criterion = change["ranked_by"]
    if change["margin"] is None or criterion in LOSS_CRITERIA or criterion not in CRITERIA:
        return []
    return [f"ahead by {figure(change['margin'])} on {CRITERIA[criterion].title}"]


def _on_a_change(change: Row, sizes: list[str]) -> str:
    old = named(change["previous_model_id"]) if change["previous_model_id"] else "none"
    new = named(change["model_id"]) if change["model_id"] else "none"
    why = [cause_of(change), *sizes]
    if change["p_value"] is not None:
        why.append(p_value(change["p_value"]))
    return f"{change['as_of']:%Y-%m-%d}: from {old} to {new} ({'; '.join(why)})."
