"""The past from which MASE and RMSSE take their scales: its steps, its end, and its contract."""

import json
from datetime import date, datetime
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from forecasts import TIMES, Y, actuals, assert_agrees, points, ranked, refused, write_backtest_job
from pytest import approx

import modelrank

N_STEPS = 120
N_JUDGED = 4


def calendar(frequency, start="2021-01-04", zone=None, n_steps=N_STEPS):
    return pl.from_pandas(pd.date_range(start, periods=n_steps, freq=frequency, tz=zone).as_unit("us").to_series())


def series_on(calendars, seed=0):
    """Each name has its dates, and the share of its past that is kept. A `step` is a row's place before any is lost."""
    rng = np.random.default_rng(seed)
    parts = []
    for name, (dates, kept) in calendars.items():
        steps = np.arange(len(dates))
        rows = pl.DataFrame({"ds": dates, "step": steps, "y": rng.normal(size=len(dates))})
        rows = rows.with_columns(unique_id=pl.lit(name), is_judged=steps >= len(dates) - N_JUDGED)
        is_kept = rng.random(len(dates)) < kept if np.isscalar(kept) else np.isin(steps, kept)
        parts.append(rows.filter(pl.col("is_judged") | is_kept))
    return pl.concat(parts)


def off_by_one(series):
    """A backtest whose MASE is 1 over the scale."""
    return series.filter("is_judged").select("unique_id", "ds", "y", cutoff=0, model_id=pl.lit("m"), fitted=Y + 1)


def due_scales(series, season):
    past = series.filter(~pl.col("is_judged"))
    pairs = past.join(past.with_columns(pl.col("step") + season), on=["unique_id", "step"], how="left")
    change = Y - pl.col("y_right")
    return pairs.group_by("unique_id").agg(
        holdout_mase=1 / change.abs().mean(), holdout_rmsse=1 / (change**2).mean().sqrt()
    )


def assert_scales(series, season, in_backtest="ds", in_actuals="ds"):
    past = series.select("unique_id", in_actuals, "y").sample(fraction=1, shuffle=True, seed=0)
    found = ranked(off_by_one(series).with_columns(in_backtest), actuals=past, season=season)
    assert_agrees(found.table, due_scales(series, season), "unique_id")


def with_gaps(**calendars):
    shares = (1, 0.95, 0.8, 0.6, 0.4)
    return series_on({f"{name} {kept}": (dates, kept) for name, dates in calendars.items() for kept in shares})


@pytest.mark.parametrize("season", [1, 4])
def test_gaps_pair_no_wrong_seasons(season):
    frequencies = ("15min", "h", "D", "W", "2W", "4W", "MS", "ME", "BME", "QS", "QE", "YS")
    assert_scales(with_gaps(**{frequency: calendar(frequency) for frequency in frequencies}), season)


def test_gaps_in_numbers_pair_no_wrong_seasons():
    steps = pl.int_range(N_STEPS, eager=True).cast(pl.Float64)
    assert_scales(with_gaps(ones=steps - 50, fives=5 * steps, years=1900 + steps, decimal=1990 + steps / 12), 4)


@pytest.mark.parametrize("season", [1, 5])
def test_closed_times_are_no_steps_but_a_holiday_is(season):
    assert_scales(with_gaps(days=calendar("B"), hours=calendar("bh", n_steps=400)), season)


@pytest.mark.parametrize("spelled", [pl.col("ds"), pl.col("ds").dt.to_string("%Y-%m-%dT%H:%M:%S%:z")])
@pytest.mark.parametrize("frequencies", [("h", "D", "W", "MS"), ("B", "bh")])
def test_a_change_of_the_clocks_is_no_gap(frequencies, spelled):
    calendars = {
        f"{frequency} {start}": calendar(frequency, start, "Europe/Berlin", 400)
        for frequency in frequencies
        for start in ("2021-03-20", "2021-10-20")
    }
    assert_scales(with_gaps(**calendars), 8, spelled, spelled)


def test_a_shop_that_shuts_on_sundays_keeps_the_week_of_the_others():
    days = calendar("D")
    open_days = np.flatnonzero(days.dt.weekday() != 7)
    assert_scales(series_on({"always": (days, 0.9), "shut": (days, open_days)}), 7)


@pytest.mark.parametrize("frequency", ["D", "W", "MS"])
def test_a_sparse_series_need_not_have_two_steps_in_a_row(frequency):
    dates = calendar(frequency)
    assert_scales(series_on({"full": (dates, 1), "sparse": (dates, [0, 2, 5, 12, 19, 22, 29, 40, 47])}), 7)


