"""Declared likelihoods, as R's packages and statsmodels really report them."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from glm_cases import CASES, FITTED, table_of
from pytest import approx
from scipy.stats import poisson
from statsmodels.tsa.arima.model import ARIMA

import modelrank
from support import FIXTURES, blamed, candidates, query, ranking, violations

FITS = pl.read_csv(FIXTURES / "likelihoods" / "fits.csv", infer_schema_length=None)

# The case, its candidates, and the winner by R's AIC.
HONEST = [
    ("deaths", "line gls ar", "ar"),
    ("deaths", "once drift", "once"),
    ("deaths", "additive multiplicative", "additive"),
    ("lake", "ar", "ar"),
    ("herds", "plain laplace", "laplace"),
    ("counts", "plain laplace nbinom1 nbinom2 inflated hurdle", "laplace"),
]
# The case, its candidates, those to blame, and words of the message.
WRONG = [
    ("deaths", "ar additive multiplicative", "additive multiplicative", "forecast::ets"),
    ("deaths", "ar once drift twice seasons airline", "once drift twice seasons airline", "first rows"),
    ("deaths", "once twice", "once twice", "first rows"),
    ("deaths", "once seasons", "once seasons", "first rows"),
    ("deaths", "seasons airline", "seasons airline", "first rows"),
    ("deaths", "ar boxcox", "boxcox", "transformed y"),
    ("lake", "ar once", "once", "first rows"),
    ("herds", "plain laplace quadrature", "quadrature", "nAGQ"),
    ("counts", "plain laplace quadrature", "quadrature", "nAGQ"),
    ("counts", "plain failed", "failed", "did not converge"),
    ("amounts", "gamma logged", "logged", "sum(log(y))"),
    ("weighted", "gamma line", "gamma", "repeated rows"),
]


def fits_of(case, models):
    return FITS.filter(pl.col("model_id").is_in(models.split()), case=case).drop("case")


@pytest.fixture(scope="module")
def contests():
    """Each contest is a segment, with models of its own."""
    tables = [
        fits_of(case, models).with_columns(contest=pl.lit(f"{case}: {models}")) for case, models, *_ in HONEST + WRONG
    ]
    shuffled = pl.concat(tables).sample(fraction=1, shuffle=True, seed=0)
    return modelrank.rank(shuffled, by="contest", columns={"model_id": ["contest", "model_id"]}, on_violation="exclude")


def names(table):
    return table["model_id"].str.split("/").list.last()


def found_in(contests, case, models):
    return contests.violations.filter(segment=f"contest={case}: {models}", rule="likelihood_differs")


@pytest.mark.parametrize(("case", "models"), [contest[:2] for contest in HONEST])
def test_honest_fits_are_not_blamed(contests, case, models):
    assert contests.table.filter(contest=f"{case}: {models}")["rank"].count() == len(models.split())


@pytest.mark.parametrize(("case", "models", "winner"), HONEST)
def test_honest_fits_are_ranked_as_in_r(contests, case, models, winner):
    assert names(contests.table.filter(contest=f"{case}: {models}", rank=1)).item() == winner


@pytest.mark.parametrize(("case", "models", "offenders"), [contest[:3] for contest in WRONG])
def test_a_likelihood_that_differs_is_blamed(contests, case, models, offenders):
    assert set(names(found_in(contests, case, models))) == set(offenders.split())


@pytest.mark.parametrize(("case", "models", "words"), [(case, models, words) for case, models, _, words in WRONG])
def test_the_message_names_the_cause(contests, case, models, words):
    assert words in found_in(contests, case, models)["message"][0]


def test_the_advised_constant_puts_ets_right():
    constant = pl.when(model_id="ar").then(0).otherwise(72 / 2 * (np.log(72 / (2 * np.pi)) - 1))
    frame = fits_of("deaths", "ar additive multiplicative").with_columns(pl.col("log_lik") + constant)
    assert ranking(modelrank.rank(frame)) == ["additive", "multiplicative", "ar"]


@pytest.mark.parametrize(
    "frame",
    [table_of("mixed"), fits_of("deaths", "line gls ar"), fits_of("herds", "plain laplace")],
    ids=["mixed", "series", "counts"],
)
def test_negated_likelihoods_are_blamed(frame):
    assert blamed(frame.with_columns(-pl.col("log_lik"))) == {
        (name, "likelihood_differs") for name in frame["model_id"]
    }


def test_a_differenced_fit_of_statsmodels_is_blamed():
    y = fits_of("deaths", "ar")["y"].to_numpy() / 1000
    shared = pl.DataFrame({"row_id": range(len(y)), "y": y, "family": "gaussian"})
    results = {"ar": ARIMA(y, order=(1, 0, 0)).fit(), "once": ARIMA(y, order=(1, 1, 0)).fit()}
    tables = [
        shared.with_columns(
            model_id=pl.lit(name), fitted=result.fittedvalues, log_lik=result.llf, n_parameters=len(result.params)
        )
        for name, result in results.items()
    ]
    assert violations(tables).select("model_id", pl.col("message").str.contains("about 0")).rows() == [("once", True)]


@pytest.mark.parametrize(("models", "is_flagged"), [("line gls", True), ("line ar", False)])
def test_a_winner_that_only_its_declared_likelihood_puts_ahead_is_flagged(models, is_flagged):
    flags = modelrank.rank(fits_of("deaths", models)).table["flags"][0]
    assert ("likelihood_unconfirmed" in flags) == is_flagged


def test_whole_numbers_need_a_family():
    assert "whole numbers" in violations(fits_of("counts", "plain laplace").drop("family"))["message"][0]


def test_a_likelihood_needs_its_count():
    frame = fits_of("counts", "plain").drop("n_parameters").with_columns(n_predictors=1)
    assert "without n_parameters" in violations(frame)["message"].item()


def test_one_likelihood_on_the_rows_of_several_segments_is_one_fit_cut_up():
    frame = fits_of("counts", "laplace").with_columns(area=pl.col("row_id") % 2)
    assert "slices" in violations(frame, by="area")["message"][0]


def test_rounded_likelihoods_of_two_segments_may_be_equal():
    fit = fits_of("counts", "laplace").with_columns(pl.col("log_lik").round(1))
    other = fit.with_columns(FITTED * 1.01)
    areas = [fit, other, other.with_columns(pl.col("log_lik") - 1)]
    frame = pl.concat(table.with_columns(area=area) for area, table in enumerate(areas))
    assert modelrank.rank(frame, by="area").winners.height == 3


def test_one_likelihood_cannot_serve_several_segments():
    frame = pl.read_csv(CASES / "mixed" / "residuals.csv").join(pl.DataFrame({"area": ["a", "b"]}), how="cross")
    with pytest.raises(modelrank.InputError, match="one log_lik for several segments"):
        modelrank.rank(frame, CASES / "mixed" / "models.csv", by="area")


@pytest.mark.parametrize("role", ["log_lik", "n_parameters", "n_predictors"])
@pytest.mark.parametrize("value", [np.inf, -np.inf])
@pytest.mark.parametrize("stored_in", ["residuals", "models", "models.csv"])
def test_an_infinite_fact_is_refused_and_not_taken_for_undeclared(tmp_path, role, value, stored_in):
    frame = table_of("mixed").with_columns(n_predictors=1)
    frame = frame.with_columns(pl.when(model_id="slopes").then(value).otherwise(role).alias(role))
    tables = [frame]
    if stored_in != "residuals":
        models = frame.select("model_id", "log_lik", "n_parameters", "n_predictors").unique()
        models.write_csv(tmp_path / "models.csv")
        tables = [
            frame.select("model_id", "row_id", "y", "fitted"),
            tmp_path / stored_in if "." in stored_in else models,
        ]
    with pytest.raises(modelrank.ContractError, match=f"slopes: {role} is '{value}'"):
        modelrank.rank(*tables)


@pytest.fixture
def counts_and_a_density():
    family = pl.when(model_id="all").then(pl.lit("gaussian")).otherwise("family")
    return table_of("birthwt").with_columns(family=family)


def test_counts_are_not_compared_with_densities(counts_and_a_density):
    assert blamed(counts_and_a_density) == {("all", "families_differ")}


def test_counts_are_ranked_once_the_density_is_excluded(counts_and_a_density):
    assert ranking(modelrank.rank(counts_and_a_density, on_violation="exclude"))[0] == "habits"


def test_a_declared_likelihood_is_not_set_against_a_computed_one_of_weighted_counts():
    frame = (
        table_of("quine")
        .filter(family="poisson")
        .with_columns(sample_weight=2, log_lik=pl.when(model_id="poisson").then(-2337.3))
        .with_columns(n_parameters=pl.when(model_id="poisson").then(pl.col("n_predictors") + 1))
    )
    assert blamed(frame) == {("poisson_all", "families_differ")}


@pytest.fixture(scope="module", params=["counts and a density", "weights of two kinds"])
def incomparable_run(request, tmp_path_factory):
    frame = candidates(weighted=True).with_columns(pl.col("y").abs().round(), FITTED.abs(), sample_weight=2.0)
    if request.param == "weights of two kinds":
        frame = frame.with_columns(log_lik=pl.when(model_id="m2").then(-150.0))
    else:
        frame = frame.with_columns(family=pl.when(model_id="m2").then(pl.lit("gaussian")))
    folder = tmp_path_factory.mktemp("incomparable")
    modelrank.rank(frame, family="poisson", rank_by="loo_deviance").publish(folder)
    return folder


def test_likelihoods_that_do_not_compare_give_no_akaike_weights(incomparable_run):
    assert query(incomparable_run, "select count(akaike_weight) from selection") == [(0,)]


def test_likelihoods_that_do_not_compare_name_no_winner(incomparable_run):
    assert query(incomparable_run, "from criteria_winners where criterion like '%ic%'") == []


@pytest.fixture
def mixed_summaries():
    return pl.read_csv(CASES / "mixed" / "expected.csv").with_columns(n=180)


def test_summaries_take_likelihoods(mixed_summaries):
    found = modelrank.rank_summaries(mixed_summaries.rename({"log_lik": "logLik"})).table
    expected = mixed_summaries.sort("aic")["model_id", "aic", "bic"].rows()
    assert found["model_id", "aic", "bic"].rows() == [approx(row) for row in expected]


def test_a_summarys_likelihood_needs_its_count(mixed_summaries):
    with pytest.raises(modelrank.ContractError, match="n_parameters"):
        modelrank.rank_summaries(mixed_summaries.drop("n_parameters").with_columns(n_predictors=1))


@cache
def least_squares(weight):
    return modelrank.rank(candidates().with_columns(sample_weight=weight)).table


def partly_declared(weight):
    declared = pl.when(model_id="m0").then(pl.col("log_lik", "n_parameters")).name.keep()
    return least_squares(weight).select("model_id", "n", "n_predictors", "rss", "tss", declared)


def test_unweighted_summaries_with_and_without_log_lik_mix():
    assert (
        ranking(modelrank.rank_summaries(partly_declared(1.0))) == least_squares(1.0).sort("aic")["model_id"].to_list()
    )


def test_weighted_summaries_with_and_without_log_lik_do_not_mix():
    with pytest.raises(modelrank.ContractError, match="families_differ: m1, m2, m3"):
        modelrank.rank_summaries(partly_declared(50.0))


@pytest.mark.parametrize("weight", [1.0, 50.0])
def test_summaries_mix_once_log_lik_is_switched_off(weight):
    found = modelrank.rank_summaries(partly_declared(weight), columns={"log_lik": None})
    assert ranking(found) == least_squares(weight)["model_id"].to_list()


def test_a_misspelt_column_of_a_summary_is_no_absent_one():
    with pytest.raises(modelrank.InputError, match="No table has the column 'nope'"):
        modelrank.rank_summaries(
            modelrank.rank(candidates()).table["model_id", "n", "n_predictors", "r2"], columns={"log_lik": "nope"}
        )


def many_series(n_differenced, differenced="drift"):
    """Thirty series, in some of which the rival is differenced. Each has a scale, and so a likelihood, of its own."""
    tables = []
    for number in range(30):
        fits = fits_of("deaths", f"ar {differenced}" if number < n_differenced else "ar line")
        scale = 1 + number / 1000
        tables.append(
            fits.with_columns(
                pl.col("y", "fitted") * scale,
                pl.col("log_lik") - pl.len().over("model_id") * np.log(scale),
                pl.col("model_id").replace([differenced, "line"], "rival"),
                series=number,
            )
        )
    return pl.concat(tables)


@pytest.mark.parametrize("differenced", ["drift", "once"])
def test_a_sign_in_a_few_of_many_series_is_flagged_and_stops_nothing(differenced, caplog):
    winners = modelrank.rank(many_series(3, differenced), by="series").winners
    assert winners.filter(pl.col("flags").list.contains("likelihood_differs"))["series"].to_list() == [0, 1, 2]
    assert "In 3 segments, the flag likelihood_differs is on 'rival'" in caplog.text


def test_proof_in_one_of_many_series_refuses_that_candidate_and_cannot_be_accepted():
    is_wrong = (pl.col("series") == 4) & (pl.col("model_id") == "ar")
    squares = ((pl.col("y") - FITTED) ** 2).sum().over("series", "model_id")
    frame = many_series(0).with_columns(log_lik=pl.when(is_wrong).then(-36 * squares.log()).otherwise("log_lik"))
    found = violations(frame, by="series", accept="likelihood_differs")
    assert found["segment", "model_id"].rows() == [("series=4", "ar")]
    assert "accept" not in found["message"].item()


def test_a_first_error_that_is_rounded_to_0_in_one_of_many_series_stops_nothing():
    is_first = (pl.col("series") == 0) & (pl.col("model_id") == "ar") & (pl.col("row_id") == pl.min("row_id"))
    frame = many_series(0).with_columns(fitted=pl.when(is_first).then("y").otherwise("fitted"))
    assert modelrank.rank(frame, by="series").winners.height == 30


def test_a_likelihood_just_above_the_saturated_one_is_flagged_in_one_of_many_series():
    series, row_id = np.indices((30, 200)).reshape(2, -1)
    y = np.random.default_rng(0).poisson(0.6, len(series))
    terms = {"own": poisson.logpmf(y, 0.6), "saturated": poisson.logpmf(y, y)}
    frame = pl.DataFrame({"series": series, "row_id": row_id, "y": y, "fitted": 0.6, **terms})
    log_lik = pl.when(series=0).then(0.9 * pl.col("saturated")).otherwise("own").sum().over("series")
    frame = frame.with_columns(model_id=pl.lit("mixed"), family=pl.lit("poisson"), n_parameters=2, log_lik=log_lik)
    table = modelrank.rank(frame, by="series").table
    assert table.filter(pl.col("flags").list.contains("likelihood_differs"))["series"].to_list() == [0]


def test_a_sign_in_over_a_quarter_refuses_the_model_in_every_series():
    found = violations(many_series(8), by="series")
    assert found["model_id", "rule"].rows() == [("rival", "likelihood_differs")] * 30
    assert "set accept to likelihood_differs" in found["message"][0]


def test_such_a_sign_can_be_accepted():
    table = modelrank.rank(many_series(8), by="series", accept="likelihood_differs").table
    assert table["rank"].count() == 60
    assert set(table.filter(pl.col("flags").list.contains("likelihood_differs"))["model_id"]) == {"rival"}


def test_an_autoregression_without_a_mean_is_no_differenced_fit_however_far_it_lies_from_0():
    y = 50 + np.random.default_rng(0).normal(size=60).cumsum()
    fit = ARIMA(y, order=(1, 0, 0), trend="n").fit()
    frame = pl.DataFrame({"model_id": "ar", "row_id": range(60), "y": y, "fitted": fit.fittedvalues})
    table = modelrank.rank(frame.with_columns(log_lik=fit.llf, n_parameters=2), family="gaussian").table
    assert (fit.fittedvalues[0], table["aic"].item()) == approx((0, fit.aic))


def test_separate_fits_of_the_same_counts_in_another_order_share_a_likelihood():
    y = np.array([0] * 20 + [1, 1, 2, 3, 5])
    orders = (np.random.default_rng(item).permutation(y) for item in range(12))
    frame = pl.concat(pl.DataFrame({"item": item, "row_id": range(25), "y": own}) for item, own in enumerate(orders))
    frame = frame.with_columns(model_id=pl.lit("hurdle"), fitted=y.mean(), log_lik=-20.918273645, n_parameters=2)
    assert modelrank.rank(frame, by="item", family="poisson").winners.height == 12
