"""Each rule is enforced, on the right candidate, with a message that helps."""

import os
import pickle

import numpy as np
import polars as pl
import pytest
from pandera.errors import SchemaError

import modelrank
from modelrank.core.tables import SelectionTable
from support import (
    FIXTURES,
    ROOT,
    assert_same,
    blamed,
    candidates,
    changed,
    clean_selection,
    installed_cli,
    ranking,
    rows,
    violations,
    without,
)

CLEAN = candidates(weighted=True)
MODELS = CLEAN["model_id", "n_predictors"].unique(maintain_order=True)
Y = pl.col("y")
TWO = CLEAN.filter(pl.col("model_id") < "m2").with_columns(family=pl.lit("gaussian"))
FLAT = CLEAN.with_columns(y=1.0, area=pl.lit("flat"))


@pytest.fixture(scope="module")
def clean():
    return modelrank.rank(CLEAN)


def in_area(frame, area):
    return frame.with_columns(area=pl.lit(area))


def blamed_in_summaries(columns):
    with pytest.raises(modelrank.ContractError) as refusal:
        modelrank.rank_summaries(pl.DataFrame(columns))
    return refusal.value.violations["model_id", "rule"].rows()


@pytest.mark.parametrize("odd", ["m0", "m3"])
@pytest.mark.parametrize(
    ("values", "rule"),
    [
        ({"y": Y * (1 + 1e-12)}, "response_differs"),
        ({"y": None}, "invalid_value"),
        ({"y": float("inf")}, "invalid_value"),
        ({"fitted": float("nan")}, "invalid_value"),
        ({"sample_weight": 0.0}, "weights_differ"),
        ({"sample_weight": -1.0}, "invalid_value"),
        ({"leverage": None}, "invalid_value"),
        ({"leverage": -0.1}, "invalid_value"),
    ],
)
def test_one_bad_cell_is_reported_with_its_row(odd, values, rule):
    found = violations(changed(CLEAN, odd, 7, **values))
    assert found["model_id", "rule", "n_rows", "examples"].rows() == [(odd, rule, 1, ["7"])]


def test_all_violations_come_at_once_with_the_first_five_rows():
    frame = pl.concat([without(CLEAN, "m0", 30, 4, 11, 12, 13, 14), CLEAN.filter(model_id="m1", row_id=2)])
    found = violations(changed(frame, "m2", 3, fitted=None).reverse().cast({"row_id": pl.String}))
    assert found["model_id", "rule", "n_rows", "examples"].rows() == [
        ("m0", "missing_rows", 6, ["4", "11", "12", "13", "14"]),
        ("m1", "duplicate_rows", 1, ["2"]),
        ("m2", "invalid_value", 1, ["3"]),
    ]


def test_a_draw_goes_to_more_rows():
    assert blamed(without(TWO, "m0", 5)) == {("m0", "missing_rows")}


def test_a_draw_with_as_many_rows_goes_to_the_first_id():
    assert blamed(changed(TWO, "m0", 5, y=0.0)) == {("m1", "response_differs")}


def test_a_repeated_row_wins_no_draw():
    assert blamed(pl.concat([TWO, TWO.head(1)])) == {("m0", "duplicate_rows")}


def test_a_response_with_a_gap_wins_no_draw():
    assert blamed(changed(TWO, "m0", 5, y=None)) == {("m0", "invalid_value")}


def test_the_largest_minority_is_the_reference():
    frame = candidates(n_models=7)
    for row, odd in enumerate(["m0", "m1", "m2", "m3", "m4"]):
        frame = changed(frame, odd, row, y=Y + 1e-9)
    assert {model for model, _ in blamed(frame)} == {"m0", "m1", "m2", "m3", "m4"}


def test_a_clean_candidate_keeps_its_figures_when_most_repeat_rows():
    frame = pl.concat([CLEAN.filter(pl.col("model_id") != "m2", row_id=0), CLEAN])
    kept = rows(modelrank.rank(frame, on_violation="exclude"))["m2"]
    alone = rows(modelrank.rank(CLEAN.filter(model_id="m2")))["m2"]
    assert [kept[name] for name in ("rank", "n", "tss", "aic")] == pytest.approx(
        [alone[name] for name in ("rank", "n", "tss", "aic")]
    )


@pytest.fixture(scope="module")
def m3_excluded():
    return modelrank.rank(without(CLEAN, "m3", 0), on_violation="exclude").table


def test_excluded_candidates_leave_no_trace_in_the_figures_of_the_rest(m3_excluded):
    assert m3_excluded.head(3).equals(modelrank.rank(CLEAN.filter(pl.col("model_id") != "m3")).table)


