"""The rules on a summary table, which can compare only the size and spread of each candidate's sample."""

import polars as pl

from modelrank.contract.declared import settle_facts, with_usual
from modelrank.contract.labels import label_violations
from modelrank.contract.refusal import refusal
from modelrank.contract.rules import Breach, Rulebook
from modelrank.contract.size import with_size
from modelrank.contract.yardstick import WITHOUT_HOLDOUT, with_loss
from modelrank.core.errors import ConfigError
from modelrank.core.labels import CANDIDATE, is_among
from modelrank.core.limits import LARGEST_VALUE
from modelrank.core.ordering import in_order_of
from modelrank.core.published import Types
from modelrank.core.roles import SUMMARY_ROLES
from modelrank.core.settings import Settings
from modelrank.core.tables import SUM_COLUMNS, columns
from modelrank.core.text import counted
from modelrank.stats.arithmetic import FLOAT_NOISE
from modelrank.stats.declared_likelihoods import DOUBTS
from modelrank.stats.families import family_is, family_name
from modelrank.stats.figures import CRITERIA

_SUM_TYPES: Types = {
    **SUM_COLUMNS,
    "blocks": pl.Binary,
    "log_variance": pl.Float64,
    "peak_row": pl.String,
    "holdout_peak_row": pl.String,
}
_ROUNDED_R2 = 0.0051  # an r2 beside rss and tss may be given to two decimals

_N = pl.col("n")
_RSS = pl.col("rss")
_TSS = pl.col("tss")
_R2 = pl.col("r2")
_HAS_VALID_N = (_N.is_between(1, 2**53) & (_N.floor() == _N)).fill_null(False)
_HAS_VALID_TSS = _TSS.is_between(0, LARGEST_VALUE**2, closed="right").fill_null(False)
_LOG_LIK = pl.col("declared_log_lik")
_GOES_WITHOUT_N = _LOG_LIK.is_not_null() & (_N.count().over("segment") == 0)
_SLACK = pl.col("slack")
_SAME_ROWS = "Models fitted on different rows cannot be compared. Refit them all on the same rows."


def _breach(rule: str, broken: pl.Expr, problem: pl.Expr | str, remedy: str, n_rows: pl.Expr | None = None) -> Breach:
    """Most cells of a summary are optional, and a rule on an empty cell holds."""
    return Breach(rule, broken.fill_null(False), problem, remedy, n_rows)


def _other_n(name: str, surplus: pl.Expr, word: str) -> Breach:
    problem = pl.format(
        f"has {{}} {word} than the usual n of {{}}", counted(surplus, "row"), pl.col("usual_n").cast(int)
    )
    return _breach(name, _HAS_VALID_N & (surplus > 0), problem, _SAME_ROWS, surplus)


def _doubt_without_n(name: str, holds: pl.Expr) -> Breach:
    """The rules on likelihoods pass over a candidate that has no n."""
    return _breach("likelihood_differs", _GOES_WITHOUT_N & holds, DOUBTS[name].problem, DOUBTS[name].remedy)


