"""Polars' threads do not survive a fork. Once the parent has started them, the child's queries wait for ever."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from threading import Thread

import polars as pl

from modelrank.core.errors import ConfigError

_ANSWER_SECONDS = 2
_THREADS = Path("/proc/self/task")
_IMPORTING_PROCESS = os.getpid()


def refuse_stalled_polars() -> None:
    """Call it before the first query."""
    if _is_stalled(os.getpid()):
        raise ConfigError(
            "This process was forked from one that had used Polars, whose threads do not survive a fork. "
            "Start workers with 'spawn', as in multiprocessing.get_context('spawn'). "
            "Under Celery, use --pool=threads or --pool=solo, or run the modelrank command as a subprocess."
        )


@cache
def _is_stalled(process: int) -> bool:
    """Silence alone is no proof, since Polars may be busy with another thread's query."""
    query = pl.LazyFrame({"key": [0, 1]}).group_by("key").len()
    trial = Thread(target=query.collect, daemon=True)
    trial.start()
    trial.join(_ANSWER_SECONDS)
    if not trial.is_alive():
        return False
    return not _has_polars_threads() if _THREADS.is_dir() else process != _IMPORTING_PROCESS


def _has_polars_threads() -> bool:
    for thread in _THREADS.iterdir():
        with suppress(OSError):  # it has ended meanwhile
            if (thread / "comm").read_bytes().startswith(b"polars-"):
                return True
    return False