def test_an_excluded_candidate_is_listed_last_with_a_flag_in_place_of_figures(m3_excluded):
    assert m3_excluded["model_id", "rank", "adj_r2", "flags"].row(3) == ("m3", None, None, ["excluded"])


def test_exclude_ranks_the_other_segments():
    selection = modelrank.rank([FLAT, in_area(CLEAN, "hilly")], by="area", on_violation="exclude")
    assert selection.winners["area"].to_list() == ["hilly"]


def test_exclude_refuses_when_nothing_is_left():
    assert set(violations(FLAT, on_violation="exclude")["rule"]) == {"constant_response"}


def test_a_rebuilt_constant_response_is_still_constant():
    frame = CLEAN.with_columns(residual=0.1 - pl.col("fitted")).drop("y")
    assert set(violations(frame)["rule"]) == {"constant_response"}


@pytest.mark.parametrize("column", ["model_id", "row_id", "area", "split"])
def test_a_null_label_is_refused(column):
    frame = changed(CLEAN.with_columns(area=pl.lit("a"), split=pl.lit("train")), "m1", 3, **{column: None})
    assert "invalid_value" in set(violations(frame, by="area")["rule"])


@pytest.fixture(params=["2 decimals", "4 digits"])
def rounded(request):
    values = pl.col("y", "fitted", "residual")
    rounding = values.round(2) if request.param == "2 decimals" else values.round_sig_figs(4)
    return CLEAN.with_columns(residual=Y - pl.col("fitted")).with_columns(rounding)


def test_a_rounded_residual_agrees(rounded, clean):
    assert ranking(modelrank.rank(rounded)) == ranking(clean)


def test_rounding_hides_no_wrong_residual(rounded):
    assert blamed(changed(rounded, "m1", 3, residual=pl.col("residual") + 0.3)) == {("m1", "residual_mismatch")}


def test_a_reversed_sign_is_named():
    assert "reverse sign" in violations(CLEAN.with_columns(residual=pl.col("fitted") - Y))["message"][0]


def test_a_standardised_residual_is_named():
    assert "standardised" in violations(CLEAN.with_columns(residual=(Y - pl.col("fitted")) / 1.01))["message"][0]


@pytest.mark.parametrize(
    ("column", "value", "rule"),
    [
        ("n_predictors", "1.5", "invalid_value"),
        ("n_predictors", "2", "parameter_count"),
        ("has_intercept", "maybe", "invalid_value"),
        ("has_intercept", "false", "parameter_count"),
        ("factor_levels", "3 x", "invalid_value"),
        ("n_continuous", "4", "parameter_count"),
        ("response", "log(y)", "response_differs"),
    ],
)
def test_a_wrong_declaration(column, value, rule):
    usual = {"n_predictors": pl.col("n_predictors").cast(pl.String), "response": pl.lit("y")}.get(column)
    models = MODELS.with_columns(pl.when(model_id="m1").then(pl.lit(value)).otherwise(usual).alias(column))
    assert blamed(CLEAN.drop("n_predictors"), models) == {("m1", rule)}


def test_a_declaration_must_be_the_same_on_every_row():
    assert blamed(changed(CLEAN, "m1", 3, n_predictors=2)) == {("m1", "invalid_value")}


def test_a_declaration_must_be_the_same_in_both_tables():
    assert ("m1", "invalid_value") in blamed(CLEAN, MODELS.with_columns(n_predictors=0))


def test_a_candidate_needs_a_count_of_parameters():
    assert ("m1", "parameter_count") in blamed(CLEAN.drop("n_predictors", "leverage"))


def test_a_models_table_without_segment_columns_holds_for_every_segment():
    south = in_area(CLEAN, "south").filter(pl.col("model_id") != "m1")
    found = violations([in_area(CLEAN, "north"), south], MODELS, by="area")
    assert found["segment", "model_id", "rule"].rows() == [("area=south", "m1", "missing_model")]


def test_a_segment_that_only_the_models_table_has_is_missed():
    models = pl.concat([in_area(MODELS, "north"), in_area(MODELS, "west")])
    found = violations(in_area(CLEAN, "north"), models, by="area")
    assert set(found["segment", "rule"].rows()) == {("area=west", "missing_model")}


