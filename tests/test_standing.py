"""`skill`, `holdout_mae` and `overall`, against scikit-learn."""

import json
import re

import numpy as np
import polars as pl
import pytest
from forecasts import points
from forecasts import ranked as ranked_backtest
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


def with_losses(losses):
    """A table with these losses, by series and model. A model is missing where its loss is NaN."""
    series, model = np.nonzero(~np.isnan(losses))
    rows = pl.DataFrame({"series": series, "model_id": model, "error": np.sqrt(losses[series, model] / 2)})
    rows = rows.join(pl.DataFrame({"row_id": [0, 1], "y": [100.0, 101.0]}), how="cross")
    return rows.with_columns(fitted=pl.col("y") - pl.col("error")).drop("error")


def standing(losses):
    return modelrank.rank(with_losses(losses), **OPTIONS | {"baseline": "0"}).overall.sort("model_id")


def filled_by_least_squares(logs):
    series, model = np.indices(logs.shape).reshape(2, -1)
    design = np.hstack([np.eye(len(logs))[series], np.eye(logs.shape[1])[model]])
    is_known = ~np.isnan(logs.ravel())
    effects = np.linalg.lstsq(design[is_known], logs.ravel()[is_known], rcond=None)[0]
    return np.where(np.isnan(logs), (design @ effects).reshape(logs.shape), logs)


@pytest.mark.parametrize("seed", range(4))
def test_missing_losses_are_estimated_by_series_and_model(seed):
    rng = np.random.default_rng(seed)
    logs = rng.normal(size=(20, 1)) + rng.normal(size=4) + 0.3 * rng.normal(size=(20, 4))
    for model in (1, 2, 3):
        logs[rng.permutation(20)[: rng.integers(1, 11)], model] = np.nan
    filled = filled_by_least_squares(logs)
    found = standing(np.exp(logs))
    assert found["loss_ratio"].to_numpy() == approx(np.exp((filled - filled.min(axis=1, keepdims=True)).mean(axis=0)))
    assert found["skill"].to_numpy() == approx(1 - np.exp((filled - filled[:, :1]).mean(axis=0)))


def test_a_model_is_not_flattered_by_missing_its_strongest_rival():
    losses = np.array([[8, 1, np.nan], [8, np.nan, 2]] * 4 + [[8, 1, 2]])
    assert standing(losses)["loss_ratio", "skill"].to_numpy() == approx(np.array([[8, 0], [1, 7 / 8], [2, 6 / 8]]))


@pytest.mark.parametrize(("n_missed", "expected"), [(5, (approx(2), approx(-1))), (6, (None, None))])
def test_a_model_needs_half_of_the_series(n_missed, expected):
    losses = np.array([[1, np.nan]] * n_missed + [[1, 2]] * (10 - n_missed))
    assert standing(losses)["loss_ratio", "skill"].row(1) == expected


def test_a_model_that_misses_a_series_stays_in_the_printed_standing():
    losses = np.tile([7.0, 6, 5, 4, 3, 2, 1], (8, 1))
    losses[0, -1] = np.nan
    printed = str(modelrank.rank(with_losses(losses), **OPTIONS | {"baseline": None})).partition("Overall")[2]
    assert printed.partition("─\n")[2].split()[:2] == ["6", "1.0000"]


@pytest.mark.parametrize("loss", ["squared", "absolute", "quantile(0.9)", "poisson", "gamma"])
def test_float32_rounding_on_a_flat_series_has_no_say(loss, tmp_path):
    live = BACKTEST.with_columns(pl.col("y", "fitted").abs() + 1)
    rounded = pl.when(model_id="naive").then(float(np.float32(19.99))).otherwise(20.04)
    flat = live.filter(series=0).with_columns(series=3, y=19.99, fitted=rounded)
    options = OPTIONS | {"loss": loss, "rank_by": "holdout_deviance"}
    modelrank.rank(pl.concat([live, flat]), **options).publish(tmp_path)
    expected = modelrank.rank(live, **options).overall["loss_ratio", "skill"].rows()
    assert query(tmp_path, "select loss_ratio, skill from overall") == [approx(row) for row in expected]


def test_overall_sums_the_aic():
    found = modelrank.rank(pl.concat(candidates(seed=seed).with_columns(area=seed) for seed in (1, 2)), by="area")
    assert found.overall.filter(model_id="m1")["aic"].item() == approx(found.table.filter(model_id="m1")["aic"].sum())


def test_an_unknown_baseline_is_a_config_error():
    with pytest.raises(modelrank.ConfigError, match="'Naive', which is no candidate"):
        modelrank.rank(BACKTEST, **OPTIONS | {"baseline": "Naive"})


def test_a_baseline_without_unseen_rows_is_reported(caplog):
    modelrank.rank(candidates().drop("leverage"), baseline="m0")
    assert "so there is no skill" in caplog.text


def test_the_verdict_compares_no_wape_of_other_series():
    rows = points().filter(pl.col("model_id").is_in(["Naive", "Drift"]))
    fewer = rows.remove(pl.col("unique_id") == pl.first("unique_id"), model_id="Drift")
    sentences = (" ".join(str(ranked_backtest(each)).split()) for each in (rows, fewer))
    assert [bool(re.search(r"a WAPE of \S+ against", each)) for each in sentences] == [True, False]
