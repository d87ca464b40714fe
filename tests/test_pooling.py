"""`pooled` and `blend_weight`, against plain NumPy and on segments that are unlike each other."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import polars as pl
import pytest
from plain_pooling import scores_and_weights
from polars.testing import assert_frame_equal
from pytest import approx

import modelrank
from support import violations

POOLED = {"by": "series", "out_of_sample": True, "rank_by": "holdout_rmse", "choose": "pooled"}


def backtest(errors, first=0, models="abcde"):
    """From errors by series, model and row."""
    series, model, row = np.indices(errors.shape).reshape(3, -1)
    y = 10.0 + row
    names = np.array(list(models))[model]
    return pl.DataFrame(
        {"series": first + series, "model_id": names, "row_id": row, "y": y, "fitted": y - errors.ravel()}
    )


def random_errors(seed, n_series=20, n_models=4, n_rows=16):
    """Models differ, and so does what suits each series."""
    rng = np.random.default_rng(seed)
    scales = np.exp(rng.normal(0, 0.15, (n_models, 1)) + rng.normal(0, 0.2, (n_series, n_models, 1)))
    return scales * rng.normal(size=(n_series, n_models, n_rows))


def plain_answer(errors, **options):
    earlier, later = np.split(errors**2, 2, axis=2)
    return scores_and_weights(earlier.sum(axis=2), later.sum(axis=2), **options)


def pooled(frame, **options):
    return modelrank.rank(frame, **POOLED | options).table.sort("series", "model_id")


def choices(table):
    return table.filter("selected")["model_id"].to_list()


ERRORS = random_errors(0)
SCORES, WEIGHTS = plain_answer(ERRORS)


@pytest.fixture(scope="module", params=[(1, 1, 3, 40), (2, 9, 5, 8), (3, 10, 2, 12), (4, 60, 5, 14), (5, 35, 3, 30)])
def random_case(request):
    errors = random_errors(*request.param)
    return pooled(backtest(errors)), *plain_answer(errors)


def test_the_choice_has_the_least_score(random_case):
    table, scores, _ = random_case
    assert choices(table) == ["abcde"[place] for place in scores.argmin(axis=1)]


def test_the_weights_follow_from_the_scores(random_case):
    table, _, weights = random_case
    assert table["blend_weight"].to_numpy() == approx(weights.ravel())


@pytest.fixture(scope="module")
def table():
    return pooled(backtest(ERRORS))


def test_the_reason_is_pooled_where_rank_1_is_passed_over(table):
    assert set(table.filter("selected").select(pl.col("rank") == 1, "reason").rows()) == {
        (True, "best"),
        (False, "pooled"),
    }


def test_other_policies_weigh_each_segment_on_its_own_losses():
    _, weights = plain_answer(ERRORS, across_segments=False)
    assert pooled(backtest(ERRORS), choose="best")["blend_weight"].to_numpy() == approx(weights.ravel())


def test_workers_change_no_bit(table):
    with ThreadPoolExecutor(3) as executor:
        assert_frame_equal(pooled(backtest(ERRORS), executor=executor), table, check_exact=True)


@pytest.fixture(scope="module")
def restricted():
    return pooled(backtest(ERRORS), require="model_id <> 'a'", pin={"series=0": "a"})


def test_the_choice_obeys_require_and_pin(restricted):
    assert choices(restricted) == ["a", *("bcd"[place] for place in SCORES[1:, 1:].argmin(axis=1))]


def test_an_ineligible_candidate_has_no_weight(restricted):
    eligible = WEIGHTS * [0, 1, 1, 1]
    assert restricted["blend_weight"].to_numpy() == approx((eligible / eligible.sum(axis=1, keepdims=True)).ravel())


@pytest.fixture(scope="module")
def beside_idle_series():
    zeros = backtest(np.zeros((30, 4, 16)), first=100).with_columns(y=0.0, fitted=0.0)
    lone = backtest(random_errors(1, n_models=1), first=200)
    return pooled(pl.concat([backtest(ERRORS), zeros, lone]))


def test_series_of_zeros_and_lone_candidates_change_no_other_series(beside_idle_series):
    assert beside_idle_series.filter(pl.col("series") < 100)["blend_weight"].to_numpy() == approx(WEIGHTS.ravel())


def idle_series(kind):
    """In each, `d` has no loss to speak of, on all rows or on their later half. The others have some."""
    errors = 0.1 * random_errors(2, n_series=8)
    errors[:, 3, 8 if kind == "a half" else 0 :] = 0
    idle = backtest(errors, first=100)
    if kind == "rounded":
        rounded = pl.when(model_id="d").then(pl.lit(19.99, pl.Float32).cast(pl.Float64))
        return idle.with_columns(y=19.99, fitted=rounded.otherwise(19.99 + pl.col("fitted") - pl.col("y")))
    return idle.with_columns(y=0.0, fitted=(pl.col("fitted") - pl.col("y")).abs())


@pytest.mark.parametrize("loss", ["squared", "absolute", "poisson"])
@pytest.mark.parametrize("choose", ["pooled", "best"])
@pytest.mark.parametrize("kind", ["dead", "rounded"])
def test_a_series_with_a_loss_of_zero_changes_no_other(kind, choose, loss):
    options = {"choose": choose, "loss": loss, "rank_by": "holdout_deviance"}
    found = pooled(pl.concat([backtest(ERRORS), idle_series(kind)]), **options).filter(pl.col("series") < 100)
    alone = pooled(backtest(ERRORS), **options)
    assert_frame_equal(found["selected", "blend_weight"], alone["selected", "blend_weight"])


def test_a_half_with_a_loss_of_zero_has_no_say_in_the_blends_spread():
    found = pooled(pl.concat([backtest(ERRORS), idle_series("a half")]), choose="best").filter(pl.col("series") < 100)
    assert found["blend_weight"].to_numpy() == approx(plain_answer(ERRORS, across_segments=False)[1].ravel())


def test_a_series_of_zeros_gets_the_model_that_is_best_elsewhere(beside_idle_series):
    assert choices(beside_idle_series.filter(series=100)) == ["abcd"[SCORES.mean(axis=0).argmin()]]


def test_a_model_is_not_flattered_by_the_weak_rivals_that_it_meets():
    # b is worse than a wherever they meet, but meets the hopeless c far more often.
    noise = np.random.default_rng(0).normal(size=(2, 100, 2, 16))
    with_a = backtest(noise[0] * [[1], [1.3]], models="ab")
    with_c = backtest(noise[1] * [[1.3], [8]], first=100, models="bc")
    assert choices(pooled(pl.concat([with_a, with_c]))) == ["a"] * 100 + ["b"] * 100


def test_an_excluded_candidate_leaves_the_whole_weight_to_the_rest():
    frame = backtest(ERRORS).remove(series=3, model_id="b", row_id=0)
    weights = pooled(frame, on_violation="exclude").filter(series=3)["blend_weight"]
    assert (weights[1], weights.sum()) == (None, approx(1))


def test_a_long_series_keeps_its_own_best_among_short_ones():
    rng = np.random.default_rng(0)
    short = backtest(rng.normal(size=(200, 2, 8)) * [[1], [1.2]])
    long = backtest(rng.normal(size=(1, 2, 20_000)) * [[1.1], [1]], first=200)
    assert pooled(pl.concat([short, long])).filter(series=200)["blend_weight"].to_numpy() == approx([0, 1], abs=1e-3)


def test_diverged_candidates_do_not_level_the_others():
    errors = np.random.default_rng(0).normal(size=(1, 5, 200)) * [[1], [3], [1e3], [1e4], [1e5]]
    assert pooled(backtest(errors))["blend_weight"].to_numpy() == approx([1, 0, 0, 0, 0], abs=1e-6)


def test_one_loss_of_zero_does_not_decide_for_all_series():
    errors = np.random.default_rng(0).normal(size=(30, 3, 16)) * [[1], [2], [2]]
    errors[0, 1] = 0
    assert choices(pooled(backtest(errors)))[1:] == ["a"] * 29


def test_series_of_one_row_keep_their_own_best():
    errors = ERRORS[:, :, :1]
    assert choices(pooled(backtest(errors))) == ["abcd"[place] for place in (errors**2).argmin(axis=1).ravel()]


def test_pooled_needs_unseen_rows():
    frame = backtest(ERRORS[:1]).with_columns(n_predictors=1)
    assert "needs losses on unseen rows" in violations(frame, family="gaussian", choose="pooled")["message"][0]


def test_a_retry_with_the_rows_in_another_order_is_the_same_result(tmp_path):
    # The twins differ in their last bits, so the halves show no noise at all.
    twins = backtest(random_errors(0, n_models=1, n_rows=200) * [[1], [1 + 1e-14]])
    for frame in (twins, twins.sample(fraction=1, shuffle=True, seed=0)):
        modelrank.rank(frame, **POOLED).publish(tmp_path, run_id="night")
    assert pl.read_parquet(tmp_path / "selection.parquet")["blend_weight"].to_numpy() == approx(0.5)