@pytest.mark.parametrize("levels", [["", "2", "3", "2 3"], [[], [2], [3], [2, 3]]], ids=["text", "lists"])
def test_factor_levels_give_the_count_of_predictors(clean, levels):
    models = pl.DataFrame({"model_id": MODELS["model_id"], "n_continuous": 0, "factor_levels": levels})
    assert_same(modelrank.rank(CLEAN.drop("n_predictors"), models), clean)


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"n": [49, 50, 50]}, ("a", "missing_rows")),
        ({"n": [51, 50, 50]}, ("a", "extra_rows")),
        ({"n": [50.5, 50.0, 50.0]}, ("a", "invalid_value")),
        ({"tss": [99.0, 100.0, 100.0 + 1e-13]}, ("a", "response_differs")),
        ({"rss": [-1.0, 1.0, 2.0]}, ("a", "invalid_value")),
        ({"rss": [None, 1.0, 2.0]}, ("a", "invalid_value")),
        ({"r2": [0.5, 0.98, 0.97]}, ("a", "invalid_value")),
        ({"model_id": ["b", "b", "c"]}, ("b", "duplicate_rows")),
        ({"n_predictors": [None, 1, 1]}, ("a", "parameter_count")),
    ],
)
def test_rules_on_summaries(change, expected):
    table = {"model_id": ["a", "b", "c"], "n": 50, "n_predictors": 1, "rss": [1.0, 2.0, 3.0], "tss": 100.0}
    assert blamed_in_summaries(table | change) == [expected]


@pytest.fixture(scope="module")
def refusal():
    with pytest.raises(modelrank.ContractError) as raised:
        modelrank.rank(without(CLEAN, "m0", 1))
    return raised.value


def test_a_pickled_refusal_keeps_its_message(refusal):
    assert str(pickle.loads(pickle.dumps(refusal))) == str(refusal)


def test_a_pickled_refusal_keeps_its_violations(refusal):
    assert pickle.loads(pickle.dumps(refusal)).violations.rows() == refusal.violations.rows()


@pytest.fixture(
    scope="module",
    params=[
        {"PANDERA_VALIDATION_ENABLED": ""},
        {"PANDERA_VALIDATION_DEPTH": "SCHEMA_ONLY"},
        {"PANDERA_USE_NARWHALS_BACKEND": "True"},
    ],
    ids=str,
)
def with_pandera_set(request):
    """A job that breaks the contract, under one of Pandera's variables."""
    return installed_cli("run", ROOT / "pipelines" / "airquality.toml", env=os.environ | request.param)


def test_the_environment_cannot_switch_the_contract_off(with_pandera_set):
    assert with_pandera_set.returncode == 3


@pytest.mark.parametrize("part", ["extra_rows", "temp, temp_wind", "1973-05-06", "Refit them all"])
def test_the_environment_takes_nothing_from_a_refusal(with_pandera_set, part):
    assert part in with_pandera_set.stderr


@pytest.fixture(params=[pl.Float64, pl.Float32], ids=str)
def m0_diverged(request):
    frame = changed(CLEAN, "m0", 3, fitted=1e18).with_columns(residual=Y - pl.col("fitted")).drop("y")
    return frame.cast({"fitted": request.param, "residual": request.param}).with_columns(family=pl.lit("gaussian"))


def test_a_diverged_fit_is_never_the_source_of_a_rebuilt_response(m0_diverged, clean):
    assert modelrank.rank(m0_diverged).table["tss"][0] == pytest.approx(clean.table["tss"][0], rel=1e-6)


@pytest.mark.parametrize("odd", ["m1", "m3"])
def test_a_diverged_fit_hides_no_difference_in_a_rebuilt_response(m0_diverged, odd):
    assert blamed(changed(m0_diverged, odd, 3, residual=50.0)) == {(odd, "response_differs")}


def test_a_majority_with_gaps_has_no_vote():
    frame = changed(changed(CLEAN, "m0", 1, y=None), "m1", 2, y=None).filter(pl.col("model_id") != "m3")
    frame = frame.with_columns(y=pl.when(model_id="m2").then(2 * Y).otherwise(Y), family=pl.lit("gaussian"))
    assert blamed(frame) == {(m, rule) for m in ("m0", "m1") for rule in ("invalid_value", "response_differs")}


@pytest.mark.parametrize("tss", [[10.0, 10.0, None], [None, None, None]], ids=["one lacks it", "all lack it"])
def test_an_rss_without_its_tss_must_fit_the_others(tss):
    table = {"model_id": ["a", "b", "c"], "n": 10, "n_predictors": 1, "rss": [4.0, 5.0, 100.0], "r2": [0.6, 0.5, 0.9]}
    assert blamed_in_summaries({**table, "tss": tss}) == [("c", "response_differs")]


@pytest.fixture(scope="module")
def declared_in_text():
    models = MODELS.with_columns(has_intercept=pl.lit(""), terms=pl.lit(""), urban=pl.lit("TRUE"))
    return modelrank.rank(CLEAN.with_columns(urban=True), models, by="urban")


def test_empty_text_declares_nothing(declared_in_text):
    assert declared_in_text.table["nested_f"].count() == 0


