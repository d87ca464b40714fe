"""The steps that residual tables and summaries share: rank or refuse, and then build the result."""

from collections.abc import Sequence

import polars as pl

from modelrank.contract.candidates import segment_violations
from modelrank.contract.published import COLUMNS, verified
from modelrank.contract.verdict import refusal, violation_table
from modelrank.labels import CANDIDATE, segment_fields
from modelrank.read.storage import File
from modelrank.score.figures import with_figures
from modelrank.score.nested import with_nested_tests
from modelrank.score.ranking import with_ranks
from modelrank.selection import Selection
from modelrank.settings import Settings

_RESERVED = {*COLUMNS, "run_id", "as_of", "runner_up", "margin"}


def ranked_or_refused(
    candidates: pl.DataFrame, found: pl.DataFrame, settings: Settings
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The candidates with figures and ranks, and all violations."""
    marked = marked_if(candidates, found, "excluded")
    ranked = with_ranks(with_figures(marked), settings.criterion)
    found = pl.concat([found, segment_violations(ranked)])
    if not ranked["selected"].any() or (settings.on_violation == "fail" and not found.is_empty()):
        raise refusal(found, candidates.height)
    return with_nested_tests(ranked), found


def marked_if(candidates: pl.DataFrame, others: pl.DataFrame, name: str) -> pl.DataFrame:
    """Adds a column that says whether each candidate is among the others."""
    marks = others.select(CANDIDATE).unique().with_columns(pl.lit(True).alias(name))
    return candidates.join(marks, on=CANDIDATE, how="left").with_columns(pl.col(name).fill_null(False))


def selection_of(
    ranked: pl.DataFrame,
    found: pl.DataFrame,
    segments: pl.DataFrame,
    segment_types: Sequence[pl.DataType],
    settings: Settings,
    inputs: Sequence[File],
) -> Selection:
    table = verified(ranked.select(list(COLUMNS)).cast(pl.Schema(COLUMNS)))
    values = [
        _restored(pl.col(field), dtype).alias(_free_name(name, settings.by))
        for (field, name), dtype in zip(segment_fields(settings.by).items(), segment_types, strict=True)
    ]
    by_columns = table.select("segment").join(segments, on="segment", how="left", maintain_order="left").select(values)
    return Selection(
        table=pl.DataFrame([table["segment"], *by_columns, *table.drop("segment")]),
        violations=violation_table(found),
        settings=settings,
        inputs=inputs,
        workings=ranked,
    )


def _free_name(name: str, by: Sequence[str]) -> str:
    """SQL ignores letter case, so `Rank` clashes with `rank`."""
    taken = _RESERVED | {other.lower() for other in by if other != name}
    while name.lower() in taken:
        name = f"by_{name}"
    return name


def _restored(text: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """A segment's value in the type that its column had, where that is a number, a date or a truth value."""
    if dtype == pl.Boolean:
        return text.replace_strict({"true": True, "false": False}, default=None)
    if dtype == pl.Date:
        return text.str.to_date("%Y-%m-%d", strict=False)
    return text.cast(dtype, strict=False) if dtype.is_numeric() else text
