"""What the server of forked processes imports. It must start no thread, so it runs no Polars query."""

import gc
from importlib import import_module

for name in ("cli.app", "cli.formats", "cli.query", "job.run", "report.page"):
    import_module(f"modelrank.{name}")
for name in ("botocore.session", "pandas", "pandera.backends.polars.builtin_checks", "scipy.special"):
    import_module(name)
gc.freeze()
