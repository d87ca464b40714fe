"""What the server of forked processes imports. It must start no thread, so it runs no Polars query."""

import gc
from importlib import import_module

for name in (
    "cli.app",
    "cli.formats",
    "cli.terminal",
    "cli.advice",
    "cli.diagnostics",
    "api",
    "use.outcomes",
    "cli.query",
    "job.run",
    "report.page",
):
    import_module(f"modelrank.{name}")
for name in (
    "botocore.session",
    "pandera.backends.polars.container",
    "pyarrow.compute",
    "pyarrow.dataset",
    "patsy",
    "rich.table",
    "pandas",
    "pandera.backends.polars.builtin_checks",
    "scipy.special",
):
    import_module(name)
gc.freeze()