_SUMMARIES = Rulebook(
    columns(
        dict.fromkeys(CANDIDATE, pl.String)
        | dict.fromkeys((*SUMMARY_ROLES, "usual_n", "usual_tss", "shared_tss", "slack", "excess_of_tss"), pl.Float64)
        | dict.fromkeys(("n_predictors", "declared_log_lik", "declared_n_parameters"), pl.Float64)
        | dict.fromkeys(("has_intercept", "needs_count", "is_repeat", "is_discrete"), pl.Boolean)
    ),
    [
        _breach(
            "duplicate_rows",
            pl.col("is_repeat"),
            "is listed more than once",
            "Keep one row for each model, or name the column that tells them apart in by.",
            pl.lit(1),
        ),
        _other_n("missing_rows", pl.col("usual_n") - _N, "fewer"),
        _other_n("extra_rows", _N - pl.col("usual_n"), "more"),
        _breach(
            "response_differs",
            _HAS_VALID_TSS & ((_TSS - pl.col("usual_tss")).abs() > 2 * _SLACK * _TSS),
            pl.format("has a tss of {} where others have {}", _TSS, "usual_tss"),
            "One response on the same rows has one total sum of squares, taken about its mean.",
        ),
        _breach(
            "response_differs",
            _TSS.is_null()
            & pl.col("has_intercept")
            & ((1 - _RSS / pl.col("shared_tss") - _R2).abs() > 2 * _ROUNDED_R2),
            "its rss and r2 imply another total sum of squares than the others have",
            "One response on the same rows has one total sum of squares, taken about its mean.",
        ),
        _breach(
            "response_differs",
            pl.col("excess_of_tss") > 0,
            "its R² and its likelihood imply another total sum of squares than the others have",
            "Least-squares fits of one response share that total, so this one may be of log(y), whose likelihood "
            "cannot be compared. Rank from residual tables. If these are no least-squares fits, switch r2 off.",
        ),
        _breach("constant_response", _TSS == 0, "tss is 0", "There is no variation to explain."),
        _breach(
            "invalid_value",
            ~_HAS_VALID_N & ~_GOES_WITHOUT_N,
            "n is not a whole number above 0",
            "Give the number of rows.",
        ),
        _doubt_without_n("no_count", pl.col("declared_n_parameters").is_null()),
        _doubt_without_n("above_saturated", pl.col("is_discrete") & (_LOG_LIK > 0)),
        _breach("invalid_value", ~_RSS.is_between(0, LARGEST_VALUE**2), pl.format("rss is {}", _RSS), "Correct it."),
        _breach("invalid_value", ~_HAS_VALID_TSS & (_TSS != 0), pl.format("tss is {}", _TSS), "Correct it."),
        _breach(
            "invalid_value",
            ~_R2.is_between(-LARGEST_VALUE, 1),
            pl.format("r2 is {}", _R2),
            "Give it as a fraction of at most 1.",
        ),
        _breach(
            "invalid_value",
            _R2.is_null() & (_RSS.is_null() | _TSS.is_null()) & _LOG_LIK.is_null(),
            "has neither rss with tss, nor r2, nor log_lik",
            "Fill in one of them.",
        ),
        _breach(
            "invalid_value",
            _HAS_VALID_TSS & pl.col("has_intercept") & ((1 - _RSS / _TSS - _R2).abs() > _ROUNDED_R2),
            pl.format("r2 is {}, but rss and tss give {}", _R2, (1 - _RSS / _TSS).round(4)),
            "Check that rss is the residual sum of squares, and that r2 is not the adjusted one.",
        ),
        _breach(
            "invalid_value",
            ~pl.col("has_intercept") & _R2.is_not_null() & (_RSS.is_null() | _TSS.is_null()),
            "has only r2 and no intercept",
            "Most tools print an uncentred R² there, which cannot be compared. Give rss, and tss about the mean.",
        ),
        _breach(
            "parameter_count",
            pl.col("needs_count") & pl.coalesce("n_predictors", "declared_n_parameters").is_null() & ~_GOES_WITHOUT_N,
            "has no known number of predictors",
            "Give n_predictors, or n_continuous and factor_levels.",
        ),
    ],
)


