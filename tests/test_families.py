"""The figures and tests of each family, against R's stored answers, SciPy and 50-digit arithmetic."""

from functools import cache

import mpmath
import numpy as np
import polars as pl
import pytest
from glm_cases import CASES, FORECASTS, MEAN, ranked, table_of
from pytest import approx
from scipy import stats

import modelrank
from processes import cli
from support import blamed, changed, query, rows, violations

WINNERS = {
    "insurance": ("aic", "main"),
    "birthwt": ("aic", "habits"),
    "menarche": ("aic", "square"),
    "epil": ("cp", "treated"),
    "overdispersed": ("cp", "main"),
    "quine": ("aic", "negbin"),
    "trees": ("aic", "inverse"),
    "mixed": ("aic", "slopes"),
    "smooth": ("adj_r2", "smooth"),
}


@pytest.mark.parametrize("name", WINNERS)
def test_the_default_criterion_names_the_winner(name):
    assert ranked(name).winners["ranked_by", "model_id"].row(0) == WINNERS[name]


@pytest.mark.parametrize("name", WINNERS)
def test_figures_match_r(name):
    found = rows(ranked(name))
    for answer in pl.read_csv(CASES / name / "expected.csv").drop("refit_loo_deviance", strict=False).to_dicts():
        row = found[answer.pop("model_id")]
        expected = {figure: value and approx(value, rel=1e-8) for figure, value in answer.items()}
        assert {figure: row[figure] for figure in answer} == expected


@pytest.mark.parametrize(
    "name", [name for name in WINNERS if "refit_loo" in (CASES / name / "expected.csv").read_text()]
)
def test_one_newton_step_comes_close_to_refitting_without_each_row(name):
    expected = dict(pl.read_csv(CASES / name / "expected.csv")["model_id", "refit_loo_deviance"].rows())
    assert dict(ranked(name).table["model_id", "loo_deviance"].rows()) == approx(expected, rel=0.02)


@pytest.mark.parametrize("name", sorted(path.parent.name for path in CASES.glob("*/nested.csv")))
def test_nested_tests_match_r(name):
    for (large,), tests in pl.read_csv(CASES / name / "nested.csv").group_by("full"):
        found = rows(modelrank.rank(table_of(name), pin=large))
        # R's anova takes its dispersion from the weights of the last iteration but one, which shows in a far tail.
        expected = approx(tests["pvalue"].to_list(), rel=1e-5, abs=1e-300)
        assert [found[small]["nested_pvalue"] for small in tests["reduced"]] == expected


@pytest.mark.parametrize("size", [1, 1e4, 1e9])
def test_likelihoods_of_counts_keep_their_digits_at_any_size(size):
    y = np.random.default_rng(1).poisson(MEAN * size)
    frame = pl.DataFrame({"model_id": "m", "row_id": range(120), "y": y, "fitted": MEAN * size, "n_predictors": 1})
    with mpmath.workdps(50):
        pairs = [(mpmath.mpf(int(count)), mpmath.mpf(mean)) for count, mean in zip(y, MEAN * size, strict=True)]
        poisson = sum(c * mpmath.log(m) - m - mpmath.loggamma(c + 1) for c, m in pairs)
        negative = sum(
            mpmath.log(mpmath.binomial(c + 1.5, c)) + c * mpmath.log(m / (m + 2.5)) + 2.5 * mpmath.log(2.5 / (m + 2.5))
            for c, m in pairs
        )
    for family, expected in (("poisson", poisson), ("Negative Binomial(2.5)", negative)):
        assert modelrank.rank(frame, family=family).table["log_lik"][0] == approx(float(expected), rel=1e-11)


def gamma_density(y, mean, weight):
    shape = weight / np.mean(2 * weight * (y / mean - 1 - np.log(y / mean)))
    return stats.gamma.logpdf(y, shape, scale=mean / shape)


def inverse_gaussian_density(y, mean, weight):
    shape = weight / np.mean(weight * (y - mean) ** 2 / (y * mean**2))
    return stats.invgauss.logpdf(y, mean / shape, scale=shape)


