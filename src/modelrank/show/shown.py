"""Figures as people read them, in the terminal and the report: their titles, their units and their digits."""

import math
from collections.abc import Callable

import polars as pl

from modelrank.stats.arithmetic import FLOAT_NOISE, special
from modelrank.stats.families import read_loss
from modelrank.stats.figures import CRITERIA
from modelrank.stats.losses import Loss

DETAILS = (
    "gap",
    "train_weight",
    "holdout_weight",
    "final_weight",
    "total_miss",
    "final_total_miss",
    "compares_holdout",
    "is_backtest",
)
"""What `as_shown` and the wording read beside the selection table."""

NOTHING = "-"
_FALSE_ALARMS = 0.01
# The criteria that are sums, with the weight of their rows.
SUMS = {
    "loo_deviance": pl.col("train_weight"),
    "holdout_deviance": pl.col("holdout_weight"),
}
_UNSCALED = {name: each.orders_as for name, each in CRITERIA.items() if each.orders_as}
LOSS_CRITERIA = [*SUMS, "holdout_rmse", "holdout_mae", *_UNSCALED]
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
SHARE_TITLES = {
    "r2": "R²",
    "adj_r2": "adjusted R²",
    "pred_r2": "predicted R²",
    "holdout_r2": "hold-out R²",
    "d2": "D²",
    "loo_d2": "leave-one-out D²",
    "holdout_d2": "hold-out D²",
}


def as_shown(table: pl.DataFrame) -> pl.DataFrame:
    """Adds each candidate's `score` on its segment's criterion, and how far it is `behind` rank 1.

    Where the criterion `is_loss`, the score is a mean, and `behind` is a share of rank 1's. A choice `is_biased`, or
    `is_biased_on_final`, if it misses the total of y by more than chance allows among all choices of the run.
    """
    scores = [pl.when(ranked_by=name).then(pl.col(name) / SUMS.get(name, 1)) for name in table["ranked_by"].unique()]
    # A scaled error is null where its divisor is. The `measure` is then the error itself, as `measured_on` says.
    unscaled = (pl.when(ranked_by=name).then(error) for name, error in _UNSCALED.items())
    top = pl.col("measure").filter(pl.col("rank") == 1).first().over("segment")
    is_in_percent = pl.col("is_loss") & (pl.col("delta") > 0)
    return table.with_columns(
        score=pl.coalesce(scores),
        measure=pl.coalesce(*scores, *unscaled),
        measured_on=pl.when(pl.coalesce(scores).count().over("segment") == 0)
        .then(pl.col("ranked_by").replace(_UNSCALED))
        .otherwise("ranked_by"),
        is_loss=pl.col("ranked_by").is_in(LOSS_CRITERIA),
        final_loss=pl.col("final_deviance") / pl.col("final_weight"),
        **_clear_misses(table),
    ).with_columns(behind=pl.when(is_in_percent).then(pl.col("measure") / top - 1).otherwise("delta"))


def _clear_misses(table: pl.DataFrame) -> dict[str, pl.Expr]:
    if_judged = pl.when(pl.col("selected") & predicts_means(table))
    misses = {"is_biased": if_judged.then("total_miss"), "is_biased_on_final": if_judged.then("final_total_miss")}
    n_tests = pl.sum_horizontal(miss.count() for miss in misses.values())
    return {name: 2 * special("ndtr", -miss.abs()) * n_tests < _FALSE_ALARMS for name, miss in misses.items()}


def lead_over(rival_measure: pl.Expr, rival_delta: pl.Expr) -> pl.Expr:
    """How far a candidate is ahead of a rival on the criterion. For a loss, that is a share of the rival's."""
    difference = rival_delta - pl.col("delta")
    is_in_percent = pl.col("is_loss") & (difference != 0)
    return pl.when(is_in_percent).then(1 - pl.col("measure") / rival_measure).otherwise(difference).fill_nan(None)


def extra_loss(gap: pl.Expr, rival_gap: pl.Expr) -> pl.Expr:
    """Loss on unseen rows above a rival's, as a share of that. Gaps of 0.5 and 0.2 to the best make 1.5 / 1.2 - 1."""
    return ((1 + gap) / (1 + rival_gap) - 1).fill_nan(None)


def fit_figures(table: pl.DataFrame) -> list[str]:
    """Those that the table has."""
    return [column.name for column in table.select(**FIT_FIGURES) if column.count()]


