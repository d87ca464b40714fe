"""Time in the report: a backtest by horizon and by series, each segment's loss by run, and what was delivered."""

from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from browsing import cells, column, figure, legible_labels, opened, traces
from pytest import approx

import modelrank
from modelrank.report.page import write_report
from modelrank.stats.worsening import worsening
from processes import cli

HOSTILE = "<img src=x onerror=document.title='ran'>"
N_NIGHTS = 5
JOB = """
[input]
residuals = "seen.parquet"
predictions = "next.parquet"
[columns]
origin = "cutoff"
date = "ds"
candidates = "*"
[selection]
by = "shop"
baseline = "naive"
[output]
dir = "out"
"""


def backtest(night):
    """Eleven windows of six days, of which the last lies ahead. The noise of shop 0 grows 1.5 times a night."""
    shop, window, ahead = np.indices((6, 11, 6)).reshape(3, -1)
    cutoff = np.datetime64("2020-01-01") + 6 * (window + 11 * night)
    y = 100 + np.where(shop == 0, 1.5**night, 1) * np.random.default_rng(night).normal(size=len(shop))
    forecasts = {HOSTILE: 100 + ahead / 10, "naive": 102.0}
    frame = pl.DataFrame({"shop": shop, "cutoff": cutoff, "ds": cutoff + ahead + 1, "y": y, **forecasts})
    return frame.filter(window < 10), frame.filter(window == 10)


def squared_error(rows, model=HOSTILE):
    return ((rows["y"] - rows[model]) ** 2).mean()


@pytest.fixture(scope="module")
def nights(browser, tmp_path_factory):
    """The last night's actuals have not arrived."""
    folder = tmp_path_factory.mktemp("nights")
    (folder / "job.toml").write_text(JOB)
    for night in range(N_NIGHTS):
        seen, ahead = backtest(night)
        seen.write_parquet(folder / "seen.parquet")
        ahead.drop("y", "cutoff").write_parquet(folder / "next.parquet")
        modelrank.run(folder / "job.toml", run_id=f"night {night}", as_of=date(2026, 1, night + 1))
    pl.concat(backtest(night)[1] for night in range(N_NIGHTS - 1))["shop", "ds", "y"].write_csv(folder / "actuals.csv")
    path = cli("report", folder / "out", "--actuals", folder / "actuals.csv", check=True).stdout.strip()
    with opened(browser, Path(path), "#segment=shop%3D0") as page:
        yield page


def test_a_backtest_leads_with_who_does_best(nights):
    seen, _ = backtest(N_NIGHTS - 1)
    wape, other = ((seen["y"] - seen[model]).abs().sum() / seen["y"].sum() for model in (HOSTILE, "naive"))
    assert nights.inner_text("#lead").startswith(f"{HOSTILE} does best over the 6 segments")
    assert f"a WAPE of {wape:.1%} against {other:.1%}" in nights.inner_text("#lead")


def test_a_backtest_shows_no_r2_and_no_gini(nights):
    assert [word for word in ("R²", "Gini", "WAPE") if word in nights.inner_text("body")] == ["WAPE"]


def test_no_name_makes_an_element(nights):
    assert nights.locator("img").count() == 0


def test_errors_are_drawn_by_horizon(nights):
    by_horizon = backtest(N_NIGHTS - 1)[0].group_by(pl.col("ds") - pl.col("cutoff"))
    due = by_horizon.agg(wape=(pl.col("y") - pl.col("naive")).abs().sum() / pl.sum("y")).sort("ds")["wape"]
    assert traces(nights, "WAPE by horizon")["naive"] == approx(due.to_list(), rel=1e-4)


def test_a_series_is_drawn_against_the_baseline_window_by_window(nights):
    curves = traces(nights, "Actuals and forecasts")
    assert curves["actual"] == approx(backtest(N_NIGHTS - 1)[0].filter(shop=0)["y"].to_list(), rel=1e-5)
    assert curves["naive (baseline)"] == ([102] * 6 + [None]) * 10


def test_a_series_ends_with_its_last_date(nights):
    assert legible_labels(nights, "Actuals and forecasts")[-1] == str(backtest(N_NIGHTS - 1)[0]["ds"].max())


def test_a_segment_that_got_worse_is_the_one_that_is_listed(nights):
    assert cells(nights, "#worse", 1) == ["shop=0"]
    assert "1 segment where the loss has clearly grown: shop=0" in nights.inner_text("#attention")


def test_its_loss_is_drawn_for_each_run(nights):
    due = [
        min(squared_error(backtest(night)[0].filter(shop=0), model) for model in (HOSTILE, "naive"))
        for night in range(N_NIGHTS)
    ]
    assert traces(nights, "Choice and loss by run")["loss"] == approx(due, rel=1e-4)


