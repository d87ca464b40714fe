"""A segment's outcome in plain words, for the terminal and the report."""

import math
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


def figure(value: float | None, digits: int = 4) -> str:
    if value is None:
        return "-"
    if value and math.isfinite(value) and not 10**-digits <= abs(value) < 1e9:
        return f"{value:.1e}" if abs(value) > 1e-12 or digits > 4 else f"{value:.0e}"
    return f"{value:.{digits if abs(value) < 10 else min(digits, 2)}f}"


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
    errors = "hold-out" if segment["n_holdout"].count() else "leave-one-out"
    if n_contenders == 1:
        return [sentence, f"By {errors} error, every other candidate is clearly worse than the best predictor."]
    return [
        sentence,
        f"By {errors} error, {n_contenders - 1:,} of the other {plural(n_compared - 1, 'candidate')} "
        "cannot be told from the best predictor.",
    ]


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
