"""The batch job: rank what a config file names, and publish it."""

import logging
import os
import time
from contextlib import nullcontext
from datetime import date, datetime

from modelrank.api import rank_residuals
from modelrank.job.cluster import dask_workers
from modelrank.job.config import read_config
from modelrank.scan.workers import Progress, Workers
from modelrank.selection import Selection
from modelrank.store.publisher import publish, rehearse
from modelrank.store.request import publish_request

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
    request = publish_request(config.output, run_id, as_of, replace)
    with nullcontext(Workers(progress=progress)) if scheduler is None else dask_workers(scheduler, progress) as workers:
        selection = rank_residuals(config.residuals, config.models, config.settings, workers, with_bins=not dry_run)
    if dry_run:
        rehearse(selection, request)
        outcome = "checked, nothing written"
    else:
        outcome = "published" if publish(selection, request) else "was already published"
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
