"""The earlier choices that a run starts from."""

import logging
import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import zip_longest

import polars as pl

from modelrank.core.errors import InputError
from modelrank.core.layout import RUNS, SELECTION
from modelrank.core.locations import plain_location
from modelrank.read.locate.file_kinds import format_of
from modelrank.read.locate.storage import exists
from modelrank.store.history import History, StoredRun, published_runs
from modelrank.store.request import PublishRequest, output_place
from modelrank.store.respelling import respellings
from modelrank.store.stored import choices_in, is_our_table

log = logging.getLogger(__name__)


def latest_choices(source: object) -> dict[str, str] | None:
    """Each segment's last choice in an output folder. None if `source` is a table."""
    if not isinstance(source, str | os.PathLike):
        return None
    folder, name = os.path.split(os.fsdecode(source))
    if name == SELECTION:
        with suppress(OSError):
            content = output_place(folder or ".").read(name)
            if is_our_table(content):
                return choices_in(pl.read_parquet(content))
    if format_of(name):
        return None
    place = output_place(source)
    if place.run_folders():
        return _last_choices(published_runs(place))
    if not exists(plain_location(source)):
        raise InputError(
            f"incumbents is {os.fsdecode(source)!r}, which is no folder or table. Give an output folder, and before "
            "the first run create it or leave incumbents out. To fix a model by its name, use pin."
        )
    log.warning("%s has no %s yet, so there are no incumbents.", place, RUNS)
    return {}


def job_incumbents(request: PublishRequest, history: History | None = None) -> dict[str, str]:
    """Each segment's last choice before this run's as_of. A retry sees what the stored run saw."""
    history = history or request.history()
    own = history.run(request.run_id)
    if own and not request.replace:
        seen = own.audit().incumbents
        if seen is not None:
            return seen
    as_of = request.as_of_to_store(history.stored_as_of(request.run_id))
    earlier = history.before(request.run_id, as_of)
    if earlier is None:
        return {}
    up_to_then = history.runs[: history.runs.index(earlier) + 1]
    return _last_choices([run for run in up_to_then if run.facts.run_id != request.run_id])


def _last_choices(runs: Sequence[StoredRun]) -> dict[str, str]:
    """A segment that has missed some runs, or had no winner in them, keeps the choice that it had before.

    One whose label is now spelled in another way stands there once, with its last choice under any label.
    """
    last = pl.DataFrame(schema={"segment": pl.String, "model_id": pl.String})
    for run, following in zip_longest(runs, runs[1:]):
        if run.facts.respelled:
            last = last.with_columns(pl.col("segment").replace(run.facts.respelled))
        if following and _chooses_again(following, run):
            continue
        own = run.chosen()
        if not own["segment"].equals(last["segment"]):
            own = pl.concat([last, own]).unique("segment", keep="last", maintain_order=True)
        last = own
    choices = dict(last.iter_rows())
    # A run records only how it respells the one just before it.
    latest = runs[-1].choices().keys()
    outdated = respellings(choices.keys() - latest, latest)
    return {segment: model for segment, model in choices.items() if segment not in outdated}


def _chooses_again(run: StoredRun, before: StoredRun) -> bool:
    """In just the same segments, so that no choice of the run before is a last one."""
    labels = run.facts.segments_with_a_choice
    return labels is not None and labels == before.facts.segments_with_a_choice and not run.facts.respelled
