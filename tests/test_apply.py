"""A choice is applied to new rows: every row is served, by the right model, from any layout."""

import io
import shutil
from datetime import date, datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from deltalake import DeltaTable, write_deltalake
from hypothesis import given
from hypothesis import strategies as st
from new_rows import LEVELS, NOISE, SHOPS, TIMES, backtest, in_long_form, next_days, quantile_table, ranked, ranked_long
from polars.testing import assert_frame_equal
from pytest import approx

import modelrank
from modelrank import ConfigError, InputError
from processes import cli
from support import FIXTURES, ROOT

NAN = float("nan")


def by_hand(selection, wide):
    """Row by row, from the published table."""
    for row in wide.iter_rows(named=True):
        given = {name: row[name] for name in NOISE if row[name] is not None and np.isfinite(row[name])}
        own = selection.table.filter(shop=row["shop"]).sort("selected", descending=True, maintain_order=True)
        queue = own if own.height else selection.overall
        model = next(name for name in queue["model_id"] if name in given)
        weights = {name: weight for name, weight in own["model_id", "blend_weight"].rows() if name in given}
        total = sum(weights.values())
        yield {
            "shop": row["shop"],
            "day": row["day"],
            "model_id": model,
            "chosen": given[model],
            "source": "overall" if not own.height else "choice" if model == own["model_id"][0] else "runner_up",
            "blended": sum(given[name] * weights[name] for name in weights) / total if total else given[model],
            "baseline": given.get("c"),
        }


@given(st.integers(0, 10**6))
def test_every_layout_gives_what_is_worked_out_by_hand(seed):
    rng = np.random.default_rng(seed)
    wide = next_days([*SHOPS, "new"]).sample(fraction=1, shuffle=True, seed=seed)
    values = wide.select(*NOISE).to_numpy().copy()
    fails = rng.random(values.shape) < 0.4
    fails[np.arange(wide.height), rng.integers(0, 3, wide.height)] = False
    values[fails] = rng.choice([NAN, np.inf, -np.inf], fails.sum())
    wide = wide.with_columns(**dict(zip(NOISE, values.T, strict=True))).with_columns(pl.col("a").fill_nan(None))
    expected = pl.DataFrame(by_hand(ranked(), wide), schema_overrides={"baseline": pl.Float64})

    found = modelrank.apply(ranked(), wide)
    assert_frame_equal(found, expected, rel_tol=1e-12)
    long = in_long_form(wide).filter(pl.col("fitted").is_finite()).sample(fraction=1, shuffle=True, seed=seed)
    assert_frame_equal(modelrank.apply(ranked_long(), long), found, check_row_order=False, check_exact=True)


def test_a_file_for_each_model_may_spell_its_ids_in_its_own_way(tmp_path):
    wide = next_days()
    long = in_long_form(wide)
    long.filter(model_id="a").write_parquet(tmp_path / "a.parquet")
    long.filter(model_id="b").with_columns(pl.col("day").dt.strftime("%d/%m/%Y")).write_csv(tmp_path / "b.csv")
    long.filter(model_id="c").cast({"day": pl.Datetime}).write_ipc(tmp_path / "c.arrow")
    found = modelrank.apply(ranked_long(), tmp_path)
    assert_frame_equal(found, modelrank.apply(ranked(), wide).cast({"day": pl.String}))


def test_wide_files_may_each_hold_some_models_and_one_may_be_empty(tmp_path):
    wide = next_days()
    for name in "bc":
        wide.select("shop", "day", name).write_parquet(tmp_path / f"{name}.parquet")
    wide.select("shop", "day", "a").clear().write_parquet(tmp_path / "a.parquet")
    assert_frame_equal(modelrank.apply(ranked(), tmp_path), modelrank.apply(ranked(), wide.drop("a")))


def test_folders_give_the_segment_and_the_model(tmp_path):
    for (shop, model), part in in_long_form(next_days()).partition_by("shop", "model_id", as_dict=True).items():
        path = tmp_path / f"shop={shop}" / f"model_id={model}" / "part.parquet"
        part.drop("shop", "model_id").write_parquet(path, mkdir=True)
    assert_frame_equal(modelrank.apply(ranked_long(), tmp_path), modelrank.apply(ranked(), next_days()))


