"""Makes each rule of the contract a named Pandera check, and words its failure cases as violations."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from modelrank.core.tables import StepTable, Violations
from modelrank.core.validation import failure_cases, pa, passes, row_schema, table_schema


@dataclass(frozen=True, eq=False)
class Breach:
    """One way to break a rule."""

    rule: str
    broken: pl.Expr
    """True for an offending row of the table, from that row alone. A null counts as true."""
    problem: pl.Expr | str
    remedy: pl.Expr | str
    n_rows: pl.Expr | None = None
    examples: str | None = None
    """The column with the ids of some offending rows."""


@dataclass(frozen=True)
class Rulebook:
    """Rules on a table with `segment` and `model_id`. They see its declared columns, and no others."""

    table: type[StepTable]
    breaches: Sequence[Breach]
    may_offend: pl.Expr | None = None
    """True on at least the offending rows, and quicker to work out than the rules."""

    @cached_property
    def schema(self) -> pa.DataFrameSchema:
        rules = dict.fromkeys(breach.rule for breach in self.breaches)
        return row_schema({rule: ~pl.any_horizontal(each.broken for each in self._ways(rule)) for rule in rules})

    @cached_property
    def screen(self) -> pa.DataFrameSchema:
        """All rules as one check, since nearly every table keeps them."""
        offends = pl.any_horizontal(breach.broken for breach in self.breaches)
        return table_schema("no rule is broken", ~(offends if self.may_offend is None else self.may_offend))

    def violations(self, frame: pl.DataFrame, examples: Callable[[], pl.DataFrame] | None = None) -> pl.DataFrame:
        """`examples` gives further columns for the wording, by `group`."""
        if frame.is_empty():
            return no_violations()
        narrowed = self.table.narrowed(frame)
        if passes(self.screen, narrowed):
            return no_violations()
        found = [no_violations()]
        more = examples() if examples else None
        for rule, cases in failure_cases(self.schema, narrowed).items():
            described = cases if more is None else cases.join(more, on="group", how="left")
            for breach in self._ways(rule):
                found.append(_worded(breach, described.filter(breach.broken.fill_null(True))))
        return pl.concat(found)

    def _ways(self, rule: str) -> list[Breach]:
        return [breach for breach in self.breaches if breach.rule == rule]


def no_violations() -> pl.DataFrame:
    return Violations.without_rows()


def _worded(breach: Breach, offenders: pl.DataFrame) -> pl.DataFrame:
    if offenders.is_empty():
        return no_violations()
    words = {"rule": breach.rule, "problem": breach.problem, "remedy": breach.remedy}
    return Violations.narrowed(
        offenders.with_columns(
            **{name: pl.lit(text) if isinstance(text, str) else text for name, text in words.items()},
            n_rows=breach.n_rows,
            examples=pl.col(breach.examples).fill_null([]) if breach.examples else pl.lit([]),
        )
    )
