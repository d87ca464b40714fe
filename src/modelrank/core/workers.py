"""Runs tasks on threads, or on the caller's executor. Results come back in the order of the tasks."""

import os
import secrets
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Generic, TypeVar

import polars as pl

from modelrank.core.forks import refuse_stalled_polars
from modelrank.core.tuning import Tuning

Share = TypeVar("Share")
Answer = TypeVar("Answer")
Progress = Callable[[str, int, int], None]

_MOST_THREADS = 16
_ASSUMED_WORKERS = 16  # an Executor does not say how many it has
_REFERENCE_ROWS_IN_MEMORY = 64_000_000


class _Fresh(Generic[Share, Answer]):
    """Equal to no earlier call, so that Dask cannot answer with its result for a file that has since been rewritten."""

    def __init__(self, work: Callable[[Share], Answer]) -> None:
        self._work = work
        self._nonce = secrets.token_hex(16)
        self.__name__ = work.__name__

    def __call__(self, task: Share) -> Answer:
        refuse_stalled_polars()  # the executor may have forked its workers
        return self._work(task)


@dataclass(frozen=True)
class Workers:
    executor: Executor | None = None
    progress: Progress | None = None
    while_waiting: Callable[[], None] | None = None
    """Called every second or so. It raises if the executor will never finish."""
    tuning: Tuning = field(default_factory=Tuning)

    def count(self, reference_rows: int = 1) -> int:
        """How many tasks run at once. Each holds a reference of its own, so large ones get fewer threads."""
        if self.executor is not None:
            return _ASSUMED_WORKERS
        return min(pl.thread_pool_size(), _MOST_THREADS, max(2, _REFERENCE_ROWS_IN_MEMORY // reference_rows))

    def map(
        self, step: str, work: Callable[[Share], Answer], tasks: Sequence[Share], reference_rows: int = 1
    ) -> Iterator[Answer]:
        if self.executor is None and len(tasks) == 1:  # handing it to a thread would only add to its time
            if self.progress:
                self.progress(step, 0, 1)
            yield work(tasks[0])
            return
        with self.started(step, work, tasks, reference_rows) as answers:
            yield from answers

    @contextmanager
    def started(
        self, step: str, work: Callable[[Share], Answer], tasks: Sequence[Share], reference_rows: int = 1
    ) -> Iterator[Iterator[Answer]]:
        """The tasks run while the caller does other work. Those whose answers it leaves are called off."""
        pool = _threads(self.count(reference_rows), os.getpid()) if self.executor is None else self.executor
        pending: deque[Future[Answer]] = deque(pool.submit(_Fresh(work), task) for task in tasks)
        try:
            yield self._in_turn(step, pending)
        finally:
            running = [future for future in pending if not future.cancel()]
            if self.executor is None:
                wait(running)

    def _in_turn(self, step: str, pending: deque[Future[Answer]]) -> Iterator[Answer]:
        n_tasks = len(pending)
        while pending:
            if self.progress:
                self.progress(step, n_tasks - len(pending), n_tasks)
            while wait([pending[0]], timeout=1).not_done:
                if self.while_waiting:
                    self.while_waiting()
            yield pending.popleft().result()


def on_threads(work: Callable[[Share], Answer], shares: Iterable[Share]) -> list[Answer]:
    """For work on what is in this process's memory, which no executor should be sent."""
    tasks = list(shares)
    pool = _threads(Workers().count(), os.getpid())
    return list(map(work, tasks) if len(tasks) == 1 else pool.map(work, tasks))


@cache
def _threads(count: int, process: int) -> ThreadPoolExecutor:
    """They are kept, since new threads would leave the memory of the old ones unused. A forked process has none."""
    return ThreadPoolExecutor(count, "modelrank")
