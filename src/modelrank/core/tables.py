"""What each step takes and gives, as strict Pandera models. Tables with a row for each candidate share one order."""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any, Self, cast

import polars as pl

from modelrank.core.published import DETAILS_COLUMNS, SELECTION_COLUMNS
from modelrank.core.roles import TIME_ROLES
from modelrank.core.row_rules import FAULTS
from modelrank.core.validation import DataFrame, collected, named_check, on_each_row, pa, passes, table_schema, validate
from modelrank.stats.figures import FIGURES
from modelrank.stats.signs import SIGNS
from modelrank.stats.sums import FINAL_SUMS, SUMS

__all__ = ["DataFrame"]


def optional(item: type[pl.DataType] | None = None) -> Any:
    """A column that may hold nulls. For a list, the type of its items."""
    return pa.Field(nullable=True, dtype_kwargs=None if item is None else {"inner": item})


class StepTable(pa.DataFrameModel):
    class Config:
        strict = True

    @classmethod
    @cache
    def types(cls) -> pl.Schema:
        return pl.Schema({name: column.dtype.type for name, column in cls.to_schema().columns.items()})

    @classmethod
    @cache
    def without_rows(cls) -> pl.DataFrame:
        return cls.types().to_frame()

    @classmethod
    def narrowed(cls, frame: pl.DataFrame | pl.LazyFrame) -> pl.DataFrame:
        """The declared columns of a frame, in their types. No other column reaches the next step."""
        if isinstance(frame, pl.LazyFrame):
            frame = collected(frame)
        names, due_types = cls._names_and_types()
        # Unlike a Series, a column of a frame can hold a constant without repeating it.
        narrowed = frame[names]
        pairs = zip(names, due_types, narrowed.dtypes, strict=True)
        # Comparing types is slow, and only a nested one has parameters here.
        others = (
            (name, due, dtype) for name, due, dtype in pairs if type(dtype) is not type(due) or type(due) is pl.List
        )
        casts = [pl.col(name).cast(due) for name, due, dtype in others if dtype != due]
        return narrowed.with_columns_seq(casts) if casts else narrowed

    @classmethod
    def of(cls, frame: pl.DataFrame | pl.LazyFrame) -> DataFrame[Self]:
        """Narrowed, and validated if it must be."""
        narrowed = cls.narrowed(frame)
        if cls.must_be_validated(narrowed):
            validate(cls._constraints(), narrowed)
        return cast("DataFrame[Self]", narrowed)

    @classmethod
    def must_be_validated(cls, frame: pl.DataFrame) -> bool:
        """No input can break a table between two steps, so only the tests ask for that."""
        return False

    @classmethod
    @cache
    def _names_and_types(cls) -> tuple[list[str], list[pl.DataType]]:
        return cls.without_rows().columns, cls.without_rows().dtypes

    @classmethod
    @cache
    def _constraints(cls) -> pa.DataFrameSchema:
        """What is left to check of a narrowed frame. Pandera is slow on each column, so nulls are one check."""
        schema = cls.to_schema()
        required = (pl.col(name).is_not_null() for name, column in schema.columns.items() if not column.nullable)
        checks = [*schema.checks, named_check("no_value_missing", pl.all_horizontal(True, *required))]
        constrained = {name: column for name, column in schema.columns.items() if column.checks}
        return pa.DataFrameSchema(constrained, checks=checks, name=schema.name)


def columns(types: Mapping[str, Any]) -> Any:
    """A base for a table whose columns follow from a list of definitions."""
    kinds = {name: dtype.base_type() for name, dtype in types.items()}
    fields = {name: optional(getattr(dtype, "inner", None)) for name, dtype in types.items()}
    return type("Columns", (StepTable,), {"__annotations__": kinds, **fields})


class PerCandidate(StepTable):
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
    lacks_log_lik: pl.Boolean
    """Whether its cell for log_lik is empty beside its n_parameters, as after a fit that did not converge."""


