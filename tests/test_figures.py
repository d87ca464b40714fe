"""Figures against R's stored answers, statsmodels and exact arithmetic."""

import math
from fractions import Fraction
from functools import cache

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from pytest import approx

import modelrank
from support import FIXTURES, ROOT, assert_same, blamed, candidates, clean_selection, fit, ranking, rows, violations

R_CASES = sorted(path.parent for path in FIXTURES.glob("r/*/expected.csv"))


@pytest.fixture(scope="module", params=R_CASES, ids=lambda path: path.name)
def case(request):
    return request.param


@pytest.fixture(scope="module")
def selection(case):
    return modelrank.rank(case / "residuals.csv", case / "models.csv")


def test_figures_match_r(case, selection):
    found = rows(selection)
    for answer in pl.read_csv(case / "expected.csv").to_dicts():
        row = found[answer.pop("model_id")]
        for name, value in answer.items():
            floor = 0 if name == "f_pvalue" else 1e-12
            assert row[name] == (None if value is None else approx(value, rel=1e-9, abs=floor)), name


def test_nested_tests_match_r(case, selection):
    winner = ranking(selection)[0]
    nested = pl.read_csv(case / "nested.csv").filter((pl.col("reduced") == winner) | (pl.col("full") == winner))
    answers = {small if large == winner else large: (f, p) for small, large, f, p in nested.rows()}
    for model_id, row in rows(selection).items():
        expected = approx(answers[model_id], rel=1e-8, abs=0) if model_id in answers else (None, None)
        assert (row["nested_f"], row["nested_pvalue"]) == expected


def test_mtcars_example():
    folder = ROOT / "data" / "mtcars"
    four = rows(modelrank.rank(folder / "residuals.parquet", folder / "models.csv"))["four"]
    assert four["adj_r2"] == approx(0.7787005290062521, rel=1e-13)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_figures_match_statsmodels(seed, weighted):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(60, 3))
    y = x[:, 0] + rng.normal(size=60)
    weights = rng.uniform(0.2, 3, 60) if weighted else np.ones(60)
    oracle = sm.WLS(y, sm.add_constant(x), weights).fit()
    row = rows(modelrank.rank(fit("m", y, x, weights if weighted else None)))["m"]
    expected = {
        "rss": oracle.ssr,
        "regss": oracle.ess,
        "tss": oracle.centered_tss,
        "adj_r2": oracle.rsquared_adj,
        "f_stat": oracle.fvalue,
        "f_pvalue": oracle.f_pvalue,
        "log_lik": oracle.llf,
        "aic": oracle.aic + 2,
        "bic": oracle.bic + math.log(60),
        "hqic": -2 * oracle.llf + 2 * 5 * math.log(math.log(60)),
        "multiple_r": math.sqrt(oracle.rsquared),
        "cohen_f2": oracle.rsquared / (1 - oracle.rsquared),
    }
    assert {name: row[name] for name in expected} == approx(expected, rel=1e-10)


@pytest.mark.parametrize("shift", [0, 1e9, 1e14])
def test_sums_match_exact_arithmetic_at_a_large_mean(shift):
    frame = candidates(n=500, n_models=2).filter(model_id="m1").with_columns(pl.col("y", "fitted") + shift)
    y = [Fraction(value) for value in frame["y"]]
    fitted = [Fraction(value) for value in frame["fitted"]]
    mean = sum(y) / len(y)
    row = rows(modelrank.rank(frame))["m1"]
    assert row["tss"] == approx(float(sum((v - mean) ** 2 for v in y)), rel=1e-13)
    assert row["regss"] == approx(float(sum((v - mean) ** 2 for v in fitted)), rel=1e-13)
    assert row["rss"] == approx(float(sum((v - f) ** 2 for v, f in zip(y, fitted, strict=True))), rel=1e-13)


def test_f_pvalue_in_the_far_tail():
    # On 2 numerator degrees of freedom the tail is exactly (rss / tss) ** (df / 2).
    table = pl.DataFrame({"model_id": "m", "n": 403, "n_predictors": 2, "rss": 1.0, "tss": 10.0})
    assert modelrank.rank_summaries(table).table["f_pvalue"][0] == approx(1e-200, rel=1e-10, abs=0)


