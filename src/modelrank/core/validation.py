"""How Pandera is run: with named checks on every row, whatever its environment variables say.

Other modules take Pandera from here, so that loading it leaves the environment as it was.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from threading import Lock

import polars as pl

# Loading Pandera sets these for the whole process. The first makes PyArrow shift the user's own timestamps.
_UNSET = {"PYARROW_IGNORE_TIMEZONE", "SPARK_LOCAL_IP"}.difference(os.environ)
try:
    import pandera.polars as pa
    from pandera.config import CONFIG, ValidationDepth, config_context, set_config
    from pandera.errors import SchemaError, SchemaErrorReason, SchemaErrors
    from pandera.typing.polars import DataFrame
finally:
    for _name in _UNSET:
        os.environ.pop(_name, None)

__all__ = ["DataFrame", "pa"]

_ROW = "row number"
_BACKEND = Lock()


def collected(query: pl.LazyFrame) -> pl.DataFrame:
    """On a row for each candidate, Polars' optimiser and its default engine cost more than the work."""
    return query.collect(engine="in-memory", optimizations=pl.QueryOptFlags.none())


def on_each_row(data: pa.PolarsData, holds: pl.Expr) -> pl.LazyFrame:
    """The answer of a check. A null does not hold, which older versions of Pandera would let pass."""
    return collected(data.lazyframe.select(holds.fill_null(False))).lazy()


def named_check(name: str, holds: pl.Expr) -> pa.Check:
    return pa.Check(partial(on_each_row, holds=holds), name=name)


def validate(schema: pa.DataFrameSchema, frame: pl.DataFrame) -> None:
    """Raises at the first check that fails."""
    with _switched_on():
        schema.validate(frame.lazy())


def table_schema(name: str, *conditions: pl.Expr) -> pa.DataFrameSchema:
    """For `passes`. Its one check answers for all rows at once, so Pandera looks for no failure cases."""
    on_all_rows = [each.fill_null(False).all().alias(str(place)) for place, each in enumerate(conditions)]

    def all_hold(data: pa.PolarsData) -> bool:
        return all(collected(data.lazyframe.select_seq(on_all_rows)).row(0))

    return pa.DataFrameSchema(checks=[pa.Check(all_hold, name=name)])


def passes(schema: pa.DataFrameSchema, frame: pl.DataFrame) -> bool:
    try:
        validate(schema, frame)
    except SchemaError as error:
        if error.reason_code != SchemaErrorReason.DATAFRAME_CHECK:
            raise
        return False
    return True


def row_schema(checks: Mapping[str, pl.Expr]) -> pa.DataFrameSchema:
    """For `failure_cases`. The checks hang on the rows' numbers, since Pandera is slow to report whole rows."""
    column = pa.Column(checks=[named_check(name, holds) for name, holds in checks.items()], nullable=True)
    return pa.DataFrameSchema({_ROW: column})


def failure_cases(schema: pa.DataFrameSchema, frame: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """The rows that fail each check of a `row_schema`, by the check's name."""
    try:
        with _switched_on():
            schema.validate(frame.with_row_index(_ROW).lazy(), lazy=True)
    except SchemaErrors as report:
        if any(error.reason_code != SchemaErrorReason.DATAFRAME_CHECK for error in report.schema_errors):
            raise
        return {error.check.name: frame[error.failure_cases[_ROW]] for error in report.schema_errors}
    return {}


@contextmanager
def _switched_on() -> Iterator[None]:
    """Nor can the environment switch to the Narwhals backend, which rejects lists."""
    with _BACKEND, config_context(validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA):
        uses_narwhals = CONFIG.use_narwhals_backend
        set_config(use_narwhals_backend=False)  # only the global setting is read
        try:
            yield
        finally:
            set_config(use_narwhals_backend=uses_narwhals)
