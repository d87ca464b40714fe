"""Each figure of a candidate, defined once. The output schema, the `rank_by` options and their wording follow.

A figure may read the candidate's sums and declarations, and any other figure. docs/figures.md gives the formulas.
"""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal

import polars as pl

from modelrank.stats import likelihoods, overfitting
from modelrank.stats.arithmetic import FLOAT_NOISE, SEGMENT_INDEX, ratio, segment_sum, special
from modelrank.stats.families import FAMILIES, IS_GAUSSIAN, IS_NAMED_ONLY, family_is, family_name
from modelrank.stats.losses import LOSSES
from modelrank.stats.sums import total_squares, varies

_PERFECT = 1e-28
_LAST_BITS = 4e-15
_SINGLE_PRECISION = 2.0**-23
_SQUARES_ADD_UP = 1e-3
_FEWEST_ROWS_TO_DOMINATE = 20

_N = pl.col("n")
_P = pl.col("n_predictors")
_K = pl.col("edf")
_RSS = pl.col("rss")
_TSS = pl.col("tss")
_SOME_TSS = pl.when(_TSS > 0).then(_TSS)
_R2 = pl.col("r2")
_HAS_INTERCEPT = pl.col("has_intercept")
_N_PARAMETERS = pl.col("n_parameters")
_DEVIANCE = pl.col("deviance")
_EXPLAINED = pl.col("explained")
_TOTAL = pl.col("total")
_VARIANCE = pl.col("variance")
_ODDS = pl.col("akaike_odds")
_DF = _N - _K
_SPARE_ROWS = _N - _N_PARAMETERS - 1
_IS_PERFECT = pl.col("is_perfect")
_RANKS_HOLDOUT = pl.col("ranks_holdout")
_IS_SQUARED = pl.col("loss") == "squared"
_IS_WIS = pl.col("loss") == "wis"
_IS_DEVIANCE = pl.col("loss_is_deviance")

Need = Literal["training rows", "leverage", "likelihood", "deviance", "hold-out rows"]


@dataclass(frozen=True, eq=False)
class Figure:
    name: str
    value: pl.Expr
    dtype: type[pl.DataType] = pl.Float64
    _: KW_ONLY
    is_published: bool = True
    is_scale_free: bool = False
    """Whether it stays the same when y is rescaled. No other figure can be had from a summary that gives r2 alone."""
    family: str | None = None
    """The only one whose candidates have it."""
    given: str | None = None
    """A column without which it is null, so that it is not worked out where no candidate has that."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Criterion(Figure):
    """A figure that can decide a ranking."""

    title: str
    """With a place for the segment's {loss}."""
    needs: Need
    sensitivity: pl.Expr
    """How far it moves for a relative change in its sums. Scores closer than float noise explains are tied."""
    higher_is_better: bool = False
    error: str | None = None
    """The figure that is 0 for a perfect fit, which ranks first even if the score has no digits left to show it."""
    judges_squares: bool = False
    """Such a criterion is no verdict on a segment under another loss, unless it is asked for."""

    orders_as: str | None = None
    """The criterion that it is a multiple of within a segment. That one decides where this one is null."""

    @property
    def in_sample(self) -> bool:
        return self.needs != "hold-out rows"


def _working(name: str, value: pl.Expr, dtype: type[pl.DataType] = pl.Float64, *, is_scale_free: bool = True) -> Figure:
    return Figure(name, value, dtype, is_published=False, is_scale_free=is_scale_free)


def _given(column: str, figure: Figure) -> Figure:
    return replace(figure, given=column)


def _r_squared(name: str, title: str, unexplained: pl.Expr, needs: Need, error: str) -> Criterion:
    return Criterion(
        name,
        1 - unexplained,
        title=title,
        needs=needs,
        error=error,
        sensitivity=1 - pl.col(name),
        is_scale_free=True,
        higher_is_better=True,
        judges_squares=True,
    )


def _information(name: str, title: str, penalty: pl.Expr) -> Criterion:
    sensitivity = pl.when(family_is(lambda kind: kind.is_discrete)).then(_N + pl.col("own_deviance")).fill_null(_N)
    return Criterion(name, penalty - 2 * pl.col("log_lik"), title=title, needs="likelihood", sensitivity=sensitivity)