@pytest.mark.parametrize(
    ("family", "density"), [("gamma", gamma_density), ("inverse_gaussian", inverse_gaussian_density)]
)
def test_a_weighted_likelihood_of_amounts_matches_scipy(family, density):
    frame = FORECASTS.filter(model_id="sharp").with_columns(n_predictors=1)
    expected = density(*frame["y", "fitted", "sample_weight"].to_numpy().T).sum()
    assert modelrank.rank(frame, family=family).table["log_lik"].item() == approx(expected, rel=1e-10)


def test_a_rate_with_its_exposure_as_weight_is_the_count():
    counts = table_of("insurance")
    rates = counts.with_columns(pl.col("y", "fitted") / pl.col("(exposure)")).rename({"(exposure)": "sample_weight"})
    figures = ["deviance", "null_deviance", "log_lik", "loo_deviance", "dispersion", "actual_to_expected"]
    assert modelrank.rank(rates).table[figures].to_numpy() == approx(modelrank.rank(counts).table[figures].to_numpy())


def test_exposure_is_never_guessed():
    with pytest.raises(modelrank.ConfigError, match="map sample_weight"):
        modelrank.rank(table_of("insurance").rename({"(exposure)": "Exposure"}))


@pytest.mark.parametrize(("value", "rule"), [(1, "exposure_differs"), (0, "invalid_value")])
def test_exposure_is_shared_and_above_0(value, rule):
    frame = changed(table_of("insurance").rename({"(exposure)": "Exposure"}), "age", 3, Exposure=value)
    assert blamed(frame, columns={"exposure": "exposure"}) == {("age", rule)}


@pytest.fixture(scope="module")
def absences():
    terms = pl.when(model_id="negbin_none").then(pl.lit("1")).otherwise(pl.lit("Eth + Age"))
    return rows(modelrank.rank(table_of("quine").with_columns(terms=terms)))


def test_two_negative_binomial_fits_get_a_likelihood_ratio_test(absences):
    gain = 2 * (absences["negbin"]["log_lik"] - absences["negbin_none"]["log_lik"])
    assert absences["negbin_none"]["nested_pvalue"] == approx(stats.chi2.sf(gain, 4))


def test_fits_of_two_families_get_no_nested_test(absences):
    assert absences["poisson"]["nested_pvalue"] is None


def test_only_the_poisson_fits_are_overdispersed(absences):
    assert [name for name, row in absences.items() if "overdispersed" in row["flags"]] == ["poisson_all", "poisson"]


@pytest.fixture(scope="module")
def undeclared_offset():
    """The model with the offset has a coefficient for each half of the rows, which do not differ."""
    rng = np.random.default_rng(0)
    years = rng.uniform(0.1, 3, (2, 100))
    y = rng.poisson(2 * years)
    rates = y.sum(axis=1, keepdims=True) / years.sum(axis=1, keepdims=True)
    shared = pl.DataFrame({"row_id": range(200), "y": y.ravel(), "family": "poisson"})
    noise = shared.with_columns(
        model_id=pl.lit("noise"), fitted=(rates * years).ravel(), n_predictors=1, terms=pl.lit("half")
    )
    null = shared.with_columns(model_id=pl.lit("null"), fitted=y.mean(), n_predictors=0, terms=pl.lit("1"))
    return modelrank.rank([noise, null])


def test_an_undeclared_offset_gets_no_test_against_the_null_model(undeclared_offset, tmp_path):
    undeclared_offset.publish(tmp_path)
    assert query(tmp_path, "select count(p_value) from anova") == [(0,)]


def test_an_undeclared_offset_gets_no_nested_test_against_a_fit_without_one(undeclared_offset):
    assert undeclared_offset.table["nested_pvalue"].count() == 0


UNREADABLE = [
    ("poison", "choose from"),
    ("tweedie", "power"),
    ("negative_binomial(0)", "θ"),
    ("poisson(2)", "no parameter"),
]


@pytest.mark.parametrize(("text", "hint"), UNREADABLE)
def test_a_family_setting_that_cannot_be_read(text, hint):
    with pytest.raises(modelrank.ConfigError, match=hint):
        modelrank.rank(FORECASTS, family=text)


@pytest.mark.parametrize(("text", "hint"), UNREADABLE)
def test_a_declared_family_that_cannot_be_read(text, hint):
    assert hint in violations(FORECASTS.with_columns(family=pl.lit(text)), out_of_sample=True)["message"][0].lower()