class Facts(Declared):
    """All that is settled before any value is read."""

    has_rows: pl.Boolean
    loss: pl.String


class Groups(PerCandidate):
    """What a pass needs to know of the rows of one candidate in one split."""

    group: pl.Int64
    reference: pl.Int64
    """The group that it is compared with."""
    cell: pl.Int64
    split: pl.String
    split_name: pl.String
    level: pl.Float64
    n_rows: pl.Int64
    precision: pl.Float64
    loss: pl.String
    is_holdout: pl.Boolean
    """True for final rows too."""
    has_unseen_rows: pl.Boolean
    knows_unobserved: pl.Boolean
    """Whether the rows that lack their y have been set apart."""
    family_number: pl.Int64
    parameter: pl.Float64
    has_own_loss: pl.Boolean
    needs_null_score: pl.Boolean
    is_lognormal: pl.Boolean
    to_median: pl.Float64
    given_variance: pl.Float64
    log_variance: pl.Float64
    place: pl.Int64
    """Among its segment's leaders, for the diagnostics."""


_Counted: Any = columns(
    dict.fromkeys(SUMS, pl.Float64)
    | dict.fromkeys(FAULTS, pl.Int64)
    | dict.fromkeys((f"{role}_place" for role in TIME_ROLES), pl.Int8)
)


class Tallies(Groups, _Counted):  # type: ignore[misc]
    """From the main pass: each group's sums, its counts of faulty rows, and which of its ids are a backtest's times."""

    agrees: pl.Boolean
    """With its reference, on all that they must share."""
    is_complete: pl.Boolean
    is_clean: pl.Boolean
    """Whether it is complete, and no rule counted a row. Nearly every group is."""
    blur: pl.Float64
    """How coarse its shared values are."""
    is_y_rebuilt: pl.Boolean
    blocks: pl.Binary = optional()
    peak_row: pl.String = optional()
    window_width: pl.Int64
    has_few_series: pl.Boolean
    first_date: pl.String = optional()
    """Of hold-out rows."""


class Violations(StepTable):
    """Each way in which a candidate, or with no `model_id` a segment, breaks a rule."""

    segment: pl.String
    model_id: pl.String = optional()
    rule: pl.String
    n_rows: pl.Int64 = optional()
    examples: pl.List = optional(pl.String)
    problem: pl.String
    remedy: pl.String


class Yardstick(StepTable):
    """What a segment's rows mean. The contract settles it, and each later step reads it."""

    segment: pl.String
    ranks_holdout: pl.Boolean
    """Whether the criterion judges hold-out rows, and not training rows."""
    compares_holdout: pl.Boolean
    """Whether the unseen rows are hold-out rows, and not training rows left out in turn."""
    holdout_name: pl.String = optional()
    """The user's word for them: validation or test, or else hold-out."""
    loss: pl.String
    ranked_by: pl.String
    is_backtest: pl.Boolean
    origin: pl.String = optional()
    date: pl.String = optional()
    horizon: pl.String = optional()
    """The names of a backtest's columns."""
    window_width: pl.Int64 = optional()
    """How many origins in a row span one horizon."""
    quantiles: pl.String = optional()
    """The levels, such as `0.1 0.5 0.9`."""
    has_few_series: pl.Boolean
    """Whether the hold-out rows follow one another in time, in too few series to be independent evidence."""


_Shown: Any = columns({f"shows_{rule}": pl.Boolean for rule in SIGNS})


class Standing(Declared, Yardstick, _Shown):  # type: ignore[misc]
    """A candidate beside its segment's yardstick, and the rules whose signs it shows without being refused."""

    segment_index: pl.UInt32
    has_doubtful_likelihood: pl.Boolean
    unconfirmed_gain: pl.Float64 = optional()
    edf: pl.Float64 = optional()
    spread_parameters: pl.Float64
    excluded: pl.Boolean
    is_summary: pl.Boolean
    has_exposure: pl.Boolean
    is_discrete: pl.Boolean = optional()
    has_plain_count: pl.Boolean
    """False where n_parameters counts more than coefficients and a variance."""
    log_variance: pl.Float64 = optional()
    """Of a lognormal fit that is judged by its mean, which is its given value times exp(log_variance / 2w)."""