def _total_loss(name: str, title: str, value: pl.Expr, needs: Need, *, judges_squares: bool = False) -> Criterion:
    return Criterion(name, value, title=title, needs=needs, sensitivity=pl.col(name), judges_squares=judges_squares)


def _scaled_error(name: str, title: str, of: str, divisor: pl.Expr) -> Criterion:
    value = pl.when(divisor > 0).then(ratio(pl.col(of), divisor))
    return Criterion(name, value, title=title, needs="hold-out rows", sensitivity=pl.coalesce(name, of), orders_as=of)


def _zero_if(is_zero: pl.Expr, value: pl.Expr) -> pl.Expr:
    return pl.when(is_zero & value.is_not_null()).then(0.0).otherwise(value)


def _share_explained(part: pl.Expr, whole: pl.Expr) -> pl.Expr:
    """The mean-only model must not come out a hair above or below 0 by the order of its rows."""
    return pl.when(whole > 0).then(_zero_if((part - whole).abs() <= _LAST_BITS * whole, 1 - ratio(part, whole)))


def _loss_is_deviance() -> pl.Expr:
    names = "|".join(name for name, kind in LOSSES.items() if kind.pearson)
    return pl.col("loss").str.contains(rf"^({names})(\(|$)")


def _null_deviance(prefix: str = "") -> pl.Expr:
    is_plain = _IS_SQUARED & ~pl.col("has_exposure")
    return (
        pl.when(is_plain)
        .then(total_squares(prefix))
        .when(_IS_DEVIANCE)
        .then(pl.col(f"{prefix}sum_null_loss").fill_nan(None))
    )


def _explained_on(prefix: str, deviance: pl.Expr) -> pl.Expr:
    return pl.when(varies(prefix) | pl.col("has_exposure")).then(_share_explained(deviance, _null_deviance(prefix)))


def _whole(value: pl.Expr) -> pl.Expr:
    return pl.when(value == value.round()).then(value)


def _of_the_largest(value: pl.Expr) -> pl.Expr:
    """The value of the segment's largest candidate that has one."""
    size = pl.when(value.is_not_null()).then(_K)
    return pl.when(size == size.max().over(SEGMENT_INDEX)).then(value).min().over(SEGMENT_INDEX)


def _explained_squares() -> pl.Expr:
    drift = ratio(pl.col("sum_centred_y"), pl.col("sum_w"))
    return (pl.col("sum_centred_fit2") - pl.col("sum_w") * drift**2 + 2 * drift * pl.col("sum_e")).clip(0)


def _fitted_squares() -> pl.Expr:
    mean = ratio(pl.col("sum_y"), pl.col("sum_w"))
    return (pl.col("regss") - 2 * mean * pl.col("sum_e") + pl.col("sum_w") * mean**2).clip(0)


def _effect_size() -> pl.Expr:
    def steps(value: pl.Expr, *thresholds: float) -> pl.Expr:
        return pl.sum_horizontal((value >= threshold - FLOAT_NOISE for threshold in thresholds), ignore_nulls=False)

    by_f2 = steps(pl.col("cohen_f2"), 0.02, 0.15, 0.35)
    size = pl.when(_P == 1).then(steps(_R2.clip(0).sqrt(), 0.1, 0.3, 0.5)).otherwise(by_f2)
    return pl.lit(pl.Series(["negligible", "small", "medium", "large"])).gather(size)


def _actual_to_expected(prefix: str) -> pl.Expr:
    return ratio(pl.col(f"{prefix}sum_y"), pl.col(f"{prefix}sum_y") - pl.col(f"{prefix}sum_e"))


def _rounding_loss(prefix: str, loss: str) -> pl.Expr:
    """As much of a loss as Float32 rounding of y explains. A deviance grows with the square of a small error."""
    share = ratio(_SINGLE_PRECISION**2 * pl.col(f"{prefix}sum_y2"), pl.col(f"{prefix}sum_e2")).clip(0, 2)
    linear = _SINGLE_PRECISION * pl.col(f"{prefix}sum_abs_y")
    return pl.when(_IS_DEVIANCE).then(pl.col(f"{prefix}{loss}") * share.fill_null(0)).otherwise(linear)