@pytest.mark.parametrize("form", [pl.DataFrame.lazy, pl.DataFrame.to_arrow, pl.DataFrame.to_pandas])
def test_frames_of_any_library(form):
    found = modelrank.apply(ranked(), form(next_days()))
    assert_frame_equal(found.cast({"day": pl.Date}), modelrank.apply(ranked(), next_days()))


def test_other_columns_play_no_part_and_the_origin_is_kept():
    given = next_days().with_columns(cutoff=date(2026, 3, 1), y=None, price=3, note=pl.lit("x"), split=pl.lit("live"))
    found = modelrank.apply(ranked(), given.rename({"a": "A", "shop": "Shop", "day": "DAY"}))
    assert found.columns[:3] == ["shop", "day", "cutoff"]
    assert_frame_equal(found.drop("cutoff"), modelrank.apply(ranked(), next_days()))


def test_an_origin_that_was_only_an_id_may_be_absent_but_not_the_date():
    columns = {"row_id": ["cutoff", "day"], "candidates": "*"}
    selection = modelrank.rank(backtest(), by="shop", columns=columns, out_of_sample=True, baseline="c")
    assert_frame_equal(modelrank.apply(selection, next_days()), modelrank.apply(ranked(), next_days()))
    with pytest.raises(InputError, match="no column 'day'"):
        modelrank.apply(selection, next_days().rename({"day": "cutoff"}))


def test_labels_meet_in_another_spelling_and_keep_their_type():
    numbers = {"shop": pl.col("shop").str.slice(1).cast(pl.Int16), "model_id": pl.col("model_id").rank("dense")}
    past = in_long_form(backtest()).with_columns(**numbers)
    selection = modelrank.rank(past, by="shop", columns={"origin": "cutoff", "date": "day"})
    new = in_long_form(next_days()).with_columns(**numbers)
    typed = modelrank.apply(selection, new)
    as_text = modelrank.apply(
        selection, new.cast(dict.fromkeys(numbers, pl.Float64)).cast(dict.fromkeys(numbers, pl.String))
    )
    assert (typed["shop"].dtype, set(typed["source"])) == (pl.Int16, {"choice"})
    assert_frame_equal(as_text.drop("shop"), typed.drop("shop"))


def test_segments_that_are_times():
    when = pl.col("shop").replace_strict(
        {"s0": datetime(2026, 1, 1, 12), "s1": datetime(2026, 1, 1)}, default=datetime(2025, 1, 1)
    )
    past, new = (table.filter(pl.col("shop") < "s3").with_columns(shop=when) for table in (backtest(), next_days()))
    found = modelrank.apply(ranked(past), new)
    assert_frame_equal(found["shop", "day"], new["shop", "day"])
    assert set(found["source"]) == {"choice"}


def test_a_row_without_a_segment_is_not_lost():
    found = modelrank.apply(ranked(), next_days(["s0"]).with_columns(shop=pl.lit(None, pl.String)))
    assert found["shop", "source"].rows() == [(None, "overall")] * 4


def test_a_column_of_the_users_gives_way():
    names = {"shop": "Source", "day": "^d$"}
    past, new = (table.rename(names) for table in (backtest(), next_days()))
    selection = modelrank.rank(past, by="Source", columns={"origin": "cutoff", "date": "^d$", "candidates": "*"})
    assert modelrank.apply(selection, new).columns[:3] == ["by_Source", "^d$", "model_id"]


def test_a_pandas_index_or_position_is_the_id():
    past = backtest().select("y", *NOISE).to_pandas()
    selection = modelrank.rank(past, columns={"candidates": "*"}, out_of_sample=True)
    new = pd.DataFrame({"a": [1.0, 2.0], "b": [1.0, 2.0]})
    assert modelrank.apply(selection, new)["row_id", "chosen"].rows() == [(0, 1), (1, 2)]
    new.index = pd.Index([7, 3], name="policy")
    assert modelrank.apply(selection, new)["policy", "chosen"].rows() == [(7, 1), (3, 2)]


