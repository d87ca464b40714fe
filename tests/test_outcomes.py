"""A job stores its predictions with its run, and later actuals judge them."""

import io
import json
import shutil
from datetime import date

import numpy as np
import polars as pl
import pytest
from new_rows import LEVELS, NOISE, SHOPS, TIMES, backtest, in_long_form, later, next_days, quantile_table, ranked
from polars.testing import assert_frame_equal
from pytest import approx
from sklearn.metrics import log_loss, mean_pinball_loss, mean_poisson_deviance, mean_squared_error

import modelrank
from modelrank import ConfigError, InputError, PublishError
from modelrank.use.outcomes import by_run
from processes import cli
from support import FIXTURES, contents, query

WIDE = {**TIMES, "candidates": list(NOISE)}
PREDICTED = ("chosen", "blended", "baseline")


def night(folder, new, past=None, *, columns=WIDE, settings=None, out="out", **options):
    (backtest() if past is None else past).write_parquet(folder / "past.parquet")
    new.write_parquet(folder / "new.parquet")
    sections = {
        "input": {"residuals": "past.parquet", "predictions": "new.parquet"},
        "columns": columns,
        "selection": {"by": "shop", "baseline": "c", **(settings or {})},
        "output": {"dir": out},
    }
    lines = (
        f"[{name}]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in keys.items()) for name, keys in sections.items()
    )
    (folder / "job.toml").write_text("".join(lines))
    return modelrank.run(folder / "job.toml", **{"run_id": "one", **options})


@pytest.fixture(scope="module")
def two_nights(tmp_path_factory):
    """The folder, what each night stored, and the actuals. The second night has a new shop and a failed model."""
    folder = tmp_path_factory.mktemp("nights")
    first, second = later(), later([*SHOPS, "new"], "2026-03-15")
    failed = second.with_columns(pl.when(pl.col("shop") != "s0").then(name).alias(name) for name in "ac")
    runs = {
        "one": night(folder, first.drop("y"), as_of="2026-03-10"),
        "two": night(folder, failed.drop("y"), run_id="two", as_of="2026-03-14"),
    }
    return folder / "out", runs, pl.concat([first, second]).select("shop", "day", "y")


def test_the_view_is_what_apply_gives(tmp_path, anywhere):
    new = next_days().with_columns(sample_weight=2)
    selection = night(tmp_path, new, out=anywhere)
    expected = modelrank.apply(anywhere, new)
    assert_frame_equal(selection.predictions, expected)
    with modelrank.connect(anywhere) as connection:
        assert_frame_equal(connection.sql("from predictions").pl(), expected)
    assert modelrank.outcomes(anywhere, later())["n_rows"].to_list() == [4] * 6
    ranked().publish(anywhere)
    assert query(anywhere, "select chosen from predictions") == []


@pytest.mark.parametrize("dry_run", [False, True])
def test_predictions_that_cannot_be_served_publish_nothing(tmp_path, dry_run):
    with pytest.raises(InputError, match="24 rows"):
        night(tmp_path, next_days().with_columns(a=None, b=None, c=None), dry_run=dry_run)
    assert not (tmp_path / "out").exists()


def test_a_retry_must_bring_the_same_predictions(tmp_path):
    out = tmp_path / "out"
    night(tmp_path, next_days())
    before = contents(str(out))
    night(tmp_path, next_days().reverse())
    for other in (next_days().with_columns(pl.col("c") + 1), next_days().head(23)):
        with pytest.raises(PublishError, match="another result"):
            night(tmp_path, other)
    with pytest.raises(PublishError, match="another result"):
        ranked().publish(out, run_id="one")
    assert contents(str(out)) == before
    night(tmp_path, next_days().head(23), replace=True)
    assert query(out, "select count(*) from predictions") == [(23,)]
    inputs = json.loads((out / "runs" / "one" / "run.json").read_text())["inputs"]
    assert [each["path"] for each in inputs if each["fingerprint"]][1:] == [str(tmp_path / "new.parquet")]


