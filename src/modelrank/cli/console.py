"""Standard error: logs, progress, and errors with their exit codes."""

import gc
import io
import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer

from modelrank.core.errors import ModelrankError
from modelrank.core.text import printable


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


class _ToStandardError(logging.Handler):
    """Looks the stream up for each line, because the progress bar swaps it while it shows."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)


@contextmanager
def reporting(*, timestamps: bool = False) -> Iterator[None]:
    """Surrounds a command's work, once its imports are done."""
    gc.freeze()  # what the imports made is never searched for garbage, not even at exit
    gc.enable()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # cron often sets no locale
    layout = "%(asctime)s %(levelname)s %(message)s" if timestamps else "%(levelname)s %(message)s"
    formatter = _Formatter(layout, "%Y-%m-%dT%H:%M:%SZ")
    formatter.converter = time.gmtime
    handler = _ToStandardError()
    handler.setFormatter(formatter)
    logger = logging.getLogger("modelrank")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        yield
    except ModelrankError as error:
        lines = [printable(line) for line in str(error).split("\n")]
        print("Error:", "\n".join(lines), file=sys.stderr)
        raise typer.Exit(error.exit_code) from None
    finally:
        logger.removeHandler(handler)


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Reading tables", total=None)
        yield lambda step, done, total: bar.update(task, description=step, completed=done, total=total)
