"""From the verdict to a choice in each segment. No row is read."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import polars as pl

from modelrank.contract.enforce import Verdict
from modelrank.contract.refusal import refusal, violation_table
from modelrank.contract.segments import segment_violations
from modelrank.contract.signs import warn_of_signs
from modelrank.core.labels import UserColumns
from modelrank.core.ordering import abreast, in_order_of
from modelrank.core.settings import Settings
from modelrank.core.tables import Candidates, SelectionTable, Violations, Workings
from modelrank.score.assess import Assessment, assess
from modelrank.score.choice import choose
from modelrank.score.deciding_rows import warn_of_deciding_rows
from modelrank.score.leaders import leaders_of, still_fitting, with_diagnostics
from modelrank.score.nested import nested_tests
from modelrank.score.totals import total_misses
from modelrank.selection import Selection
from modelrank.stats.arithmetic import SEGMENT_INDEX
from modelrank.stats.policies import POLICIES


@dataclass(frozen=True)
class Findings:
    """All that the rows had to say. A job that is overtaken chooses again from this."""

    assessment: Assessment
    violations: pl.DataFrame
    user_columns: UserColumns
    settings: Settings


def findings_of(verdict: Verdict, user_columns: UserColumns, settings: Settings) -> Findings:
    warn_of_signs(verdict.flagged, settings.accept)
    assessment = assess(Candidates.of(verdict.candidates), user_columns, settings)
    return Findings(assessment, verdict.violations, user_columns, settings)


def select(findings: Findings, incumbents: Mapping[str, str]) -> Selection:
    """Chooses in each segment, and raises if the contract does not let the result stand."""
    settings = findings.settings
    assessment = findings.assessment
    choice = choose(assessment, incumbents, settings, findings.user_columns.segments["segment"])
    chosen = abreast(assessment.candidates, choice)
    misses = total_misses(chosen, assessment.sums, assessment.test.blocks)
    tested = abreast(chosen, nested_tests(chosen), misses).with_columns_seq(gini=None)
    # Those that are alike in these stay in the order of their ids.
    workings = Workings.of(in_order_of(tested, [SEGMENT_INDEX, "rank", "n_parameters"]))
    table = SelectionTable.of(workings)
    violations = Violations.of(
        pl.concat([findings.violations, segment_violations(workings, POLICIES[settings.choose])])
    )
    if not table["selected"].any() or (settings.on_violation == "fail" and violations.height):
        raise refusal(violations, table.height)
    warn_of_deciding_rows(workings)
    return Selection(
        table=findings.user_columns.added_to(table),
        violations=violation_table(violations),
        settings=settings,
        workings=workings,
        incumbents=incumbents,
    )


def select_again(earlier: Selection, findings: Findings, incumbents: Mapping[str, str]) -> Selection:
    """No row is read again, so a candidate that becomes a leader has no diagnostics."""
    selection = select(findings, incumbents)
    selection = with_diagnostics(selection, still_fitting(earlier, leaders_of(selection)))
    unchanged = {name: getattr(earlier, name) for name in ("inputs", "horizons", "coverage", "seconds")}
    return replace(selection, **unchanged)
