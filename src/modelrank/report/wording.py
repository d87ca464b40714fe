"""A segment's outcome in plain words, for the terminal and the report."""

from typing import Any

import polars as pl

from modelrank.model.figures import CRITERIA

Row = dict[str, Any]


def figure(value: float | None) -> str:
    """A few digits, with small differences kept and float noise shown as 0."""
    if value is None:
        return "-"
    if 1e-12 < abs(value) < 1e-4 or abs(value) >= 1e9:
        return f"{value:.1e}"
    return f"{value:z.{4 if abs(value) < 10 else 2}f}"


def with_runners_up(table: pl.DataFrame) -> pl.DataFrame:
    """Adds each segment's best-ranked candidate that is not selected, and each row's margin over it."""
    others = table.drop_nulls("rank").filter(~pl.col("selected")).unique("segment", keep="first")
    joined = table.join(
        others.select("segment", runner_up="model_id", margin="delta"), "segment", "left", maintain_order="left"
    )
    return joined.with_columns(margin=pl.col("margin") - pl.col("delta"))


def verdict(segment: pl.DataFrame) -> list[str]:
    """Who won, on what and by how much, and how sure that is. `segment` holds its rows of the table."""
    if not segment["selected"].any():
        return ["No candidate could be ranked."]
    winner = with_runners_up(segment).filter("selected").row(0, named=True)
    criterion = CRITERIA[winner["ranked_by"]]
    sentence = f"{winner['model_id']} wins on {criterion.title} ({figure(winner[criterion.name])})"
    if winner["runner_up"] is None:
        sentence += ", as the only ranked candidate."
    elif "tied" in winner["flags"]:
        sentence += f", tied with {winner['runner_up']}."
    else:
        sentence += f", {figure(winner['margin'])} ahead of {winner['runner_up']}."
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
