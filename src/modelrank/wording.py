"""A segment's outcome in plain words, for the terminal and the report."""

import unicodedata
from typing import Any

import polars as pl

from modelrank.score.criteria import CRITERIA

Row = dict[str, Any]


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that it cannot steer a terminal or hide itself."""
    if text.isprintable():
        return text
    return "".join(ascii(char)[1:-1] if unicodedata.category(char)[0] == "C" else char for char in text)


def figure(value: float | None) -> str:
    """A few digits, with small differences kept and float noise shown as 0."""
    if value is None:
        return "-"
    if 1e-12 < abs(value) < 1e-4 or abs(value) >= 1e9:
        return f"{value:.1e}"
    return f"{value:z.{4 if abs(value) < 10 else 2}f}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def verdict(segment: pl.DataFrame) -> list[str]:
    """Who won, on what and by how much, and how sure that is. `segment` holds its rows of the table."""
    ranked = segment.drop_nulls("rank")
    if ranked.is_empty():
        return ["No candidate could be ranked."]
    winner, *others = ranked.head(2).to_dicts()
    criterion = CRITERIA[winner["ranked_by"]]
    sentence = f"{winner['model_id']} wins on {criterion.title} ({figure(winner[criterion.name])})"
    if not others:
        sentence += ", as the only ranked candidate."
    elif "tied" in winner["flags"]:
        sentence += f", tied with {others[0]['model_id']}."
    else:
        sentence += f", {figure(others[0]['delta'])} ahead of {others[0]['model_id']}."
    n_compared, n_contenders = segment["contender"].count(), int(segment["contender"].sum())
    if n_compared < 2:
        return [sentence]
    errors, loss = ("hold-out", "holdout_rmse") if segment["n_holdout"].count() else ("leave-one-out", "press")
    best = segment.sort(loss, nulls_last=True, maintain_order=True)["model_id"][0]
    rest = f"{n_contenders - 1:,} of the other {n_compared - 1:,} cannot be told from it"
    if n_contenders == 1 or n_compared == 2:
        subject = "the other candidate" if n_compared == 2 else "every other candidate"
        rest = f"{subject} {'is clearly worse' if n_contenders == 1 else 'cannot be told from it'}"
    return [sentence, f"{best} has the lowest {errors} error; {rest}."]


def warnings(segment: pl.DataFrame) -> list[str]:
    found = []
    for winner in segment.filter("selected").to_dicts():
        if winner["contender"] is False:
            found.append(
                f"{winner['model_id']} is selected, but ruled out: another candidate predicts clearly better. "
                f"Consider ranking by {'holdout_r2' if winner['n_holdout'] else 'pred_r2'}."
            )
        if "overfit" in winner["flags"]:
            found.append(f"{winner['model_id']} is selected, but overfit: it does much worse on unseen rows.")
    return found
