"""Pandera schemas of Polars frames, for the steps before and after this one."""

from collections.abc import Sequence
from typing import ClassVar

import pandera.polars as pa
import polars as pl

from modelrank.core.limits import LARGEST_VALUE, LEAST_VALUES
from modelrank.core.settings import as_list
from modelrank.core.tables import SelectionTable
from modelrank.core.validation import on_each_row
from modelrank.read.ids.convert import precision_of

__all__ = ["Residuals", "SelectionTable"]


class Residuals(pa.DataFrameModel):
    """A long residual table with the columns `model_id`, `y`, `fitted` and `row_id`.

    Each check has the name of the rule that it enforces, and its failure cases are the rows at fault.
    """

    _by: ClassVar[Sequence[str]] = ()
    _row_id: ClassVar[Sequence[str]] = ("row_id",)

    model_id: pl.String

    @classmethod
    def keyed(cls, *, by: str | Sequence[str] = (), row_id: str | Sequence[str] = "row_id") -> type["Residuals"]:
        """The schema of a table with segments, or with other columns as its row id."""
        return type(cls.__name__, (cls,), {"_by": as_list(by), "_row_id": as_list(row_id)})

    @pa.dataframe_check
    @classmethod
    def invalid_value(cls, data: pa.PolarsData) -> pl.LazyFrame:
        least = {"fitted": -LARGEST_VALUE, **LEAST_VALUES}
        values = {"y", "fitted", *(role for role in least if role in _columns(data))}
        in_range = (pl.col(role).cast(pl.Float64).is_between(least[role], LARGEST_VALUE) for role in values)
        return on_each_row(data, pl.all_horizontal(*in_range, pl.col(*cls._by, *cls._row_id).is_not_null()))

    @pa.dataframe_check
    @classmethod
    def duplicate_rows(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return on_each_row(data, pl.len().over("model_id", *cls._observation(data)) == 1)

    @pa.dataframe_check
    @classmethod
    def missing_rows(cls, data: pa.PolarsData) -> pl.LazyFrame:
        """It fails on the rows that some other candidate lacks."""
        n_models = pl.col("model_id").n_unique()
        cell = cls._cell(data)
        return on_each_row(data, n_models.over(cls._observation(data)) == (n_models.over(cell) if cell else n_models))

    @pa.dataframe_check
    @classmethod
    def response_differs(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return cls._is_shared(data, "y")

    @pa.dataframe_check
    @classmethod
    def weights_differ(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return cls._is_shared(data, "sample_weight")

    @pa.dataframe_check
    @classmethod
    def exposure_differs(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return cls._is_shared(data, "exposure")

    @classmethod
    def _cell(cls, data: pa.PolarsData) -> list[str]:
        return [*cls._by, "split"] if "split" in _columns(data) else list(cls._by)

    @classmethod
    def _observation(cls, data: pa.PolarsData) -> list[str]:
        return [*cls._cell(data), *cls._row_id]

    @classmethod
    def _is_shared(cls, data: pa.PolarsData, role: str) -> pl.LazyFrame:
        """Against the median of the candidates' values, so that a minority is at fault."""
        if role not in _columns(data):
            return on_each_row(data, pl.repeat(True, pl.len()))
        value = pl.col(role).cast(pl.Float64)
        usual = value.fill_nan(None).median().over(cls._observation(data))
        differs = (value - usual).abs() > precision_of(_columns(data)[role]) * usual.abs()
        return on_each_row(data, ~(value.is_finite() & differs).fill_null(False))


def _columns(data: pa.PolarsData) -> pl.Schema:
    return data.lazyframe.collect_schema()