def test_an_overtaken_job_stores_the_predictions_of_its_new_choice(tmp_path):
    past = backtest().with_columns(b=pl.col("y") + 1.001 * (pl.col("a") - pl.col("y")).reverse().over("shop"))

    def overtake(*_):
        if not (tmp_path / "out").exists():
            ranked(past, pin="b").publish(tmp_path / "out", as_of="2026-01-01")

    assert "a" in ranked(past).winners["model_id"]
    night(tmp_path, next_days(), past, settings={"choose": "incumbent"}, progress=overtake)
    assert query(tmp_path / "out", "select chosen from predictions") == next_days().select("b").rows()


def test_each_run_and_segment_is_scored_as_scikit_learn_would(two_nights):
    out, runs, actuals = two_nights
    before = contents(str(out))
    arrived = actuals.with_columns(pl.when(pl.col("day") < date(2026, 3, 18)).then("y")).remove(shop="s5")
    found = modelrank.outcomes(out, arrived)
    assert found["run_id", "shop"].rows() == [
        *(("one", shop) for shop in SHOPS[:5]),
        *(("two", shop) for shop in (*SHOPS[:5], "new")),
    ]
    for row in found.iter_rows(named=True):
        run = runs[row["run_id"]]
        rows = run.predictions.filter(shop=row["shop"]).join(arrived.drop_nulls(), on=["shop", "day"])
        losses = [None if rows[name].has_nulls() else mean_squared_error(rows["y"], rows[name]) for name in PREDICTED]
        assert [row[f"{name}_loss"] for name in PREDICTED] == approx(losses)
        assert (row["n_rows"], row["actual_to_expected"]) == approx(
            (rows.height, rows["y"].sum() / rows["chosen"].sum())
        )
        choice = run.winners.filter(shop=row["shop"])
        promise = (choice["model_id"].item(), choice["holdout_rmse"].item() ** 2) if choice.height else None
        assert (row["model_id"], row["promised_loss"]) == approx(promise or (run.overall["model_id"][0], None))
    assert contents(str(out)) == before


@pytest.mark.parametrize(
    "respell",
    [
        pl.col("day").cast(pl.Datetime("ns")),
        pl.col("day").dt.strftime("%d.%m.%Y"),
        pl.col("day").dt.strftime("%m/%d/%Y"),
        pl.col("day").dt.strftime("%Y%m%d").cast(pl.Int64),
        pl.col("shop").cast(pl.Categorical),
        pl.col("y").cast(pl.Int8),
    ],
)
def test_actuals_may_be_spelled_in_another_way(two_nights, tmp_path, respell):
    out, _, actuals = two_nights
    actuals[::2].with_columns(respell).reverse().write_parquet(tmp_path / "even.parquet")
    actuals[1::2].write_csv(tmp_path / "odd.csv")
    assert_frame_equal(modelrank.outcomes(out, tmp_path), modelrank.outcomes(out, actuals), check_exact=True)


