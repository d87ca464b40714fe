"""A segment's outcome in plain words, for the terminal and the report."""

from collections.abc import Callable
from typing import Any

import polars as pl

from modelrank.core.text import plural
from modelrank.show.shown import figure, lead_over, loss_title, percent, title_of
from modelrank.stats.bias import LEAST_MISS
from modelrank.stats.flags import FLAGS
from modelrank.stats.policies import REASONS

Row = dict[str, Any]

_NO_DIFFERENCE = 1e-6
_BIASED = f"biased in total: its predictions miss the sum of y by over {LEAST_MISS:.0%}, and by more than chance allows"
_BIASED_ON_FINAL = "biased in total on the final rows: its predictions clearly miss their sum of y"
_BEHIND_THE_MEAN = "worse than the mean on the final rows: their average, had it been known, would predict them better"
_BEHIND_THE_BASELINE = "worse than the baseline on the final rows: it has the higher {loss} there"
# The figure that shows a doubt's size.
_SIZES = {
    _BIASED: "actual_to_expected",
    _BIASED_ON_FINAL: "final_actual_to_expected",
    _BEHIND_THE_BASELINE: "final_skill",
}
# What makes a choice doubtful: in which words, with a place for the {loss}, and when.
DOUBTS = {
    "ruled out: another candidate has a clearly lower {loss} on unseen rows": pl.col("contender").eq_missing(False),
    **{flag.doubt: pl.col("flags").list.contains(name) for name, flag in FLAGS.items() if flag.doubt},
    _BIASED: pl.col("is_biased"),
    _BIASED_ON_FINAL: pl.col("is_biased_on_final"),
    _BEHIND_THE_MEAN: (pl.col("final_d2") < -_NO_DIFFERENCE) & ~pl.col("is_backtest"),
    _BEHIND_THE_BASELINE: pl.col("final_skill") < -_NO_DIFFERENCE,
}


def outcomes(table: pl.DataFrame) -> pl.DataFrame:
    """For each segment that has one, the selected candidate's row with all that is said about it.

    The table comes from `as_shown`.
    """
    rank = pl.col("rank")
    is_other = ~pl.col("selected") & rank.is_not_null()
    on_holdout = pl.coalesce("holdout_deviance", "holdout_rmse")
    unseen = pl.when("compares_holdout").then(on_holdout).otherwise("loo_deviance")
    is_best = pl.col("contender") & (pl.col("p_worse") == 1).fill_null(False)
    of_segments = table.group_by("segment").agg(
        top=pl.col("model_id").filter(rank == 1).first(),
        top_eligible=pl.col("model_id").filter(~pl.col("flags").list.contains("ineligible")).first(),
        n_untested=pl.col("flags").list.contains("not_compared").sum(),
        runner_up=pl.col("model_id").filter(is_other).first(),
        runner_up_measure=pl.col("measure").filter(is_other).first(),
        runner_up_delta=pl.col("delta").filter(is_other).first(),
        best_predictor=pl.col("model_id").sort_by(~is_best, unseen, rank, nulls_last=True).first(),
        n_compared=pl.col("contender").count(),
        n_contenders=pl.col("contender").sum(),
    )
    winners = table.filter("selected").join(of_segments, on="segment", maintain_order="left")
    return winners.with_columns(
        margin=lead_over(pl.col("runner_up_measure"), pl.col("runner_up_delta")),
        doubts=pl.concat_list(pl.when(holds).then(pl.lit(words)) for words, holds in DOUBTS.items()).list.drop_nulls(),
    )


def on_the_choice(winner: Row, name: Callable[[str], str] = str) -> str:
    """Who is chosen, on what and by how much. `winner` is a row of `outcomes`."""
    chosen = name(winner["model_id"])
    basis = f"{title_of(winner['ranked_by'], winner['loss'])} ({figure(winner['score'], winner['is_loss'])})"
    if winner["rank"] != 1:
        top = winner["top_eligible" if winner["reason"] == "best_contender" else "top"]
        reason = REASONS.get(winner["reason"], f"its reason is {winner['reason']}")  # of a later version
        why = reason.format(top=name(top)) if top else "it is pinned"
        return f"{chosen} is selected on {basis}: {why}."
    if winner["runner_up"] is None:
        sentence = f"{chosen} wins on {basis}, as the only ranked candidate."
    else:
        sentence = f"{chosen} wins on {basis}, {_lead(winner)} {name(winner['runner_up'])}."
    return f"{sentence} It is pinned." if winner["reason"] == "pinned" else sentence


def _lead(winner: Row) -> str:
    if "tied" in winner["flags"]:
        return "tied with"
    if winner["is_loss"]:
        return f"{percent(winner['margin'])} lower than"
    return f"{figure(winner['margin'])} ahead of"


def unseen_loss_title(row: Row) -> str:
    return f"{'hold-out' if row['compares_holdout'] else 'leave-one-out'} {loss_title(row['loss'])}"


def on_prediction(winner: Row, name: Callable[[str], str] = str) -> str | None:
    """Who predicts best, and how sure that is."""
    n_others = winner["n_compared"] - 1
    n_close = winner["n_contenders"] - 1
    if n_others < 1:
        return None
    candidate = "tested candidate" if winner["n_untested"] else "candidate"
    if n_others == 1:
        rest = f"the other {candidate} is {'not clearly' if n_close else 'clearly'} worse"
    elif n_close == 0:
        rest = f"every other {candidate} is clearly worse"
    else:
        rest = f"{n_close:,} of the other {n_others:,} {'is' if n_close == 1 else 'are'} not clearly worse"
    return f"{name(winner['best_predictor'])} has the lowest {unseen_loss_title(winner)}; {rest}."


def on_the_final_test(winner: Row, name: Callable[[str], str] = str) -> str | None:
    if winner["n_final"] is None:
        return None
    rows = plural(winner["n_final"], "row")
    result = f"a mean {loss_title(winner['loss'])} of {figure(winner['final_loss'], is_loss=True)}"
    if winner["final_d2"] is not None:
        result += f" ({'R²' if winner['loss'] == 'squared' else 'D²'} {figure(winner['final_d2'])})"
    return f"On {rows} that took no part in the choice, {name(winner['model_id'])} has {result}."


def doubts_of(winner: Row) -> list[str]:
    return [doubt.format(loss=loss_title(winner["loss"])) + _size_of(doubt, winner) for doubt in winner["doubts"] or ()]


def _size_of(doubt: str, winner: Row) -> str:
    name = _SIZES.get(doubt)
    if name is None or winner.get(name) is None:
        return ""
    if doubt == _BIASED and winner["n_holdout"] and not winner["ranked_by"].startswith("holdout_"):
        return " on hold-out rows"  # actual_to_expected is then of the training rows
    return f" ({name} {figure(winner[name])})"