def test_a_stray_date_does_not_halve_the_step():
    series = series_on({"a": (calendar("MS"), 1)})
    stray = series.head(1).with_columns(ds=datetime(2021, 2, 16))
    found = ranked(off_by_one(series), actuals=pl.concat([series, stray]), season=12).table
    assert found["holdout_mase"].item() is None


def test_a_missing_y_is_a_gap():
    series = series_on({"a": (calendar("D"), 1)})
    is_lost = pl.col("step") % 7 == 3
    found = ranked(off_by_one(series), actuals=series.with_columns(y=pl.when(~is_lost).then(Y)), season=2)
    assert_agrees(found.table, due_scales(series.filter(~is_lost), 2), "unique_id")


def test_each_past_ends_before_its_own_first_judged_date():
    series = series_on({f"{n_steps}": (calendar("D", n_steps=n_steps), 1) for n_steps in (6, 20, 50)})
    wild = series.with_columns(y=pl.when("is_judged").then(1e9).otherwise(Y))
    assert_agrees(ranked(off_by_one(series), actuals=wild).table, due_scales(series, 1), "unique_id")


def text(form):
    return pl.col("ds").dt.to_string(form)


def zoned(zone):
    return pl.col("ds").dt.replace_time_zone(zone)


@pytest.mark.parametrize(
    ("in_backtest", "in_actuals"),
    [
        (pl.col("ds").dt.date(), pl.col("ds").dt.cast_time_unit("ns")),
        (text("%Y-%m-%d"), text("%d %b %Y")),
        (text("%d/%m/%Y"), text("%m/%d/%Y")),
        (text("%m/%d/%Y"), pl.col("ds")),
        (pl.col("ds"), text("%Y%m%d").cast(pl.Int32)),
        (pl.col("ds"), zoned("Pacific/Auckland")),
        (zoned("America/New_York"), pl.col("ds").dt.date()),
        (text("%Y-%m-%d"), text("%Y-%m-%d 00:00:00+01:00")),
    ],
)
def test_the_two_tables_may_write_their_dates_differently(in_backtest, in_actuals):
    # The judged dates are 11 to 14 March, so the first could be a day of November.
    series = series_on({"a": (calendar("D", n_steps=70), 0.9)})
    assert_scales(series, 7, in_backtest, in_actuals)


def test_times_in_two_zones_are_compared_as_moments():
    series = series_on({"a": (calendar("h", zone="Asia/Tokyo"), 1)})
    assert_scales(series, 24, pl.col("ds").dt.convert_time_zone("America/Lima"))


@pytest.mark.parametrize(("frequency", "period"), [("W", "1w"), ("ME", "1mo"), ("QE", "1q"), ("YE", "1y")])
def test_one_table_may_date_a_period_by_its_start_and_the_other_by_its_end(frequency, period):
    series = with_gaps(a=calendar(frequency), b=calendar(frequency, n_steps=31))
    start = pl.col("ds").dt.truncate(period)
    assert_scales(series, 1, in_actuals=start)
    assert_scales(series, 1, in_backtest=start)


def test_periods_meet_dates():
    periods = points().to_pandas().assign(ds=lambda rows: rows.ds.dt.to_period("Q"))
    assert ranked(periods, actuals=actuals()).table["holdout_mase"].equals(scaled()["holdout_mase"])


@cache
def scaled():
    return ranked(points(), actuals=actuals()).table


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%y"])
def test_dates_that_read_in_two_ways_are_refused(form):
    with pytest.raises(modelrank.InputError, match="order is unclear"):
        ranked(points().filter(pl.col("ds") > date(2001, 1, 1)).with_columns(text(form)), actuals=actuals())


def with_row(**values):
    row = actuals().filter(unique_id="cpi").head(1)
    return pl.concat([actuals(), row.with_columns(**values)], how="vertical_relaxed")


@pytest.mark.parametrize(
    ("row", "rule", "says"),
    [
        ({}, "duplicate_rows", "repeat the date 1959-01-01"),
        ({"ds": datetime(2008, 1, 1)}, "duplicate_rows", "repeat the date 2008-01-01"),
        ({"ds": None}, "invalid_value", "without a date"),
        ({"ds": pl.lit("soon")}, "invalid_value", "'soon'"),
        ({"ds": datetime(1958, 10, 1), "y": np.inf}, "invalid_value", "infinite y on 1958-10-01"),
    ],
)
def test_faulty_actuals_are_refused(row, rule, says):
    (violation,) = refused(points(), actuals=with_row(**row)).to_dicts()
    assert (violation["segment"], violation["rule"]) == ("unique_id=cpi", rule)
    assert says in violation["message"]


