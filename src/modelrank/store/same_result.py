"""Whether a stored run holds the result that a retry brings."""

from datetime import datetime

import numpy as np
import polars as pl

from modelrank.core.applied import Applied
from modelrank.core.published import STORED_COLUMNS
from modelrank.core.result import Result
from modelrank.core.version import VERSION
from modelrank.store.history import StoredRun
from modelrank.store.stored import stamped

_SAME_IN_EVERY_VERSION = ("segment", "model_id", "rank", "selected", "ranked_by", "n", "rss", "holdout_rmse")


def holds_result(run: StoredRun, result: Result, as_of: datetime, *, exactly: bool) -> bool:
    """A retry may meet the same rows in another order, as after a compaction, or run in another version."""
    if not _holds_predictions(run, result, exactly=exactly):
        return False
    selection = stamped(result.table, run.facts.run_id, as_of)
    violations = stamped(result.violations, run.facts.run_id, as_of)
    if exactly:
        tables = {"selection": selection, "violations": violations, **result.diagnostics}
        return all(_equal(run.read(name), table) for name, table in tables.items())
    # A dry run has no diagnostics, and which candidates have them depends on the runs before.
    stored = run.held("selection").drop("gini", strict=False)
    selection = selection.drop("gini")
    if run.facts.modelrank_version != VERSION:
        lasting = {*_SAME_IN_EVERY_VERSION, *selection["ranked_by"].unique()}.intersection(stored.columns)
        return _close(stored.select(sorted(lasting)), selection.select(sorted(lasting)))
    if not _equal(run.held("violations"), _without_newer_columns(run, "violations", violations)):
        return False
    return _close(stored, _without_newer_columns(run, "selection", selection))


def _holds_predictions(run: StoredRun, result: Result, *, exactly: bool) -> bool:
    if result.applied is None or run.facts.predicted != result.applied.names:
        return result.applied is None and not run.facts.predicted
    keys = list(run.facts.predicted)
    stored = run.applied().rows
    new = Applied.from_stored(result.applied.stored, result.applied.names, result.applied.date).rows
    return _equal(stored, new) or (not exactly and _close(stored.sort(keys), new.sort(keys)))


def _without_newer_columns(run: StoredRun, table: str, frame: pl.DataFrame) -> pl.DataFrame:
    return frame.drop(STORED_COLUMNS[table].keys() - run.held(table).columns, strict=False)


def _have_one_shape(stored: pl.DataFrame, new: pl.DataFrame) -> bool:
    """The order of the columns does not count."""
    return dict(stored.schema) == dict(new.schema) and stored.height == new.height


def _equal(stored: pl.DataFrame, new: pl.DataFrame) -> bool:
    return _have_one_shape(stored, new) and all(column.equals(new.get_column(column.name)) for column in stored)


def _close(stored: pl.DataFrame, new: pl.DataFrame) -> bool:
    return _have_one_shape(stored, new) and all(_is_close(column, new.get_column(column.name)) for column in stored)


def _is_close(own: pl.Series, other: pl.Series) -> bool:
    if own.dtype != pl.Float64:
        return own.equals(other)
    # Shares, and the tests that follow from them, are noise where they are close to 0.
    floor = 0 if own.name in ("rss", "holdout_rmse", "chosen", "baseline") else 1e-9
    return bool(np.isclose(own.to_numpy(), other.to_numpy(), rtol=1e-9, atol=floor, equal_nan=True).all())
