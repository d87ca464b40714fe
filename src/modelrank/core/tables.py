"""What each step takes and gives, as strict Pandera models. Tables with a row for each candidate share one order."""

from collections.abc import Mapping
from functools import cache, partial
from threading import Lock
from typing import Any, Self, cast

import pandera.polars as pa
import polars as pl
from pandera.config import CONFIG, ValidationDepth, config_context, set_config
from pandera.typing.polars import DataFrame

from modelrank.core.row_rules import DESCRIPTIONS, FAULTS
from modelrank.stats.figures import FIGURES
from modelrank.stats.sums import SUMS

__all__ = ["DataFrame"]
_BACKEND = Lock()


def optional(item: type[pl.DataType] | None = None) -> Any:
    """A column that may hold nulls. For a list, the type of its items."""
    return pa.Field(nullable=True, dtype_kwargs=None if item is None else {"inner": item})


def validate(schema: pa.DataFrameSchema, frame: pl.DataFrame) -> None:
    """Pandera's environment variables cannot switch this off, nor to the Narwhals backend, which rejects lists."""
    with _BACKEND, config_context(validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA):
        uses_narwhals = CONFIG.use_narwhals_backend
        set_config(use_narwhals_backend=False)  # only the global setting is read
        try:
            schema.validate(frame.lazy())
        finally:
            set_config(use_narwhals_backend=uses_narwhals)


def _collected(query: pl.LazyFrame) -> pl.DataFrame:
    """On a row for each candidate, Polars' optimiser and its default engine cost more than the work."""
    return query.collect(engine="in-memory", optimizations=pl.QueryOptFlags.none())


def _always(holds: pl.Expr, data: pa.PolarsData) -> bool:
    """A null does not hold."""
    return bool(_collected(data.lazyframe.select(holds.all(ignore_nulls=False))).item())


class Table(pa.DataFrameModel):
    class Config:
        strict = True

    @classmethod
    @cache
    def types(cls) -> pl.Schema:
        return pl.Schema({name: column.dtype.type for name, column in cls.to_schema().columns.items()})

    @classmethod
    def narrowed(cls, frame: pl.DataFrame | pl.LazyFrame) -> pl.DataFrame:
        return _collected(frame.lazy().select(cls._casts()))

    @classmethod
    def of(cls, frame: pl.DataFrame | pl.LazyFrame) -> DataFrame[Self]:
        """The declared columns of a frame, validated. No other column reaches the next step."""
        validate(cls._own_constraints(), found := cls.narrowed(frame))
        return cast("DataFrame[Self]", found)

    @classmethod
    def constraints(cls, *on_every_row: pl.Expr) -> pa.DataFrameSchema:
        """What is left to check of a narrowed frame. Pandera is slow on each column and check, so most are one."""
        schema = cls.to_schema()
        required = (pl.col(name).is_not_null() for name, column in schema.columns.items() if not column.nullable)
        holds = pl.all_horizontal(True, *required, *on_every_row)
        checks = [*schema.checks, pa.Check(partial(_always, holds), name="no value missing, no rule broken")]
        constrained = {name: column for name, column in schema.columns.items() if column.checks}
        return pa.DataFrameSchema(constrained, checks=checks, unique=schema.unique, name=schema.name)

    @classmethod
    @cache
    def _own_constraints(cls) -> pa.DataFrameSchema:
        return cls.constraints()

    @classmethod
    @cache
    def _casts(cls) -> list[pl.Expr]:
        return [pl.col(name).cast(dtype) for name, dtype in cls.types().items()]


def columns(types: Mapping[str, Any]) -> Any:
    """A base for a table whose columns follow from a list of definitions."""
    kinds = {name: dtype.base_type() for name, dtype in types.items()}
    fields = {name: optional(getattr(dtype, "inner", None)) for name, dtype in types.items()}
    return type("Columns", (Table,), {"__annotations__": kinds, **fields})


class PerCandidate(Table):
    segment: pl.String
    model_id: pl.String


class Declared(PerCandidate):
    """What the models table and the residuals say about each candidate."""

    n_predictors: pl.Int64 = optional()
    has_intercept: pl.Boolean
    terms: pl.List = optional(pl.String)
    model_form: pl.String = optional()
    response: pl.String = optional()
    family: pl.String = optional()
    declared_log_lik: pl.Float64 = optional()
    declared_n_parameters: pl.Float64 = optional()


class PerGroup(PerCandidate):
    """A *group* is the rows of one candidate in one split."""

    split: pl.String
    group: pl.Int64
    reference: pl.Int64


_Summed: Any = columns(dict.fromkeys(SUMS, pl.Float64))
_Counted: Any = columns(dict.fromkeys(("n_rows", *FAULTS), pl.Int64) | DESCRIPTIONS)


