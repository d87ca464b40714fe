"""Merges violations into the table that users get, and words the refusal."""

import polars as pl

from modelrank.core.errors import ContractError
from modelrank.core.labels import CANDIDATE
from modelrank.core.tables import DataFrame, Violations
from modelrank.core.text import unmistakable

_SHOWN = 8
_NAMES_SHOWN = 6


def violation_table(found: DataFrame[Violations]) -> pl.DataFrame:
    """One row for each candidate and rule."""
    message = pl.format("{}. {}", "problem", "remedy")
    return (
        found.sort("problem")
        .group_by(*CANDIDATE, "rule")
        .agg(
            n_rows=pl.when(pl.col("n_rows").count() > 0).then(pl.col("n_rows").sum()),
            examples=pl.col("examples").explode(empty_as_null=False).drop_nulls().unique(maintain_order=True).head(5),
            message=message.head(5).str.join(" "),
        )
        .sort(*CANDIDATE, "rule")
    )


def refusal(found: DataFrame[Violations], n_candidates: int) -> ContractError:
    n_offenders = found.drop_nulls("model_id").n_unique(CANDIDATE)
    lines = [f"{n_offenders:,} of {n_candidates:,} candidates cannot be ranked" if n_offenders else "Cannot rank"]
    alike = (
        found.sort(*CANDIDATE, "rule", "problem")
        .group_by("segment", "rule", "problem", "remedy", "examples", maintain_order=True)
        .agg(pl.col("model_id").drop_nulls())
    )
    # Each rule gets its turn before any gets a second, so that a rare one is not crowded out.
    shown = alike.sort(pl.int_range(pl.len()).over("remedy"), maintain_order=True).head(_SHOWN)
    for (remedy,), cases in shown.group_by("remedy", maintain_order=True):
        for segment, rule, problem, _, examples, models in cases.iter_rows():
            names = ", ".join(unmistakable(name) for name in models[:_NAMES_SHOWN])
            names += f" and {len(models) - _NAMES_SHOWN:,} more" if len(models) > _NAMES_SHOWN else ""
            who = " in ".join(filter(None, (names, segment)))
            rows = f" (row_id {', '.join(map(unmistakable, examples))})" if examples else ""
            lines.append(f"  {rule}: {who}{': ' if who else ''}{problem}{rows}")
        lines.append(f"    {remedy}")
    if alike.height > _SHOWN:
        lines.append(f"  and {alike.height - _SHOWN:,} more: see ContractError.violations, or use --violations FILE")
    return ContractError("\n".join(lines), violation_table(found))
