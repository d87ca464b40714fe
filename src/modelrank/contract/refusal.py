"""Merges violations into the table that users get, and words the refusal."""

from typing import Any

import polars as pl

from modelrank.core.errors import ContractError
from modelrank.core.labels import CANDIDATE
from modelrank.core.published import VIOLATIONS_COLUMNS
from modelrank.core.row_rules import EXAMPLES
from modelrank.core.text import counted, unmistakable

_SHOWN = 8
_NAMES_SHOWN = 6
_SEGMENTS_NAMED = 8


def violation_table(found: pl.DataFrame) -> pl.DataFrame:
    """One row for each candidate and rule."""
    if found.is_empty():
        return pl.DataFrame(schema=VIOLATIONS_COLUMNS)
    message = pl.format("{}. {}", "problem", "remedy")
    return (
        found.sort("problem")
        .group_by(*CANDIDATE, "rule")
        .agg(
            n_rows=pl.when(pl.col("n_rows").count() > 0).then(pl.col("n_rows").sum()),
            examples=pl.col("examples")
            .explode(empty_as_null=False)
            .drop_nulls()
            .unique(maintain_order=True)
            .head(EXAMPLES),
            message=message.head(5).str.join(" "),
        )
        .sort(*CANDIDATE, "rule")
    )


def refusal(found: pl.DataFrame, n_candidates: int) -> ContractError:
    n_offenders = found.drop_nulls("model_id").n_unique(CANDIDATE)
    lines = [f"{n_offenders:,} of {n_candidates:,} candidates cannot be ranked" if n_offenders else "Cannot rank"]
    # What a model shows in many segments alike is said once.
    n_segments = pl.len().over("model_id", "rule", "problem", "examples")
    many = pl.when(n_segments > _SEGMENTS_NAMED).then(counted(n_segments, "segment")).otherwise("segment")
    alike = (
        found.with_columns(segment=many)
        .unique(maintain_order=True)
        .sort(*CANDIDATE, "rule", "problem")
        .group_by("segment", "rule", "problem", "remedy", "examples", maintain_order=True)
        .agg(pl.col("model_id").drop_nulls())
    )
    # Each rule gets its turn before any gets a second, so that a rare one is not crowded out.
    shown = alike.sort(pl.int_range(pl.len()).over("remedy"), maintain_order=True).head(_SHOWN)
    for (remedy,), cases in shown.group_by("remedy", maintain_order=True):
        lines += [f"  {_case_in_words(case)}" for case in cases.iter_rows(named=True)]
        lines.append(f"    {remedy}")
    if alike.height > _SHOWN:
        lines.append(f"  and {alike.height - _SHOWN:,} more: see ContractError.violations, or use --violations FILE")
    return ContractError("\n".join(lines), violation_table(found))


def _case_in_words(case: dict[str, Any]) -> str:
    names = ", ".join(unmistakable(name) for name in case["model_id"][:_NAMES_SHOWN])
    if len(case["model_id"]) > _NAMES_SHOWN:
        names += f" and {len(case['model_id']) - _NAMES_SHOWN:,} more"
    who = " in ".join(filter(None, (names, case["segment"])))
    rows = f" (row_id {', '.join(map(unmistakable, case['examples']))})" if case["examples"] else ""
    return ": ".join(filter(None, (case["rule"], who, case["problem"]))) + rows
