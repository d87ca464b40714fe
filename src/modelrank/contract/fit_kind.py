"""The rules on what kind of fit a candidate is: linear least squares or not, and on the scale of y or of a link."""

import polars as pl

from modelrank.contract.rules import Rule, Rulebook
from modelrank.core.labels import CANDIDATE, is_among
from modelrank.core.row_rules import ON_THE_SCALE_OF_Y
from modelrank.core.tables import DataFrame, Declared, PerCandidate, Tallies, optional
from modelrank.stats.arithmetic import FLOAT_NOISE, ratio, special
from modelrank.stats.sums import INVERSES, OF_ROUNDING, OF_SCALE

_SOLVER_NOISE = 1e-6
_BY_CHANCE = 1e-6
_FEWEST_ROWS, _SOME_ROWS, _MANY_ROWS = 10, 30, 100
_N, _SUM_W, _SUM_E, _RSS = map(pl.col, ("n", "sum_w", "sum_e", "sum_e2"))
_CENTRE, _TSS, _FIT2 = ratio(pl.col("sum_y"), _SUM_W), pl.col("sum_centred_y2"), pl.col("sum_centred_fit2")


def _is_least_squares(rounding: pl.Expr, rounding_effect: pl.Expr) -> pl.Expr:
    """Such errors are orthogonal to the fitted values, and with an intercept they also sum to 0."""
    about_the_centre = (_TSS - _RSS - _FIT2) / 2
    last_digits = FLOAT_NOISE * pl.col("sum_y2").sqrt()
    sum_slack = rounding + _SUM_W.sqrt() * (_SOLVER_NOISE * _TSS.sqrt() + last_digits)
    slack = rounding_effect + _SOLVER_NOISE * (_RSS * _TSS).sqrt() + last_digits * (_RSS.sqrt() + _TSS.sqrt())
    return (
        pl.when("has_intercept")
        .then((about_the_centre.abs() <= slack) & (_SUM_E.abs() <= sum_slack))
        .otherwise((about_the_centre + _CENTRE * _SUM_E).abs() <= slack + _CENTRE.abs() * sum_slack)
    )


def _chance_of(larger: pl.Expr, smaller: pl.Expr) -> pl.Expr:
    """How likely one sum of squared errors is to exceed another by so much, were the better prediction mere luck."""
    return special("stdtr", _N - 2, -ratio((_N - 2) * (larger - smaller).clip(0), smaller).sqrt())


def _is_undone_by(inverse: str) -> pl.Expr:
    """Plainly so, if undoing the link beats the mean beyond chance, or beats it at all and puts a wild total right.

    A weak model can do neither, so it is judged by the company it keeps.
    """
    # An honest quantile may lie far from the mean, but then undoing a link does not help it on its own loss.
    helps = pl.col(f"sum_loss_{inverse}").fill_nan(None) < 0.8 * pl.col("sum_loss")
    is_possible = pl.col("check_scale") & helps & (inverse != "logistic" or pl.col("floor") <= 1)
    undone, total = pl.when(is_possible).then(f"sum_e2_{inverse}").fill_nan(None), pl.col("sum_y")
    is_wild = ~(total - _SUM_E).is_between(total / 3, total * 3)
    noise = 2 * (_TSS * _SUM_W / _N).sqrt()
    puts_it_right = (
        is_wild
        & ((pl.col(f"sum_{inverse}") - total).abs() < 0.15 * total + noise)
        & (undone < _TSS)
        & (_N >= _SOME_ROWS)
    )
    # The logistic also tames probabilities that are merely too bold, and the reciprocal a forecast that is upside down.
    tells = {"logistic": pl.col("n_no_probability") > 0.1 * _N, "reciprocal": is_wild}.get(inverse, pl.lit(True))
    is_plain = (tells & ((_chance_of(_TSS, undone) < _BY_CHANCE) | puts_it_right)).fill_null(False)
    is_repaired = (undone - _TSS < 0.1 * (_RSS - _TSS)).fill_null(False)
    is_far_off = (tells & (_chance_of(_RSS, _TSS) < _BY_CHANCE)).fill_null(False)
    all_are_off = (
        (is_repaired & is_far_off).all().over("reference") & (pl.len().over("reference") > 1) & (_N >= _MANY_ROWS)
    )
    return is_plain | (is_repaired & (is_plain.any().over("reference") | pl.col("has_link_scale_peer") | all_are_off))