class Tallies(PerGroup, _Summed):  # type: ignore[misc]
    """From the scan: each group's sums, and its out-of-sample loss by blocks of rows."""

    blocks: pl.List = optional(pl.Float64)


class Faults(PerGroup, _Counted):  # type: ignore[misc]
    """From the scan: each group's counts of faulty rows, and some of their ids."""


class Violations(Table):
    """Each way in which a candidate, or with no `model_id` a segment, breaks a rule."""

    segment: pl.String
    model_id: pl.String = optional()
    rule: pl.String
    n_rows: pl.Int64 = optional()
    examples: pl.List = optional(pl.String)
    problem: pl.String
    remedy: pl.String


class Standing(Declared):
    loss: pl.String
    edf: pl.Float64 = optional()
    excluded: pl.Boolean
    is_summary: pl.Boolean
    has_exposure: pl.Boolean
    is_discrete: pl.Boolean = optional()
    has_plain_count: pl.Boolean
    """False where n_parameters counts more than coefficients and a variance."""


_Sums: Any = columns(dict.fromkeys((*SUMS, *(f"test_{name}" for name in SUMS)), pl.Float64))


class Candidates(Standing, _Sums):  # type: ignore[misc]
    """From the contract. An excluded candidate has no sums."""

    blocks: pl.List = optional(pl.Float64)
    has_scale: pl.Boolean
    """False where the sums are known only up to a factor."""


_Figures: Any = columns({name: figure.dtype for name, figure in FIGURES.items()})


class Scores(Standing, _Figures):  # type: ignore[misc]
    """Every figure, those that are not published too."""


class Ranks(Table):
    rank: pl.Int64 = optional()
    ranked_by: pl.String
    delta: pl.Float64 = pa.Field(ge=0, nullable=True)
    is_tied: pl.Boolean
    lacks: pl.String = optional()
    """What the criterion needs, where a candidate that is not excluded has no score."""


class Comparison(Table):
    contender: pl.Boolean = optional()
    p_worse: pl.Float64 = optional()
    p_behind: pl.Float64 = optional()
    is_untested: pl.Boolean
    gap: pl.Float64 = optional()
    gap_margin: pl.Float64 = optional()
    """The extra loss over the best predictor's, and the margin of its test, as shares of that loss."""


class Choice(Table):
    selected: pl.Boolean
    reason: pl.String = optional()
    pin: pl.String = optional()
    p_behind_selected: pl.Float64 = optional()
    p_ahead_of_selected: pl.Float64 = optional()


class NestedTests(Table):
    nested_f: pl.Float64 = optional()
    nested_pvalue: pl.Float64 = optional()


class Details(PerCandidate):
    """What the views and the report need beside the published table."""

    explained: pl.Float64 = optional()
    total: pl.Float64 = optional()
    gap: pl.Float64 = optional()
    gap_margin: pl.Float64 = optional()
    best_on: pl.List = optional(pl.String)
    p_behind_selected: pl.Float64 = optional()
    p_ahead_of_selected: pl.Float64 = optional()
    null_pvalue: pl.Float64 = optional()
    is_about_zero: pl.Boolean
    size_criterion: pl.String
    size_score: pl.Float64 = optional()
    size_order: pl.Int64
    """The criterion that compares sizes, its value, and the candidate's place on it."""


def _part(table: type[Table], *names: str) -> dict[str, Any]:
    return {name: table.types()[name] for name in names}


_Published: Any = columns(
    _part(Ranks, "rank")
    | _part(Choice, "selected")
    | _part(Ranks, "ranked_by", "delta")
    | {name: figure.dtype for name, figure in FIGURES.items() if figure.is_published}
    | _part(Comparison, "contender", "p_worse")
    | NestedTests.types()
    | _part(Comparison, "p_behind")
    | _part(Choice, "reason")
    | _part(Standing, "family", "loss", "terms")
    | {"flags": pl.List(pl.String)}
)


class Published(_Published, PerCandidate):  # type: ignore[misc]
    """The selection table, by segment and rank. Nothing that breaks it leaves the stage."""

    @pa.dataframe_check
    @classmethod
    def is_coherent(cls, data: pa.PolarsData) -> bool:
        rank = pl.col("rank")
        holds = pl.all_horizontal(
            pl.struct("segment", "model_id").is_first_distinct(),
            ~pl.any_horizontal(pl.col(pl.Float64).is_nan()).fill_null(False),
            rank.is_null() | ((pl.int_range(1, pl.len() + 1).over("segment") == rank) & pl.col("delta").is_not_null()),
            rank.is_not_null() | (pl.col("flags").list.len() > 0),
            (pl.col("selected").sum().over("segment") <= 1) & (pl.col("selected") == pl.col("reason").is_not_null()),
        )
        return _always(holds, data)