def test_ids_and_segments_meet_across_types(tmp_path):
    ids = {"shop": pl.col("shop").str.slice(1).cast(pl.Int32), "day": pl.col("day").dt.ordinal_day()}
    columns = {"row_id": "day", "candidates": list(NOISE)}
    past = backtest().drop("cutoff").with_columns(**ids)
    night(tmp_path, next_days().with_columns(**ids), past, columns=columns, settings={"out_of_sample": True})
    as_text = next_days().with_columns(**ids).cast(dict.fromkeys(ids, pl.String))
    night(tmp_path, as_text, past, columns=columns, settings={"out_of_sample": True}, run_id="two")
    later().with_columns(**ids).cast(dict.fromkeys(ids, pl.Float64)).write_csv(tmp_path / "actuals.csv")
    found = modelrank.outcomes(tmp_path / "out", tmp_path / "actuals.csv")
    assert found["shop", "n_rows"].rows() == [(shop[1], 4) for shop in SHOPS] * 2


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda rows: pl.concat([rows, rows[1]]), "several rows for shop=s0, day=2026-03-12"),
        (lambda rows: rows.drop("day"), "no column 'day'"),
        (lambda rows: rows.drop("shop"), "no column 'shop'"),
        (lambda rows: rows.with_columns(pl.col("shop").replace("s1", "S1 ")), "'S1 ' in the actuals, and 's1'"),
        (lambda rows: rows.drop("y"), "no column 'y'"),
        (lambda rows: rows.with_columns(day=pl.lit("soon")), "day is 'soon'"),
        (lambda rows: rows.with_columns(y=np.inf), "The y of shop=s0, day=2026-03-11 is inf"),
        (lambda rows: rows.with_columns(sample_weight=-1), "The weight of .* is -1"),
        (lambda rows: rows.with_columns(sample_weight=None), "The weight of .* is missing"),
    ],
)
def test_bad_actuals_are_refused(two_nights, spoil, message):
    with pytest.raises(InputError, match=message):
        modelrank.outcomes(two_nights[0], spoil(two_nights[2]))


@pytest.mark.parametrize("actuals", [backtest(), backtest().clear(), later().with_columns(y=float("nan"))])
def test_nothing_is_due_yet(two_nights, caplog, actuals):
    found = modelrank.outcomes(two_nights[0], actuals)
    assert_frame_equal(found, modelrank.outcomes(two_nights[0], later()).clear())
    assert "No prediction has its actual yet" in caplog.text


def test_a_folder_without_predictions_says_so(tmp_path):
    ranked().publish(tmp_path)
    with pytest.raises(InputError, match=r"Name them under \[input\]"):
        modelrank.outcomes(tmp_path, later())


def test_a_damaged_run_and_one_with_other_columns_are_left_out(two_nights, tmp_path, caplog):
    out = shutil.copytree(two_nights[0], tmp_path / "out", symlinks=True)
    stored = out / "runs" / "one" / "predictions.parquet"
    stored.write_bytes(stored.read_bytes()[::-1])
    renamed = [table.rename({"shop": "store"}) for table in (next_days(), backtest())]
    night(tmp_path, *renamed, settings={"by": "store"}, run_id="older", as_of="2026-01-01")
    assert set(modelrank.outcomes(out, two_nights[2])["run_id"]) == {"two"}
    assert "Run one is left out" in caplog.text
    assert "Left out: run 'older'" in caplog.text


@pytest.mark.parametrize("weighted", ["predictions", "actuals", "neither"])
def test_weights_come_from_either_table(tmp_path, caplog, weighted):
    weight = {"w": pl.int_range(pl.len()) % 3}
    new, actuals = (
        table.with_columns(**weight) if name == weighted else table
        for name, table in (("predictions", next_days()), ("actuals", later()))
    )
    past = backtest().with_columns(**weight)
    run = night(tmp_path, new, past, columns={**WIDE, "sample_weight": "w"}, settings={"loss": "poisson", "pin": "a"})
    found = modelrank.outcomes(tmp_path / "out", actuals).row(0, named=True)
    weights = np.ones(4) if weighted == "neither" else np.array([0, 1, 2, 0])
    expected = mean_poisson_deviance(later()["y"][:4], run.predictions["chosen"][:4], sample_weight=weights)
    assert (found["chosen_loss"], found["n_rows"]) == approx((expected, np.count_nonzero(weights)))
    seen = past.filter(shop="s0")
    assert found["promised_loss"] == approx(mean_poisson_deviance(seen["y"], seen["a"], sample_weight=seen["w"]))
    assert ("was ranked with weights" in caplog.text) == (weighted == "neither")


