"""Stacks fitted models into one residual table."""

import json
from collections.abc import Mapping
from typing import Any

import polars as pl

from modelrank.core.errors import InputError
from modelrank.core.forks import refuse_stalled_polars
from modelrank.fits.fit import Fit, Rows
from modelrank.fits.kinds import read_fit
from modelrank.fits.logarithms import unlogged
from modelrank.fits.names import index_ids, response_name, row_ids, term_names
from modelrank.fits.new_rows import held_out_rows
from modelrank.fits.offsets import with_offsets
from modelrank.read.ids.convert import as_text

_FROM_THE_LIKELIHOOD = ("nonrobust", "eim")


def residual_table(fits: Mapping[str, Any], *, test: Any = None) -> pl.DataFrame:
    """One table, ready for `rank`, from fitted statsmodels results by their model ids.

    `test` is a pandas frame of new rows. Each fit predicts all of them, and a `split` column tells them apart.
    """
    if not isinstance(fits, Mapping) or not fits:
        raise InputError('residual_table takes fitted models by name, as in {"small": fit1, "big": fit2}.')
    refuse_stalled_polars()
    test_ids = None if test is None else _test_ids(test)
    frames = []
    for name, result in fits.items():
        fit = read_fit(str(name), result)
        splits = [_frame(fit.rows, row_ids(str(name), result.model), "train")]
        if test_ids is not None:
            splits.append(_frame(held_out_rows(str(name), result, fit, test), test_ids, "test"))
        rows = pl.concat(_with_one_id_type(splits), how="diagonal")
        frames.append(_with_facts(rows, str(name), result, fit))
    frames = with_offsets(_with_one_id_type(frames))
    table = pl.concat(unlogged(frames), how="diagonal").drop("link", "offset", strict=False)
    table = table.with_columns(pl.col("^sample_weight$").fill_null(1.0))
    return table.drop("split") if test is None else table


def _test_ids(test: Any) -> pl.Series:
    if not hasattr(test, "loc") or test.ndim != 2 or test.empty:
        raise InputError("test must be a pandas frame with at least one row. Its index gives the row ids.")
    if test.index.has_duplicates:
        raise InputError("The test frame repeats index labels. Give it a unique index.")
    return index_ids(test.index)


def _frame(rows: Rows, ids: pl.Series, split: str) -> pl.DataFrame:
    columns = {
        "row_id": ids,
        "split": split,
        "y": rows.y,
        "fitted": rows.fitted,
        "leverage": rows.leverage,
        "sample_weight": rows.weights,
        "offset": rows.offset,
    }
    return pl.DataFrame({name: values for name, values in columns.items() if values is not None})


def _with_one_id_type(frames: list[pl.DataFrame]) -> list[pl.DataFrame]:
    if len({frame.schema["row_id"] for frame in frames}) == 1:
        return frames
    return [frame.with_columns(as_text(frame["row_id"])) for frame in frames]


def _with_facts(frame: pl.DataFrame, name: str, result: Any, fit: Fit) -> pl.DataFrame:
    has_intercept = bool(result.model.k_constant)
    terms = term_names(result.model)
    return frame.select(pl.lit(name).alias("model_id"), pl.all()).with_columns(
        n_predictors=pl.lit(fit.n_coefficients - has_intercept, pl.Int64),
        has_intercept=has_intercept,
        response=pl.lit(response_name(result.model), pl.String),
        # As text, since a CSV file holds no lists. A sum would cut a column named `a+b` in two.
        terms=pl.lit(None if terms is None else json.dumps(terms, ensure_ascii=False), pl.String),
        family=pl.lit(str(fit.family)),
        link=pl.lit(fit.link),
        model_form=pl.lit(_form(result, fit)),
        **fit.declares,
    )


def _form(result: Any, fit: Fit) -> str:
    parts = [f"{fit.link} link", *fit.traits]
    if getattr(result, "cov_type", "nonrobust").lower() not in _FROM_THE_LIKELIHOOD:
        parts.append("robust")
    return ", ".join(dict.fromkeys(parts))
