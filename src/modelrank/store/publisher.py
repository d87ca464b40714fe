"""Adds a run to an output folder, so that readers see a whole run at every moment.

A job takes two turns. In the first it commits the run. In the second it brings selection.parquet and selection.duckdb
up to date. Both follow from runs/ alone, so any later job can do that in its place.
"""

import logging
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from typing import TypeVar

import duckdb

from modelrank.core.errors import InputError, PublishError
from modelrank.core.layout import MANIFEST, RUNS, folder_of, run_id_of
from modelrank.core.result import Result
from modelrank.score.details import details
from modelrank.store.carried import states
from modelrank.store.history import DamageError, History, read_history
from modelrank.store.incumbents import job_incumbents
from modelrank.store.place import ConflictError, Place
from modelrank.store.request import PublishRequest
from modelrank.store.same_result import holds_result
from modelrank.store.stored import Manifest, Placing, run_files
from modelrank.store.succession import log_changes, previous_for
from modelrank.store.views import build_database

log = logging.getLogger(__name__)

_MOST_ATTEMPTS = 200
_Outcome = TypeVar("_Outcome")


class OvertakenError(Exception):
    """Another run has become this one's predecessor since it chose."""


def publish(result: Result, request: PublishRequest, *, follows_history: bool = False) -> bool:
    """False if the run was there already. A result that `follows_history` must have seen the right incumbents."""
    place = request.place
    with _as_publish_error(place):
        place.refuse_foreign_files()
        commit = partial(_commit, result, request, follows_history, offered=[])
        history, is_new = _in_a_turn(place, commit)
    with _as_publish_error(place, f"Run {request.run_id} is stored, and a retry will finish the rest."):
        history = _in_a_turn(place, partial(_refresh, place, history))
    _say_where_it_stands(history, request.run_id)
    return is_new


def rehearse(result: Result, request: PublishRequest) -> None:
    """Raise what publishing would refuse, and write nothing."""
    with _as_publish_error(request.place):
        request.place.refuse_foreign_files()
        history = request.history()
        history.warn()
        _where_to_write(result, request, history)


@contextmanager
def _as_publish_error(place: Place, state: str = "") -> Iterator[None]:
    try:
        yield
    except (OSError, duckdb.Error, InputError) as error:
        raise PublishError(f"Cannot publish to {place}: {str(error).rstrip('.')}. {state}".strip()) from None


def _in_a_turn(place: Place, work: Callable[[], _Outcome]) -> _Outcome:
    """Starts again until one whole turn has met no conflict."""
    for _ in range(_MOST_ATTEMPTS):
        with suppress(ConflictError), place.turn():
            return work()
        time.sleep(random.uniform(0, 0.5))
    raise OSError(f"its writes were refused {_MOST_ATTEMPTS} times, as when other jobs keep coming in between")


def _commit(
    result: Result, request: PublishRequest, follows_history: bool, offered: list[Manifest]
) -> tuple[History, bool]:
    """The history that was found, and whether the run is new. `offered` keeps what each attempt tried to commit."""
    history = request.history()
    stored = history.run(request.run_id)
    if stored and stored.facts in offered:
        before = history.before(request.run_id, stored.facts.as_of)
        log_changes(result.table, previous_for(result.table, before))
        return history, True
    if follows_history and result.incumbents != job_incumbents(request, history):
        raise OvertakenError
    where = _where_to_write(result, request, history)
    if where is None:
        return history, False
    folder, as_of = where
    before = history.before(request.run_id, as_of)
    placing = Placing(
        run_id=request.run_id,
        as_of=as_of,
        is_replacement=folder in history.taken,
        first_published_at=history.first_published_at(request.run_id),
        follows=before.identity if before else None,
        previous=previous_for(result.table, before),
    )
    files = run_files(result, details(result.workings), placing)
    offered.append(Manifest.model_validate_json(files[MANIFEST]))
    request.place.commit(folder, files)
    log_changes(result.table, placing.previous)
    return history, True


def _where_to_write(result: Result, request: PublishRequest, history: History) -> tuple[str, datetime] | None:
    """The folder and the time to store the run under, or None if it is stored already."""
    whole = history.run(request.run_id)
    damaged = history.damaged_run(request.run_id)
    stored = whole or damaged
    if stored is None:
        folder = folder_of(request.run_id)
        if folder in history.taken:
            raise PublishError(
                f"{request.place}/{RUNS}/{folder} exists, and is not this run. Move it, or choose another run id."
            )
        return folder, request.as_of
    stored_as_of = history.stored_as_of(request.run_id)
    as_of = request.as_of_to_store(stored_as_of)
    problem = damaged.problem if damaged else None
    try:
        if whole and not holds_result(whole, result, as_of, exactly=request.replace):
            problem = f"Run {request.run_id} is already published with another result."
    except DamageError as error:
        problem = str(error)
    if damaged and stored_as_of is None and not request.is_as_of_given:
        raise PublishError(f"{damaged.problem} Its as_of is lost too, so give that with --replace.")
    if problem and not request.replace:
        raise PublishError(f"{problem} Use a new run id, or --replace.")
    if request.is_as_of_given and request.as_of != as_of:
        log.warning("Run %s keeps its as_of, %s. Use --replace to change it.", request.run_id, as_of.isoformat())
    return (stored.folder, as_of) if problem else None


def _refresh(place: Place, earlier: History) -> History:
    history = read_history(place, known=earlier.runs)
    if not history.damaged_latest():
        latest = history.runs[-1].content("selection")
        place.refresh(states(history.runs)[-1], latest, partial(build_database, history.runs))
    return history


def _say_where_it_stands(history: History, run_id: str) -> None:
    history.warn()
    if damaged := history.damaged_latest():
        log.warning(
            "Run %s is not the latest. That is %s, which is damaged, so the views stay as they are.",
            run_id,
            run_id_of(damaged.folder),
        )
        return
    latest = history.runs[-1].facts
    if latest.run_id != run_id:
        log.warning("Run %s is not the latest: run %s is as of %s.", run_id, latest.run_id, latest.as_of.isoformat())
