"""A segment's outcome in plain words, for the terminal and the report."""

from collections.abc import Callable
from typing import Any

import polars as pl

from modelrank.stats.families import read_loss
from modelrank.stats.figures import CRITERIA
from modelrank.stats.flags import FLAGS
from modelrank.stats.policies import REASONS

Row = dict[str, Any]


def figure(value: float | None) -> str:
    """A few digits, with small differences kept and float noise shown as 0."""
    if value is None:
        return "-"
    if 1e-12 < abs(value) < 1e-4 or abs(value) >= 1e9:
        return f"{value:.1e}"
    return f"{value:z.{4 if abs(value) < 10 else 2}f}"


def title_of(criterion: str, loss: str) -> str:
    return CRITERIA[criterion].title.format(loss=read_loss(loss).title)


def fit_figures(table: pl.DataFrame) -> list[str]:
    """The shares explained that the table has, in the run's own loss, the most telling first."""
    names = ("holdout_r2", "pred_r2", "r2") if table["loss"][0] == "squared" else ("holdout_d2", "d2")
    is_least_squares = table["family"].fill_null("gaussian").eq("gaussian").all()
    return [name for name in names if table[name].count() and (is_least_squares or name not in ("pred_r2", "r2"))]


def outcomes(table: pl.DataFrame) -> pl.DataFrame:
    """For each segment that has one, the selected candidate's row with all that is said about it."""
    selected, rank = pl.col("selected"), pl.col("rank")
    is_other = ~selected & rank.is_not_null()
    on_test_rows = pl.col("n_holdout").count() > 0
    unseen = pl.when(on_test_rows).then(pl.coalesce("holdout_deviance", "holdout_rmse")).otherwise("loo_deviance")
    is_best = pl.col("contender") & (pl.col("p_worse") == 1).fill_null(False)
    of_segments = table.group_by("segment").agg(
        top=pl.col("model_id").filter(rank == 1).first(),
        top_eligible=pl.col("model_id").filter(~pl.col("flags").list.contains("ineligible")).first(),
        n_untested=pl.col("flags").list.contains("not_compared").sum(),
        runner_up=pl.col("model_id").filter(is_other).first(),
        margin=pl.col("delta").filter(is_other).first(),
        best_predictor=pl.col("model_id").sort_by(~is_best, unseen, rank, nulls_last=True).first(),
        on_test_rows=on_test_rows,
        n_compared=pl.col("contender").count(),
        n_negligible=(pl.col("contender") & (pl.col("p_worse") < 0.05)).sum(),
        n_contenders=pl.col("contender").sum(),
    )
    winners = table.filter(selected)
    return winners.join(of_segments, on="segment", maintain_order="left").with_columns(
        margin=pl.col("margin") - pl.col("delta")
    )


def verdict(winner: Row, name: Callable[[str], str] = str) -> list[str]:
    """Who is chosen, on what and by how much, and how sure that is. `winner` is a row of `outcomes`."""
    chosen, title, score = (
        name(winner["model_id"]),
        title_of(winner["ranked_by"], winner["loss"]),
        figure(winner[winner["ranked_by"]]),
    )
    if winner["rank"] != 1:
        top = winner["top_eligible" if winner["reason"] == "best_contender" else "top"]
        why = REASONS[winner["reason"]].format(top=name(top)) if top else "it is pinned"
        sentence = f"{chosen} is selected on {title} ({score}): {why}."
    elif winner["runner_up"] is None:
        sentence = f"{chosen} wins on {title} ({score}), as the only ranked candidate."
    else:
        lead = "tied with" if "tied" in winner["flags"] else f"{figure(winner['margin'])} ahead of"
        sentence = f"{chosen} wins on {title} ({score}), {lead} {name(winner['runner_up'])}."
    sentence += " It is pinned." * (winner["rank"] == 1 and winner["reason"] == "pinned")
    n_compared, n_contenders = winner["n_compared"], winner["n_contenders"]
    if n_compared < 2:
        return [sentence]
    loss = "error" if winner["loss"] == "squared" else read_loss(winner["loss"]).title
    is_close = "cannot be told from it" + ", or only by a negligible amount" * bool(winner["n_negligible"])
    rest = f"{n_contenders - 1:,} of the other {n_compared - 1:,} {is_close}"
    if n_contenders == 1 or n_compared == 2:
        subject = f"{'the' if n_compared == 2 else 'every'} other {'tested ' * bool(winner['n_untested'])}candidate"
        rest = f"{subject} {'is clearly worse' if n_contenders == 1 else is_close}"
    rows = "hold-out" if winner["on_test_rows"] else "leave-one-out"
    return [sentence, f"{name(winner['best_predictor'])} has the lowest {rows} {loss}; {rest}."]


# What makes a choice doubtful: when, and in which words.
DOUBTS = {
    "ruled out: another candidate predicts clearly better": pl.col("contender").eq_missing(False),
    **{flag.doubt: pl.col("flags").list.contains(name) for name, flag in FLAGS.items() if flag.doubt},
}


def doubts() -> pl.Expr:
    return pl.concat_list(pl.when(holds).then(pl.lit(words)) for words, holds in DOUBTS.items()).list.drop_nulls()