def predicts_means(table: pl.DataFrame) -> pl.Expr:
    """A quantile or a median is not meant to match the average of its rows."""
    kinds = {name: loss.kind for name in table["loss"].unique() if (loss := known_loss(name))}
    of_means = [name for name, kind in kinds.items() if kind.judges_means]
    return pl.col("loss").is_in(of_means) & pl.col("family").ne_missing("lognormal")


def known_loss(loss: str) -> Loss | None:
    """A run of a later version may have a loss that this one lacks."""
    try:
        return read_loss(loss)
    except ValueError:
        return None


def loss_title(loss: str) -> str:
    known = known_loss(loss)
    return loss if known is None else known.title


def loss_titles(table: pl.DataFrame) -> str:
    """Each segment has its own loss."""
    return _any_of([loss_title(loss) for loss in table["loss"].unique(maintain_order=True)])


def title_of(criterion: str, loss: str) -> str:
    if criterion not in CRITERIA:
        return criterion  # of a later version
    if is_cp_of_a_deviance(criterion, loss):
        return f"{loss_title(loss)} with a charge for size (Cp)"
    title = CRITERIA[criterion].title.format(loss=loss_title(loss))
    return f"mean {title}" if criterion in SUMS else title


def is_cp_of_a_deviance(criterion: str, loss: str) -> bool:
    """Unlike that of least squares, it is not near the model's size, and only its differences mean something."""
    return criterion == "cp" and loss != "squared"


def criterion_titles(table: pl.DataFrame) -> str:
    pairs = table.select("ranked_by", "loss").unique(maintain_order=True).iter_rows()
    return _any_of([title_of(criterion, loss) for criterion, loss in pairs])


def share_title(table: pl.DataFrame) -> str:
    """What the share that a model explains is called under the table's losses."""
    return _any_of(["R²" if loss == "squared" else "D²" for loss in table["loss"].unique(maintain_order=True)])


def _any_of(titles: list[str]) -> str:
    distinct = list(dict.fromkeys(titles))
    return " or ".join(distinct if len(distinct) <= 3 else [*distinct[:2], "others"])


def in_a_row(parts: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))


def figure(value: float | None, is_loss: bool = False) -> str:
    """At least three digits. Float noise is shown as 0, but a loss has none: it may be of any size."""
    if value is None:
        return NOTHING
    size = abs(value)
    if size == 0 or (size <= FLOAT_NOISE and not is_loss):
        return "0.0000"
    if size < 0.01 or size >= 1e9:
        return f"{value:#.4g}"
    return f"{value:.{4 if size < 10 else 2}f}"


def percent(share: float | None) -> str:
    """At least two digits, and 100% only for all."""
    if share is None:
        return NOTHING
    size = abs(share)
    if not math.isfinite(size):
        return str(share)
    if size <= FLOAT_NOISE:
        return "0%"
    if size < 0.01 or size >= 1e4:
        return f"{100 * share:#.2g}%"
    if 0.999 < size < 1:
        return f"{math.copysign(0.999, share):.1%}"
    return f"{share:.1%}" if size < 1 else f"{share:,.0%}"


def signed_percent(share: float | None) -> str:
    return f"+{percent(share)}" if share is not None and share > FLOAT_NOISE else percent(share)


def lower_or_higher(share_saved: float) -> str:
    if abs(share_saved) <= FLOAT_NOISE:
        return "the same as"
    return f"{percent(abs(share_saved))} {'lower' if share_saved > 0 else 'higher'} than"


FORECAST_TITLES = {"wape": "WAPE", "bias": "bias", "mase": "MASE", "rmsse": "RMSSE"}
FORECAST_FIGURES: dict[str, Callable[[float | None], str]] = {
    "wape": percent,
    "bias": signed_percent,
    "mase": figure,
    "rmsse": figure,
}
"""How a backtest's figures are written, by their names in `overall`. A candidate's have the prefix holdout_."""


def score_text(score: float | None, criterion: str, is_loss: bool) -> str:
    return percent(score) if criterion == "holdout_wape" else figure(score, is_loss)


def margin(value: float | None, is_loss: bool) -> str:
    """Of `behind` or `lead_over`."""
    return percent(value) if is_loss else figure(value)


def times(factor: float) -> str:
    return f"{factor:,.{1 if factor < 10 else 0}f}"


def count(value: float | None) -> str:
    return NOTHING if value is None else f"{value:,.2f}".rstrip("0").removesuffix(".")


def p_value(value: float) -> str:
    return "p < 0.001" if value < 0.001 else f"p = {value:.3f}"
