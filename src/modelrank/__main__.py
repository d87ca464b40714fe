"""The `modelrank` command."""

import atexit
import gc
import os
import signal
import sys


def _stop(*_: object) -> None:
    """Ctrl-C ends the process as a kill does, which publishing survives. As an exception, it upsets DuckDB."""
    os.write(2, b"\x1b[?25h" * sys.stderr.isatty() + b"Interrupted.\n")  # the progress bar hides the cursor
    os._exit(130)


def _leave(exit_codes: list[int]) -> None:
    """Skips Python's teardown, which would only free memory, and which a library's thread could outlive."""
    for code in exit_codes:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)


def main() -> None:
    # Nothing here multiplies matrices, and idle BLAS threads would spin on the cores that the scan needs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports create many objects and no garbage. Each command turns the collector on again after its own.
    gc.disable()
    # Once glibc has freed a block this large, it reuses smaller ones, and each batch no longer faults its pages in.
    bytes(30 << 20)
    signal.signal(signal.SIGINT, _stop)
    exit_codes: list[int] = []
    atexit.register(_leave, exit_codes)  # the first to be registered runs last
    from modelrank.cli.app import app

    try:
        app(prog_name="modelrank")
    except SystemExit as end:
        exit_codes += [end.code] if isinstance(end.code, int) else []
        raise


if __name__ == "__main__":
    main()
