"""The batch job: rank what a config file names, and publish it."""

import logging
import os
import time
from contextlib import nullcontext, suppress
from datetime import date, datetime
from functools import partial

from modelrank.job.cluster import dask_workers
from modelrank.job.config import Config, read_config
from modelrank.job.paths import filled_in, follows_the_date
from modelrank.scan.workers import Progress, Workers
from modelrank.selection import Selection
from modelrank.steps import Checked, check_residuals
from modelrank.store.history import read_history
from modelrank.store.incumbents import job_incumbents
from modelrank.store.publisher import OvertakenError, publish, rehearse
from modelrank.store.request import PublishRequest, publish_request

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
    request = publish_request(partial(filled_in, config.output, config.folder), run_id, as_of, replace)
    residuals, models = _inputs(config, request)
    with nullcontext(Workers(progress=progress)) if scheduler is None else dask_workers(scheduler, progress) as workers:
        checked = check_residuals(residuals, models, config.settings, workers, with_fingerprints=not dry_run)
        selection, outcome = _chosen_and_published(checked, request, dry_run)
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


def _inputs(config: Config, request: PublishRequest) -> tuple[list[str], str | None]:
    """A retry or a correction reads the day that its run is stored under, and not today."""
    as_of = request.as_of
    if not request.is_as_of_given and any(map(follows_the_date, [*config.residuals, config.models or ""])):
        as_of = request.as_of_given(read_history(request.place).stored_as_of(request.run_id))
    located = partial(filled_in, config_folder=config.folder, run_id=request.run_id, as_of=as_of)
    return list(map(located, config.residuals)), config.models and located(config.models)


def _chosen_and_published(checked: Checked, request: PublishRequest, dry_run: bool) -> tuple[Selection, str]:
    follows_history = checked.settings.needs_incumbents
    while True:
        selection = checked.selection(job_incumbents(request) if follows_history else {}, with_bins=not dry_run)
        if dry_run:
            rehearse(selection, request)
            return selection, "checked, nothing written"
        with suppress(OvertakenError):
            is_new = publish(selection, request, follows_history=follows_history)
            return selection, "published" if is_new else "was already published"
