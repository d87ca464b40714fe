"""Adds a run to an output folder, so that readers see a whole run at every moment.

In its turn, a job commits the run to runs/, and then brings selection.parquet and selection.duckdb up to date.
Both follow from runs/ alone, so any later job can finish that step.
"""

import hashlib
import logging
import random
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from urllib.parse import unquote

import duckdb
import numpy as np
import polars as pl

from modelrank.core.errors import InputError, PublishError
from modelrank.core.layout import RUNS, folder_of, run_id_of
from modelrank.core.result import Result
from modelrank.core.text import listed, plural
from modelrank.core.version import VERSION
from modelrank.store.history import DamageError, History, StoredRun, read_history
from modelrank.store.incumbents import job_incumbents
from modelrank.store.place import ConflictError, Place
from modelrank.store.request import PublishRequest
from modelrank.store.stored import Placing, choices_in, run_files, stamped
from modelrank.store.views import build_database

log = logging.getLogger(__name__)

_MOST_TURNS = 200
_SAME_IN_EVERY_VERSION = ("segment", "model_id", "rank", "selected", "ranked_by", "n", "rss", "holdout_rmse")


class OvertakenError(Exception):
    """Another run has become this one's predecessor since it chose."""


def publish(result: Result, request: PublishRequest, *, follows_history: bool = False) -> bool:
    """False if the run was there already. A result that `follows_history` must have seen the right incumbents."""
    place, is_new = request.place, False
    with _as_publish_error(place):
        place.refuse_foreign_files()
        for _ in range(_MOST_TURNS):
            with suppress(ConflictError):
                with place.turn():
                    history = read_history(place)
                    if not is_new and _committed(result, request, history, follows_history):
                        is_new, history = True, read_history(place, known=history.runs)
                    with _as_publish_error(place, f"Run {request.run_id} is stored, and a retry will finish the rest."):
                        _refresh(place, history)
                _say_where_it_stands(history, request.run_id)
                return is_new
            time.sleep(random.uniform(0, 0.5))
    raise PublishError(f"Other jobs have come in between {_MOST_TURNS} times at {place}. Try again.")


def _committed(result: Result, request: PublishRequest, history: History, follows_history: bool) -> bool:
    if follows_history and result.incumbents != job_incumbents(request, history):
        raise OvertakenError
    if (where := _where_to_write(result, request, history)) is None:
        return False
    folder, as_of = where
    before = history.before(request.run_id, as_of)
    follows, choices = (before.identity, before.choices()) if before else (None, {})
    first = history.first_published_at(request.run_id)
    placing = Placing(request.run_id, as_of, folder in history.taken, first, follows, choices)
    request.place.commit(folder, run_files(result, placing))
    _log_changes(result, choices)
    return True


def _log_changes(result: Result, previous: Mapping[str, str]) -> None:
    chosen, segments = choices_in(result.table), set(result.table["segment"])
    lost = {segment: model for segment, model in previous.items() if segment not in chosen}
    for what, is_there in (("gone since the run before", False), ("without a winner, unlike the run before", True)):
        if names := [unquote(segment) or "all rows" for segment in lost if (segment in segments) == is_there]:
            log.warning("%s %s: %s.", plural(len(names), "segment"), what, listed(names, 10))
    if changed := [
        f"{unquote(segment)} {previous[segment]} -> {model}".strip()
        for segment, model in chosen.items()
        if previous.get(segment, model) != model
    ]:
        log.info(
            "The choice changed in %s: %s. The view changes says why.",
            plural(len(changed), "segment"),
            listed(changed, 5),
        )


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
    earlier, damaged = history.run(request.run_id), history.damaged_run(request.run_id)
    if (stored := earlier or damaged) is None:
        if (folder := folder_of(request.run_id)) in history.taken:
            raise PublishError(
                f"{request.place}/{RUNS}/{folder} exists, and is not this run. Move it, or choose another run id."
            )
        return folder, request.as_of
    kept = history.stored_as_of(request.run_id)
    as_of, problem = request.as_of_to_store(kept), damaged.problem if damaged else None
    try:
        if earlier and not _holds(earlier, result, as_of, exactly=request.replace):
            problem = f"Run {request.run_id} is already published with another result."
    except DamageError as error:
        problem = str(error)
    if damaged and kept is None and not request.is_as_of_given:
        raise PublishError(f"{damaged.problem} Its as_of is lost too, so give that with --replace.")
    if problem and not request.replace:
        raise PublishError(f"{problem} Use a new run id, or --replace.")
    if request.is_as_of_given and request.as_of != as_of:
        log.warning("Run %s keeps its as_of, %s. Use --replace to change it.", request.run_id, as_of.isoformat())
    return (stored.folder, as_of) if problem else None


def _holds(run: StoredRun, result: Result, as_of: datetime, *, exactly: bool) -> bool:
    """A retry may meet the same rows in another order, as after a compaction, or run in a later version."""
    stored, new = run.read("selection"), stamped(result.table, run.facts.run_id, as_of)
    if run.facts.modelrank_version != VERSION and not exactly:
        stored, new = (table[sorted({*_SAME_IN_EVERY_VERSION, run.facts.ranked_by})] for table in (stored, new))
    elif not run.read("violations").equals(stamped(result.violations, run.facts.run_id, as_of)):
        return False
    return (
        stored.schema == new.schema
        and stored.height == new.height
        and all(
            own.equals(other) or (not exactly and own.dtype == pl.Float64 and _are_close(own, other))
            for own, other in zip(stored, new, strict=True)
        )
    )


def _are_close(own: pl.Series, other: pl.Series) -> bool:
    # Shares, and the tests that follow from them, are noise where they are close to 0.
    floor = 0 if own.name in ("rss", "holdout_rmse") else 1e-9
    return bool(np.isclose(own.to_numpy(), other.to_numpy(), rtol=1e-9, atol=floor, equal_nan=True).all())


def _refresh(place: Place, history: History) -> None:
    if not history.damaged_latest():
        state = hashlib.sha256("\n".join([VERSION, *(run.facts.model_dump_json() for run in history.runs)]).encode())
        place.refresh(
            state.hexdigest()[:16], history.runs[-1].content("selection"), partial(build_database, history.runs)
        )


def _say_where_it_stands(history: History, run_id: str) -> None:
    history.warn()
    if damaged := history.damaged_latest():
        log.warning(
            "Run %s is not the latest. That is %s, which is damaged, so the views stay as they are.",
            run_id,
            run_id_of(damaged.folder),
        )
    elif (latest := history.runs[-1].facts).run_id != run_id:
        log.warning("Run %s is not the latest: run %s is as of %s.", run_id, latest.run_id, latest.as_of.isoformat())
