"""Follows each segment from run to run, and says how the previous run's choice stands in it."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from typing import Self
from urllib.parse import unquote

import polars as pl

from modelrank.core.published import WINNERS_COLUMNS
from modelrank.core.text import listed, plural
from modelrank.store.history import DamageError, StoredRun
from modelrank.store.respelling import respellings
from modelrank.store.stored import Previous, choices_in, winners_table

log = logging.getLogger(__name__)


def winners_in_turn(
    runs: Sequence[StoredRun], first: int = 0, numbering: "Numbering | None" = None
) -> Iterator[pl.DataFrame]:
    """Those of each run from the `first` on. A segment keeps its `segment_number` however it is labelled."""
    numbering = numbering or Numbering()
    for before, run in zip([None, *runs][first:], runs[first:], strict=False):
        table, respelled = _following(before, run)
        numbers = numbering.of_next_run(run.by, table["segment"], respelled)
        if table["mean_loss"].null_count() == table.height:
            table = table.with_columns(run.mean_losses())
        yield table.select(list(WINNERS_COLUMNS)).with_columns(segment_number=numbers)


def previous_for(table: pl.DataFrame, before: StoredRun | None) -> Previous:
    """What the run before chose, by the labels of a later table."""
    if before is None:
        return Previous({}, {})
    respelled = respellings(before.winners()["segment"].to_list(), table["segment"].unique().to_list())
    choices = {respelled.get(label, label): model for label, model in before.choices().items()}
    return Previous(choices, respelled)


def log_changes(selection: pl.DataFrame, previous: Previous) -> None:
    chosen = choices_in(selection)
    segments = set(selection["segment"].unique())
    lost = [segment for segment in previous.choices if segment not in chosen]
    _warn_of([segment for segment in lost if segment not in segments], "gone since the run before")
    _warn_of([segment for segment in lost if segment in segments], "without a winner, unlike the run before")
    changed = [
        f"{unquote(segment)} {previous.choices[segment]} -> {model}".strip()
        for segment, model in chosen.items()
        if previous.choices.get(segment, model) != model
    ]
    if changed:
        how_many = plural(len(changed), "segment")
        log.info("The choice changed in %s: %s. The view changes says why.", how_many, listed(changed, 5))


def _warn_of(segments: Sequence[str], what: str) -> None:
    if segments:
        names = [unquote(segment) or "all rows" for segment in segments]
        log.warning("%s %s: %s.", plural(len(names), "segment"), what, listed(names, 10))


def _following(before: StoredRun | None, run: StoredRun) -> tuple[pl.DataFrame, Mapping[str, str]]:
    """A run's winners, and the labels that it respelled. Both are stored, unless another run has since come between."""
    stored = run.winners()
    if before is None:
        return stored, {}
    follows = run.facts.follows == before.identity
    if follows and run.facts.respelled is not None:
        return stored, run.facts.respelled
    if follows and stored["segment"].equals(before.winners()["segment"]):
        return stored, {}
    previous = previous_for(stored, before)
    if follows and not previous.respelled:
        return stored, {}
    return _worked_out_again(run, previous), previous.respelled


def _worked_out_again(run: StoredRun, previous: Previous) -> pl.DataFrame:
    unexplained = run.winners().with_columns(
        previous_model_id=previous.model_id(),
        previous_may_stay=True,
        previous_margin=pl.lit(None, pl.Float64),
        previous_p_behind=pl.lit(None, pl.Float64),
        previous_p_ahead=pl.lit(None, pl.Float64),
        previous_is_clearly_behind=pl.lit(None, pl.Boolean),
        previous_is_clearly_ahead=pl.lit(None, pl.Boolean),
    )
    has_changed = pl.col("previous_model_id").is_not_null() & pl.col("previous_model_id").ne_missing(pl.col("model_id"))
    if unexplained.filter(has_changed).is_empty():
        return unexplained
    try:
        return winners_table(run.read("selection", keep=False), run.read("details", keep=False), previous)
    except DamageError:
        return unexplained


class Numbering:
    """Numbers the segments of one run after another."""

    def __init__(self) -> None:
        self._unused = count()
        self._by_last_label: dict[str, int] = {}
        # Segments that were absent when labels changed. Only they can come back under a label that no run links to.
        self._left_behind: set[str] = set()
        self._by: Sequence[str] = ()
        self._labels = pl.Series(dtype=pl.String)
        self._numbers = pl.Series(dtype=pl.Int64)

    @classmethod
    def resumed(cls, table: pl.DataFrame, by: Sequence[str], n_used: int) -> Self:
        """From the `table` of one whose last run had this `by`."""
        numbering = cls()
        numbering._unused = count(n_used)
        numbering._by_last_label = dict(table["segment", "segment_number"].iter_rows())
        numbering._left_behind = set(table.filter("is_left_behind")["segment"])
        numbering._by = by
        return numbering

    def table(self) -> pl.DataFrame:
        labels = self._by_last_label
        table = pl.DataFrame({"segment": list(labels), "segment_number": list(labels.values())})
        return table.with_columns(is_left_behind=pl.col("segment").is_in(list(self._left_behind)))

    def of_next_run(self, by: Sequence[str], segments: pl.Series, respelled: Mapping[str, str]) -> pl.Series:
        if segments.equals(self._labels):
            return self._numbers
        labels = segments.to_list()
        self._relabel(respelled)
        if respelled or by != self._by:
            self._left_behind = set(self._by_last_label)
        if self._left_behind:
            self._left_behind.difference_update(labels)
            new = [label for label in labels if label not in self._by_last_label]
            self._relabel(respellings(self._left_behind, new))
        for label in labels:
            if label not in self._by_last_label:
                self._by_last_label[label] = next(self._unused)
        self._by = by
        self._labels = segments
        self._numbers = pl.Series([self._by_last_label[label] for label in labels], dtype=pl.Int64)
        return self._numbers

    def _relabel(self, respelled: Mapping[str, str]) -> None:
        for earlier, label in respelled.items():
            self._by_last_label[label] = self._by_last_label.pop(earlier)
            self._left_behind.discard(earlier)