def test_a_policy_is_judged_for_the_exposure_that_it_had(tmp_path):
    past, new = (table.with_columns(years=2.0) for table in (backtest(), next_days()))
    run = night(tmp_path, new, past, columns={**WIDE, "exposure": "years"}, settings={"family": "poisson"})
    actuals = later().head(4).with_columns(years=pl.Series([2, 1, None, 0]), y=pl.Series([20, 9, 22, 0]))
    found = modelrank.outcomes(tmp_path / "out", actuals).row(0, named=True)
    expected = run.predictions["chosen"][:3] * pl.Series([1.0, 0.5, 1.0])
    assert (found["n_rows"], found["actual_to_expected"]) == approx((3, 51 / expected.sum()))
    assert found["chosen_loss"] == approx(mean_poisson_deviance([20, 9, 22], expected))
    with pytest.raises(InputError, match=r"is -1\. That is outside the range of Poisson deviance"):
        modelrank.outcomes(tmp_path / "out", later().with_columns(y=-1))


def test_a_certain_miss_is_finite_and_an_impossible_prediction_is_none(tmp_path):
    past = backtest().with_columns(pl.col(*NOISE) / 50, y=pl.col("y") > 20)
    new = next_days(["s0"]).with_columns(a=pl.Series([0.0, 1.0, 0.5, 0.2]), c=1.5)
    night(tmp_path, new, past, settings={"loss": "binomial", "pin": "a"})
    found = modelrank.outcomes(tmp_path / "out", new.with_columns(y=pl.Series([1, 1, 0, 0])))
    assert found["chosen_loss", "baseline_loss"].row(0) == approx((2 * log_loss([1, 1, 0, 0], new["a"]), None))


@pytest.mark.parametrize("is_wide", [True, False])
def test_quantiles_are_judged_by_their_interval_score(tmp_path, is_wide):
    past, new = (quantile_table(table, is_wide) for table in (backtest(), next_days()))
    settings = {"quantiles": LEVELS if is_wide else [], "pin": "a"}
    run = night(tmp_path, new, past, columns=WIDE if is_wide else TIMES, settings=settings)
    found = modelrank.outcomes(tmp_path / "out", later()).row(0, named=True)
    y, median = later(["s0"] * 6).head(4)["y", "a"]
    wis = 2 * np.mean([mean_pinball_loss(y, median + step, alpha=level) for step, level in enumerate(LEVELS, start=-1)])
    assert (found["n_rows"], found["chosen_loss"], found["actual_to_expected"]) == approx(
        (4, wis, y.sum() / median.sum())
    )
    assert found["promised_loss"] == approx(run.winners["holdout_wis"][0])


def test_the_command_prints_a_line_for_each_run(two_nights, tmp_path):
    out, _, actuals = two_nights
    actuals.write_csv(tmp_path / "actuals.csv")
    table = pl.read_csv(io.StringIO(cli("outcomes", out, tmp_path / "actuals.csv", "--format", "csv").stdout))
    assert table["chosen_loss"].to_list() == approx(modelrank.outcomes(out, actuals)["chosen_loss"].to_list())
    printed, notes = cli("outcomes", out, tmp_path / "actuals.csv").stdout.split("\n\n")
    assert notes.startswith("Each is a mean squared error.\nNot counted: 8 rows")
    header, _, *lines = (line.split() for line in printed.splitlines())
    assert [line[0] for line in lines] == ["one", "two"]
    last = dict(zip(header[::-1], lines[1][::-1], strict=False))
    comparable = table.filter(run_id="two").drop_nulls()
    assert int(last["n_segments"]) == comparable.height == 5
    for name in ("promised", *PREDICTED):
        assert float(last[name]) == approx(comparable[f"{name}_loss"].mean(), rel=1e-5)