SUM_COLUMNS = dict.fromkeys(
    (*SUMS, *(f"holdout_{name}" for name in SUMS), *(f"final_{name}" for name in FINAL_SUMS)), pl.Float64
)
_Sums: Any = columns(SUM_COLUMNS)


class Candidates(Standing, _Sums):  # type: ignore[misc]
    """From the contract. An excluded candidate has no sums."""

    blocks: pl.Binary = optional()
    """A bundle of sums of the loss on unseen rows: those of their two halves, then the blocks of each id column."""
    peak_row: pl.String = optional()
    holdout_peak_row: pl.String = optional()
    """The id of a row that holds over half of the loss."""
    n_unobserved: pl.Int64 = optional()
    coverage_error: pl.Float64 = optional()
    past_scale: pl.Float64 = optional()
    past_root_scale: pl.Float64 = optional()
    """The mean size of a season's change in the segment's actuals, and its root mean square."""
    has_scale: pl.Boolean
    """False where the sums are known only up to a factor."""


_Figures: Any = columns({name: figure.dtype for name, figure in FIGURES.items()})


class Scores(Standing, _Figures):  # type: ignore[misc]
    """Every figure, those that are not published too."""


class Ranks(StepTable):
    rank: pl.Int64 = optional()
    delta: pl.Float64 = pa.Field(ge=0, nullable=True)
    is_tied: pl.Boolean
    lacks: pl.String = optional()
    """What the criterion needs, where a candidate that is not excluded has no score."""


class Comparison(StepTable):
    contender: pl.Boolean = optional()
    p_worse: pl.Float64 = optional()
    p_behind: pl.Float64 = optional()
    is_negligibly_worse: pl.Boolean = optional()
    """Surely not the best predictor, but a contender all the same."""
    is_untested: pl.Boolean
    gap: pl.Float64 = optional()
    gap_margin: pl.Float64 = optional()
    """The extra loss over the best predictor's, and the margin of its test, as shares of that loss."""
    unseen_loss: pl.Float64 = optional()
    earlier_loss: pl.Float64 = optional()
    later_loss: pl.Float64 = optional()
    """The total loss on unseen rows, and that on each half of them."""


class Assessed(Scores, Ranks, Comparison):
    """All that does not depend on the incumbents."""

    event_dispersion: pl.Float64 = optional()
    """Null unless events are rare on the segment's unseen rows."""
    skill: pl.Float64 = optional()
    skill_low: pl.Float64 = optional()
    skill_high: pl.Float64 = optional()
    final_skill: pl.Float64 = optional()
    is_eligible: pl.Boolean
    flags: pl.List = optional(pl.String)
    size: pl.Float64 = optional()
    """What `simplest` makes least."""
    pooled_score: pl.Float64 = optional()
    blend_weight: pl.Float64 = optional()


class Choice(StepTable):
    selected: pl.Boolean
    is_incumbent: pl.Boolean
    reason: pl.String = optional()
    pin: pl.String = optional()
    dead_end: pl.Int64 = optional()
    """Which of the policy's reasons for finding nothing would hold in this segment."""
    p_behind_selected: pl.Float64 = optional()
    p_ahead_of_selected: pl.Float64 = optional()
    is_clearly_behind_selected: pl.Boolean = optional()
    is_clearly_ahead_of_selected: pl.Boolean = optional()


class NestedTests(StepTable):
    nested_f: pl.Float64 = optional()
    nested_pvalue: pl.Float64 = optional()


class TotalMisses(StepTable):
    """Of the choice, as normal scores: how far it misses the total of y on the compared rows, and on the final ones."""

    total_miss: pl.Float64 = optional()
    final_total_miss: pl.Float64 = optional()


