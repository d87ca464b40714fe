"""Stacks fitted models into one residual table."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from modelrank.core.errors import InputError
from modelrank.fits.kinds import read_fit
from modelrank.fits.logarithms import unlogged
from modelrank.fits.offsets import with_offsets
from modelrank.read.formats.arrow import as_column
from modelrank.read.formats.table import ALL_ROWS
from modelrank.read.ids.convert import as_text


def residual_table(fits: Mapping[str, Any]) -> pl.DataFrame:
    """One table, ready for `rank`, from fitted statsmodels results by their model ids."""
    if not isinstance(fits, Mapping) or not fits:
        raise InputError('residual_table takes fitted models by name, as in {"small": fit1, "big": fit2}.')
    frames = [_rows_of(str(name), fit) for name, fit in fits.items()]
    if len({frame.schema["row_id"] for frame in frames}) > 1:
        frames = [frame.with_columns(as_text(frame["row_id"])) for frame in frames]
    table = pl.concat(unlogged(with_offsets(frames)), how="diagonal")
    table = table.drop("split", "link", "offset", strict=False)
    return table.with_columns(pl.col("^sample_weight$").fill_null(1.0))


def _rows_of(name: str, result: Any) -> pl.DataFrame:
    fit, model = read_fit(name, result), result.model
    has_intercept = bool(model.k_constant)
    is_named = getattr(model, "formula", None) is not None or getattr(model.data.orig_endog, "name", None) is not None
    is_named = (is_named or hasattr(model.data.orig_endog, "columns")) and isinstance(model.endog_names, str)
    optional = {"sample_weight": fit.weights, "offset": fit.offset}
    frame = pl.DataFrame(
        {
            "model_id": name,
            "row_id": _row_labels(name, model),
            "y": fit.y,
            "fitted": fit.fitted,
            "leverage": np.einsum("ij,ij->i", fit.basis, fit.basis),
            **{column: values for column, values in optional.items() if values is not None},
        }
    )
    return frame.with_columns(
        n_predictors=pl.lit(fit.basis.shape[1] - has_intercept, pl.Int64),
        has_intercept=has_intercept,
        response=pl.lit(model.endog_names if is_named else None, pl.String),
        terms=pl.lit(_terms(model), pl.List(pl.String)),
        family=pl.lit(str(fit.family)),
        link=pl.lit(fit.link.lower()),
        model_form=pl.lit(f"{fit.link.lower()} link"),
        split=pl.lit("train"),
        **fit.declares,
    )


def _row_labels(name: str, model: Any) -> pl.Series:
    """The data's own labels. Plain arrays have none, so their rows are numbered as they were before any was dropped."""
    labels = model.data.row_labels
    if labels is None:
        dropped = getattr(model.data, "missing_row_idx", [])
        return pl.Series(np.delete(np.arange(len(model.endog) + len(dropped)), dropped))
    if labels.has_duplicates:
        raise InputError(f"The data of {name!r} repeats index labels. Give it a unique index before fitting.")
    try:
        levels = [_level(pa.array(labels.get_level_values(i))).alias(str(i)) for i in range(labels.nlevels)]
    except pa.ArrowException:
        return pl.Series(labels.map(str).to_list())
    if len(levels) == 1:
        return levels[0]
    escaped = pl.all().str.replace_many({"%": "%25", "/": "%2F"})
    return pl.DataFrame(map(as_text, levels)).select(pl.concat_str(escaped, separator="/")).to_series()


def _level(labels: pa.Array) -> pl.Series:
    return as_column(labels, pa.field("labels", labels.type)).at(ALL_ROWS)


def _terms(model: Any) -> list[str] | None:
    """The formula's terms, or else the design's named columns. x1, x2 of a plain array name nothing."""
    spec = getattr(model.data, "model_spec", None) or getattr(model.data, "design_info", None)
    if spec is not None:
        names = getattr(spec, "term_names", None) or [str(term) for term in spec.terms]
        return [name for name in names if name not in ("Intercept", "1")]
    columns = getattr(model.data.orig_exog, "columns", None)
    if columns is None or not all(isinstance(column, str) for column in columns):
        return None
    return [column for column, varies in zip(columns, np.ptp(model.exog, axis=0) > 0, strict=True) if varies]