@pytest.mark.parametrize("stored", ["format_1", "format_2"])
def test_earlier_formats_have_the_mean_loss_of_their_choices(tmp_path, stored):
    out = shutil.copytree(FIXTURES / stored, tmp_path / "out")
    order = "order by run_id, segment"
    expected = query(
        out, f"select coalesce(holdout_rmse ** 2, press / n) from selection_history where selected {order}"
    )
    found = query(out, f"select mean_loss from winner_history {order}")
    assert [loss for (loss,) in found] == approx([loss for (loss,) in expected])
    assert any(loss for (loss,) in found)


def test_a_long_run_id_stays_on_its_line(tmp_path):
    run_id = "scheduled__2026-03-10T00:00:00+00:00"
    night(tmp_path, next_days(), run_id=run_id)
    later().write_csv(tmp_path / "actuals.csv")
    line = cli("outcomes", tmp_path / "out", tmp_path / "actuals.csv").stdout.splitlines()[2]
    assert line.split()[:3] == [run_id, "6", "24"]


def test_a_long_job_is_judged_like_a_wide_one(two_nights, tmp_path):
    night(tmp_path, in_long_form(next_days()), in_long_form(backtest()), columns=TIMES, as_of="2026-03-10")
    assert_frame_equal(modelrank.outcomes(tmp_path / "out", later()), modelrank.outcomes(two_nights[0], later()))


@pytest.mark.parametrize(
    "day",
    [
        pl.col("day").cast(pl.Datetime("ns")).dt.replace_time_zone("Europe/Berlin"),
        pl.col("day") - date(2026, 1, 1),
        pl.col("day").dt.ordinal_day().cast(pl.UInt64),
        pl.col("day").dt.ordinal_day().cast(pl.Decimal(9, 2)),
        pl.col("day").dt.strftime("day %j").cast(pl.Binary),
        pl.col("day").dt.strftime("day %j").cast(pl.Categorical),
    ],
)
def test_ids_of_any_type_beside_a_segment_that_is_an_id_too(tmp_path, day):
    past, actuals = (table.with_columns(day).rename({"shop": "segment"}) for table in (backtest(), later()))
    columns = {"row_id": ["segment", "day"], "candidates": list(NOISE)}
    settings = {"by": "segment", "out_of_sample": True, "pin": "a"}
    run = night(tmp_path, actuals.drop("y"), past.drop("cutoff"), columns=columns, settings=settings)
    assert run.predictions.columns[:3] == ["segment", "day", "model_id"]
    assert query(tmp_path / "out", "select segment, chosen from predictions") == actuals["segment", "a"].rows()
    expected = actuals.group_by("segment", maintain_order=True).agg(((pl.col("y") - pl.col("a")) ** 2).mean())
    found = modelrank.outcomes(tmp_path / "out", actuals.reverse())
    assert dict(found["by_segment", "chosen_loss"].rows()) == approx(dict(expected.rows()))


def test_rows_that_fell_back_are_counted_and_the_loss_is_named(two_nights):
    folder, runs, actuals = two_nights
    found = modelrank.outcomes(folder, actuals).filter(run_id="two")
    due = runs["two"].predictions.group_by("shop").agg((pl.col("source") != "choice").sum())
    assert dict(found["shop", "n_fallbacks"].rows()) == dict(due.rows())
    assert found["loss"].unique().to_list() == ["squared"]


def hourly(frame):
    times = pl.col(name for name in ("day", "cutoff") if name in frame.columns)
    return frame.with_columns(pl.from_epoch(times.cast(pl.Int64) * 3600))


def test_times_with_a_zone_on_one_side_must_be_in_utc(tmp_path):
    night(tmp_path, hourly(next_days()), hourly(backtest()))
    actuals = hourly(later())["shop", "day", "y"]
    in_utc, in_berlin = (actuals.with_columns(pl.col("day").dt.replace_time_zone(z)) for z in ("UTC", "Europe/Berlin"))
    assert_frame_equal(modelrank.outcomes(tmp_path / "out", in_utc), modelrank.outcomes(tmp_path / "out", actuals))
    with pytest.raises(InputError, match="time zone in just one"):
        modelrank.outcomes(tmp_path / "out", in_berlin)