def checked_summaries(rows: pl.DataFrame, settings: Settings) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A row for each candidate with the sums that its summary implies, and the violations."""
    unlabelled = label_violations(rows.select(CANDIDATE).clear(), rows)
    declared, misdeclared = settle_facts(rows, settings.family)
    if declared.is_empty():
        raise refusal(unlabelled, 0)
    rows = rows.select(*CANDIDATE, *SUMMARY_ROLES, "precision", "stated_r2", "stated_df", "residual_df")
    rows = _with_excess_of_tss(_with_usual_sample(rows.join(declared, on=CANDIDATE)))
    rows = rows.with_columns(needs_count=~is_among(misdeclared), is_repeat=~pl.struct(CANDIDATE).is_first_distinct())
    rows = rows.with_columns(family_name=family_name(pl.col("family")))
    rows = rows.with_columns(is_discrete=family_is(lambda kind: kind.is_discrete))
    found = pl.concat([unlabelled, misdeclared, _SUMMARIES.violations(rows)])
    candidates = in_order_of(rows.unique(CANDIDATE), CANDIDATE).with_columns(ranks_holdout=not settings.in_sample)
    candidates = with_loss(candidates, pl.lit(True), settings)
    summed = candidates.select(*declared.columns, "ranks_holdout", "loss", **_implied_sums())
    if found.is_empty():
        _refuse_r2_alone(summed, settings)
    unknown = {name: pl.lit(None, dtype) for name, dtype in _SUM_TYPES.items() if name not in summed.columns}
    return with_size(summed.with_columns(**unknown, **WITHOUT_HOLDOUT)), found


def _with_usual_sample(rows: pl.DataFrame) -> pl.DataFrame:
    """Adds the `usual_n` and the `usual_tss` of each segment, by vote."""
    tss = pl.when(_HAS_VALID_TSS).then(_TSS)
    rows = rows.with_columns(slack=pl.col("precision").max().over("segment").clip(FLOAT_NOISE))
    # Totals that differ by float noise vote together, as the most precise of them.
    starts_anew = (tss - tss.shift() > _SLACK * tss) | (pl.col("segment") != pl.col("segment").shift())
    rows = rows.sort("segment", tss, nulls_last=True).with_columns(alike=starts_anew.fill_null(True).cum_sum())
    sharpest = tss.sort_by("precision", tss).drop_nulls().first().over("alike")
    rows = rows.with_columns(usual_n=pl.when(_HAS_VALID_N).then(_N), usual_tss=pl.when(_HAS_VALID_TSS).then(sharpest))
    rows = with_usual(rows, "usual_n", -pl.col("usual_n"))
    # On a draw, the total of a candidate with the usual n is the reference.
    rows = with_usual(rows.with_columns(pl.when(_N == pl.col("usual_n")).then("usual_tss")), "usual_tss")
    implied_tss = pl.when(_R2 < 1).then(_RSS / (1 - _R2)).median().over("segment")
    return rows.with_columns(shared_tss=pl.col("usual_tss").fill_null(implied_tss))


def _with_excess_of_tss(rows: pl.DataFrame) -> pl.DataFrame:
    """A Gaussian likelihood gives rss, and with R² then tss. The excess is how far its log is off, beyond rounding."""
    r2 = pl.col("stated_r2")
    # Without an intercept, R² is taken about 0. glance gives no df for a fit of one coefficient, whichever it is.
    df = pl.col("stated_df")
    n_counted = pl.when(df.count() > 0).then(df.fill_null(r2 != 0) + pl.col("residual_df"))
    is_centred = pl.col("has_intercept") & n_counted.ne_missing(_N)
    is_gaussian = pl.col("family").fill_null("gaussian") == "gaussian"
    is_known = pl.all_horizontal(is_centred, is_gaussian, r2 < 1 - 2 * _ROUNDED_R2, _N == pl.col("usual_n"))
    rows = rows.with_columns(
        log_tss=pl.when(is_known).then(-2 * _LOG_LIK / _N - (1 - r2).log()),
        rounding=2 * _ROUNDED_R2 / (1 - r2) + 1 / _N,
    )
    is_usual = pl.col("log_tss") == pl.col("log_tss").quantile(0.5, "higher").over("segment")
    usual = pl.when(is_usual).then(pl.col("log_tss", "rounding")).max().over("segment").name.prefix("usual_")
    miss = (pl.col("log_tss") - pl.col("usual_log_tss")).abs()
    return rows.with_columns(usual).with_columns(excess_of_tss=miss - pl.col("rounding") - pl.col("usual_rounding"))


def _implied_sums() -> dict[str, pl.Expr]:
    """With r2 alone, those of a response whose tss is 1."""
    has_scale = pl.col("usual_tss").is_not_null()
    tss = pl.col("usual_tss").fill_null(1.0)
    rss = pl.when(has_scale).then(_RSS).fill_null((1 - _R2) * tss)
    is_gaussian = pl.col("family").fill_null("gaussian") == "gaussian"
    return {
        **dict.fromkeys(("n", "sum_w"), pl.when(_HAS_VALID_N).then(_N)),
        **dict.fromkeys(("sum_log_w", "sum_e", "sum_centred_y"), pl.lit(0.0)),
        **dict.fromkeys(("sum_loss", "sum_pearson"), pl.when(loss="squared").then(rss)),
        **dict.fromkeys(("sum_own_loss", "sum_own_pearson"), pl.when(is_gaussian).then(rss)),
        "sum_e2": rss,
        "sum_centred_y2": pl.when(rss.is_not_null()).then(tss),
        "sum_centred_fit2": pl.when("has_intercept").then(tss - rss),
        "has_exposure": pl.lit(False),
        "has_scale": has_scale,
        "is_summary": pl.lit(True),
    }


def _refuse_r2_alone(summed: pl.DataFrame, settings: Settings) -> None:
    """A likelihood from r2 alone is off by a constant, so it cannot stand beside one that is declared."""
    if settings.rank_by:
        needs_scale = settings.in_sample and not CRITERIA[settings.rank_by].is_scale_free
    else:
        needs_scale = summed["declared_log_lik"].count() > 0
    if needs_scale and not (summed["has_scale"] | summed["declared_log_lik"].is_not_null()).all():
        raise ConfigError(
            f"{settings.rank_by or 'aic'} needs log_lik, or rss and tss, and a model has only r2. Rank by adj_r2 or cp."
        )
