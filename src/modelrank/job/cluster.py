"""Connects to a Dask cluster."""

import re
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib.metadata import version

from modelrank.core.errors import ConfigError, ModelrankError
from modelrank.core.version import VERSION
from modelrank.core.workers import Progress, Workers


@contextmanager
def dask_workers(address: str, progress: Progress | None = None, patience: float = 60) -> Iterator[Workers]:
    """Waits `patience` seconds for a worker, at the start or once the last has left, and a sixth of that to connect."""
    if "@" in address:
        raise ConfigError("A scheduler's address must not hold credentials. Use Dask's TLS settings.")
    if not re.fullmatch(r"(\w+://)?\S+:\d+/?", address):
        raise ConfigError(f"{address!r} is not a scheduler's address, such as tcp://host:8786.")
    try:
        import distributed
    except ImportError:
        raise ConfigError("--scheduler needs Dask. Install modelrank with its extra: [dask].") from None
    try:
        client = distributed.Client(address, timeout=patience / 6, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot reach the Dask scheduler at {address}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=patience)
        except TimeoutError:
            raise ConfigError(f"The Dask scheduler at {address} has had no worker for {patience:g} s.") from None
        versions = client.run(version, "modelrank", on_error="return")
        unfit = [worker for worker, found in versions.items() if found != VERSION]
        if unfit:
            raise ConfigError(f"The worker {unfit[0]} does not have modelrank {VERSION}. Install it there.")
        last_seen = time.monotonic()

        def refuse_to_wait_for_nobody() -> None:
            nonlocal last_seen
            if client.nthreads():
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > patience:
                raise ModelrankError(f"The Dask cluster at {address} has had no worker for {patience:g} s.")

        try:
            yield Workers(client.get_executor(pure=False), progress, refuse_to_wait_for_nobody)
        except (distributed.KilledWorker, CancelledError, distributed.comm.CommClosedError) as error:
            raise ModelrankError(f"The Dask cluster at {address} lost the work: {error!r}") from None
