"""Gathers one run, and the runs that led to it, from an output folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import unquote

import polars as pl

from modelrank.core.errors import ConfigError
from modelrank.core.labels import NO_SEGMENT_VALUE, without_segment_columns
from modelrank.core.text import listed
from modelrank.store.history import StoredRun
from modelrank.store.views import connect_to

_CHANGES = """
    select changes.*, winner.previous_margin as margin
    from changes left join modelrank_data.all_winners as winner using (run_id, segment)
    order by as_of desc, segment
"""


@dataclass(frozen=True)
class Record:
    """All but `overall` cover only the segments that were asked for."""

    run: StoredRun
    n_runs: int
    is_partial: bool
    table: pl.DataFrame
    """The selection, with its details."""
    overall: pl.DataFrame
    changes: pl.DataFrame
    violations: pl.DataFrame
    paths: pl.DataFrame
    terms: pl.DataFrame
    bins: pl.DataFrame
    bands: pl.DataFrame


def read_record(runs: Sequence[StoredRun], only: Sequence[str]) -> Record:
    """The record of the last of the runs."""
    run = runs[-1]
    with connect_to(runs, with_history=False) as connection:
        queries = ("from overall", _CHANGES, "from complexity_path", "from term_importance")
        overall, changes, paths, terms = (connection.sql(query).pl() for query in queries)
    details = run.read("details").select("gap", "gap_margin", "best_on", "p_behind_selected")
    table = without_segment_columns(run.read("selection"), len(run.by)).hstack(details)
    frames = [table, changes, run.read("violations"), paths, terms, run.read("residual_bins"), run.read("bands")]
    if only:
        labels = _labels_named(only, table["segment"].unique(maintain_order=True).to_list())
        frames = [frame.filter(pl.col("segment").is_in(labels)) for frame in frames]
    return Record(run, len(runs), bool(only), frames[0], overall, *frames[1:])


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
