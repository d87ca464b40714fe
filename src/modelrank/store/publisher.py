"""Adds a run to an output folder, so that readers see a whole run at every moment.

In its turn, a job commits the run to runs/, and then brings selection.parquet and selection.duckdb up to date.
Both follow from runs/ alone, so any later job can finish that step.
"""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial

import duckdb

from modelrank.model.errors import InputError, PublishError
from modelrank.model.layout import RUNS, folder_of, run_id_of
from modelrank.model.result import Result
from modelrank.model.version import VERSION
from modelrank.store.history import DamageError, History, read_history
from modelrank.store.place import Place
from modelrank.store.request import PublishRequest
from modelrank.store.stored import run_files, run_tables
from modelrank.store.views import build_database

log = logging.getLogger(__name__)


def publish(result: Result, request: PublishRequest) -> bool:
    """False if the run was there already."""
    place = request.place
    with _as_publish_error(place):
        place.refuse_foreign_files()
        with place.turn():
            history = read_history(place)
            if where := _where_to_write(result, request, history):
                place.commit(where[0], run_files(result, request.run_id, where[1]))
                history = read_history(place)
            with _as_publish_error(place, f"Run {request.run_id} is stored, and a retry will finish the rest."):
                _refresh(place, history, request.run_id)
    return where is not None


def rehearse(result: Result, request: PublishRequest) -> None:
    """Raise what publishing would refuse, and write nothing."""
    with _as_publish_error(request.place):
        request.place.refuse_foreign_files()
        history = read_history(request.place)
        history.warn()
        _where_to_write(result, request, history)


@contextmanager
def _as_publish_error(place: Place, state: str = "") -> Iterator[None]:
    try:
        yield
    except (OSError, duckdb.Error, InputError) as error:
        raise PublishError(f"Cannot publish to {place}: {str(error).rstrip('.')}. {state}".strip()) from None


def _where_to_write(result: Result, request: PublishRequest, history: History) -> tuple[str, datetime] | None:
    """The folder and the time to store the run under, or None if it is stored already."""
    earlier = next((run for run in history.runs if run.facts.run_id == request.run_id), None)
    damaged = next((run for run in history.damaged if run_id_of(run.folder) == request.run_id), None)
    if (stored := earlier or damaged) is None:
        if (folder := folder_of(request.run_id)) in history.taken:
            raise PublishError(
                f"{request.place}/{RUNS}/{folder} exists, and is not this run. Move it, or choose another run id."
            )
        return folder, request.as_of
    # A correction keeps its place in history, unless it is given another.
    kept = (earlier and earlier.facts.as_of) or (damaged and damaged.as_of) or request.as_of
    as_of = request.as_of if request.replace and request.is_as_of_given else kept
    tables, problem = run_tables(result, request.run_id, as_of), damaged.problem if damaged else None
    try:
        if earlier and not all(earlier.read(name).equals(tables[name]) for name in ("selection", "violations")):
            problem = f"Run {request.run_id} is already published with another result."
    except DamageError as error:
        problem = str(error)
    if problem and not request.replace:
        raise PublishError(f"{problem} Use a new run id, or --replace.")
    if request.is_as_of_given and request.as_of != as_of:
        log.warning("Run %s keeps its as_of, %s. Use --replace to change it.", request.run_id, kept.isoformat())
    return (stored.folder, as_of) if problem else None


def _refresh(place: Place, history: History, run_id: str) -> None:
    history.warn()
    if damaged := history.damaged_latest():
        log.warning(
            "Run %s is not the latest. That is %s, which is damaged, so the views stay as they are.",
            run_id,
            run_id_of(damaged.folder),
        )
        return
    latest = history.runs[-1]
    if latest.facts.run_id != run_id:
        log.warning(
            "Run %s is not the latest: run %s is as of %s.", run_id, latest.facts.run_id, latest.facts.as_of.isoformat()
        )
    state = hashlib.sha256("\n".join([VERSION, *(run.facts.model_dump_json() for run in history.runs)]).encode())
    place.refresh(state.hexdigest()[:16], latest.content("selection"), partial(build_database, history.runs))
