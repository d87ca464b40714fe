"""A segment's outcome in plain words, for the terminal and the report."""

from collections.abc import Callable
from typing import Any

import polars as pl

from modelrank.core.text import plural
from modelrank.show.shown import (
    figure,
    is_cp_of_a_deviance,
    lead_over,
    loss_title,
    lower_or_higher,
    percent,
    score_text,
    title_of,
)
from modelrank.stats.bias import LEAST_MISS
from modelrank.stats.flags import FLAGS
from modelrank.stats.policies import REASONS

Row = dict[str, Any]

_NO_DIFFERENCE = 1e-6
_OF_THE_FINAL_RIVAL = ("model_id", "final_loss", "final_skill")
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
    final_loss = pl.when(is_other).then("final_loss")
    is_final_rival = final_loss == final_loss.min()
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
        **{f"final_rival_{name}": pl.col(name).filter(is_final_rival).first() for name in _OF_THE_FINAL_RIVAL},
    )
    winners = table.filter("selected").join(of_segments, on="segment", maintain_order="left")
    return winners.with_columns(
        margin=lead_over(pl.col("runner_up_measure"), pl.col("runner_up_delta")),
        doubts=pl.concat_list(pl.when(holds).then(pl.lit(words)) for words, holds in DOUBTS.items()).list.drop_nulls(),
    )


def on_the_choice(winner: Row, name: Callable[[str], str] = str) -> str:
    """Who is chosen, on what and by how much. `winner` is a row of `outcomes`."""
    chosen = name(winner["model_id"])
    basis = title_of(winner["measured_on"], winner["loss"])
    if not is_cp_of_a_deviance(winner["ranked_by"], winner["loss"]):
        basis += f" ({score_text(winner['measure'], winner['measured_on'], winner['is_loss'])})"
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


def on_the_scales(winner: Row) -> str | None:
    """Why the criterion is not the one that was asked for."""
    if winner["measured_on"] == winner["ranked_by"]:
        return None
    cause = "every y is 0" if winner["ranked_by"] == "holdout_wape" else "the series' past is missing or constant"
    title = title_of(winner["ranked_by"], winner["loss"])
    return f"There is no {title}, because {cause}. It would give the same order."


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
    lowest = f"{name(winner['best_predictor'])} has the lowest {unseen_loss_title(winner)}"
    if n_close == 0:
        return f"{lowest}; {'the' if n_others == 1 else 'every'} other {candidate} is clearly worse."
    if n_close == n_others:
        return f"{lowest}, but no other {candidate} is clearly worse."
    n_worse = n_others - n_close
    verb = "is" if n_worse == 1 else "are"
    return f"{lowest}; {n_worse:,} of the {n_others:,} other {candidate}s {verb} clearly worse."


def on_the_final_test(winner: Row, name: Callable[[str], str] = str) -> str | None:
    if winner["n_final"] is None:
        return None
    rows = plural(winner["n_final"], "row")
    result = f"a mean {loss_title(winner['loss'])} of {figure(winner['final_loss'], is_loss=True)}"
    if winner["final_d2"] is not None and not winner["is_backtest"]:
        result += f" ({'R²' if winner['loss'] == 'squared' else 'D²'} {figure(winner['final_d2'])})"
    sentence = f"On {rows} that took no part in the choice, {name(winner['model_id'])} has {result}."
    if not winner["final_rival_final_loss"]:
        return sentence
    lead = lower_or_higher(1 - winner["final_loss"] / winner["final_rival_final_loss"])
    margins = f"{lead} {name(winner['final_rival_model_id'])}, the best of the others there"
    if winner["final_skill"] and winner["final_rival_final_skill"]:  # only the baseline has a skill of 0
        margins += f", and {lower_or_higher(winner['final_skill'])} the baseline"
    return f"{sentence} That is {margins}."


def on_the_figures(candidates: pl.DataFrame) -> list[str]:
    """What could be misread in a table of these candidates."""
    notes = []
    if "lognormal" in candidates["loss"]:
        notes.append("Under the lognormal loss, D² is the R² of log(y). R² itself is on the scale of y.")
    elif "lognormal" in candidates["family"]:
        notes.append("A lognormal fit's R² and D² are on the scale of y, and not of log(y).")
    if any(is_cp_of_a_deviance(*pair) for pair in candidates["ranked_by", "loss"].unique().iter_rows()):
        notes.append("Cp is the deviance over the dispersion, with a charge for size. Only its differences count.")
    return notes


def doubts_of(winner: Row) -> list[str]:
    return [doubt.format(loss=loss_title(winner["loss"])) + _size_of(doubt, winner) for doubt in winner["doubts"] or ()]


def _size_of(doubt: str, winner: Row) -> str:
    name = _SIZES.get(doubt)
    if name is None or winner.get(name) is None:
        return ""
    if doubt == _BIASED and winner["n_holdout"] and not winner["ranked_by"].startswith("holdout_"):
        return " on hold-out rows"  # actual_to_expected is then of the training rows
    return f" ({name} {figure(winner[name])})"
