"""Figures against R's stored answers, statsmodels and exact arithmetic."""

import math
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from pytest import approx

import modelrank
from support import FIXTURES, ROOT, assert_same, blamed, candidates, fit, ranking, rows, violations

R_CASES = sorted(path.parent for path in FIXTURES.glob("r/*/expected.csv"))


@pytest.mark.parametrize("case", R_CASES, ids=lambda path: path.name)
def test_figures_and_nested_tests_match_r(case):
    selection = modelrank.rank(case / "residuals.csv", case / "models.csv")
    found, winner = rows(selection), ranking(selection)[0]
    for answer in pl.read_csv(case / "expected.csv").to_dicts():
        row = found[answer.pop("model_id")]
        for name, value in answer.items():
            floor = 0 if name == "f_pvalue" else 1e-12
            assert row[name] == (None if value is None else approx(value, rel=1e-9, abs=floor)), name
    nested = pl.read_csv(case / "nested.csv").filter((pl.col("reduced") == winner) | (pl.col("full") == winner))
    answers = {small if large == winner else large: (f, p) for small, large, f, p in nested.rows()}
    for model_id, row in found.items():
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
    y, weights = x[:, 0] + rng.normal(size=60), rng.uniform(0.2, 3, 60) if weighted else np.ones(60)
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
    y, fitted = ([Fraction(value) for value in frame[name]] for name in ("y", "fitted"))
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


def test_akaike_weights_follow_the_criterion():
    for criterion, source in (("bic", "aic"), ("aicc", "aicc")):
        table = modelrank.rank(candidates(n=12), rank_by=criterion).table
        likelihood = np.exp(-table[source].to_numpy() / 2)
        assert table["akaike_weight"].to_list() == approx(likelihood / likelihood.sum())
        assert table["delta"].to_list() == approx((table[criterion] - table[criterion].min()).to_list())


@pytest.mark.parametrize("criterion", ["adj_r2", "pred_r2", "aic", "aicc", "bic", "cp"])
def test_perfect_fits_come_first_and_nothing_is_nan(criterion):
    x = np.random.default_rng(0).normal(size=(20, 3))
    y = 1 + x[:, 0]
    nearly = fit("a_nearly", y, x[:, :1]).with_columns(pl.col("fitted") + 1e-11)
    frame = pl.concat([nearly, fit("large", y, x), fit("small", y, x[:, :1]), fit("wrong", y, x[:, 1:2])])
    selection = modelrank.rank(frame, rank_by=criterion)
    assert ranking(selection)[:2] == ["small", "large"]
    small = rows(selection)["small"]
    assert (small["rss"], small["f_stat"], small["f_pvalue"], small["delta"]) == (0, math.inf, 0, 0)
    assert "perfect_fit" in small["flags"]
    assert selection.table["akaike_weight"].sum() == approx(1)


def test_ties_go_to_fewer_parameters_and_then_to_the_id():
    table = {"model_id": ["a", "c", "b"], "n": 11, "n_predictors": [2, 1, 1], "rss": [8, 9, 9 + 1e-12], "tss": 20.0}
    selection = modelrank.rank_summaries(pl.DataFrame(table, strict=False))
    assert selection.table["model_id", "delta"].rows() == [("b", 0), ("c", 0), ("a", 0)]
    assert all("tied" in flags for flags in selection.table["flags"].to_list())


def test_a_real_difference_is_no_tie():
    table = {"model_id": ["a", "b"], "n": 11, "n_predictors": 1, "rss": [9 + 1e-9, 9.0], "tss": 20.0}
    assert ranking(modelrank.rank_summaries(pl.DataFrame(table))) == ["b", "a"]


def test_unranked_candidates_say_why():
    frame = candidates(n=6, n_models=6).with_columns(leverage=pl.when(pl.col("model_id") != "m1").then("leverage"))
    by_press, by_aicc = (rows(modelrank.rank(frame, rank_by=name)) for name in ("pred_r2", "aicc"))
    assert (by_press["m1"]["rank"], by_press["m1"]["flags"]) == (None, ["no_leverage", "not_compared"])
    assert by_press["m5"]["flags"] == ["no_residual_df", "not_compared", "perfect_fit", "unit_leverage"]
    assert (by_aicc["m3"]["rank"], "no_residual_df" in by_aicc["m3"]["flags"]) == (None, True)
    assert blamed(frame.drop("leverage"), rank_by="pred_r2") == {(None, "nothing_to_rank")}


def test_rows_of_weight_zero_count_in_nothing():
    frame = candidates(weighted=True)
    extra = frame.filter(row_id=0).with_columns(row_id=pl.lit(99, pl.Int64), y=1e6, sample_weight=0.0, leverage=None)
    assert_same(modelrank.rank(pl.concat([frame, extra])), modelrank.rank(frame))


def test_summaries_give_the_figures_of_the_rows():
    table = modelrank.rank(candidates()).table
    found = modelrank.rank_summaries(table["model_id", "n", "n_predictors", "rss", "tss"]).table
    from_r2 = modelrank.rank_summaries(table["model_id", "n", "n_predictors", "r2"]).table
    for name in ("rank", "adj_r2", "f_stat", "cp", "akaike_weight"):
        assert found[name].to_list() == approx(table[name].to_list(), abs=1e-12)
        assert from_r2[name].to_list() == approx(table[name].to_list(), abs=1e-12)
    assert found["aic"].to_list() == approx(table["aic"].to_list())
    assert from_r2["aic", "hqic", "rss", "sigma"].null_count().row(0) == (4, 4, 4, 4)


def test_segment_labels_stay_distinct_and_columns_keep_their_types():
    frame = pl.concat(
        candidates(seed=seed).with_columns(a=pl.lit(a), segment=pl.lit(b), year=2026)
        for seed, (a, b) in enumerate([("x/segment=y", "z"), ("x", "y/segment=z")])
    )
    winners = modelrank.rank(frame, by=["a", "segment", "year"]).winners
    assert winners["segment", "a", "by_segment", "year"].rows() == [
        ("a=x%2Fsegment=y/segment=z/year=2026", "x/segment=y", "z", 2026),
        ("a=x/segment=y%2Fsegment=z/year=2026", "x", "y/segment=z", 2026),
    ]


def test_values_whose_squares_leave_the_float_range_are_refused():
    for scale in (1e200, 1e-200):
        found = violations(candidates().with_columns(pl.col("y", "fitted") * scale))
        assert set(found["rule"]) == {"invalid_value"}