@pytest.mark.parametrize(
    ("p", "r2", "size"),
    [(2, 0.019, "negligible"), (2, 0.02, "small"), (2, 0.14, "medium"), (2, 0.255, "medium"), (1, 0.25, "large")],
)
def test_effect_size(p, r2, size):
    table = pl.DataFrame({"model_id": "m", "n": 100, "n_predictors": p, "r2": r2})
    assert modelrank.rank_summaries(table).table["effect_size"][0] == size


@pytest.fixture(scope="module", params=["bic", "aicc"])
def likelihood_criterion(request):
    return request.param


@pytest.fixture(scope="module")
def small_sample(likelihood_criterion):
    return modelrank.rank(candidates(n=12), rank_by=likelihood_criterion).table


def test_akaike_weights_follow_the_criterion(likelihood_criterion, small_sample):
    source = {"bic": "aic", "aicc": "aicc"}[likelihood_criterion]
    likelihood = np.exp(-small_sample[source].to_numpy() / 2)
    assert small_sample["akaike_weight"].to_list() == approx(likelihood / likelihood.sum())


def test_delta_is_the_gap_to_the_best(likelihood_criterion, small_sample):
    values = small_sample[likelihood_criterion]
    assert small_sample["delta"].to_list() == approx((values - values.min()).to_list())


@pytest.fixture(scope="module", params=["adj_r2", "pred_r2", "aic", "aicc", "bic", "cp"])
def perfect(request):
    """The fits `small` and `large` are perfect."""
    x = np.random.default_rng(0).normal(size=(20, 3))
    y = 1 + x[:, 0]
    nearly = fit("a_nearly", y, x[:, :1]).with_columns(pl.col("fitted") + 1e-11)
    frame = pl.concat([nearly, fit("large", y, x), fit("small", y, x[:, :1]), fit("wrong", y, x[:, 1:2])])
    return modelrank.rank(frame, rank_by=request.param)


def test_perfect_fits_come_first(perfect):
    assert ranking(perfect)[:2] == ["small", "large"]


@pytest.mark.parametrize(("name", "limit"), [("rss", 0), ("f_stat", math.inf), ("f_pvalue", 0), ("delta", 0)])
def test_a_figure_of_a_perfect_fit_takes_its_limit(perfect, name, limit):
    assert rows(perfect)["small"][name] == limit


def test_a_perfect_fit_is_flagged(perfect):
    assert "perfect_fit" in rows(perfect)["small"]["flags"]


def test_akaike_weights_add_up_with_perfect_fits(perfect):
    assert perfect.table["akaike_weight"].sum() == approx(1)


@pytest.fixture(scope="module")
def tied():
    table = {"model_id": ["a", "c", "b"], "n": 11, "n_predictors": [2, 1, 1], "rss": [8, 9, 9 + 1e-12], "tss": 20.0}
    return modelrank.rank_summaries(pl.DataFrame(table, strict=False)).table


def test_ties_go_to_fewer_parameters_and_then_to_the_id(tied):
    assert tied["model_id"].to_list() == ["b", "c", "a"]


def test_tied_candidates_have_no_gap(tied):
    assert tied["delta"].to_list() == [0, 0, 0]


def test_tied_candidates_are_flagged(tied):
    assert all("tied" in flags for flags in tied["flags"].to_list())


def test_a_real_difference_is_no_tie():
    table = {"model_id": ["a", "b"], "n": 11, "n_predictors": 1, "rss": [9 + 1e-9, 9.0], "tss": 20.0}
    assert ranking(modelrank.rank_summaries(pl.DataFrame(table))) == ["b", "a"]


# Up to six coefficients on six rows, and m1 has no leverage.
CRAMPED = candidates(n=6, n_models=6).with_columns(leverage=pl.when(pl.col("model_id") != "m1").then("leverage"))


@pytest.fixture(scope="module")
def by_pred_r2():
    return rows(modelrank.rank(CRAMPED, rank_by="pred_r2"))


@pytest.fixture(scope="module")
def by_aicc():
    return rows(modelrank.rank(CRAMPED, rank_by="aicc"))


