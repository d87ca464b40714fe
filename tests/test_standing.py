"""`skill`, `holdout_mae` and `overall`, against scikit-learn."""

import json

import numpy as np
import polars as pl
import pytest
from pytest import approx
from scipy.stats import gmean
from sklearn.metrics import mean_absolute_error, mean_squared_error

import modelrank
from processes import cli
from support import candidates, query, write_job

RNG = np.random.default_rng(0)
Y = RNG.normal(size=(3, 30))
WEIGHTS = RNG.uniform(0.5, 2, size=30)
# `erratic` wins two series of three, and `steady` has the least loss over all.
SCALES = {"naive": [[3], [3], [3]], "erratic": [[0.5], [0.5], [20]], "steady": [[1], [1], [1]]}
FITTED = {name: Y + scales * RNG.normal(size=Y.shape) for name, scales in SCALES.items()}
BACKTEST = pl.concat(
    pl.DataFrame(
        {"series": series, "model_id": name, "row_id": range(30), "y": Y[series], "fitted": fitted[series]}
    ).with_columns(sample_weight=WEIGHTS)
    for name, fitted in FITTED.items()
    for series in range(3)
)
OPTIONS = {"by": "series", "out_of_sample": True, "rank_by": "holdout_rmse", "baseline": "naive"}


def losses(name, metric=mean_squared_error):
    return metric(Y.T, FITTED[name].T, sample_weight=WEIGHTS, multioutput="raw_values")


def of_steady(table, column):
    return table.filter(model_id="steady")[column].to_numpy()


@pytest.fixture(scope="module")
def selection():
    return modelrank.rank(BACKTEST, **OPTIONS)


def test_holdout_mae(selection):
    assert of_steady(selection.table, "holdout_mae") == approx(losses("steady", mean_absolute_error))


def test_skill(selection):
    assert of_steady(selection.table, "skill") == approx(1 - losses("steady") / losses("naive"))


def test_ranking_by_holdout_mae_measures_skill_in_absolute_error(tmp_path):
    BACKTEST.write_parquet(tmp_path / "r.parquet")
    options = "--by series --out-of-sample --rank-by holdout_mae --baseline naive --format json"
    table = pl.DataFrame(json.loads(cli("rank", tmp_path, *options.split(), check=True).stdout))
    ratios = losses("steady", mean_absolute_error) / losses("naive", mean_absolute_error)
    assert of_steady(table, "skill") == approx(1 - ratios)


def test_overall_leads_with_the_least_loss_and_not_the_most_wins(selection):
    assert selection.overall["model_id", "n_selected"].rows() == [("steady", 1), ("erratic", 2), ("naive", 0)]


def test_overall_has_the_geometric_mean_of_the_loss_ratios(selection):
    least = np.min([losses(name) for name in FITTED], axis=0)
    assert of_steady(selection.overall, "loss_ratio") == approx([gmean(losses("steady") / least)])


def test_overall_has_the_skill_of_the_geometric_mean(selection):
    assert of_steady(selection.overall, "skill") == approx([1 - gmean(losses("steady") / losses("naive"))])


def test_the_view_of_a_job_is_the_same_table(selection, tmp_path):
    settings = "\n".join(f"{name} = {json.dumps(value)}" for name, value in OPTIONS.items())
    modelrank.run(write_job(tmp_path, BACKTEST, settings))
    assert query(tmp_path / "out", "from overall") == selection.overall.rows()


def test_overall_passes_over_series_without_a_ratio(selection):
    first = BACKTEST.filter(series=0)
    zeros = first.with_columns(series=3, y=0.0, fitted=0.0)
    perfect = first.with_columns(series=4, fitted=pl.when(model_id="erratic").then("y").otherwise("fitted"))
    broken = first.with_columns(series=5, fitted=float("nan"))
    found = modelrank.rank(pl.concat([BACKTEST, zeros, perfect, broken]), on_violation="exclude", **OPTIONS).overall
    assert found["loss_ratio", "skill"].to_numpy() == approx(selection.overall["loss_ratio", "skill"].to_numpy())


@pytest.fixture(scope="module")
def with_a_gap():
    return modelrank.rank(BACKTEST.remove(series=2, model_id="naive"), **OPTIONS).overall


def test_overall_skill_passes_over_series_without_the_baseline(with_a_gap):
    assert of_steady(with_a_gap, "skill") == approx([1 - gmean((losses("steady") / losses("naive"))[:2])])


def test_a_model_that_misses_a_series_has_no_loss_ratio(with_a_gap):
    assert with_a_gap["model_id", "n_segments", "mean_rank", "loss_ratio"].row(-1) == ("naive", 2, 3, None)


def test_overall_sums_the_aic():
    found = modelrank.rank(pl.concat(candidates(seed=seed).with_columns(area=seed) for seed in (1, 2)), by="area")
    assert found.overall.filter(model_id="m1")["aic"].item() == approx(found.table.filter(model_id="m1")["aic"].sum())


def test_an_unknown_baseline_is_a_config_error():
    with pytest.raises(modelrank.ConfigError, match="'Naive', which is no candidate"):
        modelrank.rank(BACKTEST, **OPTIONS | {"baseline": "Naive"})


def test_a_baseline_without_unseen_rows_is_reported(caplog):
    modelrank.rank(candidates().drop("leverage"), baseline="m0")
    assert "so there is no skill" in caplog.text
