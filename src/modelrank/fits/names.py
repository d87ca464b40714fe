"""The names that a statsmodels model gives its rows, its response and its terms."""

from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from modelrank.core.errors import InputError
from modelrank.read.formats.arrow import as_column
from modelrank.read.formats.table import ALL_ROWS
from modelrank.read.ids.convert import as_text


def row_ids(name: str, model: Any) -> pl.Series:
    """The data's own labels. Plain arrays have none, so their rows are numbered as they were before any was dropped."""
    if model.data.row_labels is None:
        dropped = getattr(model.data, "missing_row_idx", [])
        return pl.Series(np.delete(np.arange(len(model.endog) + len(dropped)), dropped))
    if model.data.row_labels.has_duplicates:
        raise InputError(f"The data of {name!r} repeats index labels. Give it a unique index before fitting.")
    return index_ids(model.data.row_labels)


def index_ids(index: Any) -> pl.Series:
    """A pandas index as one column, of a type that a CSV file can hold."""
    try:
        levels = [_level(pa.array(index.get_level_values(i))).alias(str(i)) for i in range(index.nlevels)]
    except pa.ArrowException:
        return pl.Series([str(label) for label in index])
    if any(level.dtype.is_nested() for level in levels):
        return pl.Series([str(label) for label in index])
    if len(levels) == 1:
        return levels[0]
    escaped = pl.all().str.replace_many({"%": "%25", "/": "%2F"})
    return pl.DataFrame(map(as_text, levels)).select(pl.concat_str(escaped, separator="/")).to_series()


def _level(labels: pa.Array) -> pl.Series:
    level = as_column(labels, pa.field("labels", labels.type)).at(ALL_ROWS)
    return as_text(level) if isinstance(level.dtype, pl.Binary | pl.Duration) else level


def response_name(model: Any) -> str | None:
    """statsmodels calls a plain array y, which names nothing."""
    given = model.data.orig_endog
    has_formula = getattr(model, "formula", None) is not None
    is_named = has_formula or getattr(given, "name", None) is not None or hasattr(given, "columns")
    return model.endog_names if is_named and isinstance(model.endog_names, str) else None


def term_names(model: Any) -> list[str] | None:
    """The formula's terms, or else the design's named columns. x1, x2 of a plain array name nothing."""
    spec = getattr(model.data, "model_spec", None) or getattr(model.data, "design_info", None)
    if spec is not None:
        names = getattr(spec, "term_names", None) or [str(term) for term in spec.terms]
        return [name for name in names if name not in ("Intercept", "1")]
    columns = getattr(model.data.orig_exog, "columns", None)
    if columns is None or not all(isinstance(column, str) for column in columns):
        return None
    spans = np.ptp(model.exog, axis=0)
    return [column for column, span in zip(columns, spans, strict=True) if span > 0]
