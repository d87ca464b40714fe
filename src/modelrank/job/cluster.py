"""Connects to a Dask cluster."""

import re
from collections.abc import Iterator
from concurrent.futures import CancelledError, Executor
from contextlib import contextmanager
from importlib.metadata import version

from modelrank.model.errors import ConfigError, ModelrankError
from modelrank.model.version import VERSION

_CONNECT_SECONDS = 10
_WORKER_SECONDS = 60


@contextmanager
def dask_executor(address: str) -> Iterator[Executor]:
    if "@" in address:
        raise ConfigError("A scheduler's address must not hold credentials. Use Dask's TLS settings.")
    if not re.fullmatch(r"(\w+://)?\S+:\d+/?", address):
        raise ConfigError(f"{address!r} is not a scheduler's address, such as tcp://host:8786.")
    try:
        import distributed
    except ImportError:
        raise ConfigError("--scheduler needs Dask. Install modelrank with its extra: [dask].") from None
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ConfigError(f"Cannot reach the Dask scheduler at {address}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except TimeoutError:
            raise ConfigError(f"The Dask scheduler at {address} has had no worker for {_WORKER_SECONDS} s.") from None
        versions = client.run(version, "modelrank", on_error="return")
        if unfit := [worker for worker, found in versions.items() if found != VERSION]:
            raise ConfigError(f"The worker {unfit[0]} does not have modelrank {VERSION}. Install it there.")
        try:
            # By default Dask would reuse an earlier result for a file that has since been rewritten.
            yield client.get_executor(pure=False)
        except (distributed.KilledWorker, CancelledError, distributed.comm.CommClosedError) as error:
            raise ModelrankError(f"The Dask cluster at {address} lost the work: {error!r}") from None
