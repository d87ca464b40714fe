"""Runs rules as the checks of a Pandera schema, and words what they find as violations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import pandera.polars as pa
import polars as pl
from pandera.config import ValidationDepth, config_context
from pandera.errors import SchemaErrors

VIOLATIONS = pl.Schema(
    {
        **dict.fromkeys(("segment", "model_id", "rule"), pl.String()),
        "n_rows": pl.Int64(),
        "examples": pl.List(pl.String()),
        **dict.fromkeys(("problem", "remedy"), pl.String()),
    }
)


def failures(schema: pa.DataFrameSchema, frame: pl.DataFrame) -> pl.DataFrame | None:
    """Pandera's failure cases. Its environment variables cannot switch this off."""
    with config_context(
        validation_enabled=True, validation_depth=ValidationDepth.SCHEMA_AND_DATA, use_narwhals_backend=False
    ):
        try:
            schema.validate(frame, lazy=True)
        except SchemaErrors as errors:
            cases: pl.DataFrame = errors.failure_cases
            return cases
    return None


@dataclass(frozen=True, eq=False)
class Rule:
    """One way to break a named rule of the contract."""

    name: str
    broken: pl.Expr
    """True for an offending row of the frame. A null counts as broken."""
    problem: pl.Expr | str
    remedy: str
    n_rows: pl.Expr | None = None
    examples: str | None = None
    """The frame's column with the keys of some offending rows."""


class Rulebook:
    """A schema over a frame with `segment` and `model_id`, whose checks are rules."""

    def __init__(self, name: str, columns: Mapping[str, type[pl.DataType]], rules: Sequence[Rule]) -> None:
        self._rules = rules
        typed = {column: pa.Column(dtype, nullable=True) for column, dtype in columns.items()}
        # Each check costs several queries, so all rules are first checked as one.
        every_rule = pa.Check(partial(_all_hold, rules), name="every rule", ignore_na=False)
        self._whole = pa.DataFrameSchema(typed, checks=[every_rule], name=name)
        # As checks of one narrow column, the rules report the offenders' positions and copy nothing else.
        checks = [pa.Check(partial(_holds, rule), name=rule.name, ignore_na=False) for rule in rules]
        self._by_rule = pa.DataFrameSchema({**typed, "position": pa.Column(pl.UInt32, checks)}, name=name)

    def violations(self, frame: pl.DataFrame) -> pl.DataFrame:
        is_broken = failures(self._whole, frame) is not None
        cases = failures(self._by_rule, frame.with_row_index("position")) if is_broken else None
        if cases is None:
            return VIOLATIONS.to_frame()
        if cases["index"].has_nulls():
            raise RuntimeError(f"The schema {self._whole.name!r} could not be checked: {cases.row(0)}")
        found = []
        for (number,), offenders in sorted(cases.partition_by("check_number", as_dict=True).items()):
            rule = self._rules[number]
            worded = frame[offenders["index"]].select(
                "segment",
                "model_id",
                rule=pl.lit(rule.name),
                n_rows=pl.lit(None) if rule.n_rows is None else rule.n_rows,
                examples=pl.col(rule.examples).fill_null([]) if rule.examples else pl.lit([]),
                problem=pl.lit(rule.problem) if isinstance(rule.problem, str) else rule.problem,
                remedy=pl.lit(rule.remedy),
            )
            found.append(worded.cast(VIOLATIONS))
        return pl.concat(found)


def _all_hold(rules: Sequence[Rule], data: pa.PolarsData) -> bool:
    broken = data.lazyframe.select(pl.any_horizontal(rule.broken.fill_null(True) for rule in rules).any())
    return not broken.collect().item()


def _holds(rule: Rule, data: pa.PolarsData) -> pl.LazyFrame:
    return data.lazyframe.select(~rule.broken.fill_null(True))


def counted(count: pl.Expr, noun: str | pl.Expr) -> pl.Expr:
    """`1 row`, `5 rows`."""
    word = pl.lit(noun) if isinstance(noun, str) else noun
    return pl.format("{} {}{}", count.cast(pl.Int64), word, pl.when(count == 1).then(pl.lit("")).otherwise(pl.lit("s")))