def test_a_smooth_fit_has_effective_degrees_of_freedom():
    row = rows(modelrank.rank(table_of("smooth")))["smooth"]
    assert (row["n_predictors"], row["df_resid"], row["n_parameters"]) == (None, None, approx(row["edf"] + 1))


@pytest.fixture(scope="module")
def insurance_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("insurance")
    ranked("insurance").publish(folder)
    return folder


def test_anova_is_an_analysis_of_deviance(insurance_run):
    main = pl.read_csv(CASES / "insurance" / "expected.csv").row(3, named=True)
    against_null = pl.read_csv(CASES / "insurance" / "nested.csv").filter(reduced="none", full="main")["pvalue"][0]
    assert query(insurance_run, "select df, deviance, f_stat, p_value from anova where model_id = 'main'") == [
        (9, approx(main["null_deviance"] - main["deviance"]), None, approx(against_null, rel=1e-9, abs=0)),
        approx((54, main["deviance"], None, None)),
        approx((63, main["null_deviance"], None, None)),
    ]


def test_the_complexity_path_follows_the_criterion(insurance_run):
    peak = query(insurance_run, "select model_id, criterion, adj_r2 from complexity_path where is_peak")
    assert peak == [("main", "aic", None)]


def test_r2_names_no_winner_among_counts(insurance_run):
    assert query(insurance_run, "from criteria_winners where criterion like '%r2'") == []


@pytest.fixture(scope="module")
def terminal(tmp_path_factory):
    path = tmp_path_factory.mktemp("terminal") / "residuals.parquet"
    table_of("insurance").write_parquet(path)
    return cli("rank", path).stdout


@pytest.mark.parametrize(
    ("text", "is_shown"), [("main wins on AIC (388.74)", True), ("leave-one-out Poisson deviance", True), ("r2", False)]
)
def test_the_terminal_speaks_in_the_segments_loss(terminal, text, is_shown):
    assert (text in terminal) == is_shown


@cache
def called_overdispersed(family):
    """For 280 areas whose events follow their family, and then 20 whose events vary far more."""
    rng = np.random.default_rng(0)
    shape = (300, 500)
    trials = np.exp(rng.normal(2, 2, shape)) if family == "poisson" else rng.integers(1, 21, shape)
    rate = 0.1 if family == "poisson" else 0.01
    spread = np.where(np.arange(300)[:, None] < 280, 1, 9 * rng.beta(0.2, 1.6, shape))
    events = rng.poisson(rate * trials * spread) if family == "poisson" else rng.binomial(trials, rate * spread**1.8)
    area, row_id = np.indices(shape).reshape(2, -1)
    frame = pl.DataFrame({"area": area, "row_id": row_id, "sample_weight": trials.ravel()})
    frame = frame.with_columns(y=(events / trials).ravel())
    frame = frame.with_columns(fitted=np.repeat(events.sum(1) / trials.sum(1), 500), model_id=0, n_predictors=0)
    table = modelrank.rank(frame, by="area", family=family).table
    return table.sort("area")["flags"].list.contains("overdispersed")


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_rare_events_on_uneven_rows_are_seldom_called_overdispersed(family):
    assert called_overdispersed(family)[:280].mean() < 0.03


@pytest.mark.parametrize("family", ["poisson", "binomial"])
def test_rare_events_that_vary_more_are_called_overdispersed(family):
    assert called_overdispersed(family)[280:].mean() > 0.9


def test_a_fit_that_declares_another_likelihood_is_not_judged_as_its_family():
    frame = table_of("quine").filter(pl.col("family") == "poisson").drop("leverage", "terms", strict=False)
    frame = frame.filter(model_id=frame["model_id"][0]).with_columns(terms=pl.lit("a + b"))
    plain = modelrank.rank(frame).table.row(0, named=True)
    found = [
        modelrank.rank(frame.with_columns(log_lik=value, n_parameters=plain["n_parameters"]))
        .table["flags"]
        .list.contains("overdispersed")
        .item()
        for value in (round(plain["log_lik"], 1), plain["log_lik"] + 300)
    ]
    assert found == [True, False]