def test_a_horizon_alone_meets_no_actual(tmp_path):
    past = backtest().with_columns(ahead=(pl.col("day") - pl.col("cutoff")).dt.total_days()).drop("day")
    latest = past.filter(cutoff=pl.max("cutoff"))
    columns = {"origin": "cutoff", "horizon": "ahead", "candidates": list(NOISE)}
    night(tmp_path, latest.drop("y", "cutoff"), past, columns=columns)
    with pytest.raises(InputError, match="A horizon alone"):
        modelrank.outcomes(tmp_path / "out", latest)
    night(tmp_path, latest.drop("y"), past, columns=columns, out="dated")
    with pytest.raises(InputError, match="cutoff"):
        modelrank.outcomes(tmp_path / "dated", latest.drop("cutoff"))
    assert modelrank.outcomes(tmp_path / "dated", past)["n_rows"].to_list() == [4] * len(SHOPS)


def test_a_stored_weight_that_is_missing_costs_only_its_run(tmp_path, caplog):
    night(tmp_path, next_days().with_columns(sample_weight=pl.when(shop="s0").then(1.0)))
    night(tmp_path, next_days(), run_id="two")
    assert set(modelrank.outcomes(tmp_path / "out", later()["shop", "day", "y"])["run_id"]) == {"two"}
    assert "Run one is left out" in caplog.text


def test_other_levels_are_a_change_of_settings(tmp_path):
    for number, level in enumerate((0.1, 0.9), start=1):
        past = quantile_table(backtest().with_columns(pl.col("a") - 2, pl.col("b") + 2), is_wide=False)
        selection = modelrank.rank(past.filter(quantile=level), by="shop", columns=TIMES)
        selection.publish(tmp_path, as_of=date(2026, 1, number))
    assert query(tmp_path, "select distinct cause from changes") == [("settings_changed",)]


def test_weights_count_between_segments_too(tmp_path):
    price = pl.when(shop="s0").then(1000).otherwise(1).alias("sample_weight")
    selection = night(tmp_path, next_days().with_columns(price), backtest().with_columns(price))
    later().write_parquet(tmp_path / "actuals.parquet")
    rows = selection.predictions.join(later().with_columns(price), on=["shop", "day"])
    due = mean_squared_error(rows["y"], rows["chosen"], sample_weight=rows["sample_weight"])
    assert by_run(modelrank.outcomes(tmp_path / "out", tmp_path / "actuals.parquet"))["chosen"].item() == approx(due)


def test_a_choice_for_each_horizon_is_judged_by_plain_actuals(tmp_path):
    ahead = pl.col("day").rank("dense").over("shop", "cutoff").alias("ahead")
    new = next_days().with_columns(ahead=pl.col("day").rank("dense"))
    columns = {**WIDE, "horizon": "ahead"}
    selection = night(
        tmp_path, new, backtest().with_columns(ahead), columns=columns, settings={"by": ["shop", "ahead"]}
    )
    rows = selection.predictions.join(later(), on=["shop", "day"]).sort("shop", "ahead")
    found = modelrank.outcomes(tmp_path / "out", later()["shop", "day", "y"]).sort("shop", "ahead")
    assert found["chosen_loss"].to_list() == approx(((rows["y"] - rows["chosen"]) ** 2).to_list())


def test_a_pin_waits_for_a_segment_that_an_earlier_run_had(tmp_path):
    without_s0 = backtest().remove(shop="s0")
    pinned = {"settings": {'pin."shop=s0"': "c"}}
    with pytest.raises(ConfigError, match="pin names 'shop=s0', which is no segment"):
        night(tmp_path, next_days(), without_s0, **pinned)
    night(tmp_path, next_days(), **pinned)
    served = night(tmp_path, next_days(), without_s0, run_id="two", **pinned).predictions
    assert set(served.filter(shop="s0")["model_id"]) == {"c"}
