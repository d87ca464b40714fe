"""The `modelrank` command."""

import gc
import os
import signal
import sys

_SHOW_CURSOR = b"\x1b[?25h"


def _stop(*_: object) -> None:
    """Ctrl-C ends the process as a kill does, which publishing survives. As an exception, it upsets DuckDB."""
    if sys.stderr.isatty():
        os.write(2, _SHOW_CURSOR)  # the progress bar hides it
    os.write(2, b"Interrupted.\n")
    os._exit(130)


def main() -> None:
    # Our matrices are small, and BLAS threads that wait for the next one spin on the cores that the scan needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports create many objects and no garbage. `reporting` turns the collector on again once they are done.
    gc.disable()
    signal.signal(signal.SIGINT, _stop)
    from modelrank.cli.app import app

    app(prog_name="modelrank")


if __name__ == "__main__":
    main()