def test_truth_values_match_in_any_letter_case(declared_in_text):
    assert declared_in_text.winners["urban"].to_list() == [True]


@pytest.mark.parametrize("odd", ["m0", "m3"])
def test_a_rebuilt_response_on_a_smaller_scale_does_not_outvote_the_majority(odd):
    scale = pl.when(model_id=odd).then(1e-3).otherwise(1)
    frame = CLEAN.with_columns(fitted=pl.col("fitted") * scale, residual=(Y - pl.col("fitted")) * scale).drop("y")
    assert blamed(frame) == {(odd, "response_differs")}


@pytest.mark.parametrize(("column", "rule"), [("y", "response_differs"), ("sample_weight", "weights_differ")])
def test_an_infinite_value_in_the_reference_hides_no_difference(column, rule):
    frame = changed(changed(CLEAN, "m0", 7, **{column: float("inf")}), "m3", 7, **{column: 50.0})
    assert blamed(frame) == {("m0", "invalid_value"), ("m3", rule)}


def test_a_fitters_noise_is_no_mismatch_where_y_is_zero_or_tiny():
    frame = CLEAN.with_columns(
        y=pl.when(pl.col("row_id") > 1).then(1000 * Y).otherwise(1.2345678912e-9 * pl.col("row_id"))
    )
    frame = frame.with_columns(residual=Y - pl.col("fitted") + 1e-10)
    assert len(ranking(modelrank.rank(frame, out_of_sample=True))) == 4


@pytest.fixture(scope="module")
def widened_message():
    frame = CLEAN.with_columns(y=pl.when(model_id="m1").then(Y.cast(pl.Float32)).otherwise(Y))
    (message,) = violations(frame)["message"]
    return message


def test_a_widened_float32_response_is_shown(widened_message):
    first = CLEAN["y"][0]
    assert f"first {float(np.float32(first))} against {first}, off by " in widened_message


def test_a_widened_float32_response_is_named(widened_message):
    assert "Float32" in widened_message


def test_another_small_difference_is_not_put_down_to_float32():
    assert "Float32" not in violations(changed(CLEAN, "m1", 0, y=Y + 1e-9))["message"][0]


BROOM = FIXTURES / "broom" / "dropped_rows.csv"


@pytest.fixture(scope="module")
def broom_file():
    return violations(BROOM, columns={"y": "Ozone"}, out_of_sample=True)


@pytest.fixture(scope="module")
def broom_frame():
    return violations(pl.read_csv(BROOM, null_values="NA"), columns={"y": "Ozone"}, out_of_sample=True)


def test_the_fit_without_row_names_in_brooms_file_is_blamed(broom_file):
    assert set(broom_file["model_id"]) == {"wind"}


def test_absent_row_names_in_brooms_file_are_named(broom_file):
    assert broom_file["message"].str.contains("row names").all()


def test_the_fit_without_row_names_in_brooms_frame_is_blamed(broom_frame):
    assert broom_frame["model_id", "rule"].rows() == [("wind", "invalid_value")]


def test_absent_row_names_in_brooms_frame_are_named(broom_frame):
    assert "row names" in broom_frame["message"][0]


def test_brooms_absent_column_of_row_names_is_named():
    with pytest.raises(modelrank.InputError, match="row names"):
        modelrank.rank(pl.read_csv(BROOM).drop(".rownames"), columns={"y": "Ozone"})


def test_a_summary_total_may_be_a_float32_in_one_table():
    table = pl.DataFrame({"model_id": ["a", "b"], "n": 30, "n_predictors": 1, "rss": [40.0, 50.0], "tss": 100.1})
    found = modelrank.rank_summaries([table[0].cast({"tss": pl.Float32}), table[1]])
    assert found.table["tss"].to_list() == [100.1, 100.1]


def test_choices_match_in_any_letter_case():
    found = modelrank.rank(CLEAN.rename({"y": "cost"}), rank_by="AICc", on_violation="Exclude", columns={"Y": "cost"})
    assert found.table.equals(modelrank.rank(CLEAN, rank_by="aicc").table)


@pytest.mark.parametrize(
    "fault",
    [
        pl.lit("m0").alias("model_id"),
        pl.lit(None, pl.String).alias("segment"),
        pl.lit(float("nan")).alias("aic"),
        pl.lit(True).alias("selected"),
    ],
    ids=["repeated", "unnamed", "NaN", "two choices"],
)
def test_an_incoherent_table_cannot_leave_the_stage(fault):
    with pytest.raises(SchemaError):
        SelectionTable.of(clean_selection().table.with_columns(fault))


def test_a_coherent_table_leaves_the_stage_whole():
    table = clean_selection().table
    assert SelectionTable.of(table).height == table.height
