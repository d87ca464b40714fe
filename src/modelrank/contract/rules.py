"""Runs rules as the check of a Pandera schema, and words what they find as violations."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pandera.polars as pa
import polars as pl
from pandera.errors import SchemaError

from modelrank.core.tables import Table, Violations, validate


@dataclass(frozen=True, eq=False)
class Rule:
    """One way to break a named rule of the contract."""

    name: str
    broken: pl.Expr
    """True for an offending row of the table. A null counts as broken."""
    problem: pl.Expr | str
    remedy: pl.Expr | str
    n_rows: pl.Expr | None = None
    examples: str | None = None
    """The table's column with the ids of some offending rows."""


@dataclass(frozen=True)
class Rulebook:
    """Rules on a table with `segment` and `model_id`. They see its declared columns, and no others."""

    table: type[Table]
    rules: Sequence[Rule]

    @cached_property
    def _schema(self) -> pa.DataFrameSchema:
        return self.table.constraints(*(~rule.broken for rule in self.rules))

    def violations(self, frame: pl.DataFrame) -> pl.DataFrame:
        frame = self.table.narrowed(frame)
        try:
            validate(self._schema, frame)
        except SchemaError:
            offenders = [(rule, frame.filter(rule.broken.fill_null(True))) for rule in self.rules]
            if not (found := [_worded(rule, rows) for rule, rows in offenders if rows.height]):
                raise
            return pl.concat(found)
        return Violations.types().to_frame()


def _worded(rule: Rule, offenders: pl.DataFrame) -> pl.DataFrame:
    words = {"rule": rule.name, "problem": rule.problem, "remedy": rule.remedy}
    return Violations.narrowed(
        offenders.with_columns(
            **{name: pl.lit(text) if isinstance(text, str) else text for name, text in words.items()},
            n_rows=rule.n_rows,
            examples=pl.col(rule.examples).fill_null([]) if rule.examples else pl.lit([]),
        )
    )
