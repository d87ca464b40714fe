"""Runs rules as the check of a Pandera schema, and words what they find as violations."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pandera.polars as pa
import polars as pl
from pandera.errors import SchemaError

from modelrank.model.tables import Table, Violations, always_validating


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
        # Each check costs several queries, so all rules are one check.
        any_broken = pl.any_horizontal(rule.broken.fill_null(True) for rule in self.rules).any()
        every_rule = pa.Check(lambda data: not data.lazyframe.select(any_broken).collect().item(), name="every rule")
        return self.table.constraints(every_rule)

    def violations(self, frame: pl.DataFrame) -> pl.DataFrame:
        frame = self.table.narrowed(frame)
        try:
            with always_validating():
                self._schema.validate(frame)
        except SchemaError:
            found = pl.concat(_worded(rule, frame) for rule in self.rules)
            if found.is_empty():
                raise
            return found
        return pl.DataFrame(schema=Violations.types())


def _worded(rule: Rule, frame: pl.DataFrame) -> pl.DataFrame:
    offenders = frame.filter(rule.broken.fill_null(True))
    if offenders.is_empty():
        return pl.DataFrame(schema=Violations.types())
    words = {"rule": rule.name, "problem": rule.problem, "remedy": rule.remedy}
    return Violations.narrowed(
        offenders.with_columns(
            **{name: pl.lit(text) if isinstance(text, str) else text for name, text in words.items()},
            n_rows=rule.n_rows,
            examples=pl.col(rule.examples).fill_null([]) if rule.examples else pl.lit([]),
        )
    )
