"""Runs tasks on threads, or on the caller's executor. Results come back in the order of the tasks."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import TypeVar

import polars as pl

from modelrank.model.tuning import Tuning

Task = TypeVar("Task")
Result = TypeVar("Result")
Progress = Callable[[str, int, int], None]

_MOST_THREADS = 16
_ASSUMED_WORKERS = 16  # an Executor does not say how many it has
_REFERENCE_ROWS_IN_MEMORY = 64_000_000


@dataclass(frozen=True)
class Workers:
    executor: Executor | None = None
    progress: Progress | None = None
    tuning: Tuning = field(default_factory=Tuning)

    def count(self, reference_rows: int = 1) -> int:
        """How many tasks run at once. Each holds a reference of its own, so large ones get fewer threads."""
        if self.executor is not None:
            return _ASSUMED_WORKERS
        return min(pl.thread_pool_size(), _MOST_THREADS, max(2, _REFERENCE_ROWS_IN_MEMORY // reference_rows))

    def map(
        self, step: str, work: Callable[[Task], Result], tasks: Sequence[Task], reference_rows: int = 1
    ) -> Iterator[Result]:
        with nullcontext(self.executor) if self.executor else ThreadPoolExecutor(self.count(reference_rows)) as pool:
            pending: deque[Future[Result]] = deque(pool.submit(work, task) for task in tasks)
            try:
                while pending:
                    if self.progress:
                        self.progress(step, len(tasks) - len(pending), len(tasks))
                    wait([pending[0]])
                    yield pending.popleft().result()
            finally:
                for future in pending:
                    future.cancel()
