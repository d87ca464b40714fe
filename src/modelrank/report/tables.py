"""The page's tables on the run as a whole, as text. A column with nothing in it is left out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import polars as pl

from modelrank.core.text import plural
from modelrank.report.changes import CAUSES, cause_of
from modelrank.report.overview import comparable_fit
from modelrank.report.record import Record
from modelrank.show.forecasts import median_skills
from modelrank.show.shown import (
    FORECAST_FIGURES,
    FORECAST_TITLES,
    NOTHING,
    count,
    criterion_titles,
    figure,
    loss_titles,
    margin,
    p_value,
    percent,
    share_title,
    signed_percent,
)
from modelrank.show.wording import Row, doubts_of

_MOST_SEGMENTS = 10_000
_MOST_LINES = 2_000


@dataclass(frozen=True)
class Column:
    title: str
    cells: Sequence[str | None]
    kind: Literal["text", "segment", "number", "long", "fingerprint"] = "text"


@dataclass(frozen=True)
class Listing:
    columns: list[Column]
    n_rows: int
    """Those that are left out too."""
    concerns: Sequence[str] = ()
    """For each line, their keys."""

    @property
    def lines(self) -> list[tuple[str | None, ...]]:
        return list(zip(*(column.cells for column in self.columns), strict=True))


def filled(columns: Sequence[Column]) -> list[Column]:
    return [column for column in columns if column.kind == "segment" or set(column.cells) - {NOTHING, "", None}]


def numbers(title: str, values: pl.Series, as_text: Callable[[Any], str] = figure) -> Column:
    return Column(title, [as_text(value) for value in values], "number")


def margins(title: str, rows: pl.DataFrame, name: str) -> Column:
    return Column(title, [margin(value, is_loss) for value, is_loss in rows[name, "is_loss"].iter_rows()], "number")


def forecast_figures(rows: pl.DataFrame, prefix: str = "holdout_", but: str = "") -> list[Column]:
    """What a backtest has in place of R² and Gini."""
    figures = {name: spell for name, spell in FORECAST_FIGURES.items() if prefix + name != but}
    return [numbers(FORECAST_TITLES[name], rows[prefix + name], spell) for name, spell in figures.items()]


def overall(record: Record) -> Listing:
    rows = record.overall.head(_MOST_LINES)
    medians = median_skills(record.table)
    columns = [
        Column("model", rows["model_id"].to_list()),
        numbers("loss ratio", rows["loss_ratio"]),
        *(forecast_figures(rows, "") if record.is_backtest else ()),
        numbers("skill", rows["skill"], percent),
        Column("median skill", [percent(medians.get(model)) for model in rows["model_id"]], "number"),
        numbers("selected in", rows["n_selected"], count),
        numbers("ranked in", rows["n_segments"], count),
        numbers("mean rank", rows["mean_rank"], lambda rank: NOTHING if rank is None else f"{rank:.2f}"),
        numbers("summed AIC", rows["aic"]),
    ]
    return Listing(filled(columns), record.overall.height)


def segments(record: Record, in_order: pl.DataFrame) -> Listing:
    rows = in_order.head(_MOST_SEGMENTS)
    reasons = rows["reason"].str.replace_all("_", " ")
    fit, _ = comparable_fit(record.table)
    noted = rows.select("cause", "p_value", "is_negligible", "is_worse", "n_violations", "doubts", "loss", "part")
    columns = [
        Column("segment", rows["segment"].to_list(), "segment"),
        Column("choice", rows["model_id"].fill_null("none").to_list()),
        Column("reason", reasons.to_list()),
        numbers("training rows", rows["n"], count),
        numbers("hold-out rows", rows["n_holdout"], count),
        *(forecast_figures(rows) if record.is_backtest else (numbers(fit, rows["fit"]), numbers("Gini", rows["gini"]))),
        numbers("skill", rows["skill"], percent),
        Column("runner-up", rows["runner_up"].to_list()),
        margins(f"ahead of it ({criterion_titles(record.table)})", rows, "margin"),
        *([] if record.is_backtest else [numbers(f"final test ({share_title(record.table)})", rows["final_d2"])]),
        numbers("final skill", rows["final_skill"], percent),
        Column("notes", [_notes(row) for row in noted.iter_rows(named=True)]),
    ]
    return Listing(filled(columns), in_order.height, rows["concerns"].to_list())


def _notes(row: Row) -> str:
    notes = ["clearly worse than in earlier runs"] if row["is_worse"] else []
    if row["cause"] == "new_segment":
        notes.append(CAUSES[row["cause"]])
    elif row["cause"]:
        notes.append(f"changed: {cause_of(row)}")
    if row["n_violations"]:
        notes.append(plural(row["n_violations"], "violation"))
    notes += [doubt.partition(":")[0] for doubt in doubts_of(row)]
    if row["part"]:
        notes.append(f"misses in {row['part']}")
    return "; ".join(notes)


def changes(record: Record, latest: pl.DataFrame) -> Listing:
    rows = latest.head(_MOST_LINES)
    columns = [
        Column("segment", rows["segment"].to_list(), "segment"),
        Column("from", rows["previous_model_id"].fill_null("none").to_list()),
        Column("to", rows["model_id"].fill_null("none").to_list()),
        Column("cause", [cause_of(change) for change in rows.iter_rows(named=True)]),
        margins(f"ahead of the old choice ({criterion_titles(record.table)})", rows, "margin"),
        numbers(f"{loss_titles(record.table)} against the old choice", rows["extra_loss"], signed_percent),
        numbers("p", rows["p_value"], _p),
    ]
    return Listing(filled(columns), latest.height)


def _p(value: float | None) -> str:
    return NOTHING if value is None else p_value(value).removeprefix("p ").removeprefix("= ")


def earlier_changes(record: Record) -> Listing:
    counts = record.changes.filter(is_latest=False).group_by("as_of", "run_id", "cause", maintain_order=True).len()
    said = pl.format("{}: {}", pl.col("cause").replace(CAUSES), "len")
    runs = counts.group_by("as_of", "run_id", maintain_order=True).agg(changes=said.str.join("; "))
    columns = [
        Column("run", runs["run_id"].to_list()),
        Column("as of", runs["as_of"].dt.strftime("%Y-%m-%d").to_list()),
        Column("changes", runs["changes"].to_list()),
    ]
    return Listing(columns, runs.height)


def violations(record: Record) -> Listing:
    rows = record.violations.head(_MOST_LINES)
    examples = pl.when(pl.col("examples").list.len() > 0).then(" Rows: " + pl.col("examples").list.join(", ") + ".")
    messages = rows.select(pl.concat_str("message", examples, ignore_nulls=True)).to_series()
    columns = [
        Column("segment", rows["segment"].to_list(), "segment"),
        Column("model", rows["model_id"].to_list()),
        Column("rule", rows["rule"].to_list()),
        Column("what is wrong", messages.to_list(), "long"),
    ]
    return Listing(filled(columns), record.violations.height)


def inputs(described: Sequence[Row]) -> Listing:
    rows = described[:_MOST_LINES]
    columns = [
        Column("input", [row["path"] for row in rows]),
        Column("bytes", [count(row["size"]) for row in rows], "number"),
        Column("modified, or snapshot", [row.get("snapshot") or (row["modified"] or "")[:19] for row in rows]),
        Column("fingerprint", [row.get("fingerprint") or "not recorded" for row in rows], "fingerprint"),
    ]
    return Listing(filled(columns), len(described))
