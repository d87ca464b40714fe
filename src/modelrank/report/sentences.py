"""What a segment's detail says in words."""

from collections.abc import Iterator

import polars as pl

from modelrank.core.text import plural, printable
from modelrank.report.changes import CAUSES, latest_changes
from modelrank.report.misses import worst_first
from modelrank.report.record import Record
from modelrank.show.shown import (
    LOSS_CRITERIA,
    extra_loss,
    figure,
    loss_title,
    margin,
    p_value,
    percent,
    signed_percent,
    title_of,
)
from modelrank.show.wording import (
    Row,
    doubts_of,
    on_prediction,
    on_the_choice,
    on_the_final_test,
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
        firsts = table.filter(pl.col("best_on").list.len() > 0)
        self._runners_up = _runners_up(table).rows_by_key("segment", named=True, unique=True)
        self._peaks = peaks.select("segment", "model_id", "size", "criterion").rows_by_key("segment", unique=True)
        self._firsts = firsts.select("segment", "model_id", "best_on").rows_by_key("segment")
        self._latest_changes = latest_changes(record).rows_by_key("segment", named=True)
        self._earlier_changes = record.changes.filter(is_latest=False).rows_by_key("segment", named=True)
        self._misses = worst_first(parts.filter("is_miss")).rows_by_key("segment", named=True)
        self._n_tested = dict(parts.group_by("segment").agg(pl.count("z")).iter_rows())

    def of(self, row: Row) -> dict[str, list[Sentence]]:
        """`row` is one of `overview.segments`."""
        said = {
            "says": self._on_the_outcome(row),
            "doubts": [f"{_named(row['model_id'])} is {doubt}." for doubt in doubts_of(row)],
            "misses": self._on_misses(row),
            "calibration": [self._on_no_miss(row)],
            "finalTest": [on_the_final_test(row, _named)],
            "history": self._on_changes(row),
        }
        return {kind: [each.split(_MARK) for each in sentences if each] for kind, sentences in said.items()}

    def _on_the_outcome(self, row: Row) -> Iterator[str | None]:
        if row["model_id"] is None:
            yield "No candidate could be selected. The violations below say why."
            return
        yield on_the_choice(row, _named)
        if row["runner_up"] is not None:
            yield _on_the_runner_up(row, self._runners_up[row["segment"]])
        yield on_prediction(row, _named)
        if peak := self._peaks.get(row["segment"]):
            model, size, criterion = peak
            yield f"On {title_of(criterion, row['loss'])}, fit peaks at size {size:.4g}, with {_named(model)}."
        yield _on_criteria(self._firsts.get(row["segment"], []), row["loss"])

    def _on_misses(self, row: Row) -> Iterator[str]:
        misses = self._misses.get(row["segment"], [])
        for miss in misses[:_MOST_MISSES]:
            part = _named(miss["part"]) if miss["slice"] is not None else miss["part"]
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


def _named(name: str) -> str:
    return f"{_MARK}{printable(name)}{_MARK}"


def _runners_up(table: pl.DataFrame) -> pl.DataFrame:
    """Each against its segment's choice. Of the two, the one with more loss is tested for being worse."""
    gap = pl.col("gap")
    gap_of_choice = pl.col("gap_of_choice")
    is_ahead = (gap < gap_of_choice).fill_null(False)
    others = table.with_columns(gap_of_choice=gap.filter("selected").first().over("segment"))
    runners_up = others.filter(~pl.col("selected")).drop_nulls("rank").unique("segment", keep="first")
    return runners_up.select(
        "segment",
        "contender",
        is_ahead=is_ahead,
        extra_loss=pl.when(is_ahead).then(extra_loss(gap_of_choice, gap)).otherwise(extra_loss(gap, gap_of_choice)),
        p=pl.when(is_ahead).then("p_ahead_of_selected").otherwise("p_behind_selected"),
        is_clear=pl.when(is_ahead).then("is_clearly_ahead_of_selected").otherwise("is_clearly_behind_selected"),
    )


def _on_the_runner_up(row: Row, runner_up: Row) -> str | None:
    name = _named(row["runner_up"])
    if runner_up["p"] is None and runner_up["contender"] is None:
        return f"The runner-up, {name}, could not be tested against the choice, for want of enough unseen rows."
    if runner_up["p"] is None or runner_up["extra_loss"] is None:
        return None
    more = f"{percent(runner_up['extra_loss'])} more {unseen_loss_title(row)}"
    if runner_up["is_ahead"]:
        sentence = f"The choice has {more} than the runner-up, {name} ({p_value(runner_up['p'])})"
    else:
        sentence = f"The runner-up, {name}, has {more} than the choice ({p_value(runner_up['p'])})"
    if runner_up["is_clear"] is None:
        return f"{sentence}."  # the run was stored without the verdict
    return f"{sentence}, which is {'clearly' if runner_up['is_clear'] else 'not clearly'} worse."


def _on_criteria(firsts: list[tuple[str, list[str]]], loss: str) -> str | None:
    """`firsts` has each candidate that some criteria put first, with those criteria."""
    if len(firsts) > 1:
        picks = [f"{_named(model)} on {', '.join(title_of(name, loss) for name in names)}" for model, names in firsts]
        return f"The criteria disagree. First comes {'; '.join(picks)}."
    for model, names in firsts:
        if len(names) > 1:
            return f"All {len(names)} criteria put {_named(model)} first."
    return None


def _sizes_of_the_latest(change: Row, criterion: str) -> list[str]:
    sizes = []
    if change["margin"] is not None:
        sizes.append(f"ahead by {margin(change['margin'], change['is_loss'])} on {criterion}")
    if change["extra_loss"] is not None:
        sizes.append(f"{loss_title(change['loss'])} {signed_percent(change['extra_loss'])}")
    return sizes


def _sizes_of_an_earlier(change: Row) -> list[str]:
    """History keeps the margin alone, which for a loss cannot be put in percent."""
    criterion = change["ranked_by"]
    if change["margin"] is None or criterion in LOSS_CRITERIA or criterion not in CRITERIA:
        return []
    return [f"ahead by {figure(change['margin'])} on {CRITERIA[criterion].title}"]


def _on_a_change(change: Row, sizes: list[str]) -> str:
    old = _named(change["previous_model_id"]) if change["previous_model_id"] else "none"
    new = _named(change["model_id"]) if change["model_id"] else "none"
    why = [CAUSES[change["cause"]], *sizes]
    if change["p_value"] is not None:
        why.append(p_value(change["p_value"]))
    return f"{change['as_of']:%Y-%m-%d}: from {old} to {new} ({', '.join(why)})."
