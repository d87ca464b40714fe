"""The batch job: rank what a config file names, and publish it."""

import dataclasses
import logging
import os
import time
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from datetime import date, datetime

from modelrank.core.errors import InputError
from modelrank.core.settings import Settings
from modelrank.core.tuning import Tuning
from modelrank.core.workers import Progress, Workers
from modelrank.job.cluster import dask_workers
from modelrank.job.config import read_config
from modelrank.job.paths import input_paths, job_request
from modelrank.read.inputs import Input
from modelrank.read.predictions import Predictions, read_predictions
from modelrank.selection import Selection
from modelrank.steps.rank import Sources, rank_residuals
from modelrank.steps.select import Findings, select_again
from modelrank.store.incumbents import job_incumbents
from modelrank.store.publisher import OvertakenError, publish, rehearse
from modelrank.store.request import PublishRequest
from modelrank.use.apply import PREDICTIONS, log_fallbacks
from modelrank.use.ranking import Ranking
from modelrank.use.serve import serve

log = logging.getLogger(__name__)


def run(
    config_path: str | os.PathLike[str],
    *,
    run_id: str | None = None,
    as_of: datetime | date | str | None = None,
    replace: bool = False,
    dry_run: bool = False,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Selection:
    """Run the job of a config file, as `modelrank run` does.

    `progress` is called with the name of the current step, its finished tasks and its number of tasks.
    """
    started = time.perf_counter()
    config = read_config(config_path)
    request = job_request(config, run_id, as_of, replace)
    paths = input_paths(config, request)
    new_rows = Input(PREDICTIONS, paths.pop("predictions"), Tuning()) if "predictions" in paths else None
    sources = Sources(**paths)
    follows_history = _follows_history(config.settings, dry_run)
    incumbents = _incumbents(config.settings, request) if follows_history else {}
    with nullcontext(Workers(progress=progress)) if scheduler is None else dask_workers(scheduler, progress) as workers:
        selection, findings = rank_residuals(
            sources,
            config.settings,
            workers,
            incumbents,
            with_fingerprints=not dry_run,
            diagnoses=not dry_run and config.settings.diagnoses(by_default=True),
        )
    predictions = None
    if new_rows is not None:
        with new_rows.unchanged(), new_rows.fingerprinting(Workers(), is_wanted=not dry_run) as list_sources:
            predictions = read_predictions(new_rows, Ranking.of(selection).layout)
            inputs = [*selection.inputs, *list_sources()]
        selection = _with_applied(dataclasses.replace(selection, inputs=inputs), predictions)
    if dry_run:
        rehearse(selection, request)
        outcome = "checked, nothing written"
    else:
        selection, is_new = _published(selection, findings, predictions, request, follows_history)
        outcome = "published" if is_new else "was already published"
    if selection.applied:
        log_fallbacks(selection.applied, Ranking.of(selection))
    table = selection.table
    log.info(
        "Run %s %s: candidates=%d ranked=%d segments=%d violations=%d files=%d seconds=%.2f",
        request.run_id,
        outcome,
        table.height,
        table["rank"].count(),
        table["segment"].n_unique(),
        selection.violations.height,
        len(selection.inputs),
        time.perf_counter() - started,
    )
    return selection


def _follows_history(settings: Settings, dry_run: bool) -> bool:
    """Under any policy, the leaders' diagnostics set the choice against what is in production.

    And an earlier choice shows that a pinned segment, which is absent tonight, is not misspelt.
    """
    has_leaders = not dry_run and settings.diagnoses(by_default=not settings.is_backtest)
    pins_segments = isinstance(settings.pin, Mapping)
    return pins_segments or (settings.incumbent is None and (settings.needs_incumbents or has_leaders))


def _incumbents(settings: Settings, request: PublishRequest) -> dict[str, str]:
    if settings.needs_incumbents:
        return job_incumbents(request)
    with suppress(InputError):  # publishing will say what is wrong with the output folder
        return job_incumbents(request)
    return {}


def _with_applied(selection: Selection, predictions: Predictions | None) -> Selection:
    if predictions is None:
        return selection
    return dataclasses.replace(selection, applied=serve(Ranking.of(selection), predictions))


def _published(
    selection: Selection,
    findings: Findings,
    predictions: Predictions | None,
    request: PublishRequest,
    follows_history: bool,
) -> tuple[Selection, bool]:
    """The selection as it is stored, and whether the run is new. A job that is overtaken has other incumbents."""
    while True:
        try:
            return selection, publish(selection, request, follows_history=follows_history)
        except OvertakenError:
            selection = _with_applied(select_again(selection, findings, job_incumbents(request)), predictions)
