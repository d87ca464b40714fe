"""The batch job: rank what a config file names, and publish it."""

import logging
import os
import time
from contextlib import nullcontext, suppress
from datetime import date, datetime

from modelrank.job.cluster import dask_workers
from modelrank.job.config import read_config
from modelrank.job.paths import input_paths, job_request
from modelrank.scan.workers import Progress, Workers
from modelrank.selection import Selection
from modelrank.steps import Checked, check_residuals
from modelrank.store.incumbents import job_incumbents
from modelrank.store.publisher import OvertakenError, publish, rehearse
from modelrank.store.request import PublishRequest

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
    residuals, models = input_paths(config, request)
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
