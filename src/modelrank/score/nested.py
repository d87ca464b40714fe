"""The test between each candidate and the selected one, where one lies within the other: that of R's anova."""

import polars as pl

from modelrank.core.ordering import with_nulls
from modelrank.core.tables import DataFrame, NestedTests
from modelrank.stats.arithmetic import SEGMENT_INDEX, ratio, special
from modelrank.stats.families import IS_GAUSSIAN, family_is
from modelrank.stats.likelihoods import IS_ROBUST

_COMPARED = (
    *("terms", "edf", "has_intercept", "own_deviance", "own_pearson", "log_lik"),
    *("is_plain", "law", "model_form", "holds_the_mean"),
)
_SOLVER_NOISE = 1e-9


def _small(name: str) -> pl.Expr:
    return pl.col(f"small_{name}")


def _large(name: str) -> pl.Expr:
    return pl.col(f"large_{name}")


def nested_tests(candidates: pl.DataFrame) -> DataFrame[NestedTests]:
    if not candidates["terms"].count():
        return NestedTests.of(with_nulls(candidates[[SEGMENT_INDEX]], NestedTests.without_rows()))
    by_likelihood = family_is(lambda kind: kind.nested_test == "likelihood ratio")
    by_f = family_is(lambda kind: kind.nested_test == "F")
    estimates_theta = by_likelihood & (pl.col("n_parameters") > pl.col("edf"))
    has_null_test = pl.col("null_pvalue").is_not_null()
    fits = candidates.lazy().with_columns(
        # Terms do not describe a mixed or penalised fit. Two negative binomial fits may differ in an estimated θ.
        is_plain=pl.col("squares_add_up").fill_null(~IS_GAUSSIAN)
        & pl.col("df_resid").is_not_null()
        & pl.col("is_of_its_family")
        & ~IS_ROBUST,
        law=pl.when(estimates_theta | pl.col("family").is_null()).then("family_name").otherwise("family"),
        holds_the_mean=pl.when(n_predictors=0).then(pl.col("d2").abs() < 1e-6).otherwise(has_null_test),
    )
    selected = fits.filter("selected").select(SEGMENT_INDEX, pl.col(_COMPARED).name.prefix("selected_"))
    is_smaller = pl.col("edf") < pl.col("selected_edf")
    sides = [
        pl.when(is_own).then(name).otherwise(f"selected_{name}").alias(f"{side}_{name}")
        for side, is_own in (("small", is_smaller), ("large", ~is_smaller))
        for name in _COMPARED
    ]
    gain = (
        pl.when(by_likelihood)
        .then(2 * (_large("log_lik") - _small("log_lik")))
        .otherwise(_small("own_deviance") - _large("own_deviance"))
    )
    extra = _large("edf") - _small("edf")
    df = pl.col("n") - _large("edf")
    # Counts often have an offset. If no form is declared, a fit that has one cannot contain a fit that has none.
    may_hide_an_offset = family_is(lambda kind: kind.loss == "poisson") & _large("model_form").is_null()
    has_offset_alone = may_hide_an_offset & _small("holds_the_mean") & ~_large("holds_the_mean")
    is_testable = pl.all_horizontal(
        _small("terms").list.set_difference(_large("terms")).list.len() == 0,
        _small("has_intercept") <= _large("has_intercept"),
        _small("is_plain") & _large("is_plain") & (_small("law") == _large("law")),
        _small("model_form").eq_missing(_large("model_form")),
        ~has_offset_alone.fill_null(False),
        (extra > 0) & ((df > 0) | ~by_f) & (_small("own_deviance") > 0),
        # A larger model that fits worse cannot contain the smaller, whatever its terms say.
        gain >= -_SOLVER_NOISE * _small("own_deviance"),
    )
    tests = (
        fits.join(selected, on=SEGMENT_INDEX, how="left", maintain_order="left")
        .with_columns(sides)
        .with_columns(gain=pl.when(is_testable).then(gain.clip(0)))
        .with_columns(nested_f=pl.when(by_f).then(ratio(pl.col("gain") * df, extra * _large("own_pearson"))))
    )
    tail = (
        pl.when(by_f)
        .then(special("fdtrc", extra, df, pl.col("nested_f")))
        .otherwise(special("chdtrc", extra, pl.col("gain")))
    )
    return NestedTests.of(tests.with_columns(nested_pvalue=tail))
