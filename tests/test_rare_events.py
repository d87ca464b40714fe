"""Segments with few claims, where a price that is too low wins on every row but the claims."""

import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy import stats
from sklearn.metrics import mean_tweedie_deviance

import modelrank

POWERS = {"poisson": 1, "tweedie(1.5)": 1.5}
WIDE = {"columns": {"candidates": ["true", "cut"]}, "out_of_sample": True, "baseline": "true"}


def portfolio(family, n_policies, n_segments=300):
    rng = np.random.default_rng(0)
    true = 0.03 * rng.lognormal(0, 0.4, n_segments * n_policies)
    y = rng.poisson(true) * 1.0
    if family != "poisson":
        y = rng.gamma(y, 2000)
        true *= 2000
    rows = np.arange(len(y))
    return pl.DataFrame({"area": rows % n_segments, "row_id": rows, "y": y, "true": true, "cut": 0.6 * true})


@pytest.mark.parametrize("family", POWERS)
@pytest.mark.parametrize("n_policies", [30, 150])
def test_the_true_model_stays_and_the_cut_one_passes_no_gate(family, n_policies):
    table = modelrank.rank(portfolio(family, n_policies), by="area", family=family, incumbent="true", **WIDE).table
    cut = table.filter(model_id="cut")
    assert (cut["rank"] == 1).mean() > 0.2
    assert cut["selected"].mean() < 0.05
    assert (cut["skill_low"] > 0).mean() < 0.05


@pytest.mark.parametrize("family", POWERS)
def test_pooling_and_the_standing_go_by_the_total_deviance(family, tmp_path):
    rows = portfolio(family, 30)
    selection = modelrank.rank(rows, by="area", family=family, choose="pooled", **WIDE)
    true, cut = (mean_tweedie_deviance(rows["y"], rows[name], power=POWERS[family]) for name in ("true", "cut"))
    assert selection.overall["model_id", "skill"].rows() == [("true", 0), ("cut", approx(1 - cut / true))]
    assert (selection.winners["model_id"] == "true").mean() > 0.95
    selection.publish(tmp_path)
    assert modelrank.connect(tmp_path).sql("select min(skill) from overall").fetchall() == [(approx(1 - cut / true),)]


@pytest.mark.parametrize(("expected", "is_ruled_out"), [(1, False), (20, True)])
def test_without_a_claim_the_likelihood_ratio_decides(expected, is_ruled_out):
    rows = pl.DataFrame({"row_id": range(100), "y": 0.0, "true": expected / 100, "cut": 0.6 * expected / 100})
    true = modelrank.rank(rows, family="poisson", **WIDE).table.row(by_predicate=pl.col("rank") == 2, named=True)
    log_ratio = stats.poisson.logpmf(0, 0.6 * expected) - stats.poisson.logpmf(0, expected)
    assert true["p_behind"] == approx(stats.t.sf(np.sqrt(2 * log_ratio), 99))
    assert true["contender"] != is_ruled_out


def test_rare_failures_count_as_rare_successes_do():
    rows = portfolio("poisson", 50, n_segments=20).with_columns(pl.col("y").clip(0, 1))
    mirrored = rows.with_columns((1 - pl.col(name)).alias(name) for name in ("y", "true", "cut"))
    rare, common = (modelrank.rank(each, by="area", family="binomial", **WIDE).table for each in (rows, mirrored))
    assert common["p_worse"].to_list() == approx(rare["p_worse"].to_list())
    assert rare["p_worse"].min() > 0.01
