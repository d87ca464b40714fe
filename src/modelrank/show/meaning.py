"""Says what the table was taken to mean, so that a misreading shows."""

from collections.abc import Iterator

import polars as pl

from modelrank.core.roles import TIME_ROLES
from modelrank.core.text import plural
from modelrank.show.passages import Line
from modelrank.show.shown import loss_title
from modelrank.show.wording import Row

_MOST_SHOWN = 3


def meanings(yardsticks: pl.DataFrame) -> Iterator[Line]:
    """A line for each of the commonest yardsticks."""
    alike = yardsticks.group_by("judged_on", "loss", "quantiles", *TIME_ROLES, maintain_order=True).agg(
        n_segments=pl.len(), least_width=pl.min("window_width"), most_width=pl.max("window_width")
    )
    alike = alike.drop_nulls("judged_on").sort("n_segments", descending=True, maintain_order=True)
    for yardstick in alike.head(_MOST_SHOWN).iter_rows(named=True):
        where = f" in {plural(yardstick['n_segments'], 'segment')}" if alike.height > 1 else ""
        basis = f"Judged{where} on {yardstick['judged_on']} rows, with {loss_title(yardstick['loss'])} as the loss."
        if yardstick["quantiles"]:
            basis += f" The quantiles are {yardstick['quantiles'].replace(' ', ', ')}."
        yield Line(basis + _as_a_backtest(yardstick), "dim")
    if alike.height > _MOST_SHOWN:
        yield Line("Other segments are judged in other ways: see yardsticks.", "dim")


def _as_a_backtest(yardstick: Row) -> str:
    least = yardstick["least_width"]
    most = yardstick["most_width"]
    if most is None:
        return ""
    times = " and ".join(f"{role} {yardstick[role]!r}" for role in ("origin", "date", "horizon") if yardstick[role])
    if most == 1:
        return f" A backtest with {times}, whose windows do not overlap."
    width = most if least == most else f"up to {most}"
    return f" A backtest with {times}, in which {width} windows in a row overlap."
