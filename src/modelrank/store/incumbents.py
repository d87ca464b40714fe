"""The earlier choices that a run starts from."""

import logging
import os
from contextlib import suppress

import polars as pl

from modelrank.core.layout import RUNS, SELECTION
from modelrank.read.locate.file_kinds import format_of
from modelrank.store.history import History, published_runs, read_history
from modelrank.store.request import PublishRequest, output_place
from modelrank.store.stored import choices_in, is_our_table

log = logging.getLogger(__name__)


def latest_choices(source: object) -> dict[str, str] | None:
    """Those of an output folder's latest run. None if `source` is a table."""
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
    if not place.run_folders():
        log.warning("%s has no %s yet, so there are no incumbents.", place, RUNS)
        return {}
    return published_runs(place)[-1].choices()


def job_incumbents(request: PublishRequest, history: History | None = None) -> dict[str, str]:
    """The choices of the last run before this one's as_of. A retry sees what the stored run saw."""
    history = history or read_history(request.place)
    own = history.run(request.run_id)
    if own and not request.replace:
        seen = own.audit().incumbents
        if seen is not None:
            return seen
    as_of = request.as_of_to_store(history.stored_as_of(request.run_id))
    earlier = history.before(request.run_id, as_of)
    return earlier.choices() if earlier else {}