def test_a_model_of_two_columns_and_residuals_in_place_of_predictions():
    past, new = (in_long_form(table).with_columns(version=2) for table in (backtest(), next_days()))
    columns = {"origin": "cutoff", "date": "day", "model_id": ["model_id", "version"]}
    selection = modelrank.rank(past, by="shop", columns=columns)
    found = modelrank.apply(selection, new.with_columns(y=1.0, residual=1 - pl.col("fitted")).drop("fitted"))
    expected = modelrank.apply(ranked(), next_days())
    assert (found["model_id"].to_list(), found["chosen"].to_list()) == (
        (expected["model_id"] + "/2").to_list(),
        approx(expected["chosen"].to_list()),
    )


def test_an_ineligible_model_never_serves_unless_it_is_pinned():
    barred = ranked(backtest(), require="model_id <> 'a'")
    new = next_days([*SHOPS, "new"]).with_columns(a=1e6, b=NAN)
    found = modelrank.apply(barred, new)
    assert (set(found["model_id"]), found["blended"].to_list()) == ({"c"}, approx(new["c"].to_list()))
    with pytest.raises(InputError, match=r"No model that may be chosen .* shop=s0, day=2026-03-"):
        modelrank.apply(barred, new.drop("c"))
    pinned = modelrank.apply(ranked(backtest(), require="model_id <> 'a'", pin="a"), next_days())
    assert set(pinned["model_id", "source"].rows()) == {("a", "choice")}


def test_each_fallback_is_logged_with_its_cause(caplog):
    past = backtest().with_columns(pl.when(pl.col("shop") != "s1").then(name).alias(name) for name in NOISE)
    selection = ranked(past, on_violation="exclude")
    choice = selection.winners.filter(shop="s0")["model_id"].item()
    new = next_days(["s0", "s1", "s2", "new"]).with_columns(pl.when(pl.col("shop") != "s0").then(choice).alias(choice))
    caplog.clear()
    found = modelrank.apply(selection, new)
    assert found["source"].to_list() == np.repeat(["runner_up", "overall", "choice", "overall"], 4).tolist()
    assert caplog.messages[:3] == [
        "4 of 16 rows fell back on a runner-up, because the choice has no prediction for them: 'shop=s0'.",
        "4 of 16 rows fell back on the overall standing, because the run made no choice there: 'shop=s1'.",
        "4 of 16 rows fell back on the overall standing, because the run did not see their segment: 'shop=new'.",
    ]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda rows: pl.concat([rows, rows[1].with_columns(fitted=NAN)]), "'a' has several predictions for shop=s0"),
        (lambda rows: rows.drop("shop"), "no column 'shop'"),
        (lambda rows: rows.drop("fitted"), "no column 'fitted'"),
        (lambda rows: rows.drop("model_id"), "no column 'model_id'"),
        (lambda rows: rows.clear(), "no rows"),
        (lambda rows: rows.with_columns(pl.col("day").shift()), "without its day"),
        (lambda rows: rows.with_columns(pl.col("model_id").shift()), "without a model_id"),
        (lambda rows: rows.with_columns(fitted=pl.lit("many")), "'many', which is not a number"),
        (lambda rows: rows.with_columns(pl.col("shop").str.to_uppercase()), "segment 'shop=s0', and .* 'shop=S0'"),
        (lambda rows: rows.with_columns(pl.col("model_id").replace("a", "a ")), "model 'a', and .* 'a '"),
        (lambda rows: rows.with_columns(pl.col("model_id") + "2"), "ranked 'a', 'b', 'c', and not 'a2'"),
        (lambda rows: rows.with_row_index("sample_weight"), "differ in their sample_weight"),
        (lambda rows: [rows, rows.with_columns(cutoff=1)], "differ in their id columns"),
    ],
)
def test_bad_predictions_are_refused(spoil, message):
    with pytest.raises(InputError, match=message):
        modelrank.apply(ranked_long(), spoil(in_long_form(next_days())))


