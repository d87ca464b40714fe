"""Whether a stored run holds the result that a retry has come to."""

from datetime import datetime

import numpy as np
import polars as pl

from modelrank.core.result import Result
from modelrank.core.version import VERSION
from modelrank.store.history import StoredRun
from modelrank.store.stored import stamped

_SAME_IN_EVERY_VERSION = ("segment", "model_id", "rank", "selected", "ranked_by", "n", "rss", "holdout_rmse")


def holds_result(run: StoredRun, result: Result, as_of: datetime, *, exactly: bool) -> bool:
    """A retry may meet the same rows in another order, as after a compaction, or run in a later version."""
    stored = run.read("selection")
    new = stamped(result.table, run.facts.run_id, as_of)
    if run.facts.modelrank_version != VERSION and not exactly:
        columns = sorted({*_SAME_IN_EVERY_VERSION, run.facts.ranked_by})
        stored = stored[columns]
        new = new[columns]
    elif not run.read("violations").equals(stamped(result.violations, run.facts.run_id, as_of)):
        return False
    if stored.schema != new.schema or stored.height != new.height:
        return False
    if exactly:
        return stored.equals(new)
    return all(_are_close(stored[name], new[name]) for name in stored.columns)


def _are_close(stored: pl.Series, new: pl.Series) -> bool:
    if stored.dtype != pl.Float64:
        return stored.equals(new)
    # Shares, and the tests that follow from them, are noise where they are close to 0.
    floor = 0 if stored.name in ("rss", "holdout_rmse") else 1e-9
    return bool(np.isclose(stored.to_numpy(), new.to_numpy(), rtol=1e-9, atol=floor, equal_nan=True).all())
