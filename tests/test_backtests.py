"""Backtests are recognised by their ids, and windows that overlap count as one piece of evidence."""

import numpy as np
import polars as pl
import pytest
from paired import paired_p
from pytest import approx

import modelrank

ORIGIN = pl.col("origin")
DATE = ORIGIN + pl.col("ahead")
# The horizon, the step and the number of windows, and how many blocks of origins that gives.
N_BLOCKS = {(6, 6, 5): 5, (6, 1, 8): 1, (6, 1, 18): 3, (12, 3, 8): 2, (14, 14, 2): 2, (14, 14, 1): 1}


def backtest(horizon, step, n_windows, n_series=1):
    """Two equally good forecasts of random walks: the last value, with a small drift up or down."""
    walks = np.random.default_rng(n_windows).normal(size=(n_series, step * n_windows + horizon)).cumsum(axis=1)
    grid = np.meshgrid(range(n_series), step * np.arange(n_windows), 1 + np.arange(horizon), indexing="ij")
    series, origin, ahead = (axis.ravel() for axis in grid)
    ids = {"design": str((horizon, step, n_windows)), "series": series, "origin": 20 + origin, "ahead": ahead}
    last = walks[series, origin]
    return pl.DataFrame(
        {**ids, "y": walks[series, origin + ahead], "up": last + 0.1 * ahead, "down": last - 0.1 * ahead}
    )


def day(number):
    return pl.date(2025, 12, 1) + pl.duration(days=number)


