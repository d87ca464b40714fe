"""The warning of a choice that is biased in total: given where it is due, and rare on honest predictions."""

import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy import stats

import modelrank
from processes import cli

HOLDOUT = {"out_of_sample": True, "rank_by": "holdout_deviance"}


def segments(y, fitted, **more):
    """One candidate, from arrays by segment and row."""
    area, row = np.indices(y.shape).reshape(2, -1)
    columns = {"area": area, "row_id": row, "y": y.ravel() * 1.0, "fitted": np.broadcast_to(fitted, y.shape).ravel()}
    return pl.DataFrame(columns | more).with_columns(model_id=pl.lit("glm"))


def claims(actual, expected, n=1000):
    return segments(np.arange(n)[None] < actual, expected / n)


def verdict(frame, **options):
    return " ".join(str(modelrank.rank(frame, by="area", **options)).split())


def is_warned_of(frame, **options):
    return "biased in total" in verdict(frame, **HOLDOUT | options)


@pytest.mark.parametrize("loss", ["poisson", "binomial", "negative_binomial(2)", "tweedie(1.5)", "squared"])
def test_127_claims_against_85_expected(loss):
    said = verdict(claims(127, 85), loss=loss, **HOLDOUT)
    assert "Warning: glm is selected, but biased in total" in said
    assert f"(actual_to_expected {127 / 85:.4f})" in said


@pytest.mark.parametrize(
    ("actual", "expected", "is_due"), [(100, 85, False), (55, 85, True), (0, 20, True), (0, 4, False), (1, 6, False)]
)
def test_few_claims_are_judged_by_the_variance_of_counts(actual, expected, is_due):
    assert is_warned_of(claims(actual, expected), loss="poisson") == is_due


def test_the_score_is_that_of_a_t_test():
    y = np.random.default_rng(0).normal(1.2, 1, size=(1, 300))
    found = modelrank.rank(segments(y, 1.0), by="area", **HOLDOUT).workings["total_miss"].item()
    assert found == approx(stats.norm.isf(stats.ttest_1samp(y[0], 1, alternative="greater").pvalue))


def test_a_sure_but_small_miss_is_no_bias():
    y = np.random.default_rng(0).normal(100, 1, size=(1, 1000))
    assert [is_warned_of(segments(y, fitted)) for fitted in (97.0, 94.0)] == [False, True]


def test_training_rows_are_judged_where_there_are_no_others():
    said = verdict(claims(127, 85).with_columns(n_predictors=1), family="poisson")
    assert f"by more than chance allows (actual_to_expected {127 / 85:.4f})" in said


def test_hold_out_rows_are_judged_though_training_rows_rank():
    frame = pl.concat(claims(n, 85).with_columns(split=pl.lit(split)) for n, split in [(85, "train"), (127, "test")])
    said = verdict(frame.with_columns(n_predictors=1), family="poisson", rank_by="aic")
    assert "by more than chance allows on hold-out rows" in said


@pytest.mark.parametrize(("loss", "level"), [("quantile(0.9)", 0.9), ("absolute", 0.5), ("lognormal", 0.5)])
def test_a_quantile_or_a_median_need_not_match_the_total(loss, level):
    frame = segments(np.random.default_rng(0).lognormal(size=(1, 1000)), stats.lognorm.ppf(level, 1))
    assert (is_warned_of(frame, loss=loss), is_warned_of(frame, loss="squared")) == (False, True)


def test_among_thousands_of_segments_only_the_biased_one_is_counted():
    y = np.random.default_rng(0).poisson(2, size=(3000, 40))
    y[0] += 4
    assert "in 1 segment the winner is biased in total" in verdict(segments(y, 2.0), loss="poisson", **HOLDOUT)


def test_a_part_that_no_longer_sells_is_no_bias():
    assert not is_warned_of(segments(np.zeros((1, 40)), 0.01))


def backtest(step, n_windows, offset=0):
    """The last values of 200 random walks, as forecasts for 12 steps."""
    walks = 100 + 5 * np.random.default_rng(0).normal(size=(200, step * n_windows + 12)).cumsum(axis=1)
    origins = np.repeat(step * np.arange(n_windows), 12)
    dates = origins + np.tile(np.arange(1, 13), n_windows)
    ids = {"cutoff": 20 + np.tile(origins, 200), "ds": 20 + np.tile(dates, 200)}
    return segments(walks[:, dates], walks[:, origins] + offset, **ids).drop("row_id")


@pytest.mark.parametrize(
    ("step", "n_windows", "offset", "is_due"),
    [(12, 8, 0, False), (1, 60, 0, False), (12, 1, 0, False), (12, 30, 25, True)],
)
def test_a_backtest_is_judged_by_its_windows(step, n_windows, offset, is_due):
    assert is_warned_of(backtest(step, n_windows, offset), columns={"row_id": ["cutoff", "ds"]}) == is_due


def test_errors_that_drift_count_as_few():
    frame = backtest(12, 1).drop("cutoff").rename({"ds": "row_id"})
    misses = modelrank.rank(frame, by="area", **HOLDOUT).workings["total_miss"]
    by_rows = [stats.ttest_1samp(part["y"] - part["fitted"], 0).pvalue for part in frame.partition_by("area")]
    assert (misses.abs() > stats.norm.isf(0.005)).mean() < np.mean(np.array(by_rows) < 0.01) / 2


def test_the_report_of_a_stored_run_warns_too(tmp_path):
    modelrank.rank(claims(127, 85), loss="poisson", **HOLDOUT).publish(tmp_path / "out")
    assert cli("report", tmp_path / "out", "--to", tmp_path / "page.html").returncode == 0
    assert "biased in total" in (tmp_path / "page.html").read_text(encoding="utf-8")