class Workings(Assessed, Choice, NestedTests, TotalMisses):
    """All that is worked out about each candidate, whether it is published or not."""

    gini: pl.Float64 = optional()


_Details: Any = columns(DETAILS_COLUMNS)


class Details(_Details, StepTable):  # type: ignore[misc]
    """What the views and the report need beside the selection table."""


_Published: Any = columns(SELECTION_COLUMNS)
_FLOATS = pl.col(name for name, dtype in SELECTION_COLUMNS.items() if dtype == pl.Float64)
_IS_NAMED = pl.col("segment").is_not_null() & pl.col("model_id").is_not_null()
_HAS_ONE_ROW = _IS_NAMED & pl.struct("segment", "model_id").is_first_distinct()
_HAS_NO_NAN = ~pl.any_horizontal(_FLOATS.is_nan()).fill_null(False)
_IS_IN_TURN = pl.col("rank") == pl.int_range(1, pl.len() + 1).over("segment")
_IS_RANKED_IN_TURN = pl.col("rank").is_null() | (_IS_IN_TURN & (pl.col("delta") >= 0))
_IS_RANKED_OR_FLAGGED = pl.col("rank").is_not_null() | (pl.col("flags").list.len() > 0)
_IS_ONLY_CHOICE = pl.col("selected").sum().over("segment") <= 1
_IS_CHOSEN_ALONE = _IS_ONLY_CHOICE & (pl.col("selected") == pl.col("reason").is_not_null())


def _are_distinct(values: pl.Expr) -> pl.Expr:
    return values.n_unique() == values.len()


# Quicker ways to show the same of a table that is in order. They must imply every check of SelectionTable.
_STARTS_SEGMENT = pl.col("segment").ne_missing(pl.col("segment").shift())
_IS_SURELY_FIT = [
    _IS_NAMED,
    _are_distinct(pl.col("segment").hash(0) ^ pl.col("model_id").hash(1)),
    _are_distinct(pl.col("segment").filter(_STARTS_SEGMENT)),
    pl.col("rank").is_null()
    | (pl.col("rank") == pl.when(_STARTS_SEGMENT).then(0).otherwise(pl.col("rank").shift()) + 1),
    pl.col("rank").is_null() | (pl.col("delta") >= 0),
    _IS_RANKED_OR_FLAGGED,
    _are_distinct(pl.col("segment").filter("selected")),
    pl.col("selected") == pl.col("reason").is_not_null(),
    ~pl.concat_list(_FLOATS.nan_max()).list.contains(math.nan),
]
_IS_FIT_TO_PUBLISH = table_schema("all checks hold", *_IS_SURELY_FIT)


class SelectionTable(_Published, StepTable):  # type: ignore[misc]
    """The selection table, by segment and rank. Nothing that breaks it leaves the stage."""

    class Config:
        strict = False  # the `by` columns are the user's

    @classmethod
    def must_be_validated(cls, frame: pl.DataFrame) -> bool:
        """One check answers for all, and they are run apart only to name the one that fails."""
        return not passes(_IS_FIT_TO_PUBLISH, frame)

    @pa.dataframe_check
    @classmethod
    def one_row_for_each_candidate(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return on_each_row(data, _HAS_ONE_ROW)

    @pa.dataframe_check
    @classmethod
    def no_nan(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return on_each_row(data, _HAS_NO_NAN)

    @pa.dataframe_check
    @classmethod
    def ranks_count_from_one(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return on_each_row(data, _IS_RANKED_IN_TURN)

    @pa.dataframe_check
    @classmethod
    def unranked_is_flagged(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return on_each_row(data, _IS_RANKED_OR_FLAGGED)

    @pa.dataframe_check
    @classmethod
    def one_choice_with_a_reason(cls, data: pa.PolarsData) -> pl.LazyFrame:
        return on_each_row(data, _IS_CHOSEN_ALONE)