def _on_the_judged_rows(name: str) -> pl.Expr:
    return pl.when(_RANKS_HOLDOUT).then(f"holdout_{name}").otherwise(name)


def _one_row_dominates() -> pl.Expr:
    is_perfect = pl.when(_RANKS_HOLDOUT).then(_IS_PERFECT_ON_HOLDOUT).otherwise(_IS_PERFECT)
    return pl.col("worst_row").is_not_null() & (_on_the_judged_rows("n") >= _FEWEST_ROWS_TO_DOMINATE) & ~is_perfect


_CAN_LEAVE_OUT = (pl.col("n_leverage") > 0) & (pl.col("n_unit_leverage") == 0) & (_DF > 0).fill_null(True)
_IS_PERFECT_ON_HOLDOUT = pl.col("holdout_sum_e2") <= _PERFECT * pl.col("holdout_sum_y2")
# Of the fitted values.
_IN_EACH_FAMILY = [
    Figure(f"{name}_log_lik", pl.when(family_name=name).then(kind.log_lik), is_published=False, family=name)
    for name, kind in FAMILIES.items()
    if kind.log_lik is not None
]

_DEFINED = [
    Figure("n", _N, pl.Int64, is_scale_free=True),
    _working("family_name", family_name(pl.col("family")), pl.String),
    _working("loss_is_deviance", _loss_is_deviance(), pl.Boolean),
    Figure("n_predictors", _whole(_K) - _HAS_INTERCEPT, pl.Int64, is_scale_free=True),
    Figure("has_intercept", _HAS_INTERCEPT, pl.Boolean, is_scale_free=True),
    Figure("df_resid", _whole(_DF), pl.Int64, is_scale_free=True),
    _working("is_perfect", pl.col("sum_e2") <= _PERFECT * pl.col("sum_y2").fill_null(_TSS), pl.Boolean),
    Figure("rss", _zero_if(_IS_PERFECT, pl.col("sum_e2"))),
    Figure("regss", _explained_squares()),
    Figure("tss", total_squares()),
    _working("unexplained", ratio(_RSS, _TSS)),
    Figure("r2", _share_explained(_RSS, _TSS), is_scale_free=True),
    _working("variance", pl.when(_DF > 0).then(ratio(_RSS, _DF)), is_scale_free=False),
    _r_squared("adj_r2", "adjusted R²", ratio(_VARIANCE, ratio(_SOME_TSS, _N - 1)), "training rows", "unexplained"),
    Figure("r2_uncentered", pl.when(~_HAS_INTERCEPT).then(1 - ratio(_RSS, pl.col("sum_y2")))),
    Figure("multiple_r", pl.when(_R2 >= 0).then(_R2.sqrt()), is_scale_free=True),
    Figure("sigma", _VARIANCE.sqrt()),
    Figure("press", _zero_if(_IS_PERFECT, pl.when(_CAN_LEAVE_OUT).then("sum_loo_e2"))),
    _r_squared("pred_r2", "predicted R²", ratio(pl.col("press"), _SOME_TSS), "leverage", "press"),
    # Without an intercept the model is tested against zero, not against the mean.
    _working("explained", pl.when(_HAS_INTERCEPT).then("regss").otherwise(_fitted_squares()), is_scale_free=False),
    _working("total", pl.when(_HAS_INTERCEPT).then(_TSS).otherwise("sum_y2"), is_scale_free=False),
    _working(
        "squares_add_up",
        pl.when(IS_GAUSSIAN).then((_TOTAL - _RSS - _EXPLAINED).abs() <= _SQUARES_ADD_UP * _TOTAL),
        pl.Boolean,
    ),
    Figure("f_stat", pl.when(_P > 0, "squares_add_up").then(ratio(_EXPLAINED, _P * _VARIANCE)), is_scale_free=True),
    Figure(
        "f_pvalue",
        pl.when(~likelihoods.IS_ROBUST).then(special("fdtrc", _P, _DF, pl.col("f_stat"))),
        is_scale_free=True,
    ),
    Figure("cohen_f2", ratio(_R2 * _TSS, _RSS), is_scale_free=True),
    Figure("effect_size", _effect_size(), pl.String, is_scale_free=True),
    _working("own_deviance", _zero_if(_IS_PERFECT, pl.col("sum_own_loss"))),
    _working("own_pearson", _zero_if(_IS_PERFECT, pl.col("sum_own_pearson"))),
    *_IN_EACH_FAMILY,
    _working("rows_log_lik", pl.coalesce(each.name for each in _IN_EACH_FAMILY).fill_nan(None), is_scale_free=False),
    _working("family_log_lik", likelihoods.family_log_likelihood(), is_scale_free=False),
    Figure("log_lik", pl.coalesce("declared_log_lik", "family_log_lik")),
    _working("is_of_its_family", likelihoods.is_of_its_family(), pl.Boolean),
    _working("is_unlike_the_declared", likelihoods.is_unlike_the_declared(), pl.Boolean),
    _information("aic", "AIC", 2 * _N_PARAMETERS),
    _information("bic", "BIC", _N.log() * _N_PARAMETERS),
    _information("aicc", "AICc", pl.when(_SPARE_ROWS > 0).then(ratio(2 * _N_PARAMETERS * _N, _SPARE_ROWS))),
    _information("hqic", "Hannan–Quinn", 2 * _N.log().log() * _N_PARAMETERS),
    _working("akaike_odds", likelihoods.akaike_odds()),
    Figure("akaike_weight", ratio(_ODDS, segment_sum(_ODDS)), is_scale_free=True),
    _working(
        "scaled_deviance",
        pl.when(_DEVIANCE == 0).then(0.0).otherwise(ratio(_DEVIANCE, _of_the_largest(pl.col("loss_dispersion")))),
    ),
    Criterion(
        "cp",
        pl.when(pl.col("loss_dispersion").is_not_null()).then(pl.col("scaled_deviance") - _N + 2 * _K),
        is_scale_free=True,
        title="Mallows' Cp",
        needs="deviance",
        sensitivity=pl.col("cp") + _N,
        error="scaled_deviance",
    ),
    Figure("n_holdout", pl.col("holdout_n"), pl.Int64),
    Figure("n_unobserved", pl.col("n_unobserved"), pl.Int64),
    _working("holdout_sse", _zero_if(_IS_PERFECT_ON_HOLDOUT, pl.col("holdout_sum_e2"))),
    _total_loss(
        "holdout_rmse",
        "hold-out RMSE",
        ratio(pl.col("holdout_sse"), pl.col("holdout_sum_w")).sqrt(),
        "hold-out rows",
        judges_squares=True,
    ),
    _r_squared(
        "holdout_r2",
        "hold-out R²",
        pl.when(varies("holdout_")).then(ratio(pl.col("holdout_sse"), total_squares("holdout_"))),
        "hold-out rows",
        "holdout_sse",
    ),
    Figure("edf", _K, is_scale_free=True),
    Figure("n_parameters", pl.coalesce("declared_n_parameters", _K + pl.col("spread_parameters")), is_scale_free=True),
    Figure("deviance", _zero_if(_IS_PERFECT, pl.col("sum_loss"))),
    Figure("null_deviance", _null_deviance()),
    Figure("d2", _share_explained(_DEVIANCE, pl.col("null_deviance")), is_scale_free=True),
    _total_loss(
        "loo_deviance",
        "leave-one-out {loss}",
        _zero_if(_IS_PERFECT, pl.when(_CAN_LEAVE_OUT & _IS_DEVIANCE).then("sum_loo_loss")),
        "leverage",
    ),
    _total_loss(
        "holdout_deviance",
        "hold-out {loss}",
        _zero_if(_IS_PERFECT_ON_HOLDOUT & ~_IS_WIS, pl.col("holdout_sum_loss")),
        "hold-out rows",
    ),
    Figure("holdout_d2", _explained_on("holdout_", pl.col("holdout_deviance"))),
    _total_loss(
        "holdout_mae",
        "hold-out MAE",
        _zero_if(_IS_PERFECT_ON_HOLDOUT, ratio(pl.col("holdout_sum_abs_e"), pl.col("holdout_sum_w"))),
        "hold-out rows",
    ),
    _working("holdout_size", pl.col("holdout_sum_abs_y")),
    _working("holdout_error", pl.col("holdout_sum_e")),
    _scaled_error("holdout_wape", "WAPE", "holdout_mae", ratio(pl.col("holdout_size"), pl.col("holdout_sum_w"))),
    Figure(
        "holdout_bias",
        pl.when(pl.col("holdout_size") > 0).then(ratio(0 - pl.col("holdout_error"), pl.col("holdout_size"))),
    ),
    _scaled_error("holdout_mase", "MASE", "holdout_mae", pl.col("past_scale")),
    _scaled_error("holdout_rmsse", "RMSSE", "holdout_rmse", pl.col("past_root_scale")),
    _scaled_error("holdout_wis", "WIS", "holdout_deviance", pl.when(_IS_WIS).then("holdout_sum_w")),
    Figure("coverage_error", pl.col("coverage_error")),
    Figure("n_final", pl.col("final_n"), pl.Int64),
    Figure("final_deviance", pl.col("final_sum_loss")),
    Figure("final_d2", _explained_on("final_", pl.col("final_deviance"))),
    Figure("final_actual_to_expected", _actual_to_expected("final_")),
    Figure("dispersion", pl.when(_DF > 0, ~IS_NAMED_ONLY).then(ratio(pl.col("own_pearson"), _DF))),
    _working(
        "loss_dispersion", pl.when(_DF > 0, _IS_DEVIANCE).then(ratio(_zero_if(_IS_PERFECT, pl.col("sum_pearson")), _DF))
    ),
    Figure(
        "actual_to_expected",
        pl.when(_RANKS_HOLDOUT).then(_actual_to_expected("holdout_")).otherwise(_actual_to_expected("")),
    ),
    _given("family", _working("null_pvalue", likelihoods.against_the_null_model())),
    _working("adjusted_d2", overfitting.adjusted_d2()),
    _given("holdout_n", _working("loses_most", overfitting.loses_most(), pl.Boolean)),
    _working("rounding_loss", pl.coalesce(_rounding_loss("holdout_", "sum_loss"), _rounding_loss("", "sum_loo_loss"))),
    _working("train_weight", pl.col("sum_w")),
    _working("holdout_weight", pl.col("holdout_sum_w")),
    _working("final_weight", pl.col("final_sum_w")),
    _working("is_perfect_on_holdout", _IS_PERFECT_ON_HOLDOUT & varies("holdout_"), pl.Boolean),
    _working("has_leverage", pl.col("n_leverage") > 0, pl.Boolean),
    _working("has_unit_leverage", pl.col("n_unit_leverage") > 0, pl.Boolean),
    _given("family", _working("is_overdispersed", likelihoods.is_overdispersed(), pl.Boolean)),
    _working("is_worse_than_mean", pl.when(_RANKS_HOLDOUT).then("holdout_d2").otherwise("d2") < -1e-6, pl.Boolean),
    _working("judged_loss", _on_the_judged_rows("sum_loss")),
    _working("worst_loss", _on_the_judged_rows("peak_loss")),
    _working("worst_row", _on_the_judged_rows("peak_row"), pl.String),
    _working("one_row_dominates", _one_row_dominates(), pl.Boolean),
    _working("likelihoods_compare", likelihoods.all_compare(), pl.Boolean),
]
FIGURES = {figure.name: figure for figure in _DEFINED}
FINAL_FIGURES = ("n_final", "final_deviance", "final_d2", "final_actual_to_expected")
CRITERIA = {figure.name: figure for figure in _DEFINED if isinstance(figure, Criterion)}
LIKELIHOOD_CRITERIA = [name for name, criterion in CRITERIA.items() if criterion.needs == "likelihood"]
