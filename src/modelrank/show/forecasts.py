"""What a forecaster asks first of a backtest: who does best overall, by how much, and whether the quantiles hold."""

from collections.abc import Callable, Iterator

import polars as pl

from modelrank.core.labels import CANDIDATE
from modelrank.show.shown import FORECAST_FIGURES, FORECAST_TITLES, in_a_row, loss_titles, lower_or_higher, percent
from modelrank.show.wording import Row
from modelrank.stats.arithmetic import ordered_sum

_IN_THE_LEAD = ("wape", "mase", "bias")


def on_the_backtest(
    overall: pl.DataFrame, table: pl.DataFrame, baseline: str | None, name: Callable[[str], str] = str
) -> Iterator[str]:
    """`overall` has the least loss first, and `table` is the selection."""
    leading = overall.filter(pl.col("n_segments") > 0).head(2).to_dicts()
    if not leading:
        return
    best, *others = leading
    n_segments = table.drop_nulls("rank")["segment"].n_unique()
    over_all = f" over the {n_segments:,} segments" if n_segments > 1 else ""
    on_average = ", as a geometric mean, in which each segment counts alike" if n_segments > 1 else ""
    leader = name(best["model_id"])
    if not others:
        yield f"{leader} is the only ranked model."
    elif others[0]["loss_ratio"] is None:
        verb = "is chosen most often" if best["loss_ratio"] is None else "does best"
        yield f"{leader} {verb}{over_all}, ahead of {name(others[0]['model_id'])}."
    else:
        lead = lower_or_higher(1 - best["loss_ratio"] / others[0]["loss_ratio"])
        rival = name(others[0]["model_id"])
        yield f"{leader} does best{over_all}: its {loss_titles(table)} is {lead} that of {rival}, the next{on_average}."
    # Those of a model that lacks some series may be lower for that alone.
    alike = [other for other in others if other["n_segments"] == best["n_segments"] == n_segments]
    if figures := [_compared(figure, best, alike) for figure in _IN_THE_LEAD if best[figure] is not None]:
        yield f"It has {in_a_row(figures)}."
    if baseline not in (None, best["model_id"]) and best["skill"] is not None:
        skill = f"Its skill, the share of {name(str(baseline))}'s {loss_titles(table)} that it removes, is"
        median = median_skills(table).get(best["model_id"])
        by_segment = f" as a geometric mean, and {percent(median)} in the median segment" if n_segments > 1 else ""
        yield f"{skill} {percent(best['skill'])}{by_segment}."


def _compared(figure: str, best: Row, others: list[Row]) -> str:
    spell = FORECAST_FIGURES[figure]
    against = [f" against {spell(other[figure])}" for other in others if other[figure] is not None]
    return f"a {FORECAST_TITLES[figure]} of {spell(best[figure])}{''.join(against)}"


def median_skills(table: pl.DataFrame) -> dict[str, float | None]:
    return dict(table.drop_nulls("rank").group_by("model_id").agg(pl.median("skill")).iter_rows())


def coverage_of_choices(coverage: pl.DataFrame, table: pl.DataFrame) -> pl.DataFrame:
    """For each `quantile`, the mean `coverage` over the segments."""
    of_choices = coverage.join(table.filter("selected"), on=CANDIDATE, how="semi", maintain_order="left")
    return of_choices.group_by("quantile").agg(ordered_sum(pl.col("coverage")) / pl.len()).sort("quantile")


def on_coverage(coverage: pl.DataFrame, table: pl.DataFrame) -> str | None:
    levels = coverage_of_choices(coverage, table)
    if levels.is_empty():
        return None
    whose = "choices'" if table["selected"].sum() > 1 else "choice's"
    due = in_a_row([f"{100 * level:g}%" for level in levels["quantile"]])
    found = in_a_row([percent(share) for share in levels["coverage"]])
    noun = "quantiles" if levels.height > 1 else "quantile"
    return f"The {whose} {due} {noun} had {found} of the actuals at or below {'them' if levels.height > 1 else 'it'}."