def month(number):
    return pl.date(2020 + number // 12, 1 + number % 12, 1)


def ranked(frame, ids, by="design", roles=None, **settings):
    rows = frame.select(by, "y", "up", "down", **ids).sample(fraction=1, shuffle=True, seed=0)
    columns = {"row_id": list(ids), "candidates": ["up", "down"], **(roles or {})}
    return modelrank.rank(rows, by=by, columns=columns, out_of_sample=True, **settings)


def p_on_blocks_of_origins(frame, n_blocks):
    if n_blocks < 2:
        return None
    extra = (pl.col("y") - pl.col("up")) ** 2 - (pl.col("y") - pl.col("down")) ** 2
    block = (ORIGIN.rank("dense") - 1) * n_blocks // ORIGIN.n_unique()
    sums = frame.group_by(block=block).agg(extra=extra.sum()).sort("block")["extra"].to_numpy()
    return approx(paired_p(np.sign(sums.sum()) * sums))


DATED = {"ds": day(DATE), "cutoff": day(ORIGIN)}
LAYOUTS = {
    "dates": DATED,
    "a date and a moment under other names": {"b": day(ORIGIN).cast(pl.Datetime("ns", "UTC")), "a": day(DATE)},
    "text": {"a": day(DATE).dt.to_string("%d/%m/%Y"), "b": day(ORIGIN).dt.to_string("%F 00:00")},
    "months": {"a": month(DATE).dt.to_string("%Y-%m"), "b": month(ORIGIN).dt.to_string("%Y%m").cast(pl.Int64)},
    "Excel's months": {"a": month(DATE).dt.to_string("%b-%y"), "b": month(ORIGIN).dt.to_string("%b-%y")},
    "quarters": {
        "a": pl.format("{}Q{}", 2000 + DATE // 4, 1 + DATE % 4),
        "b": pl.format("{}Q{}", 2000 + ORIGIN // 4, 1 + ORIGIN % 4),
    },
    "named numbers": {"ds": 60 * DATE, "cutoff": 60 * ORIGIN},
    "numbers that count on": {"a": DATE.cast(pl.String), "b": ORIGIN},
    "origin and horizon": {"issued": day(ORIGIN), "horizon": pl.col("ahead")},
    "numbered origin and duration": {"a": pl.duration(days="ahead"), "cutoff": ORIGIN},
    "numbered windows and dates": {"fold": ORIGIN.rank("dense").over("design"), "ds": day(DATE)},
    "windows that are numbered backwards": {"fold": 500 - ORIGIN, "ds": day(DATE)},
    "a horizon that starts at -1": {"a": day(ORIGIN + 2), "b": day(DATE)},
    "more columns": {"start": day(0 * ORIGIN), "h": pl.col("ahead"), **DATED},
}


# The rows of these cannot show that a lone window is one.
NEED_TWO_WINDOWS = ("origin and horizon", "numbered windows and dates", "windows that are numbered backwards")


def assert_blocks_of_origins(designs, ids, roles=None):
    frames = {design: backtest(*design) for design in designs}
    selection = ranked(pl.concat(frames.values()), ids, roles=roles)
    expected = {str(design): p_on_blocks_of_origins(frames[design], N_BLOCKS[design]) for design in designs}
    assert dict(selection.table.filter(rank=2)["design", "p_behind"].rows()) == expected
    assert set(selection.table["ranked_by"]) == {"holdout_rmse"}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_block_of_origins_is_one_horizon_wide(layout):
    designs = [design for design in N_BLOCKS if design[2] > 1 or layout not in NEED_TWO_WINDOWS]
    assert_blocks_of_origins(designs, LAYOUTS[layout])


@pytest.mark.parametrize("role", ["date", "horizon"])
@pytest.mark.parametrize("way", [1, -1])
def test_declared_numbers_are_a_backtest_whatever_they_look_like(role, way):
    ids = {"a": way * ORIGIN.rank("dense").over("design").cast(int), "b": DATE if role == "date" else pl.col("ahead")}
    assert_blocks_of_origins(N_BLOCKS, ids, {"origin": "a", role: "b"})


def test_y_that_recurs_shows_the_overlap_of_sparse_counts_too():
    sales = np.random.default_rng(0).poisson(0.25, 200)
    frame = backtest(7, 2, 60).with_columns(y=pl.lit(pl.Series(sales)).gather(DATE))
    found = ranked(frame, {"a": ORIGIN, "b": pl.col("ahead")}).yardsticks
    assert found["origin", "date", "horizon", "window_width"].row(0) == ("a", None, "b", 4)


def test_a_mapped_origin_needs_neither_row_id_nor_out_of_sample():
    frame = backtest(6, 1, 18).select("y", "up", "down", **DATED)
    selection = modelrank.rank(frame, columns={"origin": "cutoff", "date": "ds", "candidates": "*"})
    assert selection.yardsticks.row(0) == ("", "hold-out", "squared", "holdout_rmse", "cutoff", "ds", None, 6, None)
    assert "origin 'cutoff' and date 'ds', in which 6 windows in a row overlap" in " ".join(str(selection).split())
    assert not selection.table["flags"].list.contains("worse_than_mean").any()


def test_dates_beside_a_horizon_need_to_span_two_horizons():
    frame = pl.concat(backtest(*design) for design in [(12, 1, 8), (14, 14, 1), (14, 14, 2)])
    table = ranked(frame, {"ds": day(DATE), "h": pl.col("ahead")}, roles={"date": "ds", "horizon": "h"}).table.filter(
        rank=2
    )
    assert table.drop_nulls("contender")["design"].to_list() == ["(14, 14, 2)"]


def test_many_series_do_not_make_up_for_one_block_of_origins():
    table = ranked(backtest(6, 1, 8, n_series=30), {"series": pl.col("series"), **DATED}).table
    assert table["flags"].list.contains("not_compared").all()


def test_panels_and_folds_are_no_backtests():
    row = pl.int_range(120, eager=True)
    shapes = {
        "stores by days": (1 + row // 40, 4 + row % 40),
        "one store": (0 * row, 1 + row),
        "folds in turn": (row % 5, 1 + row),
        "two folds in turn": (row % 2, 1 + row),
        "folds in stretches": (row // 24, 1 + row),
    }
    values = backtest(120, 1, 1).select("y", "up", "down")
    frame = pl.concat(values.with_columns(design=pl.lit(name), a=a, b=b) for name, (a, b) in shapes.items())
    as_they_are = ranked(frame, {"a": pl.col("a"), "b": pl.col("b")}).table
    far_apart = ranked(frame, {"a": pl.col("a") + 500, "b": pl.col("b")}).table
    assert set(as_they_are["ranked_by"]) == {"holdout_r2"}
    assert as_they_are["p_worse"].to_list() == approx(far_apart["p_worse"].drop_nulls().to_list())


def test_repeated_folds_resamples_and_sparse_panels_are_no_backtests():
    rng = np.random.default_rng(0)
    y = rng.normal(size=200)
    repeat, row = np.indices((5, 200)).reshape(2, -1)
    repeated = pl.DataFrame({"design": "repeats", "a": repeat, "b": row, "y": y[row]})
    frames = [repeated, repeated.sample(fraction=0.25, seed=0).with_columns(design=pl.lit("resamples"))]
    for rate in (0.01, 0.05, 0.2, 3):
        frames.append(
            repeated.with_columns(design=pl.lit(f"{rate}"), y=pl.Series(rng.poisson(rate, 1000), dtype=float))
        )
    frame = pl.concat(frames).with_columns(up=pl.col("y") + 1, down=pl.col("y") - 2)
    assert ranked(frame, {"a": pl.col("a"), "b": pl.col("b")}).yardsticks["window_width"].count() == 0


@pytest.fixture(scope="module")
def many_series():
    designs = [(12, 1, 24), (7, 1, 42), (28, 7, 8), (14, 14, 3), (14, 14, 2)]
    frame = pl.concat(backtest(*design, n_series=300) for design in designs)
    frame = frame.with_columns(name=pl.format("{} {}", "design", "series").str.replace_all(r"\W+", "_"))
    held = frame.select(segment="name=" + pl.col("name"), model_id=pl.lit("up")).unique()
    table = ranked(frame, DATED, by="name", choose="incumbent", incumbents=held).table
    return table.group_by(pl.col("name").str.replace(r"_\d+$", ""))


def test_an_equal_forecaster_is_seldom_ruled_out(many_series):
    assert many_series.agg(share=1 - pl.mean("contender"))["share"].max() < 0.1


def test_an_equal_incumbent_is_seldom_replaced(many_series):
    is_replaced = pl.col("selected").filter(model_id="down")
    assert many_series.agg(share=is_replaced.mean())["share"].max() < 0.1


def test_overlapping_windows_still_rule_out_a_clear_loser():
    table = ranked(backtest(7, 1, 84, n_series=20).with_columns(pl.col("down") + 15), DATED, by="series").table
    assert set(table["model_id", "contender"].rows()) == {("up", True), ("down", False)}


@pytest.mark.parametrize(
    ("design", "ids", "is_earlier"),
    [
        ((6, 1, 8), DATED, ORIGIN < 24),
        ((6, 1, 18), DATED, ORIGIN < 29),
        ((14, 14, 1), {"series": pl.col("series"), **DATED}, pl.col("ahead") <= 7),
        ((3, 3, 1), {"ahead": pl.col("ahead"), "series": pl.col("series")}, pl.col("series") < 10),
    ],
    ids=["no test", "3 blocks", "one origin", "no times"],
)
def test_halves_go_by_origin_then_by_time_then_by_the_longest_id(design, ids, is_earlier):
    frame = backtest(*design, n_series=20 if "series" in ids else 1)
    loss = (pl.col("y") - pl.col("up")) ** 2
    expected = frame.select(earlier=loss.filter(is_earlier).sum(), later=loss.filter(~is_earlier).sum()).row(0)
    assert ranked(frame, ids).workings.filter(model_id="up")["earlier_loss", "later_loss"].row(0) == approx(expected)


@pytest.mark.parametrize("kept", [[1, 3, 6, 12], [12], [10, 11, 12], [3, 6, 9, 12]])
@pytest.mark.parametrize("unit", [None, "days"])
@pytest.mark.parametrize("role", ["origin", "date"])
def test_a_mapped_horizon_counts_from_the_origin_whichever_are_kept(kept, unit, role):
    frame = backtest(12, 1, 30).filter(pl.col("ahead").is_in(kept))
    ids = {"a": day(ORIGIN if role == "origin" else DATE), "h": pl.duration(days="ahead") if unit else pl.col("ahead")}
    assert ranked(frame, ids, roles={role: "a", "horizon": "h"}).yardsticks["window_width"].item() == 12


@pytest.mark.parametrize(("step", "width"), [(1, 6), (6, 1)])
@pytest.mark.parametrize("y", [pl.col("y") + 1e-4 * ORIGIN.sin(), pl.lit(0.0)], ids=["revised", "no sales"])
def test_overlap_is_found_where_no_y_recurs_exactly(step, width, y):
    frame = backtest(6, step, 18).with_columns(y=y)
    found = ranked(frame, {"a": day(ORIGIN), "h": pl.col("ahead")}, roles={"origin": "a", "horizon": "h"})
    assert found.yardsticks["window_width"].item() == width


def test_a_horizon_in_days_of_weekly_windows_that_follow_on():
    ids = {"a": day(7 * ORIGIN), "h": 7 * pl.col("ahead")}
    found = ranked(backtest(4, 4, 6), ids, roles={"origin": "a", "horizon": "h"})
    assert found.yardsticks["window_width"].item() == 1
