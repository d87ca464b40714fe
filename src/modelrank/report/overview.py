"""What the page says of the run as a whole: what was ranked, what needs attention, and each segment in a line."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from modelrank.core.text import plural
from modelrank.report.record import Record, segment_name
from modelrank.report.wording import Row, criterion_titles, doubts, fit_figures, loss_title, outcomes

CAUSES = {
    "better": "predicts clearly better",
    "worse": "predicts clearly worse",
    "within_noise": "within noise",
    "not_compared": "no test was possible",
    "candidate_gone": "the old choice is gone, excluded or ineligible",
    "new_segment": "new segment",
    "segment_gone": "segment gone",
    "settings_changed": "settings changed",
}
_FIT_TITLES = {
    "holdout_r2": "hold-out R²",
    "pred_r2": "predicted R²",
    "r2": "R²",
    "holdout_d2": "hold-out D²",
    "d2": "D²",
}


@dataclass(frozen=True)
class Concern:
    key: str
    words: str
    segments: list[str]
    is_serious: bool = True


def subject(record: Record) -> dict[str, str]:
    facts = record.run.facts
    table = record.table
    settings: dict[str, Any] = facts.settings
    sizes = table.group_by("segment").agg(pl.max("n", "n_holdout"))
    kinds = {"n": "training", "n_holdout": "test"}
    rows = [f"{sizes[column].sum():,} {kind}" for column, kind in kinds.items() if sizes[column].count()]
    families = table["family"].drop_nulls().str.replace(r"^(negative_binomial)\(.*", "${1}").unique().sort()
    mapped_y = settings.get("columns", {}).get("y") or ["y"]
    files = f"{plural(facts.n_input_files, 'file')}, {facts.input_bytes / 1e6:,.1f} MB"
    return {
        "Response": facts.response or mapped_y[0],
        "Rows": " and ".join(rows) or "none",
        "Candidates": f"{table.height:,} in {plural(sizes.height, 'segment')}",
        "Inputs": files if facts.n_input_files else "tables",
        "Family": ", ".join(families.head(6)) or "none declared",
        "Loss": ", ".join(map(loss_title, table["loss"].unique(maintain_order=True))),
        "Criterion": ", ".join(criterion_titles(table)),
        "Policy": _policy(settings),
    }


def _policy(settings: dict[str, Any]) -> str:
    parts = [settings.get("choose", "best")]
    parts += [f"require {condition}" for condition in settings.get("require", ())]
    if pin := settings.get("pin"):
        parts.append(f"pinned to {pin}" if isinstance(pin, str) else f"{plural(len(pin), 'segment')} pinned")
    return "; ".join(parts)


def comparable_fit(table: pl.DataFrame) -> tuple[str, pl.Expr]:
    """A figure of fit without units, and its title."""
    selected = table.filter("selected")
    is_squared = (table["loss"] == "squared").all()
    shares = [*fit_figures(table), "r2"] if is_squared else ["holdout_d2", "d2"]
    name = max(shares, key=lambda share: selected[share].count())
    if selected[name].count():
        return _FIT_TITLES[name], pl.col(name)
    loss = pl.coalesce("holdout_deviance", "deviance")
    return "loss below the median candidate's", (1 - loss / loss.median().over("segment")).fill_nan(None)


def segment_rows(record: Record) -> list[Row]:
    """One for each segment of the run. Where one has no choice, its row has little but its name."""
    _, fit = comparable_fit(record.table)
    winners = outcomes(record.table.with_columns(fit=fit)).with_columns(doubts=doubts())
    changes = record.changes.filter("is_latest").select("segment", "cause", "previous_model_id")
    violations = record.violations.group_by("segment").agg(n_violations=pl.len())
    segments = record.table.group_by("segment", maintain_order=True).agg(n_candidates=pl.len())
    for more in (winners, changes, violations):
        segments = segments.join(more, on="segment", how="left", maintain_order="left")
    return [{**row, "name": segment_name(row["segment"]), "concerns": _concerns_of(row)} for row in segments.to_dicts()]


def _concerns_of(row: Row) -> list[str]:
    holds = {
        "lost": row["model_id"] is None,
        "changed": row["model_id"] is not None and row["cause"] not in (None, "within_noise", "new_segment"),
        "violations": row["n_violations"],
        "doubtful": row["doubts"],
        "noise": row["cause"] == "within_noise",
        "new": row["cause"] == "new_segment",
        "passed": row["model_id"] is not None and row["rank"] != 1,
    }
    return [key for key, is_so in holds.items() if is_so]


def concerns(record: Record, segments: list[Row]) -> list[Concern]:
    def among(key: str) -> list[str]:
        return [row["segment"] for row in segments if key in row["concerns"]]

    gone = record.changes.filter("is_latest", cause="segment_gone")["segment"].to_list()
    with_violations = f"with violations of the contract, {record.violations.height:,} in all"
    found = [
        Concern("changed", "changed choice, and not by mere noise", among("changed")),
        Concern("gone", "gone since the run before", gone),
        Concern("lost", "without a choice", among("lost")),
        Concern("violations", with_violations, among("violations")),
        Concern("doubtful", "with a doubtful choice", among("doubtful")),
        Concern("noise", "changed choice within noise", among("noise"), is_serious=False),
        Concern("new", "new since the run before", among("new"), is_serious=False),
        Concern("passed", "where the choice is not rank 1", among("passed"), is_serious=False),
    ]
    return [concern for concern in found if concern.segments]
