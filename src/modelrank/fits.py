"""Turns fitted statsmodels regressions into a residual table. statsmodels itself is never imported."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from modelrank.model.errors import InputError
from modelrank.read.arrow import as_column
from modelrank.read.convert import as_text
from modelrank.read.table import ALL_ROWS


def residual_table(fits: Mapping[str, Any]) -> pl.DataFrame:
    """One table, ready for `rank`, from fitted OLS and WLS results by their model ids."""
    if not isinstance(fits, Mapping) or not fits:
        raise InputError('residual_table takes fitted models by name, as in {"small": fit1, "big": fit2}.')
    frames = [_rows_of(str(name), fit) for name, fit in fits.items()]
    if len({frame.schema["row_id"] for frame in frames}) > 1:
        frames = [frame.with_columns(as_text(frame["row_id"])) for frame in frames]
    table = pl.concat(frames, how="diagonal")
    return table.with_columns(pl.col("^sample_weight$").fill_null(1.0))


def _rows_of(name: str, fit: Any) -> pl.DataFrame:
    model: Any = getattr(fit, "model", None)
    if (
        "WLS" not in {kind.__name__ for kind in type(model).__mro__}
        or not hasattr(fit, "df_resid")
        or hasattr(fit, "regularized")
    ):
        raise InputError(
            f"{name!r} is a {type(fit).__name__}, not the result of fit() on a statsmodels OLS or WLS model. "
            "For other models, build the table from their predictions."
        )
    if np.ndim(model.endog) != 1:
        raise InputError(f"{name!r} has several responses, or its data were removed. Pass a whole fit of one.")
    weights = np.broadcast_to(np.asarray(model.weights, dtype=np.float64), model.endog.shape)
    basis = _basis(name, fit, weights)
    has_intercept = bool(model.k_constant)
    formula = getattr(model, "formula", None)
    frame = pl.DataFrame(
        {
            "model_id": name,
            "row_id": _row_labels(name, model),
            "y": np.asarray(model.endog, dtype=np.float64),
            "fitted": np.asarray(fit.fittedvalues, dtype=np.float64),
            "leverage": np.einsum("ij,ij->i", basis, basis),
        }
    )
    is_named = formula is not None or getattr(model.data.orig_endog, "name", None) is not None
    is_named = is_named or hasattr(model.data.orig_endog, "columns")
    return frame.with_columns(
        *([] if type(model).__name__ == "OLS" else [pl.Series("sample_weight", weights)]),
        n_predictors=pl.lit(basis.shape[1] - has_intercept, pl.Int64),
        has_intercept=has_intercept,
        response=pl.lit(str(model.endog_names) if is_named else None, pl.String),
        terms=pl.lit(_terms(model), pl.List(pl.String)),
    )


def _basis(name: str, fit: Any, weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """Orthonormal columns that span what the fit projected on. They give both its rank and its hat values."""
    # A weighted fit projects on the whitened design, which statsmodels' OLSInfluence overlooks.
    design, response = np.asarray(fit.model.wexog, dtype=np.float64), np.asarray(fit.model.wendog, dtype=np.float64)
    scaled = design / np.maximum(np.linalg.norm(design, axis=0), np.finfo(np.float64).tiny)
    bases = [np.linalg.svd(scaled, full_matrices=False)[0][:, : np.linalg.matrix_rank(scaled)]]
    # On badly scaled columns statsmodels reports a lower rank, which its fit may or may not have used.
    if (reported := round(fit.nobs - fit.df_resid)) != bases[0].shape[1]:
        bases.append(np.linalg.svd(design, full_matrices=False)[0][:, :reported])
    fitted = np.sqrt(weights) * np.asarray(fit.fittedvalues)
    misses = [np.linalg.norm(basis @ (basis.T @ response) - fitted) for basis in bases]
    if min(misses) > 1e-2 * np.linalg.norm(response - fitted) + 1e-8 * np.linalg.norm(response):
        raise InputError(
            f"{name!r} is not the least-squares fit of its design, so its leverage is unknown. Centre and scale "
            "its predictors, and after a regularised fit, refit the chosen columns with fit()."
        )
    basis: NDArray[np.float64] = bases[int(np.argmin(misses))]
    return basis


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
