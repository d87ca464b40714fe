"""The published Pandera schemas, and that it is Pandera which enforces the contract."""

import json
import math
import os
import subprocess
import sys

import pandera.polars as pa
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandera.config import ValidationDepth, config_context
from pandera.errors import SchemaError, SchemaErrors
from pandera.typing.polars import DataFrame

import modelrank
from modelrank.contract.rules import Breach, Rulebook
from modelrank.core.tables import PerCandidate
from modelrank.schemas import Residuals, SelectionTable
from support import candidates, changed, without

CLEAN = candidates(12, weighted=True).with_columns(family=pl.lit("gaussian"))
FAULTS = {
    "missing_rows": lambda model, row: without(CLEAN, model, row),
    "duplicate_rows": lambda model, row: CLEAN.vstack(CLEAN.filter(model_id=model, row_id=row)),
    "response_differs": lambda model, row: changed(CLEAN, model, row, y=pl.col("y") * (1 + 1e-12)),
    "weights_differ": lambda model, row: changed(CLEAN, model, row, sample_weight=9.0),
    "invalid_value": lambda model, row: changed(CLEAN, model, row, fitted=math.inf),
}


def failed_checks(schema, frame):
    try:
        schema.validate(frame, lazy=True)
    except SchemaErrors as report:
        return set(report.failure_cases["check"])
    return set()


def broken_rules(frame):
    return set(modelrank.rank(frame, on_violation="exclude").violations["rule"])


def test_a_sound_residual_table_passes():
    assert failed_checks(Residuals, CLEAN) == set()


@given(st.sampled_from(list(FAULTS)), st.sampled_from(["m0", "m3"]), st.integers(0, 11))
def test_the_schema_and_the_ranking_name_the_same_rule(rule, model, row):
    frame = FAULTS[rule](model, row)
    assert failed_checks(Residuals, frame) == broken_rules(frame) == {rule}


def test_the_failure_cases_are_the_violations():
    with pytest.raises(SchemaErrors) as report:
        Residuals.validate(FAULTS["response_differs"]("m1", 3), lazy=True)
    case = json.loads(report.value.failure_cases["failure_case"].item())
    assert (case["model_id"], case["n_rows"], case["examples"]) == ("m1", 1, ["3"])


def with_residual(frame):
    return frame.with_columns(residual=pl.col("y") - pl.col("fitted"))


def with_test_rows(frame):
    """Each candidate spells the label in its own way."""
    label = pl.col("model_id").replace_strict({"m0": "Test", "m1": "TEST"}, default="test")
    return pl.concat([CLEAN.with_columns(split=pl.lit("train")), frame.with_columns(split=label)])


FORMS = {
    "y and residual": lambda frame: with_residual(frame).drop("fitted"),
    "fitted and residual": lambda frame: with_residual(frame).drop("y"),
    "all three": with_residual,
    "other headers": lambda frame: frame.rename({"model_id": "Model ID", "row_id": ".rownames", "fitted": ".fitted"}),
    "categories": lambda frame: frame.cast({"model_id": pl.Categorical}),
    "numbered models": lambda frame: frame.with_columns(pl.col("model_id").str.tail(1).cast(pl.Int8)),
    "text": lambda frame: frame.cast(pl.String),
    "test rows": with_test_rows,
    "test rows only": lambda frame: frame.with_columns(split=pl.lit("Test")),
    "no y": lambda frame: frame.drop("y"),
    "no rows": lambda frame: frame.clear(),
}
DAMAGE = {
    "drop": without,
    "repeat": lambda frame, model, row: frame.vstack(frame.filter(model_id=model, row_id=row)),
    "other id": lambda frame, model, row: changed(frame, model, row, row_id=99),
    "no id": lambda frame, model, row: changed(frame, model, row, row_id=None),
    "no model": lambda frame, model, row: changed(frame, model, row, model_id=None),
    "other y": lambda frame, model, row: changed(frame, model, row, y=pl.col("y") + 1),
    "unobserved": lambda frame, model, row: frame.with_columns(y=pl.when(pl.col("row_id") != row).then("y")),
    "other weight": lambda frame, model, row: changed(frame, model, row, sample_weight=0.0),
    "negative weight": lambda frame, model, row: changed(frame, model, row, sample_weight=-1.0),
    "no prediction": lambda frame, model, row: changed(frame, model, row, fitted=math.nan),
    "leverage": lambda frame, model, row: changed(frame, model, row, leverage=1.5),
}
NOT_OF_THE_TABLE_ALONE = {"parameter_count", "constant_response", "nothing_to_rank", "nothing_to_select"}