def test_faulty_actuals_cost_their_segment_only_its_scale():
    found = ranked(points(), actuals=with_row(), on_violation="exclude")
    assert found.winners.filter(pl.col("holdout_mase").is_null())["unique_id"].to_list() == ["cpi"]


def test_numbers_do_not_meet_dates():
    numbered = actuals().with_columns(ds=pl.col("ds").rank("dense"))
    assert set(refused(points(), actuals=numbered)["rule"]) == {"invalid_value"}


def test_series_without_a_scale_are_ranked_all_the_same(caplog):
    is_of = pl.col("unique_id").eq
    past = actuals().filter(~is_of("cpi"), ~is_of("m1") | (pl.col("ds") >= date(2000, 10, 1)))
    past = past.with_columns(y=pl.when(is_of("pop")).then(7.0).otherwise(Y))
    strangers = with_row().filter(is_of("cpi")).with_columns(unique_id=pl.lit("not forecast"))
    found = ranked(points(), actuals=pl.concat([past, strangers]), rank_by="holdout_mase")
    assert found.winners.filter(pl.col("holdout_mase").is_null())["unique_id"].to_list() == ["cpi", "m1", "pop"]
    assert found.table["model_id"].equals(ranked(points(), rank_by="holdout_mae").table["model_id"])
    assert "2 segments: 'unique_id=cpi', 'unique_id=m1'" in caplog.text
    means = found.table.group_by("model_id").agg(mase=pl.mean("holdout_mase"))
    assert_agrees(found.overall, means, "model_id")


@pytest.mark.parametrize(
    "settings",
    [{"actuals": actuals().with_columns(pl.col("unique_id") + "x")}, {"actuals": actuals(), "season": 10**20}],
)
def test_no_series_need_have_a_scale(settings):
    assert ranked(points(), **settings).table["holdout_mase"].count() == 0


def test_one_series_needs_no_by_and_no_origin():
    rows = points().filter(unique_id="cpi").rename({"y": "price"})
    past = actuals().filter(unique_id="cpi").rename({"y": "Price"})
    found = modelrank.rank(rows, actuals=past, columns={"row_id": "ds", "y": "price"}, out_of_sample=True)
    assert_agrees(found.table, scaled().filter(unique_id="cpi")["model_id", "holdout_mase"], "model_id")


@pytest.mark.parametrize(
    ("settings", "says"),
    [
        ({"rank_by": "holdout_rmsse"}, "give that as actuals"),
        ({"season": 4}, "no effect without actuals"),
        ({"actuals": actuals().rename({"ds": "day"})}, "no column 'ds'"),
        ({"actuals": actuals().clear()}, "no rows"),
        ({"actuals": actuals(), "columns": {"origin": "cutoff", "horizon": "ds"}}, "Map date"),
    ],
)
def test_what_is_lacking_is_named(settings, says):
    with pytest.raises(modelrank.ModelrankError, match=says):
        ranked(points(), **settings)


def test_a_job_reads_actuals_from_a_spreadsheet_and_fingerprints_them(tmp_path):
    config = write_backtest_job(tmp_path, points(), inputs='actuals = "past.csv"')
    fingerprints = []
    for run_id, factor in (("first", 1), ("second", 2)):
        past = actuals().with_columns(text("%d %b %Y"), y=factor * Y)
        past.write_csv(tmp_path / "past.csv", separator=";", decimal_comma=True)
        found = modelrank.run(config, run_id=run_id).table
        assert found["holdout_mase"].to_list() == approx((scaled()["holdout_mase"] / factor).to_list())
        (record,) = (tmp_path / "out").rglob(f"*{run_id}/run.json")
        inputs = json.loads(record.read_text())["inputs"]
        fingerprints += [each["fingerprint"] for each in inputs if "past.csv" in str(each)]
    assert len(set(fingerprints)) == 2


def test_segments_are_matched_by_value():
    number = pl.col("unique_id").rank("dense")
    found = ranked(points().with_columns(number), actuals=actuals().with_columns(number.cast(pl.Float64)))
    assert found.table["holdout_mase"].sort().equals(scaled()["holdout_mase"].sort())


def test_the_horizons_of_a_series_share_its_past():
    rows = points().with_columns(ahead=pl.col("ds").rank("dense").over("unique_id", "cutoff"))
    scale = (pl.col("holdout_mae") / pl.col("holdout_mase")).alias("scale")
    of_series = ranked(rows, actuals=actuals()).table.select("unique_id", scale).unique("unique_id")
    table = ranked(rows, by=["ahead", "unique_id"], columns={**TIMES, "horizon": "ahead"}, actuals=actuals()).table
    assert table.select(scale).to_series().to_list() == approx(
        table.join(of_series, on="unique_id", maintain_order="left")["scale"].to_list()
    )