class _Verdicts(PerCandidate):
    undone_by: pl.String = optional()
    is_unknown: pl.Boolean
    has_fractional_leverage: pl.Boolean


_FITS = Rulebook(
    _Verdicts,
    [
        Rule(
            "wrong_scale",
            pl.col("undone_by").is_not_null(),
            pl.format(
                "fitted is on a link scale: it is far worse than the mean of y, while its {} is not", "undone_by"
            ),
            ON_THE_SCALE_OF_Y,
        ),
        Rule(
            "unknown_family",
            pl.col("is_unknown") & pl.col("undone_by").is_null(),
            pl.when("has_fractional_leverage")
            .then(pl.lit("looks like a penalised or smooth fit, and declares no family"))
            .otherwise(pl.lit("is no linear least-squares fit, as its errors show, and declares no family")),
            "For a GLM, declare its family (R: family(fit)$family; statsmodels: residual_table does it). For a mixed "
            "model, declare log_lik and n_parameters (R: logLik of a fit with REML = FALSE). For penalised, offset or "
            "nonlinear least squares, declare gaussian, with leverage or its true size. A tree or tuned model needs "
            "test rows, and rank_by holdout_deviance. If it is plain least squares, give the fit's sample_weight, "
            "all of its rows, and has_intercept false where it has none.",
        ),
    ],
)


def suspects(
    declared: DataFrame[Declared], tallies: DataFrame[Tallies], found: pl.DataFrame, in_sample: bool
) -> pl.DataFrame:
    """The sound groups, with whether a second look is due at their rounding or at their scale."""
    is_undeclared = pl.col("family").is_null() & pl.col("declared_log_lik").is_null()
    has_link_scale_peer = pl.col("segment").is_in(found.filter(rule="wrong_scale")["segment"].implode())
    sound = tallies.filter(~is_among(found)).join(declared, on=CANDIDATE)
    return sound.with_columns(
        check_rounding=in_sample
        & is_undeclared
        & (pl.col("split") == "train")
        & ~_is_least_squares(pl.lit(0), pl.lit(0)),
        has_link_scale_peer=has_link_scale_peer,
        check_scale=(_RSS > 1.001 * _TSS)
        & (pl.col("negated_ceiling") <= 0)
        & (_N >= _FEWEST_ROWS)
        & (_TSS > 0)
        & (has_link_scale_peer | (_chance_of(_RSS, _TSS) < 0.01).any().over("reference")),
    )


def fit_violations(sound: pl.DataFrame, evidence: pl.DataFrame) -> pl.DataFrame:
    """`evidence` has the sums of the second look."""
    # At worst, y and fitted are both moved the wrong way on every row. By chance, they are within five standard errors.
    effect = pl.min_horizontal(2 * pl.col("rounding_effect"), 4 * pl.col("rounding_effect2").sqrt()) + 2 * pl.col(
        "rounding2"
    )
    groups = sound.join(evidence.select("group", *OF_ROUNDING, *OF_SCALE), on="group", how="left").with_columns(
        undone_by=pl.coalesce(pl.when(_is_undone_by(inverse)).then(pl.lit(inverse)) for inverse in INVERSES),
        is_unknown=pl.col("check_rounding") & ~_is_least_squares(2 * pl.col("rounding"), effect).fill_null(True),
        has_fractional_leverage=(pl.col("sum_h") - pl.col("sum_h").round()).abs() > 0.01,
    )
    either_split = groups.group_by(CANDIDATE).agg(pl.max("undone_by", "is_unknown", "has_fractional_leverage"))
    return _FITS.violations(either_split)