def refused_for(frame):
    try:
        modelrank.rank(frame)
    except modelrank.ContractError as error:
        return set(error.violations["rule"]) - NOT_OF_THE_TABLE_ALONE
    except modelrank.ModelrankError:
        return {"unreadable"}
    return set()


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=8)
@given(
    damage=st.lists(
        st.tuples(st.sampled_from(list(DAMAGE)), st.sampled_from(["m0", "m3"]), st.integers(0, 11)), max_size=3
    ),
    is_lazy=st.booleans(),
)
def test_the_schema_refuses_just_what_rank_refuses(form, damage, is_lazy):
    frame = CLEAN
    for kind, model, row in damage:
        frame = DAMAGE[kind](frame, model, row)
    frame = FORMS[form](frame)
    assert failed_checks(Residuals, frame.lazy() if is_lazy else frame) == refused_for(frame)


@pytest.mark.parametrize(
    ("frame", "rules"),
    [
        (FORMS["y and residual"](CLEAN), set()),
        (with_test_rows(CLEAN), set()),
        (with_test_rows(CLEAN).head(-1), {"missing_rows"}),
        (CLEAN.head(-1).lazy(), {"missing_rows"}),
        (changed(CLEAN, "m1", 3, row_id=99), {"missing_rows", "extra_rows"}),
        (changed(with_residual(CLEAN), "m1", 3, residual=9.0), {"residual_mismatch"}),
        (changed(CLEAN.with_columns(exposure=1.0), "m1", 3, exposure=2.0), {"exposure_differs"}),
        (changed(CLEAN.with_columns(y=1.0, fitted=1.5, family=pl.lit("poisson")), "m1", 3, fitted=-1), {"wrong_scale"}),
        (CLEAN.drop("row_id"), {"unreadable"}),
    ],
)
def test_the_checks_that_fail(frame, rules):
    assert failed_checks(Residuals, frame) == rules


def test_the_first_failure_names_the_rule_and_the_candidate():
    with pytest.raises(SchemaError, match=r"missing_rows.*m3.*lacks 1 row"):
        Residuals.validate(CLEAN.head(-1))


def test_a_frame_comes_back_as_it_was():
    assert Residuals.validate(CLEAN).equals(CLEAN)
    assert Residuals.validate(CLEAN.lazy()).collect().equals(CLEAN)


def test_what_the_models_table_declares_is_not_asked_for():
    assert failed_checks(Residuals, CLEAN.select("model_id", "row_id", "y", "fitted")) == set()


@pytest.mark.parametrize("name", ["weight", "Weights", "exposure", "cluster"])
def test_a_column_that_rank_would_ask_about_passes(name):
    assert failed_checks(Residuals, CLEAN.rename({"sample_weight": name})) == set()


@pytest.mark.parametrize("name", ["weight", "exposure"])
def test_keyed_takes_the_settings_of_rank(name):
    frame = FAULTS["weights_differ"]("m1", 3).rename({"sample_weight": name})
    assert failed_checks(Residuals.keyed(columns={"sample_weight": name}), frame) == {"weights_differ"}


def test_a_wrong_setting_is_no_fault_of_the_table():
    with pytest.raises(modelrank.ConfigError, match="colums"):
        Residuals.keyed(colums={})


def test_a_sample_of_the_rows_neither_hides_a_fault_nor_makes_one():
    Residuals.validate(CLEAN, head=15)
    with pytest.raises(SchemaError, match="missing_rows"):
        Residuals.validate(CLEAN.head(-1), head=12)


def test_a_subclass_adds_its_own_columns():
    class WithArea(Residuals.keyed(by="area")):
        area: pl.Int32 = pa.Field(gt=0)

    assert failed_checks(WithArea, CLEAN.with_columns(area=0).lazy()) == {"greater_than(0)"}
    assert failed_checks(WithArea, CLEAN.with_columns(area=1).head(-1)) == {"missing_rows"}


def test_a_step_that_declares_the_schema_is_checked():
    @pa.check_types
    def shorten(frame) -> DataFrame[Residuals]:
        return frame.head(-1)

    with pytest.raises(SchemaError, match="missing_rows"):
        shorten(CLEAN)


