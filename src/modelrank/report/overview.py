"""What the page says of the run as a whole: what was ranked and how, and what came of each segment."""

from typing import Any

import polars as pl

from modelrank.core.roles import TIME_ROLES
from modelrank.core.text import plural
from modelrank.report.misses import worst_first
from modelrank.report.record import Record
from modelrank.show.shown import SHARE_TITLES, criterion_titles, fit_figures, loss_titles, share_title
from modelrank.show.wording import outcomes

_KINDS_OF_ROWS = {"n": "training", "n_holdout": "hold-out", "n_final": "final"}
_UNITS = {"GB": 1e9, "MB": 1e6, "kB": 1e3}


def subject(record: Record) -> dict[str, str]:
    facts = record.run.facts
    table = record.table
    settings: dict[str, Any] = facts.settings
    sizes = table.group_by("segment").agg(pl.max(*_KINDS_OF_ROWS))
    rows = [f"{sizes[column].sum():,} {kind}" for column, kind in _KINDS_OF_ROWS.items() if sizes[column].count()]
    families = table["family"].drop_nulls().str.replace(r"^(negative_binomial)\(.*", "${1}").unique().sort()
    mapped_y = settings.get("columns", {}).get("y") or ["y"]
    files = f"{plural(facts.n_input_files, 'file')}, {_size(facts.input_bytes)}"
    return {
        "Response": facts.response or mapped_y[0],
        "Rows": ", ".join(rows) or "none",
        "Candidates": f"{table.height:,} in {plural(sizes.height, 'segment')}",
        "Inputs": files if facts.n_input_files else "tables",
        **(_times(record) or {"Family": ", ".join(families.head(6)) or "none declared"}),
        "Loss": loss_titles(table),
        "Criterion": criterion_titles(table),
        "Policy": _policy(settings),
    }


def _times(record: Record) -> dict[str, str]:
    if not record.is_backtest or record.yardsticks.is_empty():
        return {}
    yardstick = record.yardsticks.row(0, named=True)
    return {"Backtest": ", ".join(f"{role} “{yardstick[role]}”" for role in TIME_ROLES if yardstick[role])}


def _size(n_bytes: int) -> str:
    for unit, n_in_one in _UNITS.items():
        if n_bytes >= n_in_one:
            return f"{n_bytes / n_in_one:,.1f} {unit}"
    return plural(n_bytes, "byte")


def _policy(settings: dict[str, Any]) -> str:
    parts = [settings.get("choose", "best")]
    if size_by := settings.get("size_by"):
        parts[0] += f" by {size_by}"
    parts += [f"require {condition}" for condition in settings.get("require", ())]
    if pin := settings.get("pin"):
        parts.append(f"pinned to {pin}" if isinstance(pin, str) else f"{plural(len(pin), 'segment')} pinned")
    if baseline := settings.get("baseline"):
        parts.append(f"baseline {baseline}")
    return "; ".join(parts)


def comparable_fit(table: pl.DataFrame) -> tuple[str, pl.Expr]:
    """A figure of fit without units, and its title."""
    selected = table.filter("selected")
    is_squared = (table["loss"] == "squared").all()
    shares = [*fit_figures(table), "r2"] if is_squared else ["holdout_d2", "d2"]
    name = max(shares, key=lambda share: selected[share].count())
    if selected[name].count():
        return SHARE_TITLES[name].replace("D²", share_title(table)), pl.col(name)
    loss = pl.coalesce("holdout_deviance", "deviance")
    return "share of loss below the median candidate's", (1 - loss / loss.median().over("segment")).fill_nan(None)


def segments(record: Record, changes: pl.DataFrame, parts: pl.DataFrame) -> pl.DataFrame:
    """A row of `outcomes` for each segment, with its change, worst miss and growth. One without a choice has little."""
    _, fit = comparable_fit(record.table)
    winners = outcomes(record.table.with_columns(fit=fit)).drop("loss", "ranked_by")
    changed = changes.select("segment", "cause", "previous_model_id", "extra_loss", "p_value", "is_negligible")
    violations = record.violations.group_by("segment").agg(n_violations=pl.len())
    misses = worst_first(parts.filter("is_clear_miss")).unique("segment", keep="first").select("segment", "part", "z")
    found = record.table.group_by("segment", maintain_order=True).agg(
        pl.first("loss", "ranked_by"), n_candidates=pl.len()
    )
    for more in (winners, changed, violations, misses, record.worsening):
        found = found.join(more, on="segment", how="left", maintain_order="left")
    return found