def test_what_it_delivered_is_drawn_beside_that(nights):
    due = [squared_error(backtest(night)[1].filter(shop=0), "naive") for night in range(N_NIGHTS - 1)]
    assert traces(nights, "Choice and loss by run")["baseline delivered"] == [*(approx(x, rel=1e-4) for x in due), None]


def test_each_run_shows_what_it_promised_and_delivered(nights):
    found = [column(nights, "#outcomes", title)[-1] for title in ("run", "promised", "the choices")]
    assert found == ["night 0", *(f"{squared_error(rows):.4f}" for rows in backtest(0))]


def test_actuals_need_runs_with_predictions(tmp_path):
    modelrank.rank(backtest(0)[0], by="shop", columns={"origin": "cutoff", "date": "ds", "candidates": "*"}).publish(
        tmp_path
    )
    with pytest.raises(modelrank.InputError, match="has predictions"):
        write_report(str(tmp_path), None, None, [], ["actuals.csv"])


def test_a_band_is_drawn_with_its_coverage_and_a_narrow_one_needs_attention(browser, tmp_path):
    frame = backtest(0)[0].select("shop", "cutoff", "ds", "y", **{"m-lo-80": 99.5, "m": 100.0, "m-hi-80": 100.5})
    columns = {"origin": "cutoff", "date": "ds", "candidates": "*"}
    modelrank.rank(frame, by="shop", columns=columns, quantiles=[0.1, 0.5, 0.9], diagnose=True).publish(tmp_path)
    is_held = pl.col("y").is_between(99.5, 100.5)
    with opened(browser, Path(write_report(str(tmp_path), None, None, [])), "#segment=shop%3D1") as page:
        assert set(traces(page, "Actuals and forecasts")["80% band"]) == {99.5, 100.5, None}
        of_one, of_all = (rows.select(is_held.mean()).item() for rows in (frame.filter(shop=1), frame))
        assert f"80% band held {of_one:.1%}".replace(".0%", "%") in figure(page, "Actuals and forecasts").inner_text()
        assert f"80% band held {of_all:.1%}" in page.inner_text("#attention")


def test_losses_of_another_kind_are_not_compared(tmp_path):
    frame = backtest(0)[0].drop("cutoff").with_columns(naive=900.0).drop(HOSTILE)
    settings = {"columns": {"row_id": ["shop", "ds"], "candidates": "naive"}, "out_of_sample": True}
    for day, loss in enumerate(["absolute", "squared"], start=1):
        modelrank.rank(frame, loss=loss, **settings).publish(tmp_path, as_of=date(2026, 1, day))
    assert "clearly grown" not in Path(write_report(str(tmp_path), None, None, [])).read_text(encoding="utf-8")


def are_worse(means, n_rows):
    """`means` has a row for each run, and a column for each segment."""
    run, segment = np.indices(np.shape(means)).reshape(2, -1)
    losses = pl.DataFrame({"run": run, "segment": segment, "mean_loss": np.ravel(means).astype(float)})
    return worsening(losses, pl.DataFrame({"segment": np.unique(segment), "n_rows": n_rows}))["is_worse"].to_list()


@pytest.mark.parametrize(
    ("losses", "n_rows", "due"),
    [
        ([1, 1, 1, 3, 3], 500, [True]),
        ([1, 1, 1, 3, 3], 10, [False]),
        ([1, 1, 1, 1, 3], 500, [False]),
        ([1, 1, 12], 500, [True]),
        ([1, 1, 1, 1.5, 1.5], 10**6, [False]),
        ([1, 9, 1, 9, 1, 4, 4], 500, [False]),
        ([9, 9, 9, 1, 1], 500, [False]),
        ([0, 0, 5], 500, []),
        ([5], 500, []),
    ],
)
def test_growth_must_be_large_lasting_and_beyond_noise(losses, n_rows, due):
    assert are_worse(np.array(losses)[:, None], n_rows) == due


@pytest.mark.parametrize("n_runs", [2, 5, 30])
def test_steady_segments_seldom_get_worse(n_runs):
    errors = np.random.default_rng(n_runs).standard_t(5, (n_runs, 1000, 50))
    assert sum(are_worse((errors**2).mean(axis=2), 50)) <= 2


def test_a_fallback_needs_attention(tmp_path):
    past, future = backtest(0)
    past.write_parquet(tmp_path / "seen.parquet")
    pl.concat([future, future.filter(shop=0).with_columns(pl.col("shop") + 99)]).write_parquet(
        tmp_path / "next.parquet"
    )
    (tmp_path / "job.toml").write_text(JOB)
    modelrank.run(tmp_path / "job.toml")
    page = Path(write_report(str(tmp_path / "out"), None, None, [])).read_text()
    assert "where another model than the choice gave predictions" in page
    assert f"{future.filter(shop=0).height} rows from" in page