@pytest.mark.parametrize("is_wide", [True, False])
def test_all_levels_come_from_one_model(is_wide):
    past, new = (quantile_table(table, is_wide) for table in (backtest(), next_days(["s0"])))
    columns = {"origin": "cutoff", "date": "day"} | ({"candidates": "*"} if is_wide else {})
    selection = modelrank.rank(past, by="shop", columns=columns, quantiles=LEVELS if is_wide else (), pin="a")
    is_first_day = pl.col("day") == pl.min("day")
    if is_wide:
        new = new.with_columns(pl.when(~is_first_day).then("a-hi-80").alias("a-hi-80"))
    else:
        new = new.remove(is_first_day, model_id="a", quantile=0.9)
    found = modelrank.apply(selection, new)
    assert found["model_id"].to_list() == ["b"] * 3 + ["a"] * 9
    assert found["quantile"].to_list() == LEVELS * 4
    weights = dict(selection.table.filter(shop="s0")["model_id", "blend_weight"].rows())
    first = next_days(["s0"]).row(0, named=True)
    centre = (weights["b"] * first["b"] + weights["c"] * first["c"]) / (weights["b"] + weights["c"])
    assert found["blended"][:3].to_list() == approx([centre - 1, centre, centre + 1])
    lacking = new.select(pl.exclude("^.*-lo-80$")) if is_wide else new.with_columns(quantile=pl.col("quantile") * 100)
    with pytest.raises(InputError, match="quantile"):
        modelrank.apply(selection, lacking)


@pytest.mark.parametrize("stored", ["format_1", "format_2"])
def test_runs_of_earlier_formats(tmp_path, stored):
    out = shutil.copytree(FIXTURES / stored, tmp_path / "out")
    table = pl.read_parquet(out / "runs" / "first" / "selection.parquet")
    by = table.columns[1 : table.columns.index("model_id")]
    values = table.select(*by, "model_id", row_id=1, fitted=pl.int_range(pl.len()).cast(pl.Float64))
    values = values.rename(lambda name: name.removeprefix("by_"))
    unseen = values.unique("model_id").with_columns(area=pl.lit("moon"))
    found = modelrank.apply(out, pl.concat([values, unseen]), run_id="first")
    assert found.filter(source="choice")["chosen"].to_list() == table["selected"].arg_true().to_list()
    assert found.filter(area="moon")["source"].unique().to_list() == ["overall"]


def test_a_summary_table_has_a_choice_to_apply_and_no_weights():
    summaries = pl.DataFrame({"model_id": ["a", "b"], "n": 30, "n_predictors": 1, "r2": [0.5, 0.6]})
    new = pl.DataFrame({"model_id": ["a", "b"], "row_id": 1, "fitted": [1.0, 2.0]})
    assert modelrank.apply(modelrank.rank_summaries(summaries), new).rows() == [(1, "b", 2, "choice", 2, None)]


def test_the_latest_run_counts_unless_one_is_named(tmp_path):
    for day, pin in enumerate("ab", start=1):
        ranked(backtest(), pin=pin).publish(tmp_path, run_id=pin, as_of=date(2026, 1, day))
    found = [set(modelrank.apply(tmp_path, next_days(), run_id=run_id)["model_id"]) for run_id in (None, "a")]
    assert found == [{"b"}, {"a"}]
    for source, run_id, message in [(tmp_path, "z", "no run 'z'"), (ranked(), "a", "Selection"), ({}, None, "dict")]:
        with pytest.raises(ConfigError, match=message):
            modelrank.apply(source, next_days(), run_id=run_id)


def test_the_command_writes_parquet_or_csv_and_spares_its_inputs(tmp_path):
    ranked().publish(tmp_path / "out")
    next_days().write_parquet(tmp_path / "new.parquet")
    command = ("apply", tmp_path / "out", tmp_path / "new.parquet")
    expected = modelrank.apply(ranked(), next_days())
    for name in ("applied.parquet", "applied.csv"):
        cli(*command, "--to", tmp_path / name, check=True)
    assert_frame_equal(pl.read_parquet(tmp_path / "applied.parquet"), expected)
    assert_frame_equal(pl.read_csv(tmp_path / "applied.csv", try_parse_dates=True), expected)
    assert pl.read_csv(io.StringIO(cli(*command, "--format", "csv").stdout)).height == expected.height
    assert "4 more" in cli(*command).stdout.splitlines()[-1]
    for name in ("new.parquet", "out/selection.parquet", "out/runs/x/y.csv", "applied.txt"):
        assert cli(*command, "--to", tmp_path / name).returncode == 2
    assert cli(*command, "--to", tmp_path / "new.parquet" / "below.csv").returncode == 5


