"""A segment's outcome in plain words, for the terminal and the report."""

from collections.abc import Callable
from typing import Any

import polars as pl

from modelrank.stats.families import read_loss
from modelrank.stats.figures import CRITERIA
from modelrank.stats.flags import FLAGS
from modelrank.stats.losses import Loss
from modelrank.stats.policies import REASONS

Row = dict[str, Any]


def figure(value: float | None) -> str:
    """A few digits, with small differences kept and float noise shown as 0."""
    if value is None:
        return "-"
    if 1e-12 < abs(value) < 1e-4 or abs(value) >= 1e9:
        return f"{value:.1e}"
    return f"{value:z.{4 if abs(value) < 10 else 2}f}"


def known_loss(loss: str) -> Loss | None:
    """A run of a later version may have a loss that this one lacks."""
    try:
        return read_loss(loss)
    except ValueError:
        return None


def loss_title(loss: str) -> str:
    known = known_loss(loss)
    return loss if known is None else known.title


def title_of(criterion: str, loss: str) -> str:
    if criterion not in CRITERIA:
        return criterion  # of a later version
    return CRITERIA[criterion].title.format(loss=loss_title(loss))


def criterion_titles(table: pl.DataFrame) -> list[str]:
    """Each segment has its own criterion and loss."""
    pairs = table.select("ranked_by", "loss").unique(maintain_order=True).iter_rows()
    return list(dict.fromkeys(title_of(criterion, loss) for criterion, loss in pairs))


def score(table: pl.DataFrame) -> pl.Expr:
    """Each candidate's value of its segment's criterion."""
    return pl.coalesce(pl.when(ranked_by=name).then(name) for name in table["ranked_by"].unique())


_IS_SQUARED = pl.col("loss") == "squared"
_IS_LEAST_SQUARES = _IS_SQUARED & pl.col("family").fill_null("gaussian").eq("gaussian").all().over("segment")
# The shares explained, the most telling first. Each is null where the segment's loss gives it no meaning.
FIT_FIGURES = {
    "holdout_r2": pl.when(_IS_SQUARED).then("holdout_r2"),
    "holdout_d2": pl.when(~_IS_SQUARED).then("holdout_d2"),
    "pred_r2": pl.when(_IS_LEAST_SQUARES).then("pred_r2"),
    "r2": pl.when(_IS_LEAST_SQUARES).then("r2"),
    "d2": pl.when(~_IS_SQUARED).then("d2"),
}


def fit_figures(table: pl.DataFrame) -> list[str]:
    """Those that the table has."""
    return [column.name for column in table.select(**FIT_FIGURES) if column.count()]


def outcomes(table: pl.DataFrame) -> pl.DataFrame:
    """For each segment that has one, the selected candidate's row with all that is said about it."""
    selected = pl.col("selected")
    rank = pl.col("rank")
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
    winners = table.with_columns(score=score(table)).filter(selected)
    return winners.join(of_segments, on="segment", maintain_order="left").with_columns(
        margin=pl.col("margin") - pl.col("delta")
    )


def verdict(winner: Row, name: Callable[[str], str] = str) -> list[str]:
    """Who is chosen, on what and by how much, and how sure that is. `winner` is a row of `outcomes`."""
    if winner["n_compared"] < 2:
        return [_on_the_choice(winner, name)]
    return [_on_the_choice(winner, name), _on_prediction(winner, name)]


def _on_the_choice(winner: Row, name: Callable[[str], str]) -> str:
    chosen = name(winner["model_id"])
    basis = f"{title_of(winner['ranked_by'], winner['loss'])} ({figure(winner['score'])})"
    if winner["rank"] != 1:
        top = winner["top_eligible" if winner["reason"] == "best_contender" else "top"]
        reason = REASONS.get(winner["reason"], f"its reason is {winner['reason']}")  # of a later version
        why = reason.format(top=name(top)) if top else "it is pinned"
        return f"{chosen} is selected on {basis}: {why}."
    if winner["runner_up"] is None:
        sentence = f"{chosen} wins on {basis}, as the only ranked candidate."
    else:
        lead = "tied with" if "tied" in winner["flags"] else f"{figure(winner['margin'])} ahead of"
        sentence = f"{chosen} wins on {basis}, {lead} {name(winner['runner_up'])}."
    return f"{sentence} It is pinned." if winner["reason"] == "pinned" else sentence


def _on_prediction(winner: Row, name: Callable[[str], str]) -> str:
    n_others = winner["n_compared"] - 1
    n_close = winner["n_contenders"] - 1
    is_close = "cannot be told from it"
    if winner["n_negligible"]:
        is_close += ", or only by a negligible amount"
    if n_close == 0 or n_others == 1:
        which = "the other" if n_others == 1 else "every other"
        candidate = "tested candidate" if winner["n_untested"] else "candidate"
        rest = f"{which} {candidate} {'is clearly worse' if n_close == 0 else is_close}"
    else:
        rest = f"{n_close:,} of the other {n_others:,} {is_close}"
    rows = "hold-out" if winner["on_test_rows"] else "leave-one-out"
    loss = "error" if winner["loss"] == "squared" else loss_title(winner["loss"])
    return f"{name(winner['best_predictor'])} has the lowest {rows} {loss}; {rest}."


# What makes a choice doubtful: when, and in which words.
DOUBTS = {
    "ruled out: another candidate predicts clearly better": pl.col("contender").eq_missing(False),
    **{flag.doubt: pl.col("flags").list.contains(name) for name, flag in FLAGS.items() if flag.doubt},
}


def doubts() -> pl.Expr:
    return pl.concat_list(pl.when(holds).then(pl.lit(words)) for words, holds in DOUBTS.items()).list.drop_nulls()