def test_a_candidate_without_leverage_has_no_rank_by_pred_r2(by_pred_r2):
    assert by_pred_r2["m1"]["rank"] is None


def test_a_candidate_without_leverage_says_so(by_pred_r2):
    assert by_pred_r2["m1"]["flags"] == ["no_leverage", "not_compared"]


def test_a_saturated_candidate_says_so(by_pred_r2):
    assert by_pred_r2["m5"]["flags"] == ["no_residual_df", "not_compared", "perfect_fit", "unit_leverage"]


def test_a_candidate_with_too_few_rows_has_no_rank_by_aicc(by_aicc):
    assert by_aicc["m3"]["rank"] is None


def test_a_candidate_with_too_few_rows_for_aicc_says_so(by_aicc):
    assert "no_residual_df" in by_aicc["m3"]["flags"]


def test_pred_r2_is_refused_without_any_leverage():
    assert blamed(CRAMPED.drop("leverage"), rank_by="pred_r2") == {(None, "nothing_to_rank")}


def test_rows_of_weight_zero_count_in_nothing():
    frame = candidates(weighted=True)
    extra = frame.filter(row_id=0).with_columns(row_id=pl.lit(99, pl.Int64), y=1e6, sample_weight=0.0, leverage=None)
    assert_same(modelrank.rank(pl.concat([frame, extra])), modelrank.rank(frame))


@cache
def summarised(*figures):
    return modelrank.rank_summaries(clean_selection().table.select("model_id", "n", "n_predictors", *figures)).table


@pytest.mark.parametrize("name", ["rank", "adj_r2", "f_stat", "cp", "akaike_weight"])
@pytest.mark.parametrize("figures", [("rss", "tss"), ("r2",)], ids=" and ".join)
def test_summaries_give_the_figures_of_the_rows(figures, name):
    assert summarised(*figures)[name].to_list() == approx(clean_selection().table[name].to_list(), abs=1e-12)


def test_sums_of_squares_give_the_aic_of_the_rows():
    assert summarised("rss", "tss")["aic"].to_list() == approx(clean_selection().table["aic"].to_list())


@pytest.mark.parametrize("name", ["aic", "hqic", "rss", "sigma"])
def test_r2_alone_gives_no_figure_that_needs_the_scale(name):
    assert summarised("r2")[name].null_count() == 4


@pytest.fixture(scope="module")
def look_alikes():
    """The winners of two segments that would get one label if nothing were escaped."""
    frame = pl.concat(
        candidates(seed=seed).with_columns(a=pl.lit(a), segment=pl.lit(b), year=2026)
        for seed, (a, b) in enumerate([("x/segment=y", "z"), ("x", "y/segment=z")])
    )
    return modelrank.rank(frame, by=["a", "segment", "year"]).winners


def test_segment_labels_stay_distinct(look_alikes):
    assert look_alikes["segment"].to_list() == [
        "a=x%2Fsegment=y/segment=z/year=2026",
        "a=x/segment=y%2Fsegment=z/year=2026",
    ]


def test_segment_columns_keep_their_typed_values(look_alikes):
    assert look_alikes["a", "by_segment", "year"].rows() == [("x/segment=y", "z", 2026), ("x", "y/segment=z", 2026)]


@pytest.mark.parametrize("scale", [1e200, 1e-200])
def test_values_whose_squares_leave_the_float_range_are_refused(scale):
    found = violations(candidates().with_columns(pl.col("y", "fitted") * scale))
    assert set(found["rule"]) == {"invalid_value"}


@pytest.mark.parametrize("n_segments", [1, 6_000])
def test_training_rows_without_variation_have_no_share_explained(n_segments):
    segment, is_held_out, row = np.indices((n_segments, 2, 4)).reshape(3, -1)
    columns = {"area": segment, "row_id": row, "y": 1.0, "fitted": 1 + row / 10, "leverage": 0.5}
    split = np.where(is_held_out, "validation", "train")
    frame = pl.DataFrame({"model_id": "m", "family": "gaussian", "split": split, **columns})
    table = modelrank.rank(frame, by="area").table
    assert set(table["r2", "adj_r2", "pred_r2"].rows()) == {(None, None, None)}
    assert not np.signbit(table["tss"].to_numpy()).any()