def test_panderas_switches_do_not_let_a_fault_pass():
    with config_context(validation_enabled=False, validation_depth=ValidationDepth.SCHEMA_ONLY):
        assert failed_checks(Residuals, CLEAN.head(-1)) == {"missing_rows"}


def test_segments_and_the_row_id_can_be_named():
    areas = [candidates(n, seed=n, n_models=n // 4).with_columns(area=n) for n in (8, 12)]
    assert (
        failed_checks(Residuals.keyed(by="area", row_id="policy"), pl.concat(areas).rename({"row_id": "policy"}))
        == set()
    )


def test_test_rows_are_compared_among_themselves():
    splits = [
        CLEAN.with_columns(pl.col("y") + shift, split=pl.lit(name)) for shift, name in enumerate(("train", "test"))
    ]
    assert failed_checks(Residuals, pl.concat(splits)) == set()


def test_loading_the_schemas_leaves_the_environment_alone():
    code = "import os, pandas; import modelrank.schemas; print(*os.environ)"
    set_by_pandera = {"PYARROW_IGNORE_TIMEZONE", "SPARK_LOCAL_IP"}
    clean = {name: value for name, value in os.environ.items() if name not in set_by_pandera}
    names = subprocess.run([sys.executable, "-c", code], env=clean, capture_output=True, text=True, check=True).stdout
    assert set_by_pandera.isdisjoint(names.split())


@pytest.fixture(scope="module")
def selection():
    return modelrank.rank(pl.concat(CLEAN.with_columns(area=area) for area in (1, 2)), by="area")


def test_the_stored_selection_table_passes(selection, tmp_path):
    selection.publish(tmp_path)
    assert failed_checks(SelectionTable, pl.read_parquet(tmp_path / "selection.parquet")) == set()


@pytest.mark.parametrize(
    ("damage", "check"),
    [
        ({"model_id": pl.lit("m")}, "one_row_for_each_candidate"),
        ({"aic": math.nan}, "no_nan"),
        ({"rank": pl.col("rank") + 1}, "ranks_count_from_one"),
        ({"rank": pl.lit(None, pl.Int64), "flags": pl.col("flags").list.head(0)}, "unranked_is_flagged"),
        ({"selected": True, "reason": pl.lit("best")}, "one_choice_with_a_reason"),
    ],
)
def test_a_damaged_selection_table_fails_the_check_that_is_named(selection, damage, check):
    damaged = selection.table.with_columns(**damage)
    assert failed_checks(SelectionTable, damaged) == failed_checks(SelectionTable, damaged.lazy()) == {check}
    assert SelectionTable.must_be_validated(damaged)


@settings(max_examples=60)
@given(
    st.lists(st.integers(0, 7), min_size=8, max_size=8) | st.permutations(range(8)) | st.just(range(8)),
    st.sampled_from(["segment", "model_id", "rank", "delta", "selected", "reason", "aic"]),
    st.sampled_from(["another row's", "null", "negated", "nan"]),
    st.integers(0, 7),
)
def test_the_quick_check_of_a_selection_table_lets_no_fault_pass(selection, rows, column, change, row):
    table = selection.table[list(rows)]
    value = pl.col(column).reverse() if change == "another row's" else pl.lit(None)
    if table[column].dtype == pl.Float64 and change in ("negated", "nan"):
        value = -pl.col(column) if change == "negated" else pl.lit(math.nan)
    table = table.with_columns(pl.when(pl.int_range(pl.len()) != row).then(column).otherwise(value))
    assert SelectionTable.must_be_validated(table) or failed_checks(SelectionTable, table) == set()


def test_the_quick_check_passes_a_sound_selection_table(selection):
    assert not SelectionTable.must_be_validated(selection.table)


@pytest.mark.parametrize("rule", FAULTS)
def test_without_pandera_no_rule_would_be_enforced(monkeypatch, rule):
    monkeypatch.setattr(pa.DataFrameSchema, "validate", lambda schema, frame, **options: frame)
    assert broken_rules(FAULTS[rule]("m3", 3)) == set()


def test_a_check_that_cannot_run_does_not_pass():
    rulebook = Rulebook(PerCandidate, [Breach("typo", pl.col("absent") > 0, "", "")])
    with pytest.raises(SchemaError, match="absent"):
        rulebook.violations(pl.DataFrame({"segment": "", "model_id": "m"}))
