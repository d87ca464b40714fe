"""Gathers one run, and the runs that led to it, from an output folder."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast
from urllib.parse import unquote

import polars as pl

from modelrank.core.applied import APPLIED_COLUMNS
from modelrank.core.errors import ConfigError
from modelrank.core.labels import NO_SEGMENT_VALUE
from modelrank.core.published import SELECTION_COLUMNS
from modelrank.core.text import listed
from modelrank.report.nights import nights_of, outcomes_by_night, worsening_of
from modelrank.show.shown import DETAILS, as_shown
from modelrank.store.history import StoredRun
from modelrank.store.views import connect_to

_OF_THE_REPORT = (
    "gap_margin",
    "best_on",
    "p_behind_selected",
    "p_ahead_of_selected",
    "is_clearly_behind_selected",
    "is_clearly_ahead_of_selected",
    "is_negligibly_worse",
)
_VIEWS = ("overall", "changes", "runs", "complexity_path", "term_importance")
_OF_THE_RUN = ("violations", "lift", "slices", "series", "coverage", "yardsticks")
_PARTS = ("table", "changes", "paths", "terms", "bins", "double_lift", "nights", "worsening", "fallbacks")
RECENT_RUNS = 30
# Each change is under the label that its segment has last. The view's own `by` columns could have any name.
_CHANGES = """
    with numbers as (
        select segment, max(segment_number) as segment_number from modelrank_data.all_winners group by segment
    ),
    last_labels as (
        select segment_number, arg_max(segment, run_number) as segment
        from modelrank_data.all_winners inner join modelrank_data.all_runs using (run_id)
        group by segment_number
    )
    select
        changes.run_id, changes.as_of, changes.is_latest, last_labels.segment, changes.previous_model_id,
        changes.model_id, changes.p_value, changes.cause, winner.previous_margin as margin, runs.ranked_by
    from changes
    inner join runs on changes.run_id = runs.run_id
    left join modelrank_data.all_winners as winner
        on changes.run_id = winner.run_id and changes.segment = winner.segment
    inner join numbers on changes.segment = numbers.segment
    inner join last_labels on coalesce(winner.segment_number, numbers.segment_number) = last_labels.segment_number
    order by changes.as_of desc, last_labels.segment
"""


@dataclass(frozen=True)
class Record:
    """All but `overall` and `horizons` cover only the segments that were asked for."""

    run: StoredRun
    runs: Sequence[StoredRun]
    """The recent ones, with this one last."""
    is_partial: bool
    table: pl.DataFrame
    """The selection with its details, `as_shown`."""
    own: pl.DataFrame
    """The user's own columns. The table's `row` points into them."""
    overall: pl.DataFrame
    changes: pl.DataFrame
    violations: pl.DataFrame
    paths: pl.DataFrame
    terms: pl.DataFrame
    bins: pl.DataFrame
    lift: pl.DataFrame
    double_lift: pl.DataFrame
    """Against each other leader, the rival first."""
    slices: pl.DataFrame
    series: pl.DataFrame
    coverage: pl.DataFrame
    yardsticks: pl.DataFrame
    horizons: pl.DataFrame
    nights: pl.DataFrame
    """Each segment's choice and its `mean_loss` in each `run`, which is a place in `runs`."""
    worsening: pl.DataFrame
    fallbacks: pl.DataFrame
    """Each `segment` whose predictions did not all come from its choice: the `models` used, and for `n_rows`."""
    outcomes: pl.DataFrame | None
    """With the `run`, and by today's labels. None without actuals."""

    @cached_property
    def is_backtest(self) -> bool:
        return bool(self.table["is_backtest"].fill_null(False).all())

    @property
    def baseline(self) -> str | None:
        return cast(str | None, self.run.facts.settings.get("baseline"))

    def of_segments(self, labels: Sequence[str]) -> "Record":
        names = (*_PARTS, *_OF_THE_RUN)
        parts: dict[str, Any] = {name: getattr(self, name).filter(pl.col("segment").is_in(labels)) for name in names}
        if self.outcomes is not None:
            parts["outcomes"] = self.outcomes.filter(pl.col("segment").is_in(labels))
        return replace(self, **parts)


def read_record(runs: Sequence[StoredRun], only: Sequence[str], actuals: Sequence[str] = ()) -> Record:
    """The record of the last of the runs."""
    runs = runs[-RECENT_RUNS:]
    run = runs[-1]
    selection = run.read("selection")
    # Other columns could have the names of those that the report adds. A later version may rank by one of its own.
    known = dict.fromkeys([*SELECTION_COLUMNS, *selection["ranked_by"].unique()])
    details = run.read("details").select(*DETAILS, *_OF_THE_REPORT)
    table = as_shown(selection.select(list(known)).hstack(details)).with_row_index("row")
    nights = nights_of(runs)
    with connect_to(runs, _VIEWS) as connection:
        record = Record(
            run=run,
            runs=runs,
            is_partial=bool(only),
            table=table,
            own=pl.DataFrame([selection[name] for name in run.facts.own_columns]),
            overall=connection.sql("from overall").pl(),
            changes=connection.sql(_CHANGES).pl(),
            paths=connection.sql("from complexity_path").pl(),
            terms=connection.sql("from term_importance").pl(),
            bins=run.read("residual_bins"),
            double_lift=pl.concat([run.read("double_lift"), run.read("challenger_lift")], how="diagonal"),
            nights=nights,
            worsening=worsening_of(nights, table, run.read("yardsticks")),
            fallbacks=_fallbacks(run),
            outcomes=outcomes_by_night(runs, nights, actuals) if actuals else None,
            horizons=run.read("horizons"),
            **{name: run.read(name) for name in _OF_THE_RUN},
        )
    if not only:
        return record
    return record.of_segments(_labels_named(only, selection["segment"].unique(maintain_order=True).to_list()))


def _fallbacks(run: StoredRun) -> pl.DataFrame:
    rows = run.applied().rows if run.facts.predicted else pl.DataFrame(schema={"segment": pl.String, **APPLIED_COLUMNS})
    fallen = rows.select("segment", "model_id", "source").filter(pl.col("source") != "choice")
    models = pl.col("model_id").unique().sort().str.join(", ")
    return fallen.group_by("segment", maintain_order=True).agg(models=models, n_rows=pl.len())


def segment_name(label: str) -> str:
    """As people read it: line=home/contents, region=north."""
    return ", ".join(unquote(part.replace(NO_SEGMENT_VALUE, "null")) for part in label.split("/")) or "all rows"


def _values_of(label: str) -> str:
    return unquote("/".join(part.partition("=")[2] for part in label.split("/")))


def _labels_named(names: Sequence[str], labels: list[str]) -> list[str]:
    """A segment goes by its label, with or without escapes, by its name on the page, or by its values alone."""
    known: dict[str, str] = {}
    for spelled in (_values_of, segment_name, unquote, str):
        known |= {spelled(label): label for label in labels}
    if unknown := [name for name in names if name not in known]:
        raise ConfigError(f"The run has no segment {listed(unknown)}. It has {listed(map(unquote, labels), 5)}.")
    return [known[name] for name in names]