def test_policies_are_priced_by_the_chosen_model():
    policies = pl.read_parquet(ROOT / "data" / "motor" / "residuals.parquet").head(9000)
    columns = {"row_id": "policy", "y": "claims", "exposure": "exposure", "candidates": ["tariff", "glm", "boosted"]}
    selection = modelrank.rank(policies, columns=columns, family="poisson", pin="glm", baseline="tariff")
    found = modelrank.apply(selection, policies.drop("claims", "exposure"))
    assert found["policy", "chosen", "baseline"].rows() == policies["policy", "glm", "tariff"].rows()


def test_a_lake_table_keeps_its_deleted_predictions_out(tmp_path):
    write_deltalake(tmp_path, in_long_form(next_days()).to_arrow(), partition_by="model_id")
    DeltaTable(tmp_path).delete("model_id = 'a'")
    expected = modelrank.apply(ranked(), next_days().drop("a"))
    assert_frame_equal(modelrank.apply(ranked_long(), tmp_path), expected, check_row_order=False)


@pytest.mark.parametrize("levels", [[0.5], [0.1, 0.5, 0.9, 0.99]])
def test_the_levels_must_be_those_of_the_run(levels):
    selection = modelrank.rank(quantile_table(backtest(), is_wide=False), by="shop", columns=TIMES)
    new = in_long_form(next_days()).join(pl.DataFrame({"quantile": levels}), how="cross")
    with pytest.raises(modelrank.InputError, match="Give just the run's levels"):
        modelrank.apply(selection, new)


def test_a_quantile_is_not_served_as_a_point_forecast():
    with pytest.raises(modelrank.InputError, match="judged point forecasts"):
        modelrank.apply(ranked_long(), in_long_form(next_days()).with_columns(quantile=0.9))


def test_a_model_in_another_letter_case_is_not_taken_for_one_that_failed():
    new = in_long_form(next_days()).with_columns(pl.col("model_id").replace("a", "A"))
    with pytest.raises(modelrank.InputError, match="has the model 'a', and the predictions have 'A'"):
        modelrank.apply(ranked_long(), new)


@pytest.mark.parametrize("pin", ["c", {"shop=s0": "c"}])
def test_a_pin_holds_in_a_segment_whose_actuals_are_late(pin, tmp_path):
    selection = ranked(backtest().with_columns(y=pl.when(pl.col("shop") != "s0").then("y")), pin=pin)
    selection.publish(tmp_path)
    for source in (selection, tmp_path):
        served = modelrank.apply(source, next_days()).filter(shop="s0")
        assert served["model_id", "source"].unique().rows() == [("c", "choice")]


def test_a_prediction_outside_the_range_of_y_is_not_served(caplog):
    selection = ranked(backtest(), loss="poisson", pin="a")
    new = next_days([*SHOPS, "new"])
    served = modelrank.apply(
        selection, new.with_columns(a=pl.when(pl.col("day").dt.day() == 11).then(-0.5).otherwise("a"))
    )
    assert_frame_equal(
        served, modelrank.apply(selection, new.with_columns(a=pl.when(pl.col("day").dt.day() != 11).then("a")))
    )
    assert "'a' is outside the range of y on 7 rows, first with -0.5" in caplog.text


@pytest.mark.parametrize("is_run_of_text", [False, True])
def test_a_decimal_segment_is_the_same_in_a_text_file(tmp_path, is_run_of_text):
    def with_excess(table, name, as_text):
        table = table.with_columns(shop=((pl.col("shop").str.slice(1).cast(int) + 1) / 10).cast(pl.Decimal(4, 2)))
        table.write_csv(tmp_path / name)
        return tmp_path / name if as_text else table

    selection = ranked(with_excess(backtest(), "past.csv", is_run_of_text))
    served = modelrank.apply(selection, with_excess(next_days(), "new.csv", not is_run_of_text))
    assert set(served["source"]) == {"choice"}


def test_times_keep_their_zone(tmp_path):
    def in_berlin(table):
        return table.with_columns(pl.col(pl.Date).cast(pl.Datetime("us")).dt.replace_time_zone("Europe/Berlin"))

    new = in_berlin(next_days())
    new.write_parquet(tmp_path / "new.parquet")
    served = modelrank.apply(ranked(in_berlin(backtest())), tmp_path / "new.parquet")
    assert_frame_equal(served["shop", "day"], new["shop", "day"])
